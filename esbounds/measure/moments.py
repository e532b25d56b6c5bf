"""From a stream of losses to the few means that the bounds need."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

# From a chunk's losses × examples × draws, to one value for each example and draw.
Quantity = Callable[[np.ndarray], np.ndarray]
Key = TypeVar("Key")


class Moments(NamedTuple):
    draws: int  # counted as the values arrive, never assumed
    mean: float
    mean_square: float
    mean_fourth: float  # for the variance of the squares


def moments(stream: Iterable[np.ndarray], quantities: Mapping[Key, Quantity]) -> dict[Key, Moments]:
    """Each quantity's moments, from one pass over the stream."""
    # Extended precision, where there is any, keeps millions of additions from drifting.
    sums = {name: np.zeros(3, np.longdouble) for name in quantities}
    count = 0
    for chunk in stream:
        count += chunk[0].size
        for name, quantity in quantities.items():
            values = quantity(chunk)
            squares = values**2
            sums[name] += values.sum(), squares.sum(), (squares**2).sum()
    return {name: Moments(count, *map(float, total / count)) for name, total in sums.items()}


def moments_of_one(stream: Iterable[np.ndarray]) -> Moments:
    """The moments of a pass's first loss."""
    return moments(stream, {"loss": lambda chunk: chunk[0]})["loss"]
