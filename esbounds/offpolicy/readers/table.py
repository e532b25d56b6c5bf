"""A log as a CSV or Parquet table, the Open Bandit Dataset's among them."""

import fnmatch
import functools
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from esbounds.data.tables import Table, normalised, read_table
from esbounds.errors import InputError
from esbounds.offpolicy.readers.hashing import hashed
from esbounds.offpolicy.readers.roles import (
    ALIASES,
    PLAIN,
    Fields,
    Role,
    leak,
    reveals_the_action,
    role_of,
    roles_by_name,
)

_OF_EVERY_ACTION = ("behaviour", "target")
_IDS = ("action", "target_action", "position")
_NUMBERED = re.compile(r"(.*?)[\s_-]*(\d+)", re.S)
# The last two are the Open Bandit Dataset's.
_CONTEXT = re.compile(r"context(_.*|\d+)?|user_feature_\d+|user_item_affinity_\d+")


def open_table(path: Path, chosen: dict[Role, list[str]]) -> Table:
    own = [name for names in chosen.values() for name in names]
    return read_table(path, header_has=[*PLAIN, *ALIASES, *own])


def fields_of_table(
    table: Table, chosen: dict[Role, list[str]], unused: Role, buckets: int
) -> Fields:
    columns = {r: _expanded(table, r, own, ()) for r, own in chosen.items() if r.kind != "context"}
    taken = {name for own in columns.values() for name in own}
    if patterns := chosen.get(Role("context")):
        barred = [name for name in table.names if reveals_the_action(name, columns)]
        columns[Role("context")] = _expanded(table, Role("context"), patterns, barred)
    columns = _found_by_name(table, [n for n in table.names if n not in taken], columns) | columns
    columns.pop(unused, None)
    # Without the contexts, which only learning reads.
    quantities = [n for r, own in columns.items() if r.kind not in (*_IDS, "context") for n in own]
    fields: Fields = {}
    for role, names in columns.items():
        if role.kind == "context":
            fields[role] = functools.partial(_context, table, names, quantities, buckets)
        elif role.kind in _OF_EVERY_ACTION:
            fields[role] = _numbers(table, names, quantities)
        elif len(names) > 1:
            raise InputError(f"the {role.kind} must be one column, and not {', '.join(names)}")
        elif role.kind not in _IDS:
            fields[role] = table.numbers(names[0], quantities)
        elif role.kind == "target_action" or table.holds_numbers(names[0]):
            fields[role] = table.ids(names[0], quantities)
    return fields


def _found_by_name(
    table: Table, names: list[str], chosen: dict[Role, list[str]]
) -> dict[Role, list[str]]:
    numbered: dict[Role, list[str]] = {}
    single = []
    for name in names:
        parts = _NUMBERED.fullmatch(name)
        stem, own = parts and role_of(parts[1]), role_of(name)
        if parts and stem and stem.kind in _OF_EVERY_ACTION:
            numbered.setdefault(stem, []).append(name)
        # A plain column such as target_group has another meaning.
        elif own and (own.kind not in _OF_EVERY_ACTION or table.vectors(name) is not None):
            single.append(name)
    found = {role: [name] for role, name in roles_by_name(single, str(table.path), chosen).items()}
    found |= {r: _by_action(table, own) for r, own in numbered.items() if r not in chosen}
    if context := [name for name in names if _CONTEXT.fullmatch(normalised(name))]:
        found[Role("context")] = sorted(context, key=_natural)
    return found


def _expanded(table: Table, role: Role, patterns: list[str], barred: Collection[str]) -> list[str]:
    """The columns that the patterns name. An exact name wins over a list or a pattern."""
    names, allowed = [], [name for name in table.names if name not in barred]
    for pattern in patterns:
        if exact := table.find(pattern):
            if exact in barred:
                raise leak(exact)
            names.append(exact)
        elif "," in pattern:
            names += _expanded(table, role, [part.strip() for part in pattern.split(",")], barred)
        elif matches := [n for n in allowed if fnmatch.fnmatch(n.lower(), pattern.lower())]:
            of_actions = role.kind in _OF_EVERY_ACTION and len(matches) > 1
            names += _by_action(table, matches) if of_actions else sorted(matches, key=_natural)
        else:
            raise InputError(
                f"{table.path} has no column {pattern!r} for the {role.kind}; "
                f"it has {', '.join(table.names)}"
            )
    return names


def _natural(name: str) -> list[str | int]:
    """A key that sorts x2 before x10, so that the order of a file's columns changes nothing."""
    parts = re.split(r"(\d+)", normalised(name))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _by_action(table: Table, names: list[str]) -> list[str]:
    numbered = {int(parts[2]): name for name in names if (parts := _NUMBERED.fullmatch(name))}
    if sorted(numbered) != list(range(len(names))):
        raise InputError(
            f"{table.path}: the columns {names[0]} to {names[-1]} must be numbered from 0 without "
            "a gap, as the actions are; renumber them, or list them in the actions' order"
        )
    return [numbered[action] for action in range(len(names))]


def _numbers(table: Table, names: list[str], quantities: list[str]) -> np.ndarray:
    def read(name: str) -> np.ndarray:
        vectors = table.vectors(name)
        return table.numbers(name, quantities) if vectors is None else vectors

    return np.column_stack([np.zeros((len(table), 0)), *map(read, names)])


def _context(table: Table, names: list[str], quantities: list[str], buckets: int) -> np.ndarray:
    numeric = [n for n in names if table.holds_numbers(n) or table.vectors(n) is not None]
    parts = [_numbers(table, numeric, quantities + numeric).astype(np.float32)]
    if text := [name for name in names if name not in numeric]:
        parts.append(np.zeros((len(table), buckets), np.float32))
    for name in text:
        codes, levels = table.categories(name)
        words = [[(f"{normalised(name)}={level}", 1.0)] for level in levels]
        parts[1] += hashed(words, buckets)[codes].toarray()
    return np.hstack(parts)
