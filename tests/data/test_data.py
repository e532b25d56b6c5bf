import hashlib
import json

import numpy as np
import pytest
from support import FIXTURES, ROOT, blobs, same_trees, small_config

import esbounds
from esbounds import Dataset, InputError
from esbounds.core.scaling import fit_scaling
from esbounds.data.dataset import fingerprint
from esbounds.data.split import count_classes, looks_sorted, random_split, with_split_seed
from esbounds.training.networks.prepare import prepare

X, Y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2


def changed(array, index, value):
    copy = array.astype(float)
    copy[index] = value
    return copy


def split_of(size, fraction, seed=0):
    return random_split(size, fraction=fraction, validation_fraction=0.1, seed=seed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": changed(X, (7, 1), np.nan)}, r"x\[7\] holds a NaN"),
        ({"x": changed(X, (7, 1), 1e300)}, r"x\[7\] .* too large"),
        ({"x": np.ma.masked_less(X, 3)}, "masked"),
        ({"x": X.astype(str)}, "real numbers"),
        ({"x": X[:0], "y": Y[:0]}, r"non-empty .* shape \(0,"),
        ({"y": changed(Y, 3, -1)}, r"y\[3\] .* out of range"),
        ({"y": changed(Y, 3, 0.5)}, r"y\[3\] .* whole numbers"),
        ({"y": changed(Y, 3, np.nan)}, r"y\[3\]"),
        ({"y": changed(Y, 3, 2), "classes": 2}, r"y\[3\] .* out of range 0..1"),
        ({"y": changed(Y, 3, 2), "labels": ["a", "b"]}, r"y\[3\] .* out of range 0..1"),
        ({"classes": 3, "labels": ["a", "b"]}, "labels has 2"),
        ({"y": np.eye(2)[Y]}, "one-hot"),
        ({"y": Y[:-1]}, "20 examples but y has 19"),
        ({"x_test": X}, "both x_test and y_test"),
        ({"x_test": X[:, :1], "y_test": Y}, "shape"),
        ({"x_test": changed(X, 2, np.inf), "y_test": Y}, r"x_test\[2\]"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        Dataset(**{"x": X, "y": Y} | arguments)


def test_the_fingerprint_follows_values_and_order_but_not_storage():
    original = fingerprint(Dataset(X, Y))
    assert fingerprint(Dataset(np.asfortranarray(X).astype("u1"), Y.astype(">f8"))) == original
    others = [(changed(X, (19, 1), 0), Y), (X, changed(Y, 19, 0)), (X[::-1], Y[::-1])]
    assert original not in {fingerprint(Dataset(x, y)) for x, y in others}


def test_the_split_is_a_partition_nested_across_fractions():
    small, large = split_of(1000, 0.2), split_of(1000, 0.5)
    assert list(map(len, large)) == [450, 50, 500]
    assert sorted(np.concatenate(large)) == list(range(1000))
    assert set(small.prior_part) < set(large.prior_part)
    assert set(large.prior_part) != set(split_of(1000, 0.5, seed=1).prior_part)
    assert 400 < large.certification.mean() < 600


@pytest.mark.parametrize(("fraction", "message"), [(0.7, "only 6 of 20"), (0.01, "is none")])
def test_a_split_with_too_little_on_one_side_is_refused(fraction, message):
    with pytest.raises(InputError, match=message):
        split_of(20, fraction)


def test_a_class_that_only_the_certification_part_has_must_be_declared():
    split = split_of(20, 0.5)
    data = Dataset(X, changed(Y, split.certification[0], 2))
    with pytest.raises(InputError, match=r"out of range 0..1 .*data.classes"):
        count_classes(data, split, None)
    assert count_classes(data, split, 3) == 3


@pytest.mark.parametrize("fraction", [0, 0.5])
def test_a_stray_label_does_not_become_a_class(fraction):
    with pytest.raises(InputError, match=r"y\[4\] is the label 99"):
        count_classes(Dataset(X, changed(Y, 4, 99)), split_of(20, fraction), None)


def test_scaling_standardises_columns_and_channels():
    table = blobs().x
    shift, divisor = fit_scaling(table)
    np.testing.assert_allclose(((table - shift) / divisor).mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(((table - shift) / divisor).std(axis=0), 1, atol=0.05)
    images = np.random.default_rng(0).uniform(size=(50, 4, 4, 3)) * [1, 10, 0]
    shift, divisor = fit_scaling(images)
    np.testing.assert_allclose(shift[2, 1], [0.5, 5, 0], rtol=0.1)
    assert (divisor > 0).all()


def split_seed(data, changes=None):
    config = small_config({"data.split_seed": None} | (changes or {}))
    return prepare(data, config, None).config.data.split_seed


def test_the_default_split_follows_every_input_and_label_and_nothing_else(data):
    seed = split_seed(data)
    examples = data.x.astype("<f4").tobytes() + data.y.astype("<i8").tobytes()
    assert seed == int(hashlib.sha256(b"(400, 5)" + examples).hexdigest()[:8], 16)
    others = [
        (changed(data.x, (399, 4), 0), data.y),
        (data.x, changed(data.y, 399, (data.y[399] + 1) % 3)),
    ]
    assert len({0, seed, *(split_seed(Dataset(x, y)) for x, y in others)}) == 4
    assert split_seed(Dataset(data.x, data.y), {"train.seed": 1, "prior.fraction": 0.25}) == seed


def test_an_explicit_seed_gives_the_split_that_the_release_stored():
    stored = esbounds.load_run(FIXTURES / "linear-format-1")
    assert same_trees(
        prepare(esbounds.load_data("digits"), stored.config, None).split, stored.split
    )


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
def test_a_published_set_gets_a_hashed_split_as_any_other_does(name):
    record = ROOT / "experiments" / "records" / "results" / f"data-free-{name}.json"
    identity = json.loads(record.read_text("utf-8"))["run"]["data_fingerprint"]
    assert with_split_seed(esbounds.Config(), identity).data.split_seed == int(identity[:8], 16)
    assert with_split_seed(esbounds.Config(data={"split_seed": 7}), identity).data.split_seed == 7


def test_sorted_labels_are_refused_only_with_the_constant_seed(data):
    order = np.argsort(data.y)
    ordered = Dataset(data.x[order], data.y[order])
    prepare(data, small_config(), None)
    for seed in (81, None):
        prepare(ordered, small_config({"data.split_seed": seed}), None)
    with pytest.raises(InputError, match="sorted by their labels"):
        prepare(ordered, small_config({"data.split_seed": 0}), None)
    assert looks_sorted(np.arange(5000) >= 4997) and not looks_sorted(np.zeros(5000))
