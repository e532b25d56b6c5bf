"""Vowpal Wabbit's lines as rounds: one line each for `--cb`, and a block each for `--cb_adf`."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from esbounds.data.faults import Faults
from esbounds.data.tables import numbered_lines
from esbounds.errors import InputError
from esbounds.offpolicy.readers.hashing import hashed
from esbounds.offpolicy.readers.vw_line import JSON_REFUSAL, Line, parse_line


class Round(NamedTuple):
    shared: Line | None  # for --cb, the round's only line
    actions: tuple[Line, ...] = ()

    @property
    def lines(self) -> tuple[Line, ...]:
        return (self.shared, *self.actions) if self.shared else self.actions

    def features(self) -> Iterator[tuple[str, float]]:
        if self.shared:
            yield from self.shared.features()
        for place, line in enumerate(self.actions):
            yield from line.features(f"{place}|")  # No namespace can hold a bar.


def read_lines(path: Path) -> list[Line]:
    numbered = numbered_lines(path)
    if not numbered:
        raise InputError(f"{path} has no lines; give a log of action:cost:probability | features")
    if numbered[0][1].lstrip().startswith(("{", "[")):
        raise InputError(f"{path} {JSON_REFUSAL}")
    lines, faults = [], Faults()
    for number, text in numbered:
        try:
            lines.append(parse_line(number, text))
        except InputError as error:
            faults.append(f"{path}, line {number}: {error}")
    faults.raise_any()
    return lines


def is_multiline(lines: list[Line]) -> bool:
    """Whether a log is for `--cb_adf`: it has `shared` lines, or blocks with one label each."""
    labels = [sum(bool(line.logged) for line in b) for b in _blocks(lines) if len(b) > 1]
    return any(line.is_shared for line in lines) or 2 * labels.count(1) > len(labels)


def rounds_of(path: Path, lines: list[Line], *, multiline: bool) -> list[Round]:
    if not multiline:
        return [Round(line) for line in lines]
    rounds, faults = [], Faults()
    for first, *rest in _blocks(lines):
        faults += (
            f"{path}, line {line.number}: a shared line must start its round; "
            "put a blank line before it"
            for line in rest
            if line.is_shared
        )
        if first.is_shared and not rest:
            faults.append(
                f"{path}, line {first.number}: this round has no actions; a line for each must "
                "follow the shared line, with no blank line between"
            )
        rounds.append(Round(first, (*rest,)) if first.is_shared else Round(None, (first, *rest)))
    faults.raise_any()
    return rounds


def contexts_of(rounds: list[Round], buckets: int) -> np.ndarray:
    return hashed((each.features() for each in rounds), buckets).toarray()


def _blocks(lines: list[Line]) -> Iterator[list[Line]]:
    """The runs of lines that no blank one interrupts."""
    for _, run in itertools.groupby(enumerate(lines), lambda pair: pair[1].number - pair[0]):
        yield [line for _, line in run]
