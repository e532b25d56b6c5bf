"""A declared range: of a regression's targets, or of a linear model's inputs."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from esbounds.errors import InputError

# The squared loss's fourth power has to stay inside float64.
_NARROWEST, _FURTHEST = 1e-20, 1e20


class TargetRange(NamedTuple):
    """The targets' range. The network works in units of `half` from `middle`, so in [−1, 1]."""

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

    @classmethod
    def usual(cls, targets: np.ndarray) -> "TargetRange":
        """Where all but the tails of these lie. It is only a scale, and [−1, 1] given none."""
        if not len(targets):
            return cls(-1.0, 1.0)
        low, high = np.quantile(targets.astype(np.float64), [0.02, 0.98]).tolist()
        if high - low < max(_NARROWEST, 1e-9 * abs(low)):
            return cls(low - (abs(low) or 1.0), low + (abs(low) or 1.0))
        return cls(low, high)

    def check_holds(self, name: str, values: np.ndarray, what: str) -> None:
        rows = values.reshape(len(values), -1)
        # As an array's own type, an end could round inwards or overflow.
        least, most = rows.min(axis=1).astype(float), rows.max(axis=1).astype(float)
        if (outside := ~((least >= self.low) & (most <= self.high))).any():
            row = np.argmax(outside)
            value = least[row] if least[row] < self.low else most[row]
            raise InputError(
                f"{name}[{row}] {'is' if values.ndim == 1 else 'holds'} {value}, outside the "
                f"declared {what} [{self.low}, {self.high}]; correct it, or declare a range that "
                "holds for every example that could ever occur"
            )

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def half(self) -> float:
        """Half the width, from the rounded middle, so that no target lands outside [−1, 1]."""
        return max(self.high - self.middle, self.middle - self.low)
