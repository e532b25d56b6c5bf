"""Ids, category codes and labels are never rounded, and never merge or go astray silently."""

import hashlib
import itertools
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from esbounds import InputError, certify_losses, load_data
from esbounds.data.columns import Column, encode
from esbounds.data.tabular import read_rows
from esbounds.data.vocabulary import fit_columns
from esbounds.offpolicy import Log, load_log

LONG = 1234567890123456780
UNIT = {"kl": 1, "loss_range": (0, 1)}


def encode_rows(columns, rows):
    return encode(columns, read_rows(columns, rows)[0])


@pytest.fixture
def file(tmp_path):
    """Columns as a CSV file if all that they hold is text, and else as Parquet."""

    def file(**columns):
        if all(isinstance(cell, str) for column in columns.values() for cell in column):
            rows = [columns, *zip(*columns.values(), strict=True)]
            (path := tmp_path / "t.csv").write_text("".join(",".join(r) + "\n" for r in rows))
        else:
            pq.write_table(pa.table(columns), path := tmp_path / "t.parquet")
        return path

    return file


def trained(file, codes, *, hashed=False):
    """A table of these codes, the columns that a run stores, and the inputs that it trains on."""
    path = file(code=codes * 2, y=["a", "b"] * len(codes))
    data = load_data(path, target="y", categorical="code")
    (column,) = fit_columns(data._reading, data.x, np.arange(0 if hashed else len(data)), 64)
    columns = [Column.model_validate_json(column.model_dump_json())]
    return path, columns, encode(columns, data.x)


PLAIN = [["1", "2"], ["0.5", "12345678901"], ["True", "FALSE"], ["2024-01-05", "2024-01-06"]]
PLAIN += [[str(LONG), str(LONG + 1)]]
SPELT = [["1.0", "3.0"], ["02134", "10001"], ["1.10", "1e3"], ["0x1F", "0x20"], ["09:30", "10:00"]]
SPELT += [["2024-01-05T10:00:00Z", "2024-01-05T11:00:00+02:00"]]


@pytest.mark.parametrize("codes", PLAIN + SPELT, ids=str)
def test_a_table_encodes_alike_as_a_path_and_as_arrow_reads_it(file, codes):
    path, columns, x = trained(file, codes)
    assert x[:, :-1].any(axis=1).all() and (x[0] != x[1]).any()
    np.testing.assert_array_equal(encode_rows(columns, path), x)
    np.testing.assert_array_equal(encode_rows(columns, pyarrow.csv.read_csv(path)), x)


@pytest.mark.parametrize("codes", PLAIN + SPELT, ids=str)
def test_hashed_levels_encode_alike_or_are_refused(file, codes):
    path, columns, x = trained(file, codes, hashed=True)
    np.testing.assert_array_equal(encode_rows(columns, path), x)
    if codes in PLAIN:
        np.testing.assert_array_equal(encode_rows(columns, pyarrow.csv.read_csv(path)), x)
    else:
        with pytest.raises(InputError, match="give the column as text"):
            encode_rows(columns, pyarrow.csv.read_csv(path))


@pytest.mark.parametrize(
    ("codes", "given"),
    [
        (["1.0", "0.0"], [1, 0]),
        (["1", "0"], [True, False]),
        (["true", "false"], np.array([1, 0], np.uint8)),
        (["1", "2"], [Decimal("1.00"), Decimal("2.00")]),
        (["0.123456789", "2"], np.array([0.123456789, 2], np.float32)),
        ([str(2**63 + 1), str(2**63 + 2)], np.array([2**63 + 1, 2**63 + 2], np.uint64)),
    ],
    ids=str,
)
def test_typed_values_find_their_level(file, codes, given):
    _, columns, x = trained(file, codes)
    np.testing.assert_array_equal(encode_rows(columns, {"code": given}), x[:2])


@pytest.mark.parametrize(
    ("codes", "given"), [(["1", "0"], [True, False]), (["TRUE", "false"], [1.0, 0.0])]
)
def test_booleans_and_numbers_find_each_others_hash(file, codes, given):
    _, columns, x = trained(file, codes, hashed=True)
    np.testing.assert_array_equal(encode_rows(columns, {"code": given}), x[:2])


@pytest.mark.parametrize("hashed", [False, True])
def test_text_finds_the_levels_of_a_run_on_parquet(file, hashed):
    _, columns, x = trained(file, [1.0, 1.1, 2134.0], hashed=hashed)
    np.testing.assert_array_equal(encode_rows(columns, file(code=["1.0", "1.10", "02134"])), x[:3])


@pytest.mark.parametrize("codes", [["02134", "2134"], ["1.10", "1.1"], ["1e3", "1000"]], ids=str)
def test_two_spellings_of_a_value_are_two_levels_and_two_labels(file, codes):
    path, columns, x = trained(file, codes)
    assert sorted(columns[0].levels) == sorted(codes)
    np.testing.assert_array_equal(encode_rows(columns, path), x)
    with pytest.raises(InputError, match="can stand for each of the run's levels"):
        encode_rows(columns, typed := pyarrow.csv.read_csv(path))
    assert load_data(path, target="code", labels=codes).y.tolist() == [0, 1, 0, 1]
    with pytest.raises(InputError, match="is also written"):
        load_data(path, target="code", labels=[codes[1], "5"])
    with pytest.raises(InputError, match="is also written"):
        load_data(path, target="code")
    with pytest.raises(InputError, match="can stand for each of the labels"):
        load_data(file(**typed.to_pydict()), target="code", labels=codes)


