"""One fixed target on one log: its weights, its estimates, and what each method measures."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from esbounds.bounds import off_policy
from esbounds.bounds.efron_stein import SHARP
from esbounds.bounds.weighted import Laws
from esbounds.certificates.policies import bounds
from esbounds.certificates.policies.claim import Estimand
from esbounds.certificates.results import Estimates
from esbounds.data.logs.log import Log

NEGLIGIBLE_MASS = 1e-12


def weight_laws(target: np.ndarray, behaviour: np.ndarray) -> Laws:
    """The law of each row's weight. Where the logger never goes, the reward counts as 0."""
    target, behaviour = np.broadcast_arrays(np.atleast_2d(target), np.atleast_2d(behaviour))
    weights = np.divide(target, behaviour, out=np.zeros(target.shape), where=behaviour > 0)
    return Laws(weights, behaviour)


@dataclass(frozen=True, eq=False)
class Trial:
    """One of a log's targets, with its importance weights."""

    log: Log
    name: str

    @functools.cached_property
    def weights(self) -> np.ndarray:
        return self.log._targets[self.name].chosen / self.log._propensity

    @functools.cached_property
    def laws(self) -> Laws:
        return weight_laws(*self._tables)

    @property
    def has_tables(self) -> bool:
        return len(self._tables) == 2

    @property
    def reads_contexts(self) -> bool:
        """Whether a table has a row for each context. Equal rows would not speak for a rare one."""
        return any(table.ndim == 2 for table in self._tables)

    @property
    def _tables(self) -> list[np.ndarray]:
        both = self.log._targets[self.name].rows, self.log._behaviour
        return [table for table in both if table is not None]

    @property
    def weights_hash(self) -> str:
        return hashlib.sha256(self.log._targets[self.name].chosen.astype("<f8").data).hexdigest()

    def rewards(self, side: str = "lower") -> np.ndarray:
        return self.log._reward if side == "lower" else 1 - self.log._reward

    def total(self, power: int) -> float:
        """ΣE W^power, given the contexts."""
        return float(self.laws.mean(self.laws.values**power).mean() * len(self.log))

    @functools.cached_property
    def unsupported_mass(self) -> float | None:
        if not self.has_tables:
            return None
        target, behaviour = self._tables
        return float(np.atleast_2d(target * (behaviour == 0)).sum(axis=1).mean())

    @functools.cached_property
    def clipped_proxy(self) -> float:
        return off_policy.clipped_proxy(self.weights, self.laws)

    def estimates(self) -> Estimates:
        weights, rewards, units = self.weights, self.rewards(), self.log._units
        relative = weights / (weights.max() or 1.0)
        return Estimates(
            importance_sampling=units.of(float(np.mean(weights * rewards))),
            weighted_importance_sampling=units.of(off_policy.weighted_estimate(weights, rewards)),
            effective_sample_size=relative.sum() ** 2 / (np.sum(relative**2) or 1.0),
            mean_weight=weights.mean(),
            largest_weight=weights.max(),
            unsupported_mass=self.unsupported_mass,
        )


def bet_on(y: np.ndarray, estimand: Estimand, delta: float) -> bounds.ValueBound:
    """The betting bound's measurements, from the weighted rewards `y`."""
    delta = estimand.ledger(delta, {"betting": 1.0})["betting"]
    rows, estimate = len(y), float(y.mean())
    if estimand.inputs.adaptive:
        value, wealth = off_policy.sequential_betting(y, delta)
        return bounds.SequentialBetting(
            rows=rows, estimate=estimate, refuted_value=value, log_wealth=wealth
        )
    stake = off_policy.best_stake(y, delta)
    smoothed = off_policy.smoothed_mean(y, stake)
    return bounds.Betting(rows=rows, estimate=estimate, stake=stake, smoothed=smoothed)


def _betting(trial: Trial, estimand: Estimand, delta: float) -> bounds.ValueBound:
    return bet_on(trial.weights * trial.rewards(estimand.side), estimand, delta)


def _log_smoothing(trial: Trial, estimand: Estimand, delta: float) -> bounds.ValueBound:
    y = trial.weights * trial.rewards(estimand.side)
    grid = off_policy.smoothing_grid(len(y), fine=False)
    smoothed = [off_policy.smoothed_mean(y, lam) for lam in grid]
    return bounds.LogSmoothing(rows=len(y), estimate=float(y.mean()), smoothed=smoothed)


def _clipped_normaliser(trial: Trial, estimand: Estimand, delta: float) -> bounds.ValueBound:
    n, rewards = len(trial.log), trial.rewards(estimand.side)
    return bounds.ClippedNormaliser(
        rows=n,
        estimate=min(1.0, float(off_policy.clipped_estimate(trial.weights, rewards))),
        contexts=trial.reads_contexts,
        variance_proxy=trial.clipped_proxy,
        y=off_policy.usual_y(trial.laws, n),
    )


def _sharp_clipped_normaliser(trial: Trial, estimand: Estimand, delta: float) -> bounds.ValueBound:
    tight = dict(_clipped_normaliser(trial, estimand, delta))
    return bounds.SharpClippedNormaliser(**tight | {"y": SHARP * tight["y"]})


def _theorem_7(trial: Trial, estimand: Estimand, delta: float) -> bounds.ValueBound:
    return bounds.Theorem7(
        rows=len(trial.log),
        estimate=off_policy.weighted_estimate(trial.weights, trial.rewards(estimand.side)),
        contexts=trial.reads_contexts,
        squared_weights=float(np.sum(trial.weights**2)),
        weight_means=trial.total(1),
        weight_second_moments=trial.total(2),
    )


Measure = Callable[[Trial, Estimand, float], bounds.ValueBound]
# The first that is asked for is the headline, so they stand in their usual order of tightness.
MEASURES: dict[str, tuple[Measure, ...]] = {
    "betting": (_betting,),
    "log-smoothing": (_log_smoothing,),
    "efron-stein": (_sharp_clipped_normaliser, _clipped_normaliser),
    "theorem-7": (_theorem_7,),
}
NEED_TABLES = ("efron-stein", "theorem-7")
