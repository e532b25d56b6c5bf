"""From a pass's losses to the few means that the bounds need."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from esbounds.core.losses import LossFunction
from esbounds.measure.losses import SUM_ERROR, SUMMABLE, Losses, loss_tables, power_sums
from esbounds.measure.passes import Pass

Key = TypeVar("Key")


class Quantity(NamedTuple):
    """min(unit·ℓ, clip) for a loss ℓ, or a `statistic` of that over the clip."""

    loss: LossFunction
    unit: float = 1.0
    clip: float = SUMMABLE[1]
    statistic: Callable[[np.ndarray], np.ndarray] | None = None
    threshold: float | None = None  # with one, ℓ becomes whether it is above that

    @property
    def is_summable(self) -> bool:
        """Whether a device can sum it. A user's statistic and a threshold need float64."""
        fits = SUMMABLE[0] <= self.clip / self.unit <= SUMMABLE[1]
        return fits and self.statistic is None and self.threshold is None

    def of(self, losses: np.ndarray) -> np.ndarray:
        values = losses if self.threshold is None else losses > self.threshold
        clipped = np.minimum(self.unit * values, self.clip)
        return self.statistic(clipped / self.clip) if self.statistic else clipped


class Moments(NamedTuple):
    draws: int  # the independent ones, counted as the values arrive
    mean: float
    mean_square: float
    mean_fourth: float  # for the variance of the squares
    sum_error: float | None = None  # how far off each may be, as a share of itself
    # In blocks: the mean squares of a block's mean value, and of its mean squared value.
    of_blocks: tuple[float, float] | None = None

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        mean, square, fourth = (float(np.mean(values**power)) for power in (1, 2, 4))
        return cls(values.size, mean, square, fourth)


def moments(
    of: Pass, quantities: Mapping[Key, Quantity], targets: np.ndarray | None = None
) -> dict[Key, Moments]:
    """Each quantity's moments, from the one pass. `targets` are as for `loss_tables`."""
    wanted = list(quantities.values())
    losses = tuple(dict.fromkeys(quantity.loss for quantity in wanted))
    if targets is None and of.blocks is None and all(q.is_summable for q in wanted):
        found = _summed_on_device(of, losses, wanted)
    else:
        found = _summed_on_host(of, losses, wanted, targets)
    return dict(zip(quantities, found, strict=True))


def moments_of_first(of: Pass, losses: Losses, targets: np.ndarray | None = None) -> Moments:
    """The moments of the first loss. The others only have to be finite."""
    return moments(of, dict(enumerate(map(Quantity, losses))), targets)[0]


def values_of(
    of: Pass, wanted: Sequence[Quantity], targets: np.ndarray | None = None
) -> list[np.ndarray]:
    """Each quantity's values, as examples × draws. It is for a pass of few draws, and no blocks."""
    losses = tuple(dict.fromkeys(quantity.loss for quantity in wanted))
    table, filled = np.empty((len(losses), len(of.examples), of.columns)), 0
    for values, positions in loss_tables(of, losses, targets):
        table[:, positions[:, 0], filled : filled + values.shape[2]] = values
        filled = (filled + values.shape[2]) % of.columns
    return [quantity.of(table[losses.index(quantity.loss)]) for quantity in wanted]


def _summed_on_device(of: Pass, losses: Losses, wanted: list[Quantity]) -> list[Moments]:
    clips = [q.clip / q.unit for q in wanted]
    count, sums = power_sums(of, losses, [losses.index(q.loss) for q in wanted], clips)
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
            v = quantity.of(values[losses.index(quantity.loss)])
            own[:3] += v.sum(), (v**2).sum(), (v**4).sum()
            own[3:] += [np.sum((v**p).mean(axis=1) ** 2) * v.shape[1] for p in (1, 2)]
    means = (sums / count).astype(float).tolist()
    if of.blocks is None:
        return [Moments(count, m[0], m[1], m[2]) for m in means]
    return [Moments(count // of.columns, m[0], m[1], m[2], None, (m[3], m[4])) for m in means]
