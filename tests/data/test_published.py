"""ARFF and LIBSVM files."""

import bz2

import numpy as np
import pytest
from data.made_up import described, encoded
from sklearn.datasets import dump_svmlight_file
from support import small_config

from esbounds import InputError, load_data
from esbounds.data.split import split_for

ARFF = """% A comment
@RELATION plants
@attribute height integer
@attribute 'leaf shape' {round,'long thin'}
@attribute zone {1,2}
@attribute seen date 'yyyy-MM-dd'
@attribute kind {fern,moss}
@data
1.5,round,1,1970-01-03,moss
?,'long thin',2,1970-02-01,fern
{0 7, 3 1970-01-01}
"""
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3)).round(3) * (RNG.random((60, 3)) < 0.7)
Y = RNG.choice([-1, 1], 60)


def saved(path, x, y, zero_based=False):
    dump_svmlight_file(x, y, str(path), zero_based=zero_based, comment="made up")
    return path


def test_arff_declares_its_numbers_and_its_categories(tmp_path):
    (path := tmp_path / "plants.arff").write_text(ARFF)
    data = load_data(path, target="kind")
    assert [data.labels[y] for y in data.y] == ["moss", "fern", "fern"]
    np.testing.assert_array_equal(data.x[:, [0, 3]], [[1.5, 2], [np.nan, 31], [7, 0]])
    levels = [[data._reading.levels[code] for code in row] for row in data.x[:, 1:3]]
    assert levels == [["round", "1"], ["long thin", "2"], ["round", "1"]]
    path.write_text(ARFF.replace("1.5,round", "1.5,oval"))
    with pytest.raises(InputError, match=r"as ARFF.*oval"):
        load_data(path, target="kind")


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("options", [{}, {"header": False, "target": "1"}])
def test_libsvm_is_known_by_its_lines_and_what_is_absent_is_zero(tmp_path, zero_based, options):
    path = saved(tmp_path / "a1a", X, Y, zero_based)
    path.write_bytes(bz2.compress(path.read_bytes()))
    data = load_data(path, **options)
    np.testing.assert_array_equal(data.x, X)
    assert [int(data.labels[y]) for y in data.y] == Y.tolist()


def test_other_libsvm_files_may_stop_short_of_the_last_feature(tmp_path):
    short = X[:5] * [1, 1, 0]
    test = saved(tmp_path / "test", short, Y[:5])
    data = load_data(saved(tmp_path / "train", X, Y), test=test)
    np.testing.assert_array_equal(data.x_test, short)
    np.testing.assert_array_equal(encoded(described(data)[0], test), short)


def test_a_feature_that_only_certification_rows_have_is_no_input(tmp_path):
    rare = np.zeros(60)
    rare[split_for(np.arange(60), small_config()).certification[:9]] = 1
    data = load_data(saved(tmp_path / "train", np.column_stack([X, rare]), Y))
    assert (data.x.shape[1], described(data)[0].input_shape) == (4, (3,))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1:2\n0 2000000000:1\n", "too large"),
        ("1,2 1:2\n", "one label a line"),
        ("1 1:2\n0 3:1 2:1\n", "as LIBSVM"),
    ],
)
def test_a_bad_libsvm_file_is_refused(tmp_path, text, message):
    (path := tmp_path / "bad").write_text(text)
    with pytest.raises(InputError, match=message):
        load_data(path)
