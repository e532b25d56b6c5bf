"""A method on sampled weights: a margin for each statistic's mean, and then its formula."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from esbounds.bounds import means
from esbounds.bounds.method import POWERS, Deltas, Method, Statistic, Terms, monte_carlo_event
from esbounds.bounds.numerics import Side, lower_end
from esbounds.claims.assumptions import Assumption
from esbounds.claims.certificate import Inputs, NonNegative, required
from esbounds.claims.claim import Result
from esbounds.claims.own_bound import OwnBound, RecordedBound
from esbounds.errors import InputError

Rule = Literal["kl", "bernstein", "betting", "quadrature"]

_MEAN = monte_carlo_event("mean")
_LOWER_MEAN = f"{_MEAN}-lower"
_PLUG_IN = Assumption(
    "heuristic",
    "Sampled means stand in for true ones, the population's second moment among them, so this "
    "value guarantees nothing.",
)


class Moments(Inputs):
    """The mean and the mean square of independent values, one for each weight draw."""

    mean: NonNegative
    mean_square: NonNegative

    def over(self, top: float) -> "Moments":
        """The moments of the values divided by `top`."""
        return Moments(mean=self.mean / top, mean_square=self.mean_square / top**2)


class Margin(NamedTuple):
    """How a measured mean of values in [0, 1] becomes a bound on their expected mean."""

    rule: Rule
    draws: int = 0
    sum_error: float = 0.0  # how far off each moment may be, as a share of itself
    width: float = 1.0  # a quadrature's mean is sure from above, and at most this much too high

    @property
    def is_sure(self) -> bool:
        return self.rule == "quadrature"

    def bound(self, of: Moments, delta: float, side: Side) -> float:
        """It holds with probability 1 − δ."""
        if self.is_sure:
            return min(1.0, of.mean) if side == "upper" else lower_end(of.mean, self.width)
        mean = min(1.0, of.mean * (1 + (self.sum_error if side == "upper" else -self.sum_error)))
        # Enough that the variance, too, is at least the true sums' own.
        square = of.mean_square * (1 + 6 * self.sum_error)
        if self.rule == "kl":
            return means.hoeffding_kl(mean, self.draws, delta, side)
        of_moments = means.betting if self.rule == "betting" else means.empirical_bernstein
        return of_moments(mean, square, self.draws, delta, side)


def further_statistics(method: Method) -> dict[str, Statistic]:
    """The statistics that it needs beyond the loss's `POWERS`, which are always measured."""
    return {name: f for name, f in method.statistics.items() if POWERS.get(name) is not f}


def _summing_to(total: float, shares: Mapping[str, float]) -> dict[str, float]:
    return {event: share / math.fsum(shares.values()) * total for event, share in shares.items()}


@dataclass(frozen=True)
class SampledBound:
    """A method, with the sampled means that it is to be evaluated on."""

    method: Method
    terms: Terms
    empirical: float  # the sampled mean of min(ℓ, b)
    moments: Mapping[str, Moments]  # of the `POWERS`, in [0, 1]
    further: Mapping[str, Moments]  # of the method's `further_statistics`
    margin: Margin
    is_binary: bool = False  # the loss is 0 or 1, and so is each of its powers
    end: Side | None = None  # of an interval, whose two certificates share one ledger
    monte_carlo_share: float | None = None  # of δ, in place of the method's own

    @property
    def shares(self) -> dict[str, float]:
        shares = dict(self.method.shares)
        if self.margin.is_sure:  # the formula's events get what the draws would have cost
            gain = math.fsum(shares.values()) / math.fsum(shares[e] for e in self.method.events)
            return {event: shares[event] * gain for event in self.method.events}
        if self.monte_carlo_share and not self.method.is_estimate:
            own = {event: shares.pop(event) for event in self.method.events}
            shares = _summing_to(self.monte_carlo_share, shares)
            shares |= _summing_to(1 - self.monte_carlo_share, own)
        if self.end:
            shares[_MEAN] = shares[_LOWER_MEAN] = shares[_MEAN] / 2
        for name in self._same_as_mean:
            shares[_MEAN] += shares.pop(monte_carlo_event(name))
        return shares

    @property
    def assumptions(self) -> list[Assumption]:
        if isinstance(self.method, OwnBound):
            return [self.method.assumption]
        return [_PLUG_IN] if self.method.is_estimate else []

    @property
    def inputs(self) -> dict[str, Any]:
        further = {name: moments.model_dump() for name, moments in self.further.items()}
        return {"statistics": further} if further else {}

    def evaluate(self, deltas: Deltas) -> Result:
        method, terms, side = self.method, self.terms, self.end or "upper"
        if self.further.keys() != further_statistics(method).keys():
            raise InputError(f"statistics must hold {list(further_statistics(method))}")
        sampled = {name: self._moments_of(name).mean for name in method.statistics}
        if method.is_estimate:
            return Result(self.empirical, method.bound(sampled, terms, deltas))
        if isinstance(method, RecordedBound):
            value, margin = method.record.value, method.record.margin
            return Result(self.empirical + margin, value, method.inputs(value, margin))
        bounded = {name: self._with_margin(name, deltas) for name in method.statistics}
        bound = method.bound(bounded, terms, deltas, side)
        if "mean" in bounded and not self.further:
            return Result(terms.clip * bounded["mean"], bound)
        # With no one mean to add it to, the margin is what the draws add to the bound.
        margin = max(0.0, bound - method.bound(sampled, terms, deltas))
        if not isinstance(method, OwnBound):
            return Result(self.empirical + margin, bound)
        opposite = {name: self._with_margin(name, deltas, flip=True) for name in method.statistics}
        method.check_directions(bounded, (sampled, opposite), terms, deltas)
        return Result(self.empirical + margin, bound, method.inputs(bound, margin))

    def check(self) -> None:
        for name, of in self.further.items():
            if not of.mean**2 * (1 - 1e-9) - 1e-300 <= of.mean_square <= of.mean * (1 + 1e-9):
                raise InputError(f"statistics.{name} cannot be moments of values in [0, 1]")

    @property
    def _same_as_mean(self) -> list[str]:
        powers = [name for name in self.method.statistics if name not in self.further]
        return [name for name in powers if name != "mean"] * (self.is_binary and "mean" in powers)

    def _moments_of(self, name: str) -> Moments:
        return required(self.further.get(name) or self.moments.get(name), f"the moments of {name}")

    def _with_margin(self, name: str, deltas: Deltas, flip: bool = False) -> float:
        """A bound on the statistic's mean over the sample and Q: on the safe side, or flipped."""
        event = monte_carlo_event(name)
        side: Side = "lower" if (name in self.method.from_below) != flip else "upper"
        if name in self._same_as_mean:
            name, event = "mean", _MEAN
        elif name == "mean" and self.end == "lower":
            event, side = _LOWER_MEAN, "lower"
        delta = 0.0 if self.margin.is_sure else deltas[event]
        return self.margin.bound(self._moments_of(name), delta, side)
