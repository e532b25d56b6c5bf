"""New rows are encoded as their run's were, and no certification row decides an input."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.made_up import cycled, described, encoded, written

from esbounds import Dataset, InputError, load_data
from esbounds.data.columns import encode
from esbounds.data.tables import read_table

SEEDED, LABELS = {"data.split_seed": 5, "data.repeats": "independent"}, cycled("ppqq")


@pytest.mark.parametrize(
    "levels", [["n/a", "N/a", "red"], ["null", "Null.", "red"], ["N/a", "n/A", "red", ""]]
)
def test_an_odd_spelling_of_missing_is_encoded_as_it_was_certified(tmp_path, levels):
    data = load_data(path := written(tmp_path / "t.csv", c=cycled(levels), y=LABELS), target="y")
    record, _ = described(data, SEEDED)
    np.testing.assert_array_equal(encoded(record, path), encode(record.columns, data.x))


def test_a_certification_rows_spelling_breaks_no_tie_among_levels(tmp_path):
    def levels(cells):
        data = load_data(written(tmp_path / "t.csv", c=cells, y=LABELS), target="y")
        record, split = described(data, SEEDED | {"data.category_width": 4})
        return record.columns[0].levels, split

    words, (_, split) = ["Ant", "Bee", "Cow", "Dog", "Eel", "Fox"], levels(cycled(["Ant", "Bee"]))
    cells = np.array(["Ant"] * 60, object)
    cells[split.prior[:24]], cells[split.prior[24:]] = (
        words * 4,
        list("abcdefghij")[: len(split.prior) - 24],
    )
    usual = levels(cells)[0]
    for word in words:
        cells[split.certification[0]] = word.lower()
        assert levels(cells)[0] == usual


@pytest.mark.parametrize("odd", ["", 7, 99999, 2.5])
@pytest.mark.parametrize("stride", [1, 10])
def test_one_odd_id_does_not_make_a_counter_an_input(tmp_path, odd, stride):
    ids, x = list(range(0, 200 * stride, stride)), np.random.default_rng(0).integers(400, size=200)
    ids[100] = odd
    data = load_data(written(tmp_path / "t.csv", id=ids, x=x, y=cycled([0, 1], 200)), target="y")
    assert [column.unused for column in described(data, SEEDED)[0].columns] == [True, None]


def test_a_certification_row_does_not_make_an_index_an_input(tmp_path):
    x = np.random.default_rng(0).normal(size=60)
    columns = {"": [i * i for i in range(60)], "x": x, "y": LABELS}
    _, split = described(
        load_data(path := written(tmp_path / "t.csv", **columns), target="y"), SEEDED
    )
    columns[""][split.certification[0]] = 7.5
    assert described(load_data(written(path, **columns), target="y"), SEEDED)[0].input_shape == (1,)


def test_a_frame_that_still_holds_its_target_does_not_take_it_as_an_input():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"x": np.arange(60) ** 0.5, "y": cycled([0, 1])})
    assert Dataset(frame, frame["y"], frame[:9], frame["y"][:9]).x.shape == (60, 1)


def test_a_float_keeps_its_value_under_a_run_of_decimal_commas(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "x;y\n" + "".join(f"{i},5;{i % 2}\n" for i in range(60))
    )
    record, _ = described(load_data(path, target="y"))
    assert encoded(record, {"x": [1.234, "?"]})[0, 0] == 1.234
    openpyxl = pytest.importorskip("openpyxl")
    (book := openpyxl.Workbook()).active.append(["x"])
    book.active.append([1.234])
    book.save(tmp_path / "new.xlsx")
    assert encoded(record, tmp_path / "new.xlsx")[0, 0] == 1.234


def test_new_rows_with_no_header_are_neither_lost_nor_cut(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "".join(f"{i}.5,{i % 7}.5,{i % 2}\n" for i in range(60))
    )
    record, _ = described(load_data(path, target="3", header=False))
    path.write_text(",\n.1,.2\n,\n.3,.4\n")
    assert encoded(record, path)[1::2].tolist() == [[0.1, 0.2], [0.3, 0.4]]
    path.write_text("".join(f"{i},5;{i % 2}\n" for i in range(60)))
    record, _ = described(load_data(path, target="2", header=False))
    path.write_text("1,5\n2,7\n3,25\n")
    with pytest.raises(InputError, match="decimal marks or divide columns"):
        encoded(record, path)


def test_new_rows_need_their_percent_sign_and_each_of_their_columns(tmp_path):
    columns = {"t": cycled(["45%", "5%", "7%"]), "T": np.arange(60) ** 0.5, "y": LABELS}
    record, _ = described(load_data(written(tmp_path / "t.csv", **columns), target="y"))
    assert encoded(record, {"t": [0.45], "T": [2]}).tolist() == [[0.45, 2]]
    with pytest.raises(InputError, match="write the %"):
        encoded(record, {"t": ["45"], "T": [2]})
    with pytest.raises(InputError, match="one column 't' for the run's 't' and 'T'"):
        encoded(record, {"t": [0.45]})


@pytest.mark.parametrize(
    ("dates", "why"),
    [
        ([f"{year}/0{month}/01" for year in range(13, 19) for month in (1, 2)], "year-first"),
        (["05/13/55", "05/18/69", "05/18/85"], "either century"),
    ],
)
def test_a_year_of_two_digits_is_not_guessed(tmp_path, dates, why):
    with pytest.raises(InputError, match=why):
        load_data(written(tmp_path / "t.csv", at=cycled(dates), y=LABELS), target="y")


def test_none_beside_unknown_is_a_category(tmp_path):
    path = written(tmp_path / "t.csv", c=cycled(["none", "unknown"]), y=LABELS)
    assert described(load_data(path, target="y"), SEEDED)[0].columns[0].levels == (
        "none",
        "unknown",
    )


def test_no_row_is_lost_to_a_last_quote_or_a_folder(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y\n" + "1,a\n" * 298 + '2,"b\n3,c')
    with pytest.raises(InputError, match="line 300: a quote is not closed"):
        read_table(path, header_has=["y"])
    (tmp_path / "parts" / "2024").mkdir(parents=True)
    for name in ("a.parquet", "2024/b.parquet"):
        pq.write_table(pa.table({"x": [1, 2]}), tmp_path / "parts" / name)
    with pytest.raises(InputError, match="not named KEY=VALUE"):
        read_table(tmp_path / "parts")
