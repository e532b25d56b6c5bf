"""Vowpal Wabbit's contextual-bandit lines: `action:cost:probability [tag]| features`."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from esbounds.data.tables import numbered_lines
from esbounds.errors import InputError
from esbounds.offpolicy.readers.hashing import hashed
from esbounds.offpolicy.readers.roles import Fields, Role

SUFFIXES = (".vw", ".dat", ".vw.gz", ".dat.gz")
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# Bare numbers beside the label list the actions that were available. A tag touches the bar.
_LABEL = re.compile(
    rf"\s*(?:\d+\s+)*(\d{{1,300}}):({_NUMBER}):({_NUMBER})(?:\s+\d+)*(?:\s+'[^\s|]*\s*|\s+[^\s|:]*)?(?:\||$)"
)
_SINGLE_LINES = "esbounds reads one line for each round, and not the --cb_adf form"


def starts_like_vw(path: Path) -> bool:
    """Whether a `.txt` file, which could also be a table, starts with such a line."""
    with path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"").decode("ascii", "ignore").lstrip()
    return bool(re.match(r"shared\s*\||(\d+ )*\d+:[^\s:]+:[^\s:]+ [^|\n]*\|", start))


def fields_of_vw(path: Path, buckets: int) -> tuple[Fields, list[int]]:
    """The log's fields, and each row's line number."""
    lines = numbered_lines(path)
    if not lines:
        raise InputError(f"{path} has no lines; give a log of action:cost:probability | features")
    labels = []
    for number, line in lines:
        if not (label := _LABEL.match(line)):
            adf = line.lstrip().startswith(("shared", "|"))
            cure = _SINGLE_LINES if adf else "write it like 2:0.5:0.25 | features"
            raise InputError(
                f"{path}, line {number}: {line[:40]!r} does not start with one "
                f"action:cost:probability; {cure}"
            )
        labels.append(label.groups())
    _, cost, probability = np.array(labels, np.float64).T
    fields = {
        Role("action"): [int(action) for action, _, _ in labels],
        Role("cost"): cost,
        Role("propensity"): probability,
        Role("context"): functools.partial(_context, lines, buckets),
    }
    return fields, [number for number, _ in lines]


def _context(lines: list[tuple[int, str]], buckets: int) -> np.ndarray:
    return hashed((_features(line) for _, line in lines), buckets).toarray()


def _features(line: str) -> Iterator[tuple[str, float]]:
    for section in line.split("|")[1:]:
        words = section.split()
        space, scale = _valued(words.pop(0)) if section[:1].strip() else ("", 1.0)
        for name, value in map(_valued, words):
            yield f"{space}^{name}", scale * value


def _valued(word: str) -> tuple[str, float]:
    """A feature's name and value. `age:3` has the value 3; `city:paris` and `a` have 1."""
    name, colon, value = word.rpartition(":")
    try:
        return (name, float(value)) if colon else (word, 1.0)
    except ValueError:
        return word, 1.0
