"""The Monte-Carlo margin: from a mean over weight draws to a bound on the mean over Q."""

from typing import Literal, NamedTuple

from esbounds.bounds import means
from esbounds.bounds.numerics import Side, lower_end
from esbounds.certificates.certificate import Inputs, NonNegative

Rule = Literal["kl", "bernstein", "betting", "quadrature"]

_FEW_DRAWS = 1000


def rule_for(*, is_binary: bool, draws: int, block_size: int | None) -> Rule:
    """The margin to use. It depends on no measured value, so the choice costs nothing.

    kl suits a Bernoulli, and other losses vary far less than their range. Blocks are few and vary
    little, so the term in 1/N decides, and betting's is the smallest.
    """
    if block_size and (block_size > 1 or draws < _FEW_DRAWS):
        return "betting"
    return "kl" if is_binary else "bernstein"


class Moments(Inputs):
    """The mean and the mean square of independent values, one for each weight draw."""

    mean: NonNegative
    mean_square: NonNegative

    def over(self, top: float) -> "Moments":
        """The moments of the values divided by `top`."""
        return Moments(mean=self.mean / top, mean_square=self.mean_square / top / top)

    @property
    def fit_unit_range(self) -> bool:
        """Whether any values in [0, 1] have these moments."""
        least, most = self.mean**2 * (1 - 1e-9) - 1e-300, self.mean * (1 + 1e-9)
        return least <= self.mean_square <= most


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
        """An upper or lower bound on the expected mean, which holds with probability 1 − δ."""
        if self.is_sure:
            return min(1.0, of.mean) if side == "upper" else lower_end(of.mean, self.width)
        mean = min(1.0, of.mean * (1 + (self.sum_error if side == "upper" else -self.sum_error)))
        # Enough that the variance, too, is at least the true sums' own.
        square = of.mean_square * (1 + 6 * self.sum_error)
        if self.rule == "kl":
            return means.hoeffding_kl(mean, self.draws, delta, side)
        of_moments = means.betting if self.rule == "betting" else means.empirical_bernstein
        return of_moments(mean, square, self.draws, delta, side)
