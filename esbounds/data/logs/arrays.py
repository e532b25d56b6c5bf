"""A log as named arrays: an `.npz`, or a dict such as Open Bandit Pipeline's feedback."""

import functools
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from esbounds.data.logs.roles import Fields, Role, leak, reveals_the_action, roles_by_name
from esbounds.data.npz import read_arrays
from esbounds.errors import InputError


def fields_of_arrays(
    source: Mapping[Any, Any] | Path, chosen: dict[Role, list[str]], only: Collection[Role] = ()
) -> Fields:
    """The arrays by role: of all roles, or of `only` these."""

    def wanted(names: dict[Role, str]) -> list[tuple[Role, str]]:
        return [(role, name) for role, name in names.items() if not only or role in only]

    if isinstance(source, Mapping):
        given = [name for name in source if isinstance(name, str) and source[name] is not None]
        return {role: source[name] for role, name in wanted(_names(given, chosen, "the log"))}

    def read(name: str) -> Any:
        return read_arrays(source, name.__eq__)[1][name]

    names = _names(read_arrays(source, lambda _: False)[0], chosen, str(source))
    return {
        role: functools.partial(read, name) if role.kind == "context" else read(name)
        for role, name in wanted(names)
    }


def _names(given: Collection[str], chosen: dict[Role, list[str]], source: str) -> dict[Role, str]:
    for role, names in chosen.items():
        if len(names) > 1 or names[0] not in given:
            raise InputError(
                f"the {role.kind} must be one array of {source}, which has {list(given)}; "
                f"it cannot be {', '.join(names)}"
            )
        if role.kind == "context" and reveals_the_action(names[0], chosen):
            raise leak(names[0])
    own = {role: names[0] for role, names in chosen.items()}
    others = [name for name in given if name not in own.values()]
    return roles_by_name(others, source, skip=own) | own
