"""What each method measured, and the lower bound on the value that follows from that alone.

Everything here is in rewards of [0, 1]. An upper bound is the same claim about 1 − R.
"""

import math
from abc import ABC, abstractmethod
from typing import Annotated, ClassVar

from pydantic import ConfigDict, Field

from esbounds.bounds import binary_kl, classical, efron_stein, grids, means, off_policy
from esbounds.bounds.method import Deltas, Form
from esbounds.certificates.certificate import OUTWARD, Count, NonNegative, Positive, Record, Share
from esbounds.certificates.monte_carlo import Margin, Moments, Rule
from esbounds.errors import InputError

CONTEXTS = "contexts"
_CONTEXTS_SHARE = 0.2
# Bernstein's bound wins on many draws of a small variance, and kl on few draws or a mean near 0.
_MEAN_EVENTS = {"monte-carlo-mean-kl": 0.05, "monte-carlo-mean-bernstein": 0.15}
_PROXY_EVENTS = {"monte-carlo-proxy-by-log": 0.1, "monte-carlo-proxy-by-row": 0.1}


class ValueBound(Record, ABC):
    """One method's measurements on a log, and the lower bound on the value that they give."""

    model_config = ConfigDict(strict=True)

    method: ClassVar[str]
    form: ClassVar[Form | None] = None
    predictors: ClassVar[tuple[str, ...]] = ("policy",)

    rows: Count
    estimate: NonNegative
    # For an upper bound, the estimate from R. Unless the weights average 1, it is not 1 − estimate.
    reward_estimate: NonNegative | None = None

    @property
    def shares(self) -> dict[str, float]:
        """Each event's share of δ, fixed before the log is read."""
        return {self.method: 1.0}

    @property
    def divergence(self) -> float | None:
        return getattr(self, "kl", None)

    @property
    def weight_draws(self) -> int | None:
        return getattr(self, "draws", None)

    def estimate_below(self, deltas: Deltas) -> float:
        """The estimate, less any margin for having sampled the weights."""
        return self.estimate

    def lower(self, deltas: Deltas) -> float:
        """The bound. Raises an `InputError` for measurements that contradict each other."""
        return min(1.0, _raised_to_zero(self._lower(deltas)))

    @abstractmethod
    def _lower(self, deltas: Deltas) -> float: ...


class _GivenContexts(ValueBound):
    """A bound on the mean value at the log's contexts, which a second event carries to new ones."""

    events: ClassVar[dict[str, float]]

    estimate: Share
    contexts: bool

    @property
    def shares(self) -> dict[str, float]:
        if not self.contexts:
            return self.events
        scaled = {event: share * (1 - _CONTEXTS_SHARE) for event, share in self.events.items()}
        return scaled | {CONTEXTS: _CONTEXTS_SHARE}

    def _lower(self, deltas: Deltas) -> float:
        given = _raised_to_zero(self._given_contexts(deltas))
        if not self.contexts:
            return given
        if self.divergence is None:
            return means.hoeffding_kl(given, self.rows, deltas[CONTEXTS], "lower")
        _check_enough(self.rows)
        budget = classical.budget(self.divergence, self.rows, deltas[CONTEXTS])
        return binary_kl.lower_inverse(given, budget)

    @abstractmethod
    def _given_contexts(self, deltas: Deltas) -> float: ...


class ClippedNormaliser(_GivenContexts):
    """The Efron-Stein radius around F = ΣWR/max(ΣW, n)."""

    method = "efron-stein"
    form: ClassVar[Form] = "tight"
    events: ClassVar = {"radius": 1.0}

    variance_proxy: NonNegative
    y: Positive

    def _given_contexts(self, deltas: Deltas) -> float:
        _check_proxy(self.variance_proxy, self.estimate, self.rows)
        x = -math.log(deltas["radius"])
        return self.estimate - efron_stein.radius(self.variance_proxy, 0.0, x, self.y, self.form)


class SharpClippedNormaliser(ClippedNormaliser):
    """The clipped normaliser's bound, with the sharp Efron-Stein radius."""

    form = "sharp"


class Theorem7(_GivenContexts):
    """Theorem 7, around the weighted estimate."""

    method = "theorem-7"
    form = "printed"
    events: ClassVar = {"weight-sum": 0.5, "radius": 0.5}

    squared_weights: NonNegative
    weight_means: NonNegative
    weight_second_moments: NonNegative

    def _given_contexts(self, deltas: Deltas) -> float:
        mean, square = self.weight_means / self.rows, self.weight_second_moments / self.rows
        if mean > 1 + 1e-9 or square + 1e-300 < mean**2 * (1 - 1e-9):
            raise InputError("weight_means and weight_second_moments are those of no weights")
        return off_policy.theorem_7(
            estimate=self.estimate,
            squares=self.squared_weights,
            means=self.weight_means,
            second_moments=self.weight_second_moments,
            n=self.rows,
            x=max(2.0, -math.log(min(deltas["weight-sum"], deltas["radius"]))),
        )


