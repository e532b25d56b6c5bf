"""Between a user's losses or rewards, and the [0, 1] that the bounds work in."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

from esbounds.bounds.numerics import Side
from esbounds.targets import TargetRange


class Units(NamedTuple):
    """The values in the user's units that stand for 0 and 1."""

    low: float = 0.0
    high: float = 1.0
    from_costs: bool = False  # each reward is minus a cost

    @classmethod
    def declared(cls, ends: Any, name: str, *, from_costs: bool = False) -> "Units":
        return cls() if ends is None else cls(*TargetRange.checked(ends, name), from_costs)

    @property
    def is_declared(self) -> bool:
        return self != Units()

    @property
    def stated_range(self) -> list[float]:
        """The range as the user gave it: of costs, if it was of those."""
        return [0 - self.high, 0 - self.low] if self.from_costs else [self.low, self.high]

    def of(self, value: float) -> float:
        """The value in the user's units."""
        return self.low + (self.high - self.low) * value

    def rounded(self, bound: float, side: Side) -> float:
        """The bound in the user's units, rounded outward."""
        exact = Fraction(self.low) + (Fraction(self.high) - Fraction(self.low)) * Fraction(bound)
        nearest = float(exact)
        if side == "upper":
            return math.nextafter(nearest, math.inf) if nearest < exact else nearest
        return math.nextafter(nearest, -math.inf) if nearest > exact else nearest
