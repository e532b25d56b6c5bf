"""Vowpal Wabbit's lines, and their rounds: one line each for `--cb`, several for `--cb_adf`."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from esbounds.data.faults import Faults
from esbounds.data.inputs import hashed
from esbounds.data.tables import numbered_lines
from esbounds.errors import InputError

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ENTRY = re.compile(rf"(\d{{1,300}})(?::({_NUMBER})(?::({_NUMBER}))?)?")
_OTHER_PROBLEMS = {"ccb": "--ccb_explore_adf", "slates": "--slates", "ca": "--cats"}
JSON_REFUSAL = (
    "is JSON, and esbounds does not read Vowpal Wabbit's JSON logs (--json, --dsjson) or any "
    "other; write its rounds as a table with the columns action, cost and propensity, or as "
    "--cb_adf text"
)


class Entry(NamedTuple):
    """One word of a label: `action`, `action:cost` or `action:cost:probability`."""

    action: int
    cost: float | None
    probability: float | None


class Line(NamedTuple):
    number: int
    text: str
    label: tuple[Entry, ...] = ()
    logged: tuple[Entry, ...] = ()  # the entries of actions that were taken
    is_shared: bool = False

    def features(self, prefix: str = "") -> Iterator[tuple[str, float]]:
        for section in self.text.split("|")[1:]:
            words = section.split()
            space, scale = _valued(words.pop(0)) if section[:1].strip() else ("", 1.0)
            for name, value in map(_valued, words):
                yield f"{prefix}{space}^{name}", scale * value


def parse_line(number: int, text: str) -> Line:
    head, bar, _ = text.partition("|")
    words = head.split()
    if words and words[0] in _OTHER_PROBLEMS and len(words) > 1:
        raise InputError(
            f"{text[:40]!r} is for {_OTHER_PROBLEMS[words[0]]}, which esbounds does not read; "
            "it reads the labels of --cb and --cb_adf"
        )
    if head.strip() == "shared" and bar and not head[-1].isspace():
        raise InputError(
            "'shared' touches the bar, so Vowpal Wabbit takes it for an action's tag; "
            "put a space between them"
        )
    if words and _ends_in_a_tag(head, words[-1]) and (bar or len(words) > 1):
        words.pop()
    if words == ["shared"]:
        return Line(number, text, is_shared=True)
    label = tuple(map(_entry, words))
    # Beside an action that was taken, a probability of 0 means that another was not.
    stated = tuple(entry for entry in label if entry.probability is not None)
    return Line(number, text, label, tuple(e for e in stated if e.probability) or stated)


def _ends_in_a_tag(head: str, word: str) -> bool:
    """A tag starts with a quote or touches the bar. A cost that touches it is still a cost."""
    return word.startswith("'") or not (
        head[-1].isspace() or (":" in word and _ENTRY.fullmatch(word))
    )


def _entry(word: str) -> Entry:
    if not (parts := _ENTRY.fullmatch(word)):
        raise InputError(
            f"{word[:40]!r} is not an action:cost:probability; write it like 2:0.5:0.25 | features"
        )
    cost, probability = (float(part) if part else None for part in parts.group(2, 3))
    return Entry(int(parts[1]), cost, probability)


def _valued(word: str) -> tuple[str, float]:
    """A feature's name and value. `age:3` has the value 3; `city:paris` and `a` have 1."""
    name, colon, value = word.rpartition(":")
    try:
        return (name, float(value)) if colon else (word, 1.0)
    except ValueError:
        return word, 1.0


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
