"""The declared range of a regression's targets."""

import numbers
from typing import Any, NamedTuple

from esbounds.errors import InputError

# The squared loss's fourth power has to stay inside float64.
_NARROWEST, _FURTHEST = 1e-20, 1e20


class TargetRange(NamedTuple):
    """The network predicts in units of `half`, from `middle`, so its targets lie in [−1, 1]."""

    low: float
    high: float

    @classmethod
    def checked(cls, ends: Any, name: str = "target_range") -> "TargetRange":
        try:
            low, high = ends
        except (TypeError, ValueError):
            low = high = None
        real = all(isinstance(v, numbers.Real) and not isinstance(v, bool) for v in (low, high))
        if not (real and -_FURTHEST <= low < high <= _FURTHEST and high - low >= _NARROWEST):
            raise InputError(
                f"{name} must be [low, high] with low < high, both within ±1e20 and at least "
                f"1e-20 apart, not {ends!r}"
            )
        return cls(float(low), float(high))

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def half(self) -> float:
        """From the rounded middle, so that no target lands outside [−1, 1]."""
        return max(self.high - self.middle, self.middle - self.low)
