"""One table in each of the forms that are read."""

import cProfile
import datetime
import pstats
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from data.made_up import cycled, described, encoded, written

from esbounds import Config, Dataset, InputError, load_data
from esbounds.data.columns import encode
from esbounds.data.dataset import fingerprint
from esbounds.data.sources import read_source
from esbounds.data.summary import summarise
from esbounds.offpolicy import load_log

CASES = Path(__file__).with_name("cases")
COLUMNS = {
    "size": cycled([1.5, None, 1.234, 7.0, -2.0]),
    "pet": cycled(["cat", "dog", None]),
    "day": cycled([datetime.date(2024, 3, 31), datetime.date(1999, 1, 2), None, None]),
    "tame": cycled([True, False, True]),
    "y": cycled(["no", "yes"]),
}
FRAMES = {
    "pandas": pd.DataFrame,
    "pandas, typed": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow stream": lambda columns: pa.table(columns).to_reader(),
}


@pytest.fixture
def plain(tmp_path):
    return load_data(written(tmp_path / "plain.csv", **COLUMNS), target="y")


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frame_reads_as_its_file_does(plain, frame):
    inputs = {name: cells for name, cells in COLUMNS.items() if name != "y"}
    for data in (
        load_data(frame(COLUMNS), target="y"),
        Dataset(frame(COLUMNS), "y"),
        Dataset(frame(inputs), COLUMNS["y"]),
    ):
        assert (fingerprint(data), data.labels) == (fingerprint(plain), ("no", "yes"))
    record, _ = described(plain)
    np.testing.assert_array_equal(encoded(record, frame(inputs)), encode(record.columns, plain.x))


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_log_can_be_a_frame(frame):
    columns = {"action": ["red", "blue"], "reward": [1.0, 0.25], "propensity": [0.5, 0.25]}
    log = load_log(frame(columns | {"target_action": ["blue", "blue"]}))
    assert (log._reward.tolist(), log._targets["target"].chosen.tolist()) == ([1, 0.25], [0, 1])


def test_a_gap_has_one_fingerprint_whatever_its_sign():
    tables = (pa.table({"a": [1, gap], "y": [0, 1]}) for gap in (None, np.nan, -np.nan))
    assert len({fingerprint(load_data(table, target="y")) for table in tables}) == 1


def test_a_frame_of_numbers_has_its_arrays_fingerprint():
    x, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 3
    frame = pd.DataFrame(x, index=np.arange(40)[::-1])
    data = Dataset(frame, pd.Series(y), frame[:5], y[:5])
    assert fingerprint(data) == fingerprint(Dataset(x, y))
    np.testing.assert_array_equal(data.x_test, data.x[:5])


