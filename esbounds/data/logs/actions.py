"""A log's actions as numbers from 0, whether it numbers them or names them."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from esbounds.data.logs.columns import Columns
from esbounds.data.tables import normalised
from esbounds.errors import InputError

DECLARE_NAMES = "--action-names A,B,... (action_names in Python)"
_MISSING = ("", "nan", "na", "n/a", "<na>", "null")
_WHOLE = re.compile(r"-?\d{1,300}")
_log = logging.getLogger(__name__)

Names = tuple[str, ...]


class Actions(NamedTuple):
    logged: np.ndarray
    names: Names | None  # of the numbers: as declared, or else those of all rounds, sorted


def declared_names(given: Any) -> Names | None:
    if given is None:
        return None
    listed = given.split(",") if isinstance(given, str) else given
    # A set has no order to declare.
    is_list = isinstance(listed, Iterable) and not isinstance(listed, set | frozenset)
    names = tuple(_tidy(str(name)) for name in listed) if is_list else ()
    if len(set(names)) < max(2, len(names)) or not all(names):
        raise InputError(f"action_names must list two or more names, each once, not {given!r}")
    return names


def is_text(values: Any) -> bool:
    with suppress(TypeError, ValueError):  # Reading them as numbers reports it.
        array = np.asarray(values)
        if array.dtype == object:
            return any(isinstance(value, str) for value in array.flat)
        return array.dtype.kind in "SUT"
    return False


def logged_actions(
    columns: Columns, values: Any, declared: Names | None, count: int | None
) -> Actions:
    if declared:
        return Actions(_among_declared(columns, "action", values, declared), declared)
    if not is_text(values):
        return Actions(columns.actions("action", values, count), None)
    words = _words(columns, "action", values)
    names = tuple(sorted(set(words)))
    columns.require(
        ~np.isin(words, [name for name in names if name.lower() in _MISSING]),
        lambda k: (
            f"action is {words[k]!r}, which means that it is missing; fill it in, or if it is a "
            f"name, declare all with {DECLARE_NAMES}"
        ),
    )
    return Actions(numbered(words, names), names)


def target_actions(
    columns: Columns, role: str, values: Any, log: Actions, count: int | None, *, declared: bool
) -> np.ndarray:
    """A deterministic target's actions in the log's numbers, and −1 for a name that it lacks."""
    if log.names is None:
        if is_text(values):
            raise InputError(
                f"{role} names its actions, and {columns.origin.name} numbers them; say which is "
                f"which with {DECLARE_NAMES}"
            )
        return columns.actions(role, values, count)
    if declared:
        return _among_declared(columns, role, values, log.names)
    words = _words(columns, role, values)
    taken = numbered(words, log.names)
    columns.require(
        ~np.isin(words, [w for w in set(words[taken < 0]) if w.lower() in _MISSING]),
        lambda k: f"{role} is {words[k]!r}, which means that it is missing; fill it in",
    )
    if (taken < 0).all():
        raise InputError(
            f"{columns.origin.name} never takes an action of {role}, such as {words[0]!r}; it has "
            f"{some(log.names)}. Name them alike, or declare all with {DECLARE_NAMES}"
        )
    if (taken < 0).any():
        _log.warning(
            "%s takes %s, which the log never does. If that is no misspelling, the bounds hold, "
            "because each assumes the worst reward for those actions",
            *(role, some(sorted(set(words[taken < 0])))),
        )
    return taken


def numbered(words: Iterable[str], names: Names) -> np.ndarray:
    """Each word's place among the names, or −1."""
    places = {name: place for place, name in enumerate(names)}
    return np.array([places.get(word, -1) for word in words], np.int64)


def some(names: Iterable[str], most: int = 8) -> str:
    first = [repr(name[:40]) for name in names]
    rest = f" and {len(first) - most:,} more" if len(first) > most else ""
    return ", ".join(first[:most]) + rest


def _among_declared(columns: Columns, role: str, values: Any, names: Names) -> np.ndarray:
    """The places of names. Numbers are places already, unless some of the names are numbers."""
    first, are_numbers = columns.origin.first_action, any(map(_WHOLE.fullmatch, names))
    if is_text(values):
        words = _words(columns, role, values)
        if not are_numbers and all(map(_WHOLE.fullmatch, set(words))):
            return columns.actions(role, [int(word) - first for word in words], len(names))
    elif are_numbers:
        ids = (columns.ids(role, values) + first).tolist()
        words = np.array([str(number).removesuffix(".0") for number in ids], object)
    else:
        return columns.actions(role, values, len(names))
    # A header spells "Dark red" as dark_red.
    counts = Counter(map(normalised, names))
    loose = {normalised(name): name for name in names if counts[normalised(name)] == 1}
    respelt = {word: loose.get(normalised(word), word) for word in set(words)}
    places = numbered(map(respelt.__getitem__, words), names)
    columns.require(
        places >= 0, lambda k: f"{role} is {words[k]!r}, and the actions are {some(names)}"
    )
    return places


def _words(columns: Columns, role: str, values: Any) -> np.ndarray:
    cells = columns.flat(role, np.atleast_1d(np.asarray(values, object))).tolist()
    try:
        tidy = {cell: _tidy(_text(cell)) for cell in set(cells)}
    except (TypeError, UnicodeDecodeError) as error:
        raise InputError(f"{role} must hold one name or number for each row: {error}") from None
    return np.array([tidy[cell] for cell in cells], object)


def _text(cell: Any) -> str:
    return cell.decode() if isinstance(cell, bytes) else "" if cell is None else str(cell)


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\u00a0", " ").strip()
