"""Some rows of a data set, as a network takes them."""

from dataclasses import dataclass

import numpy as np

from esbounds.data.scaling import Scaling


@dataclass(frozen=True)
class Examples:
    """Some rows of a data set, scaled a batch at a time so that the whole is never copied."""

    x: np.ndarray
    y: np.ndarray
    rows: np.ndarray
    scaling: Scaling

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self.rows[positions]
        with np.errstate(over="ignore"):  # reported later, as a non-finite loss
            return (self.x[rows] - self.scaling.shift) / self.scaling.divisor, self.y[rows]
