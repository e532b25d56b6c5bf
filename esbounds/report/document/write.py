"""`write_report`: from saved runs to one file."""

import importlib
import os
from collections.abc import Iterable
from pathlib import Path

from esbounds.common.files import user_path
from esbounds.common.outputs import check_output, write_output
from esbounds.errors import InputError
from esbounds.report.document.groups import grouped
from esbounds.report.outline import outline_of
from esbounds.report.sources import Source, read_sources
from esbounds.runs.folder import ARRAYS, CERTIFICATIONS

# Each is imported when it is asked for, because Matplotlib takes a second to load.
_FORMATS = {
    ".html": ("page", "as_html"),
    ".csv": ("spreadsheet", "as_csv"),
    ".md": ("markdown", "as_markdown"),
    ".tex": ("latex", "as_latex"),
    ".pdf": ("figures", "as_pdf"),
}
_NEED_CERTIFICATES = (".csv", ".md", ".tex")

_Path = str | os.PathLike[str]


def write_report(
    runs: _Path | Iterable[_Path],
    out: _Path,
    *,
    group_by: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a report of each run's latest certification, and return the file's path.

    The certifications are checked as `verify` checks them. No run is changed, and no weights,
    model or data are read.

    Args:
        runs: one or several run folders (a `Run`'s `path`), or files of saved certificates
            of any kind.
        out: the file. Its suffix chooses the format: `.html` for one
            self-contained page, `.csv`, `.md` or `.tex` for tables, `.pdf` for figures.
        group_by: a setting such as `train.objective`, or several with commas between them. Runs
            that agree on it get the mean and spread of each bound, which are not certificates.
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
    groups = [] if group_by is None else grouped(outlines, group_by)
    if (groups or suffix in _NEED_CERTIFICATES) and not any(source.result for source in sources):
        raise InputError("there are no certificates to put in a table; run esbounds certify first")
    module, function = _FORMATS[suffix]
    render = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    write_output(path, render(outlines, groups))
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
