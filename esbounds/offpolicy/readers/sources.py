"""`load_log`: from a LOG to its reader, and from what that found to a `Log`."""

import functools
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.data.tables import is_table
from esbounds.errors import InputError
from esbounds.files import user_path
from esbounds.offpolicy.columns import Columns, Origin
from esbounds.offpolicy.log import UNNAMED, Log
from esbounds.offpolicy.readers import vowpal_wabbit
from esbounds.offpolicy.readers.arrays import fields_of_dict, fields_of_npz
from esbounds.offpolicy.readers.roles import TARGETS, Fields, Role, chosen_roles, unused_outcome
from esbounds.offpolicy.readers.table import fields_of_table, open_table
from esbounds.offpolicy.readers.targets import target_values
from esbounds.targets import TargetRange

_log = logging.getLogger(__name__)


def load_log(
    source: str | os.PathLike[str] | Mapping[str, Any],
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    reward_range: tuple[float, float] | None = None,
    cost_range: tuple[float, float] | None = None,
    target: Any = None,
    target_propensity: Any = None,
    target_action: Any = None,
    hashed_features: int = 256,
) -> Log:
    """Read an `.npz`, a CSV or Parquet table, Vowpal Wabbit lines, or a dict of arrays.

    The dict can be Open Bandit Pipeline's feedback, with its `action_dist` as `target`.

    Args:
        source: the file or the dict.
        columns: its own names for `Log`'s arguments, such as `{"reward": "sales"}`.
        reward_range: the (low, high) that no reward can leave, if not (0, 1).
        cost_range: the same for a log of costs. Each reward is then minus its cost.
        target: as for `Log`; an array can also be a `.npy` or a text file of numbers.
        target_propensity: likewise.
        target_action: likewise, with the actions numbered as in the log.
        hashed_features: how many columns the contexts' named features are hashed into.

    >>> feedback = {"action": [0, 1], "reward": [1, 0], "pscore": [0.5, 0.5], "position": None}
    >>> load_log(feedback, target=np.full((2, 2, 1), 0.5))
    Log(2 rows, targets=['target'])
    """
    if reward_range is not None and cost_range is not None:
        raise InputError("give a range of rewards or a range of costs, not both")
    chosen, buckets = (
        chosen_roles(columns or {}),
        check.whole("hashed_features", hashed_features, 1),
    )
    costs = cost_range is not None
    fields, origin = _read(source, chosen, unused_outcome(costs=costs), buckets)
    reading = {"columns": dict(columns or {}), "hashed_features": buckets}
    origin = origin._replace(costs=costs, reading=reading)
    for kind, given in zip(TARGETS, (target_propensity, target_action, target), strict=True):
        named = given if isinstance(given, Mapping) else {} if given is None else {UNNAMED: given}
        for name, values in named.items():
            if Role(kind, name) in fields:
                raise InputError(
                    f"{origin.name} has a target named {name!r}; name yours, NAME=FILE"
                )
            fields[Role(kind, name)] = target_values(values, kind)
    reward = _rewards(fields, origin)
    if costs:
        low, high = TargetRange.checked(cost_range, "cost_range")
        reward_range = 0 - high, 0 - low
    return Log(
        reward=reward,
        reward_range=reward_range,
        **_arguments(fields, Columns(len(reward), origin)),
        _origin=origin,
    )


def _read(
    source: Any, chosen: dict[Role, list[str]], unused: Role, buckets: int
) -> tuple[Fields, Origin]:
    if isinstance(source, Mapping):
        return fields_of_dict(source, chosen), Origin()
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a log is a path or a dict of arrays, not {type(source).__name__}")
    path = user_path(source)
    name, origin = path.name.lower(), Origin(str(path.resolve()))
    if path.is_file():
        if name.endswith(".npz"):
            return fields_of_npz(path, chosen), origin
        if name.endswith(vowpal_wabbit.SUFFIXES) or vowpal_wabbit.starts_like_vw(path):
            if chosen:
                raise InputError(f"{path} holds Vowpal Wabbit lines, which have no named columns")
            fields, lines = vowpal_wabbit.fields_of_vw(path, buckets)
            return fields, origin._replace(place=lambda k: f"line {lines[k]}", first_action=1)
        if is_table(path):
            table = open_table(path, chosen)
            origin = origin._replace(place=table.place, contents=table.names)
            return fields_of_table(table, chosen, unused, buckets), origin
    problem = "is not a kind of file that esbounds reads" if path.exists() else "does not exist"
    raise InputError(
        f"the log '{source}' {problem}; give an .npz, a CSV or Parquet table, or a .vw file"
    )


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
    positions = fields.get(Role("position"))
    if positions is not None and np.ptp(positions := columns.positions(positions)):
        _log.warning(
            "%s has several positions. The bounds take its rows to be independent, which the slots "
            "of one list are not; to be safe, keep one row of each list, drawn at random",
            columns.origin.name,
        )
    arguments: dict[str, Any] = {}
    for role, values in fields.items():
        if role.kind in ("behaviour", "target"):
            values = _at_positions(
                role.kind, check.real_array(role.kind, values), positions, columns
            )
        elif role.kind in ("action", "target_action") and columns.origin.first_action:
            values = columns.ids(role.kind, values) - columns.origin.first_action
        elif role.kind == "context" and positions is not None:
            values = functools.partial(_with_positions, values, positions, columns)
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


def _with_positions(context: Any, positions: Any, columns: Columns) -> np.ndarray:
    x = columns.contexts(context() if callable(context) else context)
    return np.column_stack([x, positions]) if x.ndim == 2 else x