class Theorem8(_GivenContexts):
    """Theorem 8, for a posterior over a finite class. Each list has a value for each policy."""

    method = "theorem-8"
    form = "printed"
    predictors = ("policy-mixture",)
    events: ClassVar = {"theorem-8": 1.0}

    policies: list[str]
    probabilities: list[Share]
    prior: list[Share]
    second_moments: list[NonNegative]
    variance_proxy: NonNegative
    y: Positive

    @staticmethod
    def x_at(delta: float) -> float:
        return max(2.0, math.log(2) - math.log(delta))

    @property
    def divergence(self) -> float:
        pairs = zip(self.probabilities, self.prior, strict=True)
        return max(0.0, math.fsum(q * (math.log(q) - math.log(p)) for q, p in pairs if q)) + 1e-12

    def _given_contexts(self, deltas: Deltas) -> float:
        if abs(math.fsum(self.probabilities) - 1) > 1e-12 or math.fsum(self.prior) > 1 + 1e-12:
            raise InputError("probabilities and prior must each sum to 1")
        x = self.x_at(deltas["theorem-8"])
        pairs = zip(self.probabilities, self.second_moments, strict=True)
        bias = sum(q * off_policy.theorem_8_bias(m, self.rows, x) for q, m in pairs if q)
        return off_policy.theorem_8(
            estimate=self.estimate,
            bias=bias,
            proxy=self.variance_proxy,
            kl=self.divergence,
            x=x,
            y=self.y,
        )


class LogSmoothing(ValueBound):
    """Logarithmic smoothing, at the best λ of a grid."""

    method = "log-smoothing"

    smoothed: list[NonNegative]  # the mean of ln(1 + λY), at each λ of the grid

    def _lower(self, deltas: Deltas) -> float:
        grid = off_policy.smoothing_grid(self.rows, fine=False)
        delta = deltas[self.method] / len(grid)
        return max(
            off_policy.log_smoothing(
                _smoothed(value, lam, self.estimate), lam, 0.0, self.rows, delta
            )
            for lam, value in zip(grid, self.smoothed, strict=True)
        )


class Betting(ValueBound):
    """The best constant bet in hindsight, which no order of the rows can change."""

    method = "betting"
    predictors = ("policy", "prior")

    stake: Positive  # λ
    smoothed: NonNegative

    def _lower(self, deltas: Deltas) -> float:
        smoothed = _smoothed(self.smoothed, self.stake, self.estimate)
        return off_policy.log_smoothing(smoothed, self.stake, 0.0, self.rows, deltas[self.method])


class SequentialBetting(ValueBound):
    """Betting against a logger that adapts. The wealth needs every row, so it is recorded."""

    method = "betting"

    refuted_value: Share
    log_wealth: float

    def _lower(self, deltas: Deltas) -> float:
        if self.refuted_value and self.log_wealth < -math.log(deltas[self.method]) * (1 - 1e-15):
            raise InputError("log_wealth is under ln(1/delta), so it refutes nothing")
        # No stake is above 1/(2m), so a row adds at most Y/(2m) to the log of the wealth.
        if 2 * self.refuted_value * self.log_wealth > self.rows * self.estimate * (1 + 1e-9):
            raise InputError("log_wealth is more than any rows with this estimate can win")
        return self.refuted_value


class LoggersMean(ValueBound):
    """A hold-out bound on the logger's own mean reward."""

    method = "hold-out"
    predictors = ("logger",)

    estimate: Share

    def _lower(self, deltas: Deltas) -> float:
        return means.hoeffding_kl(self.estimate, self.rows, deltas[self.method], "lower")


class SampledMean(Moments):
    """The moments of independent values in [0, `ceiling`]."""

    model_config = ConfigDict(strict=False)

    ceiling: NonNegative

    def mean_below(self, draws: int, deltas: Deltas, choices: int = 1) -> float:
        """The better of two Monte-Carlo margins, each of which has an event of its own."""
        if not self.mean:
            return 0.0
        if not (scaled := self.over(self.ceiling)).fit_unit_range:
            raise InputError("mean, mean_square and ceiling cannot be those of one sample")
        rules: tuple[Rule, ...] = ("kl", "bernstein") if draws > 1 else ("kl",)
        return self.ceiling * max(
            Margin(rule, draws).bound(scaled, deltas[f"monte-carlo-mean-{rule}"] / choices, "lower")
            for rule in rules
        )


class SampledProxy(Record):
    """Q[V̄] as the mean of independent values in [0, `ceiling`]."""

    mean: NonNegative
    ceiling: Positive
    draws: Count

    def at_most(self, delta: float) -> float:
        if self.mean > self.ceiling:
            raise InputError("a variance proxy is above its ceiling")
        scaled = Moments(
            mean=float(self.mean / self.ceiling), mean_square=0.0
        )  # kl reads no square
        return self.ceiling * Margin("kl", self.draws).bound(scaled, delta, "upper")


