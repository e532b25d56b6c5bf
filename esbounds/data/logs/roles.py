"""What each array or column of a log is for, by its name or by the user's word."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from esbounds.data.logs.actions import Names
from esbounds.data.logs.log import UNNAMED
from esbounds.data.tables import normalised
from esbounds.errors import InputError

PLAIN = ("reward", "cost", "propensity", "action", "position", "behaviour", "context")
OF_EVERY_ACTION = ("behaviour", "target")
TARGETS = ("target_propensity", "target_action", "target")
# A policy that read one of these would be told what was logged, which no new context tells it.
AFTER_THE_ACTION = ("reward", "cost", "propensity", "action", "target_propensity")
# Open Bandit Pipeline's names, and the American spelling.
ALIASES = {
    "click": "reward",
    "propensity_score": "propensity",
    "action_prob": "propensity",
    "pscore": "propensity",
    "item_id": "action",
    "pi_b": "behaviour",
    "behavior": "behaviour",
    "action_dist": "target",
}
_TARGET = re.compile(r"(target(?:[\s_-]+(?:propensity|action))?)(?:[\s_-]+(.+))?", re.I | re.S)


class Role(NamedTuple):
    kind: str
    name: str = UNNAMED  # of a target


Fields = dict[Role, Any]


class Request(NamedTuple):
    """What the caller of `load_log` said of a log, for its reader."""

    chosen: dict[Role, list[str]]
    costs: bool
    buckets: int
    action_names: Names | None
    targets: Collection[Role]  # those that are given beside it
    decimal_mark: str | None
    is_known: bool  # whether it is read again for a run, whose fingerprint then checks it


def role_of(name: str) -> Role | None:
    key = normalised(name.removeprefix("# "))
    if (kind := ALIASES.get(key, key)) in (*PLAIN, *TARGETS):
        return Role(kind)
    if named := _TARGET.fullmatch(name.strip()):
        return Role(normalised(named[1]), named[2])
    return None


def chosen_roles(columns: Mapping[str, Any]) -> dict[Role, list[str]]:
    """The user's own names, as a list for each role."""
    if not isinstance(columns, Mapping):
        raise InputError(f"columns must be a dict such as {{'reward': 'sales'}}, not {columns!r}")
    chosen = {}
    for word, names in columns.items():
        if (role := role_of(str(word))) is None:
            raise InputError(
                f"{word!r} is no part of a log; a column can be the {', '.join(PLAIN)}, "
                f"{' or '.join(TARGETS)}, and the last three can end in _NAME"
            )
        listed = list(names) if isinstance(names, list | tuple) else [names]
        if not listed or not all(isinstance(name, str) for name in listed):
            raise InputError(f"the columns of {word} must be a name or names, not {names!r}")
        chosen[role] = listed
    return chosen


def roles_by_name(names: Iterable[str], source: str, skip: Iterable[Role]) -> dict[Role, str]:
    """The column for each role. Our own name for a role wins over another tool's."""
    found: dict[Role, list[str]] = {}
    for name in names:
        if (role := role_of(name)) and role not in skip:
            found.setdefault(role, []).append(name)
    roles = {}
    for role, rivals in found.items():
        best = [name for name in rivals if normalised(name) not in ALIASES] or rivals
        if len(best) > 1:
            raise InputError(
                f"{source} has both {best[0]!r} and {best[1]!r}; remove one, or say which to use "
                f"with --column {role.kind}=NAME"
            )
        roles[role] = best[0]
    return roles


def reveals_the_action(name: str, chosen: dict[Role, list[str]]) -> bool:
    own = (role for role, names in chosen.items() if name in names and role.kind != "context")
    role = next(own, None) or role_of(name)
    return role is not None and role.kind in AFTER_THE_ACTION


def leak(name: str) -> InputError:
    return InputError(
        f"{name!r} cannot be a context: it is known only after the action, so a policy that read "
        "it would get a false certificate. Leave it out, or rename it if it means something else"
    )
