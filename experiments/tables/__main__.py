"""Rewrite the manual's tables from the stored results. It runs no experiment.

    python -m experiments.tables

A table stands between the lines `<!-- table: NAME -->` and `<!-- /table -->`.
"""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from experiments.files import ROOT
from experiments.tables import evidence, records, results

PAGES = ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))
TABLES = records.TABLES | results.TABLES | evidence.TABLES
MARKER = re.compile(r"<!-- /?table\b")
BLOCK = re.compile(rf"<!-- table: (\S+) -->(?:(?!{MARKER.pattern}).)*<!-- /table -->", re.DOTALL)


def rewritten(page: str) -> str:
    names = BLOCK.findall(page)
    if len(MARKER.findall(page)) != 2 * len(names):
        raise ValueError("each <!-- table: NAME --> needs its own <!-- /table -->")
    if unknown := set(names) - TABLES.keys():
        raise ValueError(f"unknown tables {sorted(unknown)}; choose from {list(TABLES)}")
    block = "<!-- table: {} -->\n\n{}\n\n<!-- /table -->"
    return BLOCK.sub(lambda found: block.format(found[1], TABLES[found[1]]()), page)


def main(pages: Sequence[Path] = PAGES) -> None:
    for path in pages:
        before = path.read_text("utf-8")
        try:
            after = rewritten(before)
        except ValueError as error:
            sys.exit(f"error: {path}: {error}")
        if after != before:
            path.write_text(after, encoding="utf-8")
            print(f"rewrote {path}")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__.splitlines()[0]).parse_args()
    main()
