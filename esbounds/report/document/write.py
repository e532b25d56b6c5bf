"""`write_report`: from saved runs to one file."""

import importlib
import os
from collections.abc import Iterable
from pathlib import Path

from esbounds.common.files import user_path
from esbounds.common.outputs import check_output, write_output
from esbounds.errors import InputError
from esbounds.report.document.comparison import compared
from esbounds.report.document.groups import checked_keys, grouped
from esbounds.report.outline import outline_of
from esbounds.report.sources import Source, read_sources
from esbounds.runs.folder import ARRAYS, CERTIFICATIONS

# Each is imported when it is asked for, because Matplotlib takes a second to load. It has a
# function `of_runs` that draws everything, and `of_comparison` that draws the one table.
_FORMATS = {
    ".html": "page",
    ".csv": "spreadsheet",
    ".md": "markdown",
    ".tex": "latex",
    ".pdf": "figures",
}
_NEED_CERTIFICATES = (".csv", ".md", ".tex")

_Path = str | os.PathLike[str]


def write_report(
    runs: _Path | Iterable[_Path],
    out: _Path,
    *,
    all: bool = False,
    group_by: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a report of each run's latest certification, and return the file's path.

    One run gets a full report. Several runs, or a sweep, get one table: a row for each setting,
    and a column for each bound, with its mean and standard deviation over the seeds.

    The certifications are checked as `verify` checks them. No run is changed, and no weights,
    model or data are read.

    Args:
        runs: one or several run folders (a `Run`'s `path`), sweep folders, or files of saved
            certificates of any kind.
        out: the file. Its suffix chooses the format: `.html` for one
            self-contained page, `.csv`, `.md` or `.tex` for tables, `.pdf` for figures.
        all: give the full report of every run, in place of the one table.
        group_by: a setting such as `train.objective`, or several with commas between them, to
            label the table's rows by. With `all`, the runs that agree on it get the mean and
            spread of each bound, even if their other settings differ.
        overwrite: replace `out` even if esbounds did not write it, or it has been edited since.

    Raises:
        VerificationFailed: if a saved bound does not follow from its inputs.
        InputError: if a run cannot be read, or was last certified with other weights.
    """
    given = runs if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
    paths, path = [_as_path(run) for run in given], _as_path(out)
    if (suffix := path.suffix.lower()) not in _FORMATS:
        raise InputError(f"cannot tell the format of {path}; end its name in {', '.join(_FORMATS)}")
    sources = read_sources(paths)
    _check_destination(path, sources)
    check_output(path, overwrite=overwrite)
    outlines = [outline_of(source) for source in sources]
    keys = [] if group_by is None else checked_keys(outlines, group_by)
    is_one_run = [source.path for source in sources] == paths[:1]  # and not a sweep of one row
    is_one_table = not all and (bool(keys) or not is_one_run)
    needs_certificates = keys or suffix in _NEED_CERTIFICATES
    if needs_certificates and not any(source.result for source in sources):
        raise InputError("there are no certificates to put in a table; run esbounds certify first")
    if is_one_table and not any(outline.headline for outline in outlines):
        raise InputError(
            "none of these runs has a bound to compare; run esbounds certify first, or give --all "
            "(in Python, all=True)"
        )
    module = importlib.import_module(f"{__package__}.{_FORMATS[suffix]}")
    if is_one_table:
        content = module.of_comparison(compared(outlines, keys))
    else:
        content = module.of_runs(outlines, grouped(outlines, keys) if keys else [])
    write_output(path, content)
    return path


def _as_path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"a report takes paths, and not a {type(given).__name__}; for a Run, give its .path"
        )
    return user_path(given)


def _check_destination(path: Path, sources: list[Source]) -> None:
    target = path.resolve()
    for own in (source.path.resolve() for source in sources):
        if target == own or any(target.is_relative_to(own / f) for f in (ARRAYS, CERTIFICATIONS)):
            raise InputError(f"writing {path} would change {own}; put the report somewhere else")
