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
        list[Path], Argument(metavar="RUN", help="Run folders, or saved JSON of any kind.")
    ],
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A page (.html), tables (.csv, .md, .tex) or figures (.pdf). "
            f"By default, a new {_DEFAULT}.",
        ),
    ] = None,
    group_by: Annotated[
        str | None,
        Option(
            metavar="KEY",
            help="Mean and spread over the runs that share a setting, such as train.objective.",
        ),
    ] = None,
    overwrite: options.OverwriteFile = False,
) -> None:
    """Write one page of certificates, curves and assumptions, or its tables or figures."""
    if out is None and not overwrite and os.path.lexists(_DEFAULT):
        raise InputError(f"{_DEFAULT} exists; replace it with --overwrite, or give another --out")
    path = esbounds.write_report(runs, out or _DEFAULT, group_by=group_by, overwrite=overwrite)
    print(f"Wrote {printable(str(path))}.")
