"""The checks on each array of a log. An error names the first row at fault."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.certificates.certificate import Units
from esbounds.data.columns import as_floats
from esbounds.data.ids import ROUNDED, id_array, rounded
from esbounds.data.logs.contexts import Contexts
from esbounds.errors import InputError

SMALLEST_PROBABILITY = 1e-100
_SUM_TOLERANCE = 1e-4  # for float32, and for decimals that were cut short


class Origin(NamedTuple):
    """Where a log came from, so that a message can speak of it as its file does."""

    source: str | None = None
    place: Callable[[int], str] = "row {}".format
    first_action: int = 0
    costs: bool = False  # each reward is minus a cost
    reading: Mapping[str, Any] = MappingProxyType({})  # the options that read it from `source`
    contents: tuple[str, ...] = ()  # its columns
    action_names: tuple[str, ...] | None = None  # as its header gives them
    offered: np.ndarray | None = None  # each round's number of actions, if it lists them
    positions: np.ndarray | None = None  # each row's slot in its list
    # A table's contexts and unused columns, with the places of those that are codes.
    other_columns: Callable[[], tuple[np.ndarray, list[int]]] | None = None
    absent: Mapping[str, str] = MappingProxyType({})  # why it lacks a role, if its reader knows
    form: Literal["arrays", "table", "cb", "cb_adf"] = "arrays"
    contexts: Contexts | None = None  # a table's, which are read only for learning

    @property
    def name(self) -> str:
        return self.source or "the log"

    def lacks(self, what: str) -> str:
        if what in self.absent:
            return f"{self.name} {self.absent[what]}"
        if not self.contents:
            return f"{self.name} has no array named {what}"
        columns = ", ".join(self.contents[:20]) + (", ..." * (len(self.contents) > 20))
        return f"{self.name} has no {what} among its columns ({columns}); use --column {what}=NAME"


class Columns(NamedTuple):
    n: int
    origin: Origin

    def require(self, holds: Any, problem: Callable[[int], str]) -> None:
        if not holds.all():
            row, faults = int(np.argmin(holds)), np.count_nonzero(~holds)
            place = self.origin.place(row) if len(holds) == self.n else "every row"
            others = f" ({faults:,} rows are at fault)" if faults > 1 else ""
            raise InputError(f"{self.origin.name}, {place}: {problem(row)}{others}")

    def rewards(self, values: Any, units: Units) -> np.ndarray:
        """The rewards, checked against their range and scaled to [0, 1]."""
        name, sign = ("cost", -1) if units.from_costs else ("reward", 1)
        given, reward = np.asarray(values), self._vector(name, values)
        low, high = units.low, units.high
        if given.dtype == np.float32:  # which may have rounded a reward at an end past that end
            low, high = min(low, float(np.float32(low))), max(high, float(np.float32(high)))
        self.require(
            (reward >= low) & (reward <= high),
            lambda k: (
                f"{name} is {sign * reward[k] + 0}, outside {units.stated_range}; correct "
                f"it, or declare all that can occur: --{name}-range LOW HIGH, or {name}_range"
            ),
        )
        return np.clip((reward - units.low) / (units.high - units.low), 0, 1)

    def actions(self, name: str, values: Any, count: int | None) -> np.ndarray:
        action, first = self.ids(name, values), self.origin.first_action
        allowed = f"from {first} to {(count or 2**63) - 1 + first}"
        self.require(
            (action >= 0) & (action < (count or 2**63)) & (action == np.floor(action)),
            lambda k: (
                f"{name} is {str(action[k] + first).removesuffix('.0')}, out of range: actions "
                f"are whole numbers {allowed}"
            ),
        )
        return action.astype(np.int64)

    def ids(self, name: str, values: Any) -> np.ndarray:
        """The ids, in a type that holds every digit and can go below 0."""
        ids = self.flat(name, np.atleast_1d(id_array(name, values)))
        self.require(~rounded(ids), lambda k: f"{name} {ids[k]} {ROUNDED}")
        if ids.dtype.kind == "f":
            return self._vector(name, ids)
        return ids.astype(np.int64 if np.can_cast(ids.dtype, np.int64) else object)

    def positions(self, values: Any) -> np.ndarray:
        position = self._vector("position", values)
        whole = (position >= 0) & (position < 2**31) & (position == np.floor(position))
        self.require(whole, lambda k: "position is negative, or is not a whole number")
        return position.astype(np.int64)

    def probabilities(self, name: str, values: Any) -> np.ndarray:
        chosen = self._vector(name, values)
        self.require(
            (chosen >= 0) & (chosen <= 1),
            lambda k: f"{name} is {chosen[k]}, and a probability lies in [0, 1]",
        )
        return chosen

    def table(self, name: str, values: Any) -> np.ndarray:
        """A copy whose rows sum to 1: n × K, or K for a policy that reads no context."""
        table = check.real_array(name, values).astype(np.float64)
        if table.ndim > 2 or (table.ndim == 2 and len(table) != self.n):
            raise InputError(
                f"{name} must have one row of probabilities for each of the {self.n:,} rewards, "
                f"or be one vector for them all; its shape is {table.shape}"
            )
        rows = np.atleast_2d(table)
        inside = (rows >= 0) & (rows <= 1)
        self.require(
            inside.all(axis=1),
            lambda k: (
                f"{name} holds {rows[k, inside[k].argmin()]}, and a probability is a "
                "number in [0, 1]"
            ),
        )
        sums = rows.sum(axis=1)
        only_chosen = table.shape in ((self.n,), (self.n, 1))
        chosen = "propensity" if name == "behaviour" else "target_propensity"
        cure = f"give probabilities of the logged actions as {chosen}" if only_chosen else None
        self.require(
            np.abs(sums - 1) <= _SUM_TOLERANCE,
            lambda k: (
                f"{name}'s probabilities sum to {sums[k]:.8g}, not to 1; "
                + (cure or "give every action's, with at least six decimals")
            ),
        )
        rows /= sums[:, None]
        return table

    def contexts(self, values: Any) -> np.ndarray:
        x = check.real_array("context", values)
        self._check_length("context", x)
        x = x[:, None] if x.ndim == 1 else x
        if x.dtype == np.uint8:
            return x
        x = as_floats(x)
        self.require(
            (np.abs(x) <= np.finfo(np.float32).max).reshape(len(x), -1).all(axis=1),
            lambda k: "context holds a NaN, an infinity or a value too large for float32",
        )
        return x

    def with_positions(self, context: Any, positions: np.ndarray) -> np.ndarray:
        x = self.contexts(context() if callable(context) else context)
        return np.column_stack([x, positions.astype(np.float32)]) if x.ndim == 2 else x

    def _vector(self, name: str, values: Any) -> np.ndarray:
        vector = self.flat(name, check.real_array(name, values)).astype(np.float64)
        self.require(~np.isnan(vector), lambda k: f"{name} is NaN; fill it in")
        return vector

    def flat(self, name: str, array: np.ndarray) -> np.ndarray:
        self._check_length(name, array)
        if array.size != self.n:
            raise InputError(f"{name} must hold one number for each row, not shape {array.shape}")
        return array.reshape(-1)

    def _check_length(self, name: str, array: np.ndarray) -> None:
        if len(array) != self.n:
            raise InputError(f"{name} has {len(array):,} rows, but there are {self.n:,} rewards")
