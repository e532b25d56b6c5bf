"""From a pass's losses to the few means that the bounds need."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from esbounds.measure.losses import SUM_ERROR, SUMMABLE, Losses, loss_tables, power_sums
from esbounds.measure.passes import Pass

Key = TypeVar("Key")


class Quantity(NamedTuple):
    """min(unit·ℓ, clip) for one of a pass's losses, or a `statistic` of that over the clip."""

    loss: int = 0
    unit: float = 1.0
    clip: float = SUMMABLE[1]
    statistic: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def is_summable(self) -> bool:
        """Whether a device can sum it. A user's statistic needs float64."""
        return self.statistic is None and SUMMABLE[0] <= self.clip / self.unit <= SUMMABLE[1]

    def of(self, losses: np.ndarray) -> np.ndarray:
        clipped = np.minimum(self.unit * losses[self.loss], self.clip)
        return self.statistic(clipped / self.clip) if self.statistic else clipped


class Moments(NamedTuple):
    draws: int  # the independent ones, counted as the values arrive
    mean: float
    mean_square: float
    mean_fourth: float  # for the variance of the squares
    sum_error: float | None = None  # how far off each may be, as a share of itself
    # In blocks: the mean squares of a block's mean value, and of its mean squared value.
    of_blocks: tuple[float, float] | None = None


def moments(
    of: Pass, losses: Losses, quantities: Mapping[Key, Quantity], targets: np.ndarray | None = None
) -> dict[Key, Moments]:
    """Each quantity's moments, from the one pass. `targets` are as for `loss_tables`."""
    wanted = list(quantities.values())
    if targets is None and of.blocks is None and all(q.is_summable for q in wanted):
        found = _summed_on_device(of, losses, wanted)
    else:
        found = _summed_on_host(of, losses, wanted, targets)
    return dict(zip(quantities, found, strict=True))


def moments_of_first(of: Pass, losses: Losses, targets: np.ndarray | None = None) -> Moments:
    """The moments of the first loss. The others only have to be finite."""
    return moments(of, losses, {"loss": Quantity()}, targets)["loss"]


def _summed_on_device(of: Pass, losses: Losses, wanted: list[Quantity]) -> list[Moments]:
    clips = [q.clip / q.unit for q in wanted]
    count, sums = power_sums(of, losses, [q.loss for q in wanted], clips)
    found = []
    for q, own in zip(wanted, sums.tolist(), strict=True):
        powers = zip((1, 2, 4), own, strict=True)
        mean, square, fourth = (min(total / count * q.unit**p, q.clip**p) for p, total in powers)
        found.append(Moments(count, mean, square, fourth, SUM_ERROR))
    return found


def _summed_on_host(
    of: Pass, losses: Losses, wanted: list[Quantity], targets: np.ndarray | None
) -> list[Moments]:
    # Extended precision, where there is any, keeps millions of additions from drifting.
    sums, count = np.zeros((len(wanted), 5), np.longdouble), 0
    begun: list[np.ndarray] = []
    for values, _ in loss_tables(of, losses, targets):
        if of.blocks is not None:  # a block may be wider than a slab
            begun.append(values)
            if sum(part.shape[2] for part in begun) < of.columns:
                continue
            values, begun = np.concatenate(begun, axis=2), []
        count += values[0].size
        for own, quantity in zip(sums, wanted, strict=True):
            v = quantity.of(values)
            own[:3] += v.sum(), (v**2).sum(), (v**4).sum()
            own[3:] += [np.sum((v**p).mean(axis=1) ** 2) * v.shape[1] for p in (1, 2)]
    means = (sums / count).astype(float).tolist()
    if of.blocks is None:
        return [Moments(count, m[0], m[1], m[2]) for m in means]
    return [Moments(count // of.columns, m[0], m[1], m[2], None, (m[3], m[4])) for m in means]