class PosteriorClippedNormaliser(ValueBound):
    """The clipped normaliser over a posterior. A weight draw serves the log, for one F and one V̄.

    V̄ is a sum over rows, so draws for each row bound it too. They are many more, but their range
    is n times the largest term, which one rare action makes wide.
    """

    method = "efron-stein"
    form: ClassVar[Form] = "tight"

    estimate: Share
    kl: NonNegative
    draws: Count
    estimate_square: Share
    proxy_by_log: SampledProxy
    proxy_by_row: SampledProxy
    y_grid_ratio: Annotated[float, Field(ge=1.1)]

    @property
    def shares(self) -> dict[str, float]:
        return _MEAN_EVENTS | _PROXY_EVENTS | {"radius": 0.6}

    def estimate_below(self, deltas: Deltas) -> float:
        drawn = SampledMean(mean=self.estimate, mean_square=self.estimate_square, ceiling=1.0)
        return drawn.mean_below(self.draws, deltas)

    def proxy_at_most(self, deltas: Deltas) -> float:
        """Q[V̄] + κ. The sharp form's 9/16 is for V̄ alone."""
        _check_proxy(self.proxy_by_log.mean, self.estimate, self.rows)
        if self.proxy_by_log.draws != self.draws or self.proxy_by_row.draws % self.rows:
            raise InputError("the proxies' draws do not fit the draws and the rows")
        both = zip((self.proxy_by_log, self.proxy_by_row), _PROXY_EVENTS, strict=True)
        least = min(proxy.at_most(deltas[event]) for proxy, event in both)
        return least * (
            efron_stein.SHARP if self.form == "sharp" else 1
        ) + off_policy.context_proxy(self.rows)

    def _lower(self, deltas: Deltas) -> float:
        proxy, ys = self.proxy_at_most(deltas), grids.y_grid(self.rows, self.y_grid_ratio)
        radius = efron_stein.grid_radius(proxy, self.kl, deltas["radius"], ys, "tight")
        return self.estimate_below(deltas) - radius


class SharpPosteriorClippedNormaliser(PosteriorClippedNormaliser):
    """The clipped normaliser's bound, with the sharp Efron-Stein radius."""

    form = "sharp"


class PosteriorLogSmoothing(ValueBound):
    """Logarithmic smoothing over a posterior, from π_θ(a|x)·ln(1 + λR/π_b) at each row's draws."""

    method = "log-smoothing"

    kl: NonNegative
    draws: Count
    smoothed: list[SampledMean]

    @property
    def shares(self) -> dict[str, float]:
        return _MEAN_EVENTS | {self.method: 0.8}

    def estimate_below(self, deltas: Deltas) -> float:
        unsampled = self._best([drawn.mean for drawn in self.smoothed], deltas)
        return self.estimate - (unsampled - self._lower(deltas))

    def _lower(self, deltas: Deltas) -> float:
        if self.draws % self.rows:
            raise InputError("draws is not a whole number for each row")
        size = len(self.smoothed)
        return self._best([d.mean_below(self.draws, deltas, size) for d in self.smoothed], deltas)

    def _best(self, smoothed: list[float], deltas: Deltas) -> float:
        grid = off_policy.smoothing_grid(self.rows, fine=True)
        delta = deltas[self.method] / len(grid)
        return max(
            off_policy.log_smoothing(
                _smoothed(value, lam, self.estimate), lam, self.kl, self.rows, delta
            )
            for lam, value in zip(grid, smoothed, strict=True)
        )


OF_FIXED_POLICIES = (
    Betting,
    LogSmoothing,
    ClippedNormaliser,
    SharpClippedNormaliser,
    Theorem7,
    Theorem8,
    LoggersMean,
)
OF_POSTERIORS = (PosteriorLogSmoothing, PosteriorClippedNormaliser, SharpPosteriorClippedNormaliser)


def _raised_to_zero(bound: float) -> float:
    """A lower bound, rounded down and raised to 0. Its terms are near 1, so the step is fixed."""
    if math.isnan(bound):
        raise FloatingPointError("an off-policy bound is not a number")
    return max(0.0, float(bound) - OUTWARD / 10)


def _smoothed(value: float, lam: float, estimate: float) -> float:
    """A smoothed mean, unless it is above ln(1 + λ·estimate), which Jensen's inequality forbids."""
    if value > math.log1p(lam * estimate) * (1 + 1e-9) + 1e-300:
        raise InputError("a smoothed mean is above ln(1 + λ·estimate)")
    return value


def _check_proxy(proxy: float, estimate: float, rows: int) -> None:
    if proxy + 1e-300 < estimate**2 / rows * (1 - 1e-9):
        raise InputError("variance_proxy is under the least that this estimate allows")


def _check_enough(rows: int) -> None:
    if rows < classical.FEWEST_EXAMPLES:
        raise InputError(f"this bound needs {classical.FEWEST_EXAMPLES} rows, and there are {rows}")
