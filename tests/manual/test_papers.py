"""The manual's tables of the two sources' statements name only functions and tests that exist."""

import pkgutil
import re

import pytest
from support import ROOT

import esbounds

PAGE = (ROOT / "docs/bounds.md").read_text("utf-8")
SECTION = PAGE.partition("\n## From each statement to its code\n")[2]
# How many statements of each kind a source numbers. The notes number all kinds in one sequence.
PAPER = {"Theorem": range(1, 9), "Corollary": [1], "Lemma": range(1, 5), "Proposition": [1, 2]}
NOTES = {"Theorem": [1, 3, 8], "Lemma": [2, 4, 5, 6, 7]}
SOURCES = {"The paper's statements": PAPER, "The notes' statements": NOTES}


def rows_under(heading):
    table = SECTION.partition(f"\n### {heading}\n")[2].partition("\n#")[0]
    lines = [line for line in table.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def functions_in(cell):
    """Its names in code type, other than a method's, which has a hyphen, and a setting's."""
    return [name for name in re.findall(r"`([\w.]+)`", cell) if not name.startswith("prior.")]


ROWS = {f"{heading}: {row[0]}": row for heading in SOURCES for row in rows_under(heading)}


@pytest.mark.parametrize("heading", SOURCES)
def test_every_statement_has_one_row(heading):
    wanted = [f"{kind} {k}" for kind, numbers in SOURCES[heading].items() for k in numbers]
    assert sorted(row[0] for row in rows_under(heading)) == sorted(wanted)


@pytest.mark.parametrize("statement", ROWS)
def test_a_row_names_functions_that_exist_or_says_that_there_is_none(statement):
    cell = ROWS[statement][2]
    assert functions_in(cell) or cell.startswith("None.")
    for name in functions_in(cell):
        assert callable(pkgutil.resolve_name(f"esbounds.{name}"))
        module, _, last = f"esbounds.{name}".rpartition(".")
        is_public = last in getattr(pkgutil.resolve_name(module), "__all__", ())
        assert is_public != (f"private `{name}`" in cell), name


@pytest.mark.parametrize("statement", ROWS)
def test_a_row_names_a_test_or_says_that_there_is_none(statement):
    _, _, functions, tests = ROWS[statement]
    assert "::" in tests or tests.startswith(("The formula test", "None"))
    if tests.startswith("The formula test"):
        cases = (ROOT / "tests/bounds/test_bounds.py").read_text("utf-8")
        public = set(re.findall(r"`bounds\.(\w+)`", functions)) & set(esbounds.bounds.__all__)
        assert public
        for name in public:
            assert f'\n    "{name}": (' in cases, name


@pytest.mark.parametrize("test", sorted(set(re.findall(r"`([^`]+::[^`]+)`", SECTION))))
def test_a_named_test_exists(test):
    file, name = test.split("::")
    assert f"\ndef {name}(" in (ROOT / "tests" / file).read_text("utf-8")
