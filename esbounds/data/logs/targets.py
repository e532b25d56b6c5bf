"""A target policy that is given beside its log: an array, a `.npy`, or lines of text."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.common.files import user_path
from esbounds.data.cells.spellings import INTEGER
from esbounds.data.ids import id_array
from esbounds.data.tables import numbered_lines
from esbounds.errors import InputError

_SCORE = r"\d{1,9}:[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?"
# What `vw --predictions` writes of a policy: action:probability pairs from 0, and then any tag.
_SCORES = re.compile(rf"\s*({_SCORE}(?:,{_SCORE})*)(?:\s+[^\s:]+)?\s*")


def target_values(given: Any, kind: str, *, named: bool) -> Any:
    """A target's array. If the log's actions are `named`, a text of actions has a name a line."""
    if not isinstance(given, str | os.PathLike):
        return given
    path = user_path(given)
    if not path.is_file():
        raise InputError(f"the {kind} '{given}' is not a file; give a .npy, or a text of numbers")
    if path.suffix.lower() == ".npy":
        values = _read_npy(path)
    else:
        lines = numbered_lines(path)
        if named and kind == "target_action":
            return [line for _, line in lines]
        is_vw = kind == "target" and lines and _SCORES.fullmatch(lines[0][1])
        values = _read_scores(path, lines) if is_vw else _read_numbers(path, lines, kind)
    return values[0] if kind == "target" and values.ndim == 2 and len(values) == 1 else values


def _read_npy(path: Path) -> np.ndarray:
    try:  # mapped, so that a header which lies about its size is refused and not allocated
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"cannot read {path} as one numeric array: {error}") from error


def _read_scores(path: Path, lines: list[tuple[int, str]]) -> np.ndarray:
    """Each line's probabilities by action, with zeros after those of a round that has fewer."""
    rows = []
    for number, line in lines:
        scores = _SCORES.fullmatch(line)
        pairs = [pair.split(":") for pair in scores[1].split(",")] if scores else []
        row = {int(action): float(probability) for action, probability in pairs}
        if not row or sorted(row) != list(range(len(pairs))):
            raise InputError(
                f"{path}, line {number}: {line[:40]!r} does not give each action from 0 one "
                "probability; write it like 1:0.9,0:0.1"
            )
        rows.append(row)
    width = max(map(len, rows))
    return np.array([[row.get(action, 0.0) for action in range(width)] for row in rows])


def _read_numbers(path: Path, lines: list[tuple[int, str]], kind: str) -> np.ndarray:
    rows: list[list[float]] = []
    for number, line in lines:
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
