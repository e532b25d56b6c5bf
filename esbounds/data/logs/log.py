"""A log of actions and rewards, checked once on the way in."""

import copy
import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.certificates.certificate import Units
from esbounds.certificates.policies.claim import UNNAMED
from esbounds.data.columns import Column
from esbounds.data.faults import Faults
from esbounds.data.logs.actions import (
    DECLARE_NAMES,
    Actions,
    Names,
    declared_names,
    logged_actions,
    target_actions,
)
from esbounds.data.logs.columns import SMALLEST_PROBABILITY, Columns, Origin
from esbounds.errors import InputError

_AGREEMENT = 1e-3  # between two copies of one probability, of which one may have been rounded


class Target(NamedTuple):
    chosen: np.ndarray  # its probability of each logged action
    rows: np.ndarray | None  # of every action: n × K, or K if it reads no context


class Log:
    """n rounds of a logging policy, and any target policies to evaluate on them.

    A table of probabilities is n × K, or K values for a policy that is the same in every context.
    Each of the three kinds of target is one array, or a dict of arrays by name.

    Args:
        reward: n values, in [0, 1] or in `reward_range`.
        action: n names, or whole numbers from 0. A log of chosen probabilities can do without.
        behaviour: the logger's table of probabilities.
        propensity: the logger's probability of each logged action, if that is all there is.
        target: a target's table of probabilities.
        target_propensity: a target's probability of each logged action.
        target_action: the action that a deterministic target takes in each round.
        context: n × ..., to learn from.
        reward_range: the (low, high) that no reward can leave. It must not be read off the log.
        action_names: every action's name, in the order of the tables of probabilities.

    >>> len(Log(reward=[1, 0], action=[0, 1], behaviour=[0.5, 0.5], target=[0.9, 0.1]))
    2
    """

    def __init__(
        self,
        *,
        reward: Any,
        action: Any = None,
        behaviour: Any = None,
        propensity: Any = None,
        target: Any = None,
        target_propensity: Any = None,
        target_action: Any = None,
        context: Any = None,
        reward_range: tuple[float, float] | None = None,
        action_names: Sequence[str] | None = None,
        _origin: Origin | None = None,
    ) -> None:
        self._declared_names = declared_names(action_names)
        self._origin = _origin or Origin(reading={"action_names": self._declared_names})
        columns = self._columns = Columns(len(check.real_array("reward", reward)), self._origin)
        self._units = Units.declared(reward_range, "reward_range", from_costs=self._origin.costs)
        self._given_action, self._given_context = action, context
        self._behaviour: np.ndarray | None = None
        self._targets: dict[str, Target] = {}
        faults = Faults()
        with faults.noted():
            self._reward = columns.rewards(reward, self._units)
        with faults.noted():
            self._behaviour = None if behaviour is None else _logger_table(columns, behaviour)
        if not callable(action):
            with faults.noted():
                _ = self._logged
        if behaviour is None or self._behaviour is not None:
            with faults.noted():
                self._propensity = self._logged_probabilities(propensity)
        self._add_targets("target", target, self._from_table, faults)
        self._add_targets("target_propensity", target_propensity, self._from_chosen, faults)
        self._add_targets("target_action", target_action, self._from_actions, faults)
        faults.raise_any()

    def __len__(self) -> int:
        return self._columns.n

    def __repr__(self) -> str:
        return f"Log({len(self):,} rows, targets={list(self._targets)})"

    @property
    def _actions(self) -> int | None:
        return None if self._behaviour is None else self._behaviour.shape[-1]

    @functools.cached_property
    def _context(self) -> np.ndarray:
        """The contexts, read and checked on first use, since only learning needs them."""
        if self._origin.contexts:
            return self._origin.contexts.read()[0]
        if (given := self._given_context) is None:
            raise InputError(f"learning needs contexts, and {self._origin.lacks('context')}")
        return self._columns.contexts(given() if callable(given) else given)

    def _context_as(self, columns: Sequence[Column] | None) -> np.ndarray:
        """The contexts, as they are read for a run that recorded these columns."""
        if not (contexts := self._origin.contexts):
            return self._context
        return contexts.read(columns)[0] if columns else contexts.as_array()

    @functools.cached_property
    def _logged(self) -> Actions | None:
        """The actions. A table's names are read on first use, since not every bound needs them."""
        if (given := self._given_action) is None:
            return None
        values = given() if callable(given) else given
        return logged_actions(self._columns, values, self._declared_names, self._actions)

    @property
    def _names(self) -> Names | None:
        return self._logged.names if self._logged else None

    def _where(self, rows: np.ndarray) -> "Log":
        """These rows alone, to evaluate the targets on. Its contexts and actions are not cut."""
        if len(rows) == len(self):
            return self

        def kept(table: Any) -> Any:
            return table if table is None or table.ndim == 1 else table[rows]

        part = copy.copy(self)
        part._columns, part._behaviour = Columns(len(rows), self._origin), kept(self._behaviour)
        part._reward, part._propensity = self._reward[rows], self._propensity[rows]
        part._targets = {k: Target(t.chosen[rows], kept(t.rows)) for k, t in self._targets.items()}
        return part

    def _needed_action(self, by: str) -> np.ndarray:
        if self._logged is None:
            raise InputError(f"{by} needs actions, and {self._origin.lacks('action')}")
        return self._logged.logged

    def _fingerprint(self, context: np.ndarray) -> str:
        """SHA-256 of all that a learnt policy and its certificates read."""
        digest = hashlib.sha256(f"{self._units.low, self._units.high}".encode())
        parts = [self._needed_action("learning"), self._reward, self._propensity, self._behaviour]
        for part in (context.astype(np.float32, copy=False), *parts):
            if part is not None:
                digest.update(str(part.shape).encode())
                for start in range(0, len(part), 4096):
                    digest.update(np.ascontiguousarray(part[start : start + 4096], "<f8").data)
        if self._names:
            digest.update(json.dumps(self._names).encode())
        return digest.hexdigest()

    def _at_logged(self, name: str, table: np.ndarray) -> np.ndarray:
        action, width = self._needed_action(name), table.shape[-1]
        if self._names and not self._declared_names:
            raise InputError(
                f"{self._origin.name} names its actions, so it does not show which of them each "
                f"column of {name} is for; list them in that order with {DECLARE_NAMES}"
            )
        if self._names and len(self._names) != width:
            raise InputError(f"{name} has {width} actions, but {len(self._names)} are named")
        self._columns.actions("action", action, width)
        return table[action] if table.ndim == 1 else table[np.arange(len(self)), action]

    def _logged_probabilities(self, propensity: Any) -> np.ndarray:
        columns = self._columns
        stated = None if propensity is None else columns.probabilities("propensity", propensity)
        if self._behaviour is not None:
            logged, name = self._at_logged("behaviour", self._behaviour), "behaviour"
        elif stated is not None:
            logged, name = stated, "propensity"
        else:
            raise InputError(
                "the bounds need the logger's probabilities, of the logged action (propensity) or "
                f"of all (behaviour), and {self._origin.lacks('propensity')}"
            )
        columns.require(
            logged >= SMALLEST_PROBABILITY,
            lambda k: (
                f"{name} gives the logged action the probability {logged[k]}, so the logger "
                "cannot have taken it; correct the probability"
            ),
        )
        if stated is not None:
            columns.require(
                np.abs(stated - logged) <= _AGREEMENT * logged,
                lambda k: (
                    f"propensity is {stated[k]}, but behaviour gives the logged action "
                    f"{logged[k]}; keep the one that is right"
                ),
            )
        return logged

    def _add_targets(
        self, kind: str, given: Any, read: Callable[[str, Any], Target], faults: Faults
    ) -> None:
        if given is None:
            return
        for name, values in given.items() if isinstance(given, Mapping) else [(UNNAMED, given)]:
            if not isinstance(name, str) or not name:
                raise InputError(f"a target's name must be text, and not {name!r}")
            if name in self._targets:
                raise InputError(f"two targets are named {name!r}; rename one, or leave it out")
            with faults.noted():
                self._targets[name] = read(kind if name == UNNAMED else f"{kind}_{name}", values)

    def _from_table(self, name: str, values: Any) -> Target:
        rows = self._columns.table(name, values)
        actions = rows.shape[-1]
        if self._actions not in (None, actions):
            raise InputError(f"{name} has {actions} actions, but behaviour has {self._actions}")
        self._check_offered(name, actions - 1 - (rows[..., ::-1] > 0).argmax(axis=-1))
        return Target(self._at_logged(name, rows), rows)

    def _from_chosen(self, name: str, values: Any) -> Target:
        return Target(self._columns.probabilities(name, values), None)

    def _from_actions(self, name: str, values: Any) -> Target:
        log, declared = Actions(self._needed_action(name), self._names), bool(self._declared_names)
        taken = target_actions(self._columns, name, values, log, self._actions, declared=declared)
        self._check_offered(name, taken)
        chosen = (taken == log.logged).astype(np.float64)
        if self._actions is None:
            return Target(chosen, None)
        return Target(chosen, (taken[:, None] == np.arange(self._actions)).astype(np.float64))

    def _check_offered(self, name: str, last: np.ndarray) -> None:
        """Refuses a target whose `last` action in a round is past those that the round lists."""
        if (offered := self._origin.offered) is not None:
            self._columns.require(
                last < offered,
                lambda k: (
                    f"{name} takes an action that this round lacks; its {offered[k]} are numbered "
                    "from 0, by their lines"
                ),
            )


def _logger_table(columns: Columns, behaviour: Any) -> np.ndarray:
    table = columns.table("behaviour", behaviour)
    table[table < SMALLEST_PROBABILITY] = 0  # or a weight's square could overflow
    return table
