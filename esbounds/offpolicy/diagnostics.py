"""Warnings of weights that a sound log, which covers its target, would not give."""

import logging

import numpy as np

from esbounds.bounds import off_policy
from esbounds.offpolicy.log import UNNAMED, Log
from esbounds.offpolicy.trials import NEGLIGIBLE_MASS, Trial

FALSE_ALARM = 1e-6
_STANDARD_ERRORS = 5
_LEAST_SHORTFALL = 0.01  # rounded probabilities explain less
_WORST_CASE = "the bounds hold, because each assumes the worst reward for those actions"
_DETERMINISTIC = (
    "so the logger never explored, or that column is not its probability of the logged action"
)
_log = logging.getLogger(__name__)


def warn_of_weights(trial: Trial) -> None:
    who = "the target" if trial.name == UNNAMED else f"the target {trial.name!r}"
    if trial.unsupported_mass is None:
        _warn_of_low_weights(trial, who)
    elif trial.unsupported_mass > NEGLIGIBLE_MASS:
        _log.warning(
            "%s puts %.3g%% of its weight on actions that the logger never takes, so the log "
            "gives no support there and the estimates are biased. But %s",
            *(who, 100 * trial.unsupported_mass, _WORST_CASE),
        )
    warn_of_impossible_weights(trial.weights, who)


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


def warn_of_impossible_weights(weights: np.ndarray, who: str) -> None:
    """Warns if a lower bound on E W is above 1, which no fixed policy's can be."""
    lam = len(weights) ** -0.5
    smoothed = off_policy.smoothed_mean(weights, lam)
    if off_policy.log_smoothing(smoothed, lam, 0, len(weights), FALSE_ALARM) > 1:
        _log.warning(
            "the weights of %s average %.4g, too far above 1 for chance. Either the logger's "
            "probabilities are wrong, or rows were left out, or the policy was fitted on this log "
            "or reads the logged action; in each case the bounds do not hold",
            who,
            weights.mean(),
        )
