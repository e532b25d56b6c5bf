"""A target policy that is given beside its log: an array, a `.npy`, or lines of bare numbers."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.data.ids import id_array
from esbounds.data.tables import numbered_lines
from esbounds.data.tables.spellings import INTEGER
from esbounds.errors import InputError
from esbounds.files import user_path


def target_values(given: Any, kind: str) -> Any:
    if not isinstance(given, str | os.PathLike):
        return given
    path = user_path(given)
    if not path.is_file():
        raise InputError(f"the {kind} '{given}' is not a file; give a .npy, or a text of numbers")
    values = _read_npy(path) if path.suffix.lower() == ".npy" else _read_text(path, kind)
    return values[0] if kind == "target" and values.ndim == 2 and len(values) == 1 else values


def _read_npy(path: Path) -> np.ndarray:
    try:  # mapped, so that a header which lies about its size is refused and not allocated
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"cannot read {path} as one numeric array: {error}") from error


def _read_text(path: Path, kind: str) -> np.ndarray:
    rows: list[list[float]] = []
    for number, line in numbered_lines(path):
        # One separator to a line: "0,0 1,0" is two numbers with decimal commas, and not four.
        words = line.strip().rstrip(",").split("," if "," in line else None)
        try:
            rows.append([int(w) if re.match(INTEGER, w.strip()) else float(w) for w in words])
        except ValueError:
            raise InputError(
                f"{path}, line {number}: {line[:40]!r} is not a row of numbers; a target's file "
                "has no header, and has decimal points, with either spaces or commas between "
                "numbers"
            ) from None
        if len(rows[-1]) != len(rows[0]):
            raise InputError(
                f"{path}, line {number}: it has {len(rows[-1])} numbers, and the first line has "
                f"{len(rows[0])}; give each the same count, with decimal points"
            )
    return id_array(kind, rows) if kind == "target_action" else np.array(rows, np.float64)
