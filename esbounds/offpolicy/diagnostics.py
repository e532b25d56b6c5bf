"""Weights that a sound log cannot give are refused. Those that only loosen a bound are noted."""

import logging

import numpy as np

from esbounds.bounds.refutation import refutes_mean, refutes_sum
from esbounds.data.logs.log import UNNAMED, Log
from esbounds.errors import InputError
from esbounds.offpolicy.trials import NEGLIGIBLE_MASS, Trial

_STANDARD_ERRORS = 5
_LEAST_SHORTFALL = 0.01  # rounded probabilities explain less
_WORST_CASE = "the bounds hold, because each assumes the worst reward for those actions"
_DETERMINISTIC = (
    "so the logger never explored, or that column is not its probability of the logged action"
)
_log = logging.getLogger(__name__)


def check_weights(trial: Trial, *, adaptive: bool = False) -> None:
    who = "the target" if trial.name == UNNAMED else f"the target {trial.name!r}"
    check_mean_weight(trial.weights, who)
    # The tables give the weights' moments, unless they depend on earlier rows.
    is_known = trial.has_tables and not adaptive
    if is_known and refutes_sum(trial.weights.sum(), trial.total(1), trial.total(2)):
        raise _impossible(who, trial.weights.mean(), f"{trial.total(1) / len(trial.log):.4g}")
    if trial.unsupported_mass is None:
        _warn_of_low_weights(trial, who)
    elif trial.unsupported_mass > NEGLIGIBLE_MASS:
        _log.warning(
            "%s puts %.3g%% of its weight on actions that the logger never takes, so the log "
            "gives no support there and the estimates are biased. But %s",
            *(who, 100 * trial.unsupported_mass, _WORST_CASE),
        )


def warn_of_a_deterministic_logger(log: Log) -> None:
    if _is_deterministic(log):
        _log.warning("every propensity is 1, %s; a policy can only copy it", _DETERMINISTIC)


def _is_deterministic(log: Log) -> bool:
    return bool((log._propensity == 1).all())


def _warn_of_low_weights(trial: Trial, who: str) -> None:
    """Warns if the weights average under 1: E W is the target's mass on the logger's actions."""
    mean, error = trial.weights.mean(), trial.weights.std() / len(trial.weights) ** 0.5
    if _is_deterministic(trial.log) and mean < 1:
        _log.warning(
            "every propensity is 1, and the mean weight of %s is %.4g, %s. The log says nothing "
            "of any other action, and the estimates are biased. If the propensities are right, %s",
            *(who, mean, _DETERMINISTIC, _WORST_CASE),
        )
    elif 1 - mean > max(_STANDARD_ERRORS * error, _LEAST_SHORTFALL):
        _log.warning(
            "the mean weight of %s is %.4g, far under 1, so it takes actions that the logger "
            "rarely or never does, and the estimates are biased. If the propensities are right, %s",
            *(who, mean, _WORST_CASE),
        )


def check_mean_weight(weights: np.ndarray, who: str) -> None:
    """Refuses weights that refute E W ≤ 1, which holds for any policy that was fixed beforehand."""
    if refutes_mean(weights, 1.0, len(weights)):
        raise _impossible(who, weights.mean(), "at most 1")


def check_propensities(action: np.ndarray, propensity: np.ndarray) -> None:
    """`check_mean_weight` of each policy that always takes one action."""
    order = np.argsort(action, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(action[order])) + 1):
        weights, share = 1 / propensity[rows], len(rows) / len(action)
        if refutes_mean(weights, 1.0, len(action), share=share):
            who = f"always taking the action of row {rows[0]}"
            raise _impossible(who, share * weights.mean(), "at most 1")


def _impossible(who: str, mean: float, due: str) -> InputError:
    return InputError(
        f"the log refutes its propensities: the weights of {who} average {mean:.4g}, where they "
        f"must average {due}. So nothing is guaranteed. Most likely the recorded probabilities "
        "are not those that the logger drew from; or rows were left out; or the policy was fitted "
        "on this log, or reads the logged action"
    )
