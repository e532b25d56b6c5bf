"""A log as a table, the Open Bandit Dataset's among them."""

import fnmatch
import functools
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from esbounds.data.faults import Faults
from esbounds.data.logs.actions import Names
from esbounds.data.logs.columns import Origin
from esbounds.data.logs.contexts import Contexts, as_numbers, read_numbers
from esbounds.data.logs.named_columns import columns_by_name
from esbounds.data.logs.roles import (
    ALIASES,
    OF_EVERY_ACTION,
    PLAIN,
    TARGETS,
    Fields,
    Request,
    Role,
    leak,
    reveals_the_action,
    role_of,
    roles_by_name,
)
from esbounds.data.tables import Table, normalised, read_table
from esbounds.errors import InputError

_IDS = ("action", "target_action", "position")
_NUMBERED = re.compile(r"(.*?)[\s_-]*(\d+)", re.S)
# The last two are the Open Bandit Dataset's.
_CONTEXT = re.compile(r"context(_.*|\d+)?|user_feature_\d+|user_item_affinity_\d+")


_ACTION, _CONTEXTS, _POSITION = Role("action"), Role("context"), Role("position")


def open_table(source: Any, chosen: dict[Role, list[str]], **options: Any) -> Table:
    own = [name for names in chosen.values() for name in names]
    return read_table(source, header_has=[*PLAIN, *ALIASES, *own], **options)


def read_log_table(source: Any, origin: Origin, request: Request) -> tuple[Fields, Origin]:
    table = open_table(source, request.chosen, decimal_mark=request.decimal_mark)
    table.is_known = request.is_known
    action = columns_by_role(table, request.chosen, only=[_ACTION]).get(_ACTION)
    is_named = bool(action and (request.action_names or not table.holds_numbers(action[0])))
    named, names = _named_tables(table, action[0], request) if action and is_named else ({}, None)
    columns = columns_by_role(table, request.chosen | named)
    columns.pop(Role("reward" if request.costs else "cost"), None)
    context, fields, faults = columns.pop(_CONTEXTS, None), Fields(), Faults()
    for role, own in columns.items():
        with faults.noted():
            if role.kind in OF_EVERY_ACTION:
                fields[role] = read_numbers(table, own, faults)
            elif len(own) > 1:
                raise InputError(f"the {role.kind} must be one column, and not {', '.join(own)}")
            elif role.kind not in _IDS:
                fields[role] = table.numbers(own[0])
            elif is_named and role == _ACTION:
                fields[role] = functools.partial(_words, table, own[0])
            elif is_named and role.kind == "target_action":
                fields[role] = _words(table, own[0])
            elif role.kind == "target_action" or table.holds_numbers(own[0]):
                fields[role] = table.ids(own[0])
    faults.raise_any()
    # Any other table's columns may be in another order than the header's names.
    if all(role in named for role in (*columns, *request.targets) if role.kind in OF_EVERY_ACTION):
        origin = origin._replace(action_names=names)
    if context:
        position = columns[_POSITION] if _POSITION in fields else []
        origin = origin._replace(contexts=Contexts(table, context, position, request.buckets))
    used = {name for own in columns.values() for name in own}
    others = functools.partial(as_numbers, table, [n for n in table.names if n not in used])
    return fields, origin._replace(
        form="table", place=table.place, contents=table.names, other_columns=others
    )


def columns_by_role(
    table: Table,
    chosen: dict[Role, list[str]],
    elsewhere: dict[Role, list[str]] | None = None,
    only: Collection[Role] = (),
) -> dict[Role, list[str]]:
    """The columns of every role, or of `only` these.

    `elsewhere` are the user's names for roles that the table need not have.
    """
    columns = {r: _expanded(table, r, own, ()) for r, own in chosen.items() if r != _CONTEXTS}
    spare = {r: [table.find(n) or n for n in own] for r, own in (elsewhere or {}).items()}
    taken = {name for own in (spare | columns).values() for name in own}
    if patterns := chosen.get(_CONTEXTS):
        barred = [name for name in table.names if reveals_the_action(name, spare | columns)]
        columns[_CONTEXTS] = _expanded(table, _CONTEXTS, patterns, barred)
    free = [name for name in table.names if name not in taken]
    if only:
        free = [name for name in free if _is_context(name) or role_of(name) in only]
    return _found_by_name(table, free, columns) | columns


def _named_tables(
    table: Table, action: str, request: Request
) -> tuple[dict[Role, list[str]], Names | None]:
    """The tables of probabilities whose columns end in the actions' names, and those names."""
    kinds = {role.kind for role in (*map(role_of, table.names), *request.chosen) if role}
    others = (kinds - {"target"} | {role.kind for role in request.targets}) & set(TARGETS)
    # Such a log is whole without its actions, and further columns must not change its bounds.
    if "propensity" in kinds and others == {"target_propensity"} and not request.action_names:
        return {}, None
    found, names = columns_by_name(table, action, request.action_names)
    return {role: own for role, own in found.items() if role not in request.chosen}, names


def _words(table: Table, name: str) -> np.ndarray:
    codes, levels = table.categories(name)
    return np.array(levels, object)[codes]


def _is_context(name: str) -> bool:
    return bool(_CONTEXT.fullmatch(normalised(name)))


def _found_by_name(
    table: Table, names: list[str], chosen: dict[Role, list[str]]
) -> dict[Role, list[str]]:
    numbered: dict[Role, list[str]] = {}
    single = []
    for name in names:
        parts = _NUMBERED.fullmatch(name)
        stem, own = parts and role_of(parts[1]), role_of(name)
        if parts and stem and stem.kind in OF_EVERY_ACTION:
            numbered.setdefault(stem, []).append(name)
        # A plain column such as target_group has another meaning.
        elif own and (own.kind not in OF_EVERY_ACTION or table.vectors(name) is not None):
            single.append(name)
    found = {role: [name] for role, name in roles_by_name(single, str(table.path), chosen).items()}
    found |= {r: _by_action(table, own) for r, own in numbered.items() if r not in chosen}
    if context := [name for name in names if _is_context(name)]:
        found[_CONTEXTS] = sorted(context, key=_natural)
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
            of_actions = role.kind in OF_EVERY_ACTION and len(matches) > 1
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
