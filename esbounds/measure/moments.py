"""From a stream of losses to the few means that the bounds need."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from esbounds.measure.passes import Losses

Quantity = Callable[[Losses], np.ndarray]


class Moments(NamedTuple):
    draws: int  # counted as the values arrive, never assumed
    mean: float
    mean_square: float
    mean_fourth: float  # for the variance of the squares


def moments(stream: Iterable[Losses], quantities: Mapping[str, Quantity]) -> dict[str, Moments]:
    """All quantities share the one pass."""
    # Extended precision, where there is any, keeps millions of additions from drifting.
    sums = {name: np.zeros(3, np.longdouble) for name in quantities}
    count = 0
    for chunk in stream:
        count += chunk.zero_one.size
        for name, quantity in quantities.items():
            values = quantity(chunk)
            squares = values**2
            sums[name] += values.sum(), squares.sum(), (squares**2).sum()
    return {name: Moments(count, *map(float, total / count)) for name, total in sums.items()}


def error_rate(stream: Iterable[Losses]) -> float:
    return moments(stream, {"errors": lambda chunk: chunk.zero_one})["errors"].mean
