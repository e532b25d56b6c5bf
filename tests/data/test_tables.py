import bz2
import csv
import gzip
import lzma
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from esbounds.data import limit
from esbounds.data.tables import is_table, normalised, read_table
from esbounds.errors import InputError

CLEAN = "reward,target_propensity,city\n1,0.25,Zürich\n-0.5,0.125,Bern\n1234.5,1,Zürich\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        path = tmp_path / name
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path := path.with_suffix(".parquet"))
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def each_cell(form):
    return "".join(",".join(map(form.format, row.split(","))) + "\n" for row in CLEAN.split())


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "runs of spaces": "".join(f"  {row.replace(',', '   ')} \n" for row in CLEAN.split()),
    "bars": CLEAN.replace(",", "|"),
    "declared delimiter": "\ufeffsep=;\r\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": each_cell('"{}"').replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands spaces": CLEAN.replace("1234", "1\u00a0234"),
    "byte-order mark": each_cell('"{}"').encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "xz": lzma.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "a NUL in the padding": CLEAN.replace("Bern", "Bern\0"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n,\n , , ,,\n"),
    "titles": "Log; March\nExported,2024-03-01\n\n" + CLEAN,
    "padded titles": "Log,,\nreward,clicks,\n,,\n" + CLEAN,
    "padded cells": each_cell(" {} "),
    "padded quotes": each_cell(' "{}" '),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing in header": CLEAN.replace("\n", ",\n", 1),
    "trailing in rows": CLEAN.replace("h\n", "h,\n").replace("n\n", "n,\n"),
    "pandas index": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.split())),
    "savetxt header": "# " + CLEAN,
    "other case": CLEAN.replace("reward,target_propensity", "REWARD,Target Propensity"),
    "percent": CLEAN.replace("0.25", "25%").replace("0.125", "12.5 %").replace(",1,Z", ",100%,Z"),
    "unicode minus": CLEAN.replace("-", "−"),
    "booleans": CLEAN.replace("\n1,", "\nTRUE,"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308", 1),
    "parquet": {
        "reward": [1, -0.5, 1234.5],
        "target_propensity": pa.array([0.25, 0.125, 1], pa.float32()),
        "city": pa.array(["Zürich", " Bern", "Zürich"]).dictionary_encode(),
        "__index_level_0__": [4, 5, 6],
    },
}