def test_another_spelling_in_text_is_a_new_level_with_a_warning(file, caplog):
    _, columns, _ = trained(file, ["2134", "7"])
    assert encode_rows(columns, {"code": ["02134"]}).tolist() == [[0, 0, 1]]
    assert "'02134' is a new level and not the run's '2134'" in caplog.text


def test_columns_stored_without_their_spelling_still_encode(file, caplog):
    learnt = Column(name="code", kind="category", width=3, levels=("1.0", "02134"))
    assert encode_rows([learnt], {"code": [2134, 1, 5]}).argmax(axis=1).tolist() == [1, 0, 2]
    assert set(learnt.model_dump()) == {"name", "kind", "width", "levels"}
    hashed = [Column(name="code", kind="category", width=64)]
    assert (encode_rows(hashed, {"code": [7]}) == encode_rows(hashed, {"code": ["7"]})).all()
    assert "spellings such as '7'" in caplog.text


def test_levels_whose_hashes_begin_alike_stay_apart(file):
    first_with, codes = {}, (f"shop {i}" for i in itertools.count())
    for code in codes:
        other = first_with.setdefault(hashlib.sha256(code.encode()).digest()[:3], code)
        if other != code:
            break
    path, columns, x = trained(file, [code, other])
    assert x[0].tolist() != x[1].tolist() and not x[:, -1].any()
    np.testing.assert_array_equal(encode_rows(columns, path), x)


def test_a_long_label_is_not_taken_for_its_neighbour(file):
    path = file(x=["1", "2"], y=[str(LONG), str(LONG + 1)])
    with pytest.raises(InputError, match=f"'{LONG + 1}' is not one of the declared labels"):
        load_data(path, target="y", labels=[LONG, 5])


@pytest.mark.parametrize("start", [LONG, 2**63 - 8, 10**30, -LONG])
def test_long_example_and_draw_ids_stay_apart(file, tmp_path, start):
    ids, loss = [start + i for i in range(16)], np.full(16, 0.1)
    text = list(map(str, ids))
    results = [
        certify_losses(file(loss=["0.1"] * 16, example=text, draw=text), **UNIT),
        certify_losses(loss, example=ids, draw=np.array(ids, object), **UNIT),
    ]
    decimals = list(map(Decimal, ids))
    results.append(certify_losses(file(loss=loss, example=decimals, draw=text), **UNIT))
    if start < 2**64:
        array = np.array(ids, np.uint64 if start > 0 else np.int64)
        np.savez(tmp_path / "t.npz", loss=loss, example=array, draw=array)
        results.append(certify_losses(tmp_path / "t.npz", **UNIT))
        results.append(certify_losses(file(loss=loss, example=array, draw=array), **UNIT))
    assert {(result[0].n, result[0].draws) for result in results} == {(16, 16)}


@pytest.mark.parametrize("ids", [2.0**53 + 2 * np.arange(8), 2**24 + 2 * np.arange(8, dtype="f4")])
def test_floats_that_have_lost_digits_are_refused(file, ids):
    loss, small = np.full(8, 0.5), np.arange(8)
    for read in (
        lambda: certify_losses(loss, example=ids, draw=small, **UNIT),
        lambda: certify_losses(loss, example=small, draw=list(ids), **UNIT),
        lambda: certify_losses(file(loss=loss, example=ids, draw=small), **UNIT),
        lambda: load_data(file(code=ids, y=small % 2), target="y", categorical="code"),
        lambda: load_log(file(reward=loss, propensity=loss, action=ids)),
        lambda: Log(reward=loss, propensity=loss, action=small, target_action=ids),
    ):
        with pytest.raises(InputError, match=r"row 0.*too large for a float"):
            read()


@pytest.mark.parametrize(
    ("cell", "message"), [("1.23457E+18", "too large for a float"), ("07", "is also written '7'")]
)
def test_an_id_that_a_spreadsheet_may_have_changed_is_refused(file, cell, message):
    ids = [*map(str, range(8)), cell]
    with pytest.raises(InputError, match=f"line 10, column 'example'.*{message}"):
        certify_losses(file(loss=["0.5"] * 9, example=ids, draw=["0"] * 9), **UNIT)


def test_long_actions_stay_apart(file, tmp_path):
    logged, taken = [LONG, LONG + 1], [LONG + 1] * 2
    given = {"reward": [1, 1], "propensity": [0.5, 0.5], "action": logged, "target_action": taken}
    (tmp_path / "log.vw").write_text("".join(f"{action}:0:0.5 | a\n" for action in logged))
    (tmp_path / "taken").write_text("".join(f"{action}\n" for action in taken))
    for log in (
        load_log(given),
        load_log(given | {"action": np.array(logged, np.uint64)}),
        load_log(file(**given)),
        load_log(file(**{name: list(map(str, column)) for name, column in given.items()})),
        load_log(tmp_path / "log.vw", cost_range=(0, 1), target_action=tmp_path / "taken"),
    ):
        assert log._targets["target"].chosen.tolist() == [0, 1]
    with pytest.raises(InputError, match=f"action is {2**63}, out of range"):
        load_log(given | {"action": [1, 2**63]})
