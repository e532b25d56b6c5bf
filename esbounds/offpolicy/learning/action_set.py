"""The actions that a policy chooses among. They shape the prior, so no certifying row sets them."""

import logging
from typing import NamedTuple

import numpy as np

from esbounds.data.logs.actions import DECLARE_NAMES, Names, numbered, some
from esbounds.data.logs.log import Log
from esbounds.data.split import Split
from esbounds.errors import InputError

_log = logging.getLogger(__name__)


class Logged(NamedTuple):
    """Each row's action in a policy's numbers, and the logger's probability of it."""

    action: np.ndarray
    propensity: np.ndarray


def action_set(log: Log, split: Split, declared: int | None) -> tuple[int, Names | None]:
    """The number of actions K, and their names if they have any."""
    log._needed_action("learning")
    if (names := log._names) is None:
        return _count(log, split, declared), None
    if declared not in (None, len(names)):
        raise InputError(
            f"{declared} actions are declared, but {len(names)} are named ({some(names)}); "
            f"list them all with {DECLARE_NAMES}"
        )
    # If K is declared and K names occur, they are all that exist, whichever rows showed them.
    if not (declared or log._declared_names):
        names = _names_in_the_priors_part(log, names, split)
    return len(names), names


def logged_for(log: Log, names: Names | None) -> Logged:
    """The log's actions for a policy over `names`.

    It never takes any other, so such a row's weight is 0, which an infinite propensity gives.
    """
    action = log._needed_action("learning")
    if names is None or log._names is None:
        return Logged(action, log._propensity)
    action = numbered(log._names, names)[action]
    return Logged(np.maximum(action, 0), np.where(action < 0, np.inf, log._propensity))


def _names_in_the_priors_part(log: Log, names: Names, split: Split) -> Names:
    cure = f"list the actions with {DECLARE_NAMES}"
    if not len(split.prior):
        raise InputError(f"a data-free prior cannot read the actions' names in the log; {cure}")
    seen = tuple(names[i] for i in np.unique(log._needed_action("learning")[split.prior_part]))
    if len(seen) < 2:
        raise InputError(
            f"a policy needs two actions, and the rows that the prior may read have only "
            f"{some(seen)}; {cure}"
        )
    if len(seen) > max(1000, len(split.prior_part) / 2):
        raise InputError(
            f"the {len(log):,} rows have {len(names):,} different actions ({some(names, 3)}); "
            f"check the action column, or {cure}"
        )
    if unseen := sorted(set(names) - set(seen)):
        _log.warning(
            "no row that the prior may read has the action %s, so the policy never takes it, and "
            "the certificates are about that policy. To include it, %s",
            *(some(unseen), cure),
        )
    return seen


def _count(log: Log, split: Split, declared: int | None) -> int:
    action, cure = log._needed_action("learning"), "declare the number of actions with --actions K"
    if declared and log._actions not in (None, declared):
        raise InputError(f"{declared} actions are declared, but behaviour has {log._actions}")
    if not (count := declared or log._actions):
        if not len(split.prior):
            raise InputError(f"a data-free prior cannot count the actions in the log; {cure}")
        count = int(action[split.prior_part].max()) + 1
        if count > max(1000, 10 * len(np.unique(action))):
            raise InputError(
                f"the largest action is {count - 1}, and most below never occur; {cure}"
            )
    try:
        log._columns.actions("action", action, count)
    except InputError as error:
        raise InputError(f"{error}; {cure}") from None
    if count < 2:
        raise InputError(f"a policy needs two actions, and the log has one; {cure}")
    return count
