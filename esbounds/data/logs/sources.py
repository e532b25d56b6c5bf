"""`load_log`: from a LOG to its reader, and from what that found to a `Log`."""

import functools
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from scipy.special import bdtrc

from esbounds.bounds.checked import arguments as check
from esbounds.common.ranges import TargetRange
from esbounds.data.logs.actions import Names, declared_names, is_text
from esbounds.data.logs.arrays import fields_of_arrays
from esbounds.data.logs.columns import Columns, Origin
from esbounds.data.logs.formats import format_of, located
from esbounds.data.logs.log import UNNAMED, Log
from esbounds.data.logs.roles import TARGETS, Fields, Request, Role, chosen_roles
from esbounds.data.logs.table import read_log_table
from esbounds.data.logs.targets import target_values
from esbounds.data.logs.vowpal_wabbit import read_vw
from esbounds.errors import InputError

_IMPOSSIBLE = 1e-9


def load_log(
    source: str | os.PathLike[str] | Mapping[str, Any] | Any,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    reward_range: tuple[float, float] | None = None,
    cost_range: tuple[float, float] | None = None,
    target: Any = None,
    target_propensity: Any = None,
    target_action: Any = None,
    hashed_features: int = 256,
    action_names: Sequence[str] | None = None,
    uniform: int | None = None,
    always: str | int | Sequence[str | int] = (),
    decimal_mark: Literal[".", ","] | None = None,
    _is_known: bool = False,
) -> Log:
    """Read an `.npz`, a table, Vowpal Wabbit lines, or a dict of arrays.

    The dict can be Open Bandit Pipeline's feedback, with its `action_dist` as `target`.

    Args:
        source: the file, the dict or a data frame.
        columns: its own names for `Log`'s arguments, such as `{"reward": "sales"}`.
        reward_range: the (low, high) that no reward can leave, if not (0, 1).
        cost_range: the same for a log of costs. Each reward is then minus its cost.
        target: as for `Log`; an array can also be a `.npy` or a text file of numbers.
        target_propensity: likewise.
        target_action: likewise, with the actions numbered or named as in the log.
        hashed_features: how many columns the contexts' named features are hashed into.
        action_names: every action's name, in the order of the tables of probabilities.
        uniform: K, if the logger chose uniformly among K actions and the log has no probabilities.
        always: an action, or several. Each is a target that takes it in every round.
        decimal_mark: how to read a table's 1,234, where its column does not show it.

    >>> feedback = {"action": [0, 1], "reward": [1, 0], "pscore": [0.5, 0.5], "position": None}
    >>> load_log(feedback, target=np.full((2, 2, 1), 0.5))
    Log(2 rows, targets=['target'])
    """
    if reward_range is not None and cost_range is not None:
        raise InputError("give a range of rewards or a range of costs, not both")
    costs, names = cost_range is not None, declared_names(action_names)
    buckets = check.whole("hashed_features", hashed_features, 1)
    targets = _by_role(target_propensity, target_action, target)
    if decimal_mark is not None:
        check.one_of("decimal_mark", decimal_mark, (".", ","))
    chosen = chosen_roles(columns or {})
    request = Request(chosen, costs, buckets, names, targets, decimal_mark, _is_known)
    fields, origin = _read(source, request)
    reading = {"columns": dict(columns or {}), "hashed_features": buckets, "action_names": names}
    reading |= {"uniform": uniform, "decimal_mark": decimal_mark}
    origin = origin._replace(costs=costs, reading=reading)
    names, action = names or origin.action_names, fields.get(Role("action"))
    for role, values in targets.items():
        if role in fields:
            raise InputError(
                f"{origin.name} has a target named {role.name!r}; name yours, NAME=FILE"
            )
        fields[role] = target_values(
            values, role.kind, named=bool(names) or callable(action) or is_text(action)
        )
    reward = _rewards(fields, origin)
    for taken in [always] if isinstance(always, str | int) else always:
        is_named = names or callable(action) or is_text(action)
        fields[Role("target_action", f"always {taken}")] = np.full(
            len(reward), str(taken) if is_named else _numbered(taken)
        )
    if uniform is not None:
        fields |= _uniform_logger(check.whole("uniform", uniform, 2), fields, names, origin)
    if Role("position") in fields:
        slots = Columns(len(reward), origin).positions(fields[Role("position")])
        origin = origin._replace(positions=slots)
    if costs:
        low, high = TargetRange.checked(cost_range, "cost_range")
        reward_range = 0 - high, 0 - low
    return Log(
        reward=reward,
        reward_range=reward_range,
        **_arguments(fields, Columns(len(reward), origin)),
        action_names=names,
        _origin=origin,
    )


