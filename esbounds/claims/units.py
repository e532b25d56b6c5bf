"""Between the user's rewards and the [0, 1] that the bounds work in."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

from esbounds.bounds.numerics import Side
from esbounds.targets import TargetRange


class Units(NamedTuple):
    low: float = 0.0
    high: float = 1.0
    from_costs: bool = False  # each reward is minus a cost

    @classmethod
    def declared(cls, reward_range: Any, *, from_costs: bool) -> "Units":
        if reward_range is None:
            return cls()
        return cls(*TargetRange.checked(reward_range, "reward_range"), from_costs)

    @property
    def is_declared(self) -> bool:
        return self != Units()

    @property
    def stated_range(self) -> list[float]:
        return [0 - self.high, 0 - self.low] if self.from_costs else [self.low, self.high]

    def of(self, share: float) -> float:
        return self.low + (self.high - self.low) * share

    def end(self, distance: float, side: Side) -> float:
        """The point `distance` of the way in from that side's own end, rounded towards that end."""
        start, other = (self.low, self.high) if side == "lower" else (self.high, self.low)
        exact = Fraction(start) + (Fraction(other) - Fraction(start)) * Fraction(distance)
        nearest = float(exact)
        overshoots = nearest > exact if side == "lower" else nearest < exact
        return math.nextafter(nearest, start) if overshoots else nearest