@pytest.mark.parametrize("header_has", [(), ("reward", "cost")])
@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_alike_however_it_was_saved(read, form, header_has):
    table = read(SAVED[form], header_has=header_has)
    assert (len(table), len(table.names)) == (3, 3)
    assert table.numbers("reward").tolist() == [1, -0.5, 1234.5]
    assert table.numbers("target_propensity").tolist() == [0.25, 0.125, 1]
    codes, levels = table.categories("city")
    assert (codes.tolist(), levels) == ([1, 0, 1], ["Bern", "Zürich"])
    assert [table.holds_numbers(name) for name in table.names] == [True, True, False]
    assert table.vectors("reward") is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff\n ,\n", "is empty"),
        ("a,b", "no rows"),
        ("a,b\n\n", "no rows"),
        ("a,b\n \n,\n", "no rows"),
        ({"a": pa.array([], pa.float64())}, "no rows"),
        ("1,2\n3,4\n", "no header: line 1"),
        ("a,b\n1,2\n\n3\n4,5\n", "line 4: expected 2 cells but found 1"),
        ("a,b\n1,2\n3\n4,5\n6\n7,8\n", r"line 3: expected.*see also line 5"),
        ("a,b,c\n1,2\n3,4\n", "line 2: expected 3 cells but found 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: expected 2 cells but found 3"),
        ("a,b\n0,5,0,25\n1,5,0,75\n", "line 2: expected 2 cells but found 4"),
        ("a,b\n" + "1,2,\n" * 300 + "1,2,3\n", "line 302: expected 2 cells but found 3"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote is not closed"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', "line 2: a quote is not closed"),
        (b"PK\x03\x04\x14\0", "workbook.*save the table as CSV"),
        (b"\0\0\x08\x01\0\0\0\x03\x01\x02\x01", "not a table that esbounds reads"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a table that esbounds reads"),
        (b"SQLite format 3\0" + bytes(500), "not a table that esbounds reads"),
        (CLEAN.encode("utf-16")[:-1], "save it as CSV in UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "truncated or damaged"),
        (b"PAR1\x15\x04\x15", "cannot read .* as Parquet"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_malformed_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_files_bytes_say_how_it_is_packed_and_not_its_name(read):
    assert len(read(CLEAN, "log.csv.gz")) == 3


def test_a_file_that_cannot_be_opened_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*No such file"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    "cell", ["", "NA", "NaN", "null", "#N/A", "inf", "1e999", "high", "$5", "(5)", "0x10", "1.2.3"]
)
def test_a_bad_cell_is_named_with_its_true_line(read, cell):
    table = read(f'Title\n\na,b\n1.5,"x,\ny"\n \n,\n\n2.5,z\n{cell},z\n', header_has=["a"])
    assert [table.place(row) for row in range(3)] == ["line 4", "line 9", "line 10"]
    assert table.holds_numbers("a")
    assert table.categories("b")[1] == ["x,\ny", "z"]
    with pytest.raises(InputError, match=r"log\.csv, line 10, column 'a'") as error:
        table.numbers("a")
    assert cell in str(error.value)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Казань", "Москва", "Новосибирск"]),
        ("cp932", ["さいたま", "大阪", "東京"]),
        ("cp1252", ["12 °C", "13 °C"]),
        ("cp1252", ["Oslo", "Tromsø"]),
        ("cp1252", ["Besançon", "Genève", "Nîmes"]),
        ("cp1252", ["£12", "£13"]),
    ],
)
def test_text_keeps_its_letters(read, encoding, words):
    text = "n,word\n" + "".join(f"{i},{words[i % len(words)]}\n" for i in range(40))
    assert read(text.encode(encoding)).categories("word")[1] == words


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a,,c\n" + "1,2,3\n4,2,5\n", ("a", "Unnamed: 1", "c")),
        (",b\n" + "0.5,x\n1.5,y\n", ("Unnamed: 0", "b")),
        (",b\n" + "cat,1\ndog,2\n" * 5, ("Unnamed: 0", "b")),
        (",b\n" + "0,5\n1,6\n2,7\n" * 2, ("b",)),
        ("Unnamed: 0.1,Unnamed: 0,b,\n0,7,5,\n1,9,6,\n", ("b",)),
    ],
)
def test_an_unnamed_column_is_left_out_only_if_it_is_empty_or_an_index(read, text, names):
    assert read(text, header_has=["b", "c"]).names == names


def test_a_note_above_a_table_with_no_header_is_skipped(read):
    table = read("|held-back rows\n0.5,1,hi\n1.5,2,lo\n2.5,3,lo\n", header=False)
    assert (table.numbers("1").tolist(), table.place(0)) == ([0.5, 1.5, 2.5], "line 2")
    with pytest.raises(InputError, match="line 1: expected 3 cells"):
        read("0.5\n1.5,2,lo\n2.5,3,lo\n", header=False)


def test_a_last_accent_is_not_taken_for_cut_off_utf8(read):
    assert read("a,b\n1,café".encode("cp1252"), header_has=["a"]).texts("b") == ["café"]


def test_a_long_cell_is_read_and_the_callers_limit_is_left_alone(read):
    limit = csv.field_size_limit()
    assert read(f"a,b\n1,{'x' * 2 * limit}\n").texts("b") == ["x" * 2 * limit]
    assert csv.field_size_limit() == limit


def test_lines_are_counted_across_blocks(read):
    table = read("a,b\n" + ("1," + "x\n") * 30_000 + " \n\n2,y\n")
    assert (table.place(29_999), table.place(30_000)) == ("line 30001", "line 30004")


def test_numbers_are_correctly_rounded(read):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500)).tolist()
    rows = [f"{v!r};{repr(v).replace('.', ',')};{i / 10}%" for i, v in enumerate(values)]
    table = read("a;b;c\n" + "\n".join(rows))
    assert table.numbers("a").tolist() == table.numbers("b").tolist() == values
    assert table.numbers("c").tolist() == [i / 1000 for i in range(500)]


def test_a_column_of_unread_numbers_is_not_taken_for_categories(read):
    table = read("a,b,c,d\n$5,2024-01-05,,1\n$6,2024-01-06,,x\n$7,2024-01-07,,y\n")
    assert [table.holds_numbers(name) for name in "abcd"] == [True, False, False, False]


