"""Which reader a log, or a set of new rows, is for."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from esbounds.common.files import user_path
from esbounds.data.logs.columns import Origin
from esbounds.data.logs.vw_rounds import JSON_REFUSAL
from esbounds.data.tables import is_table
from esbounds.errors import InputError

Format = Literal["arrays", "table", "vw"]
VW_SUFFIXES = (".vw", ".dat", ".vw.gz", ".dat.gz")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".dsjson")
_VW_START = re.compile(
    r"((ccb|slates) )?shared\s*\||(\|.*\n)*(\d+(:[^\s:]+)? )*\d+:[^\s:]+:[^\s:]+ [^|\n]*\|"
)
_VW_JSON_START = re.compile(r'\{.*"_(label|multi)', re.S)


def located(source: Any) -> tuple[Any, Origin]:
    """A dict or a data frame as it is, or else a path; and its origin."""
    if isinstance(source, Mapping) or hasattr(source, "__arrow_c_stream__"):
        return source, Origin()
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"a log is a path, a dict of arrays or a data frame, not {type(source).__name__}"
        )
    if not (path := user_path(source)).exists():
        raise _unreadable(source, "does not exist")
    return path, Origin(str(path.resolve()))


def format_of(source: Any, *, expect_vw: bool = False) -> Format:
    """The format of what `located` gave. With `expect_vw`, a text of any name is taken for that."""
    if not isinstance(source, Path):
        return "arrays" if isinstance(source, Mapping) else "table"
    if source.is_file():
        name, start = source.name.lower(), _start(source)
        if name.endswith(".npz"):
            return "arrays"
        if name.endswith(VW_SUFFIXES) or _VW_START.match(start) or (expect_vw and "|" in start):
            return "vw"
        if name.removesuffix(".gz").endswith(_JSON_SUFFIXES) or _VW_JSON_START.match(start):
            raise InputError(f"{source} {JSON_REFUSAL}")
    if is_table(source):
        return "table"
    raise _unreadable(source, "is not a kind of file that esbounds reads")


def _start(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file.read(4096).replace(b"\0", b"").decode("ascii", "ignore").lstrip()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error


def _unreadable(source: Any, problem: str) -> InputError:
    return InputError(
        f"the log '{source}' {problem}; give an .npz, a CSV or Parquet table, or a .vw file"
    )