def test_a_file_is_read_without_a_library_of_frames_or_of_backbones(tmp_path):
    path = written(tmp_path / "t.csv", words=['Say "7",\nplease', "", "12"], y=["a", "b", "a"])
    code = f"""if True:
        import sys
        class Absent:
            def find_spec(name, *rest):
                if name in ("pandas", "polars", "torch", "transformers"):
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, Absent)
        from esbounds import load_data
        from esbounds.data.columns import texts_of
        data = load_data({str(path)!r}, target="y", text="words")
        assert texts_of(data.x, data._reading.texts) == ['Say "7",\\nplease', "", "12"]"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_workbook_reads_as_its_file_does(plain, tmp_path):
    path = tmp_path / "t.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "d/m/yy"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Collected in spring")
        for name in ("Pets", "Faulty"):
            (sheet := book.add_worksheet(name)).write(0, 0, "Survey")
            for j, (column, cells) in enumerate(COLUMNS.items()):
                sheet.write_column(2, j, [column, *cells])
        sheet.write(9, 0, "tall")
    assert fingerprint(load_data(path, target="y")) == fingerprint(plain)
    with pytest.raises(InputError, match="line 10, column 'size': 'tall'"):
        load_data(path, target="y", sheet="Faulty")
    with pytest.raises(InputError, match="no sheet 'Dogs', but 'Notes', 'Pets'"):
        load_data(path, target="y", sheet="Dogs")


def test_a_hidden_sheet_or_a_far_cell_does_not_take_the_tables_place(tmp_path):
    path = tmp_path / "t.xlsx"
    with xlsxwriter.Workbook(path) as book:
        old, notes, new = map(book.add_worksheet, ("Old", "Notes", "New"))
        for sheet, values in ((old, [1, 2]), (new, [3, 4])):
            sheet.write_column(0, 0, ["x", *values])
            sheet.write_column(0, 1, ["y", "a", "b"])
        notes.write("A1", "See the corner")
        notes.write("XFD1048576", "here")
        new.activate()
        old.hide()
    assert load_data(path, target="y").x.tolist() == [[3], [4]]
    assert load_data(path, target="y", sheet="Old").x.tolist() == [[1], [2]]
    with pytest.raises(InputError, match="limit"):
        load_data(path, target="y", sheet="Notes")


def test_a_valid_file_of_another_format_is_not_called_damaged(tmp_path):
    cells = pa.table(COLUMNS)
    with pa.ipc.new_file(tmp_path / "t.feather", cells.schema) as file:
        file.write(cells)
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", "x,y\n1,a\n")
    pd.DataFrame(COLUMNS).to_pickle(tmp_path / "t.pkl")
    for name in ("t.feather", "t.zip", "t.pkl"):
        with pytest.raises(InputError, match="save the table as CSV") as error:
            load_data(tmp_path / name, target="y")
        assert "damaged" not in str(error.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("writer", ["arrow", "polars"])
def test_a_partitions_name_is_its_value(tmp_path, writer):
    columns = {"x": [1, 2, 3], "year": [7, 7, 8], "y": ["New York", "a/b=c", "Zürich"]}
    if writer == "arrow":
        pq.write_to_dataset(pa.table(columns), tmp_path, partition_cols=["year", "y"])
    else:
        pl.DataFrame(columns).write_parquet(tmp_path, partition_by=["year", "y"])
    data = load_data(tmp_path, target="y")
    assert data.x.tolist() == [[1, 7], [2, 7], [3, 8]]
    assert [data.labels[y] for y in data.y] == columns["y"]


def test_a_folder_of_parquet_parts_is_one_table(plain, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    (folder / "_SUCCESS").touch()
    for i in range(3):
        pq.write_table(pa.table(COLUMNS)[20 * i : 20 * i + 20], folder / f"part-{i}.parquet")
    assert fingerprint(load_data(folder, target="y")) == fingerprint(plain)
    pq.write_table(pa.table({"size": [1]}), folder / "part-3.parquet")
    with pytest.raises(InputError, match=r"part-3\.parquet has other columns"):
        load_data(folder, target="y")
    pq.write_to_dataset(pa.table(COLUMNS), tmp_path / "split", partition_cols=["y"])
    assert load_data(tmp_path / "split", target="y").y.tolist() == [0] * 30 + [1] * 30


def test_tensors_and_lists_are_flattened():
    tensors = np.arange(24.0).reshape(4, 2, 3)
    lists = [[1, 2], None, [3, None], [5, 6]]
    columns = {"t": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors), "l": lists}
    x = load_data(pa.table(columns | {"y": [0, 1, 0, 1]}), target="y").x
    np.testing.assert_array_equal(x[:, :6], tensors.reshape(4, 6))
    np.testing.assert_array_equal(x[:, 6:], [[1, 2], [np.nan] * 2, [3, np.nan], [5, 6]])


def test_a_frames_cells_can_be_arrays_or_intervals():
    tensors = np.arange(24.0).reshape(4, 2, 3)
    frame = pd.DataFrame({"t": list(tensors), "band": pd.cut([1, 5, 1, 9], [0, 2, 10])})
    data = Dataset(frame, [0, 1, 0, 1])
    np.testing.assert_array_equal(data.x[:, :6], tensors.reshape(4, 6))
    assert sorted(data._reading.levels.values()) == ["(0, 2]", "(2, 10]"]


@pytest.mark.parametrize(
    ("name", "target", "rows", "said"),
    [
        ("blank-cells.csv", "kind", 40, "1 missing, filled with"),
        ("with-header.data", "kind", 30, "'a': left out, since it numbers the rows\n  'b': a"),
        ("row-names.csv", "y", 30, "  'a': a number\n  'y'"),
        ("labels-1-2.csv", "y", 40, "as 2 classes; for a quantity, set data.regression=true"),
        ("rare-class.csv", "kind", 40, "the target"),
        ("units.csv", "y", 40, "a number, in kg"),
    ],
)
def test_an_ordinary_table_is_read_as_it_is(name, target, rows, said):
    data = load_data(CASES / name, target=target)
    record, _ = described(data)
    assert len(data) == rows
    assert said in "\n".join(summarise(data, record.columns, record.classes))


def test_a_totals_row_and_a_missing_header_are_named():
    with pytest.raises(InputError, match=r"line \d+.*'Total' looks like a totals row"):
        load_data(CASES / "total-row.csv", target="y")
    with pytest.raises(InputError, match=r"has no header.*--no-header"):
        load_data(CASES / "no-header.csv", target="1")
    data = load_data(CASES / "no-header.csv", target="4", header=False)
    rows = np.loadtxt(CASES / "no-header.csv", delimiter=",")
    np.testing.assert_array_equal(np.column_stack([data.x, data.y]), rows)


def test_a_run_that_took_dates_for_categories_still_finds_its_data(plain):
    older = load_data(plain.source, target="y", categorical="day")
    again = read_source(
        plain.source, Config(data={"target": "y"}).data, described(older)[0].columns
    )
    assert fingerprint(again) == fingerprint(older) != fingerprint(plain)


def test_the_work_of_reading_is_linear_in_the_columns(tmp_path):
    def calls(width):
        columns = {f"c{i}": cycled(["1.250", "0.5" if i == 0 else "7"], 20) for i in range(width)}
        columns |= {f"u{i}": np.arange(20) ** 0.5 + i for i in range(4)}  # so that no row repeats
        path = written(tmp_path / "t.csv", **columns, z=np.arange(20) / 2, y=cycled("ab", 20))
        with cProfile.Profile() as profile:
            described(load_data(path, target="y"))
        return pstats.Stats(profile).total_calls

    calls(2)  # for the imports
    narrow, middling, wide = map(calls, (60, 120, 180))
    assert wide - middling < 1.05 * (middling - narrow)