def test_names_match_exactly_and_then_loosely(read):
    table = read("Top Score,x,X,y,y,a b,a-b\n1,2,3,4,5,6,7\n")
    assert normalised(" Top - _Score ") == "top_score"
    assert [table.find(n) for n in ("top_score", "X", "z")] == ["Top Score", "X", None]
    assert table.numbers("X").tolist() == [3]
    for name in ("y", "a_b"):
        with pytest.raises(InputError, match="2 columns that match"):
            table.find(name)


def test_the_likeliest_header_stands_in_when_no_line_has_the_name(read):
    table = read("Log\n\n" + SEMICOLONS, header_has=["cost"])
    assert table.names == ("reward", "target_propensity", "city")


def test_columns_may_be_numbered(read):
    assert read("0,1\n5,6\n").names == ("0", "1")
    assert read("400,410\n5,6\n", header_has=["410"]).numbers("410").tolist() == [6]


def test_a_value_is_not_taken_for_the_header(read):
    table = read("a,b,kind\n1,2,dog\n3,4,cat\n5,6,dog\n", header_has=["cat"])
    assert (table.names, len(table)) == (("a", "b", "kind"), 3)


def test_categories(read):
    table = read("a,b,c,d\nA,True,cat,x\na,TRUE,dog,y\nNA,false,Cat, \n")
    assert table.categories("a")[1] == ["A", "NA", "a"]
    assert table.categories("b")[1] == ["false", "true"]
    with pytest.raises(InputError, match=r"line 4.*'Cat' is also written 'cat'"):
        table.categories("c")
    with pytest.raises(InputError, match=r"line 4.*missing"):
        table.categories("d")


def test_parquet_types(read):
    table = read(
        {
            "flag": [True, False],
            "id": [2**53 + 1, 7],
            "price": [Decimal("0.57"), Decimal("1.15")],
            "text": ["0.5", "2"],
            "list": [[1, 2], [3, 4]],
            "fixed": pa.array([[0.5], [0.25]], pa.list_(pa.float32(), 1)),
        }
    )
    found = [table.numbers(name).tolist() for name in table.names[:4]]
    assert found == [[1, 0], [2.0**53, 7], [0.57, 1.15], [0.5, 2]]
    assert table.vectors("list").tolist() == [[1, 2], [3, 4]]
    assert table.vectors("fixed").tolist() == [[0.5], [0.25]]
    assert table.categories("flag")[1] == ["false", "true"]


@pytest.mark.parametrize(
    ("values", "method", "message"),
    [
        ([1, None], "numbers", "row 1, column 'a'.*missing"),
        ([None, None], "numbers", "row 0.*missing"),
        ([1, np.nan], "numbers", "row 1.*missing"),
        ([1, np.nan], "categories", "row 1.*missing"),
        (["x", None], "categories", "row 1.*missing"),
        ([[1], [2]], "numbers", "holds list"),
        ([{"k": 1}, {"k": 2}], "categories", "holds struct"),
        ([b"x", b"\xff"], "categories", "holds binary"),
        ([b"x", b"\xff"], "holds_numbers", "holds binary"),
        ([[1, 2], [3]], "vectors", "row 1.*has 1 values"),
        ([[1, 2], None], "vectors", "row 1.*missing"),
        ([[1, 2], [3, None]], "vectors", "row 1.*missing"),
        ([["x"], ["y"]], "vectors", "lists of numbers"),
    ],
)
def test_a_bad_parquet_column_raises_only_when_asked_for(read, values, method, message):
    table = read({"a": values, "b": ["1.234", "2"]})
    assert table.numbers("b").tolist() == [1.234, 2]
    with pytest.raises(InputError, match=message):
        getattr(table, method)("a")


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1," + "x" * 5000,
        "a,b\n" + "1,2\n" * 300,
        gzip.compress(b"a,b\n1," + b"x" * 5000),
        {"a": np.zeros(600)},
        {"a": [np.zeros(600)]},
    ],
    ids=["bytes", "cells", "gzip", "parquet", "parquet lists"],
)
def test_a_table_past_the_limit_is_refused(read, monkeypatch, content):
    monkeypatch.setattr(limit, "MAX_TABLE_BYTES", 4000)
    with pytest.raises(InputError, match="too large"):
        read(content)


def test_suffixes():
    assert all(is_table(Path(n)) for n in ("a.CSV", "a.tsv.GZ", "a.b.txt", "a.xlsx", "a.Parquet"))
    assert not any(is_table(Path(n)) for n in ("a.npz", "a.gz", "a.json", "csv"))


def test_importing_does_not_load_pyarrow():
    code = "import sys, esbounds.data.tables; sys.exit('pyarrow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