def _numbered(action: str | int) -> int:
    if not str(action).isdecimal():
        raise InputError(f"the log numbers its actions, so no target can always take {action!r}")
    return int(action)


def _uniform_logger(count: int, fields: Fields, names: Names | None, origin: Origin) -> Fields:
    """The probabilities of a logger that was declared to choose uniformly among so many actions."""
    if any(role.kind in ("propensity", "behaviour") for role in fields):
        raise InputError(f"{origin.name} has the logger's probabilities, so leave out --uniform")
    if (action := fields.get(Role("action"))) is None:
        raise InputError(f"a uniform logger needs actions, and {origin.lacks('action')}")
    action = action() if callable(action) else action
    taken, rounds = Counter(np.ravel(action).tolist()), len(action)
    (commonest, most), *_ = taken.most_common(1)
    # A union over the actions: a uniform logger is refused less than once in 10⁹ times.
    if len(taken) > count or count * bdtrc(most - 1, rounds, 1 / count) < _IMPOSSIBLE:
        raise InputError(
            f"{origin.name} has {len(taken):,} different actions, and {commonest!r} in {most:,} of "
            f"{rounds:,} rounds, which a logger that is uniform over {count:,} would not have; "
            "correct --uniform, or give the log a column of propensities"
        )
    if is_text(action) and not names:  # Only declared names put a table's columns in order.
        return {Role("propensity"): np.full(len(action), 1 / count)}
    return {Role("behaviour"): np.full(count, 1 / count)}


def _by_role(*targets: Any) -> Fields:
    """The targets of each kind in `TARGETS`: none, one, or a dict of them by name."""
    found: Fields = {}
    for kind, given in zip(TARGETS, targets, strict=True):
        named = given if isinstance(given, Mapping) else {} if given is None else {UNNAMED: given}
        found |= {Role(kind, name): values for name, values in named.items()}
    return found


def _read(source: Any, request: Request) -> tuple[Fields, Origin]:
    source, origin = located(source)
    if (kind := format_of(source)) == "arrays":
        return fields_of_arrays(source, request.chosen), origin
    if kind == "table":
        return read_log_table(source, origin, request)
    if request.chosen:
        raise InputError(f"{source} holds Vowpal Wabbit lines, which have no named columns")
    return read_vw(source, origin, request)


def _rewards(fields: Fields, origin: Origin) -> np.ndarray:
    wanted = "cost" if origin.costs else "reward"
    if Role(wanted) in fields:
        values = check.real_array(wanted, fields[Role(wanted)])
        return (
            -values.astype(np.promote_types(values.dtype, np.float32)) if origin.costs else values
        )
    if Role("cost") in fields or "cost" in map(str.lower, origin.contents):
        raise InputError(
            f"{origin.name} holds costs, which need a declared range; give --cost-range LOW HIGH "
            "(cost_range in Python) for all that can occur"
        )
    raise InputError(origin.lacks(wanted))


def _arguments(fields: Fields, columns: Columns) -> dict[str, Any]:
    """Each role's values as `Log` takes them: actions from 0, and one position's probabilities."""
    positions = columns.origin.positions
    arguments: dict[str, Any] = {}
    for role, values in fields.items():
        if role.kind in ("behaviour", "target"):
            values = _at_positions(
                role.kind, check.real_array(role.kind, values), positions, columns
            )
        elif role.kind in ("action", "target_action") and columns.origin.first_action:
            if not is_text(values):
                values = columns.ids(role.kind, values) - columns.origin.first_action
        elif role.kind == "context" and positions is not None:
            values = functools.partial(columns.with_positions, values, positions)
        if role.kind in TARGETS:
            arguments.setdefault(role.kind, {})[role.name] = values
        elif role.kind not in ("reward", "cost", "position"):
            arguments[role.kind] = values
    return arguments


def _at_positions(name: str, table: np.ndarray, position: Any, columns: Columns) -> np.ndarray:
    """Each round's probabilities at its position, from a table of rounds × actions × positions."""
    if table.ndim != 3 or len(table) not in (1, columns.n):
        return table
    slots = table.shape[2]
    if position is None:
        if slots > 1:
            raise InputError(f"{name} has {slots} positions, but {columns.origin.name} has none")
        return table[0, :, 0] if len(table) == 1 else table[:, :, 0]
    if columns.origin.contents and position.min() > 0:  # a table
        if position.max() < slots:
            raise InputError(
                f"{columns.origin.name} has neither a position 0 nor a position {slots}, so it "
                f"does not show where they start; give {name} as n × K, at each row's own position"
            )
        position = position - 1
    columns.require(position < slots, lambda k: f"its position is past the {slots} of {name}")
    return table[np.arange(columns.n) % len(table), :, position]
