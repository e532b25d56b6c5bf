"""The `report` command."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import esbounds
from esbounds.cli import options
from esbounds.common.text import printable
from esbounds.errors import InputError

_DEFAULT = Path("report.html")


def report(
    runs: Annotated[
        list[Path], Argument(metavar="RUN", help="Run folders, a sweep's folder, or saved JSON.")
    ],
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A page (.html), tables (.csv, .md, .tex) or figures (.pdf). "
            f"By default, a new {_DEFAULT}.",
        ),
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="The full report of every run, in place of the one table.")
    ] = False,
    group_by: Annotated[
        str | None,
        Option(
            metavar="KEY",
            help="A setting to label the rows by, such as train.objective. With --all, "
            "average the runs that share it.",
        ),
    ] = None,
    overwrite: options.OverwriteFile = False,
) -> None:
    """Write a full report of one run, or one table that compares several."""
    if out is None and not overwrite and os.path.lexists(_DEFAULT):
        raise InputError(f"{_DEFAULT} exists; replace it with --overwrite, or give another --out")
    path = esbounds.write_report(
        runs, out or _DEFAULT, all=everything, group_by=group_by, overwrite=overwrite
    )
    print(f"Wrote {printable(str(path))}.")
