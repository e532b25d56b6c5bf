"""Numbers that name things, and so must keep every digit."""

from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from esbounds.bounds.checked.arguments import real_array

ROUNDED = (
    "is too large for a float to hold every digit; write all of them again from their source, "
    "as integers or text"
)


def id_array(name: str, given: Any) -> np.ndarray:
    """Like `real_array`, but integers that share no NumPy type stay Python's and are not floats."""
    if isinstance(given, np.ndarray) and given.dtype == object:
        given = given.tolist()
    if isinstance(given, list | tuple):
        with suppress(ValueError):  # real_array reports a ragged list.
            objects = np.asarray(given, object)
            if objects.size and all(isinstance(value, Integral) for value in objects.flat):
                return integers([int(value) for value in objects.flat]).reshape(objects.shape)
    return real_array(name, given, scalar=True)


def integers(values: list[int]) -> np.ndarray:
    return np.array(values, np.int64 if -(2**63) <= min(values) <= max(values) < 2**63 else object)


def rounded(ids: np.ndarray) -> np.ndarray:
    """A mask of the ids that are floats so large that two whole numbers share them."""
    if ids.dtype.kind != "f":
        return np.zeros(ids.shape, bool)
    return np.isfinite(ids) & (np.abs(ids) >= 2.0 ** (np.finfo(ids.dtype).nmant + 1))
