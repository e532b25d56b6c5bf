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
        list[Path],
        Argument(
            metavar="RUN",
            help="One or more run folders, a sweep's folder, or files of certificates from --json.",
        ),
    ],
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The file to write. Its suffix chooses a page (.html), tables (.csv, .md, "
            f".tex) or figures (.pdf). Default: a new {_DEFAULT}.",
        ),
    ] = None,
    everything: Annotated[
        bool,
        Option(
            "--all",
            help="Write the full report of every run, in place of the one table that compares "
            "them.",
        ),
    ] = False,
    group_by: Annotated[
        str | None,
        Option(
            metavar="KEY",
            help="A setting to label the table's rows by, such as train.objective. With --all, "
            "the runs that share its value are averaged.",
        ),
    ] = None,
    overwrite: options.OverwriteFile = False,
) -> None:
    """Write a report of one run, or compare several.

    One run gets a full report. Several runs, or a sweep, get one table that compares them. It shows
    the certificates that are already saved, so certify the runs first.
    """
    if out is None and not overwrite and os.path.lexists(_DEFAULT):
        raise InputError(f"{_DEFAULT} exists; replace it with --overwrite, or give another --out")
    path = esbounds.write_report(
        runs, out or _DEFAULT, all=everything, group_by=group_by, overwrite=overwrite
    )
    print(f"Wrote {printable(str(path))}.")
