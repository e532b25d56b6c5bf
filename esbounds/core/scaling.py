"""Feature scaling. It is part of the prior, so it is fitted on the prior's part alone."""

from typing import NamedTuple

import numpy as np

from esbounds.common.ranges import TargetRange


class Scaling(NamedTuple):
    """x ↦ (x − shift)/divisor, with both in the shape of one example."""

    shift: np.ndarray
    divisor: np.ndarray

    def centred(self, x: np.ndarray) -> tuple[np.ndarray, "Scaling"]:
        """Inputs in float32, and the scaling that they still need.

        Those in float64 are shifted first, since rounding a large offset would swallow the rest.
        """
        if x.dtype != np.float64:
            return x, self
        return (x - self.shift).astype(np.float32), self._replace(shift=np.zeros_like(self.shift))

    def sparing(self, spared: np.ndarray) -> "Scaling":
        """This scaling, but leaving the marked inputs as they are."""
        return Scaling(np.where(spared, 0, self.shift), np.where(spared, 1, self.divisor))


def constant_scaling(shape: tuple[int, ...], divisor: float = 1.0) -> Scaling:
    return Scaling(np.zeros(shape, np.float32), np.full(shape, divisor, np.float32))


def range_scaling(shape: tuple[int, ...], input_range: tuple[float, float]) -> Scaling:
    """Maps the declared range to [−1, 1], and reads no example."""
    declared = TargetRange(*input_range)
    return Scaling(
        np.full(shape, declared.middle, np.float32), np.full(shape, declared.half, np.float32)
    )


def fit_scaling(x: np.ndarray) -> Scaling:
    """Standardise each column of a table, or each channel of an image, from the examples `x`.

    Given no examples, only the dtype is used: bytes are brought to [0, 1].
    """
    shape = x.shape[1:]
    if not len(x):
        return constant_scaling(shape, 255.0 if x.dtype == np.uint8 else 1.0)
    columns = x.reshape(-1, 1 if x.ndim == 3 else x.shape[-1])
    mean, deviation, extent = np.array(
        [
            (c.mean(dtype=np.float64), c.std(dtype=np.float64), float(c.max()) - float(c.min()))
            for c in columns.T
        ]
    ).T
    # A column that is almost always zero would otherwise be blown up where it is not.
    divisor = np.maximum(deviation, extent / 8).astype(np.float32)
    divisor[divisor == 0] = divisor.max() or 1.0
    return Scaling(np.full(shape, mean, np.float32), np.full(shape, divisor, np.float32))
