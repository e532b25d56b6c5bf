"""The manual's tables are those of the stored results."""

import json

import pytest

from experiments.tables import records
from experiments.tables.__main__ import BLOCK, PAGES, TABLES, main, rewritten
from experiments.tables.cells import certificates, down, stored, up


def rows_of(table):
    header, _, *body = (line.split("|")[1:-1] for line in table.partition("\n\n")[0].splitlines())
    return [{a.strip(): b.strip() for a, b in zip(header, row, strict=True)} for row in body]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_committed_page_is_what_the_script_writes(path):
    page = path.read_text("utf-8")
    assert page == rewritten(page), "run python -m experiments.tables"


def test_each_table_stands_once_and_none_is_left_out():
    names = [name for page in PAGES for name in BLOCK.findall(page.read_text("utf-8"))]
    assert sorted(names) == sorted(TABLES)


def test_only_what_is_between_the_markers_is_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("δ\n<!-- table: headline -->\nstale\n<!-- /table -->\nafter\n", "utf-8")
    main([page])
    expected = f"δ\n<!-- table: headline -->\n\n{records.headline()}\n\n<!-- /table -->\nafter\n"
    assert page.read_text("utf-8") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<!-- table: logz -->\n<!-- /table -->", "unknown tables"),
        ("<!-- table: logs -->\nprose\n<!-- table: costs -->\n<!-- /table -->", "needs its own"),
    ],
)
def test_a_bad_marker_is_refused_and_the_page_kept(tmp_path, text, message):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises(SystemExit, match=message):
        main([page])
    assert page.read_text() == text


def test_bounds_are_rounded_outwards():
    assert [up(0.12341), up(0.1), up(1234.01, 0)] == ["0.1235", "0.1000", "1,235"]
    assert [down(0.12349), down(0.582, 3)] == ["0.1234", "0.582"]


def test_a_record_shows_its_own_row_and_a_missing_one_says_so(tmp_path):
    result = stored("networks", "corollary-1-mnist")
    entries = certificates(result)
    entries["stochastic/zero-one/pac-bayes-kl"]["bound"] = 0.30001
    entries["stochastic/zero-one/catoni"]["bound"] = 0.2
    sharp = entries["stochastic/cross-entropy/efron-stein/sharp"]
    sharp["bound"] = 1.50001
    for step, seconds in ("train", 90), ("certify", 30):
        result["cost"][step]["cpu_seconds"] = seconds
    for name, flawed in ("whole-data-free-mnist", False), ("whole-learnt-mnist", True):
        result["cost"]["resumed"] = sharp["vacuous"] = flawed
        (tmp_path / f"{name}.json").write_text(json.dumps(result))

    rows = {row["run"].strip("`"): row for row in rows_of(records.full_table("whole", tmp_path))}
    shown = {
        name: [row[column] for column in ("bound", "cross-entropy", "CPU minutes")]
        for name, row in rows.items()
    }
    assert shown["whole-data-free-mnist"] == ["**0.3001**", "1.5001", "2.0"]
    assert shown["whole-learnt-mnist"] == ["**0.2000**", "vacuous", "≥ 2.0"]
    assert shown["learnt-cifar-10-cpu"] == ["not run", "", ""]
    first, second, *_ = rows_of(records.headline(tmp_path))
    assert [first["esbounds"], second["esbounds"]] == ["**0.3001**", "not run"]
    assert first["status"] == "conditional"
