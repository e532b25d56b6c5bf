"""What a network's recorded measurements rule out: of themselves, its envelope and each other."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from esbounds.bounds import grids
from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.bounds.envelope import CrossEntropyEnvelope
from esbounds.bounds.numerics import Side, geometric_grid
from esbounds.claims.certificate import required
from esbounds.claims.sampled_loss import SampledLoss, measured_as, monte_carlo_rule
from esbounds.errors import InputError
from esbounds.loss_names import (
    ABSOLUTE,
    BINARY,
    BOUNDED_CROSS_ENTROPY,
    CLIPPED,
    CROSS_ENTROPY,
    SQUARED,
    ZERO_ONE,
)

_FALSE_ALARM = 1e-9  # the chance that an honest file's draws contradict its envelope
_FLOAT32 = 1e-3  # two passes over the same draws may round differently
_ROUNDING = 1e-9
_NOT_MOMENTS = "empirical, mean_square and mean_fourth cannot be moments of one loss"


def check_moments(sample: SampledLoss) -> None:
    """Refuses counts and moments that no pass over the examples could have given."""
    (_, _, loss, n, mean, _, _), inputs = sample.measurement, sample.inputs
    if n < FEWEST_EXAMPLES:
        raise InputError(f"n is under {FEWEST_EXAMPLES}")
    if mean < 0:
        raise InputError("empirical is negative")
    _check_counts(sample)
    square, fourth = inputs.mean_square, inputs.mean_fourth
    rounding = _ROUNDING + 4 * (inputs.sum_error or 0.0)
    for low, high, top in ((mean, square, sample.clip), (square, fourth, sample.clip**2)):
        least = low if loss in BINARY else low**2
        if not least * (1 - rounding) <= high <= low * top * (1 + rounding):
            raise InputError(_NOT_MOMENTS)
    if square * (1 - rounding) > mean ** (2 / 3) * fourth ** (1 / 3) + 1e-100:  # by Hölder
        raise InputError(_NOT_MOMENTS)
    if (whole := inputs.sample_second_moment) is not None and whole < square * (1 - rounding):
        raise InputError("sample_second_moment is under the clipped loss's own mean_square")
    of_blocks = (mean, inputs.block_mean_square, square), (square, inputs.block_mean_fourth, fourth)
    for low, own, high in of_blocks:
        if own is not None and not (
            max(low**2, high / (inputs.block_size or 1)) * (1 - rounding)
            <= own
            <= high * (1 + rounding)
        ):
            raise InputError("the blocks' moments cannot be those of this loss")


def _check_counts(sample: SampledLoss) -> None:
    (predictor, _, loss, n, mean, _, draws), inputs = sample.measurement, sample.inputs
    is_fixed, size = predictor == "prior-mean", inputs.block_size
    rule = monte_carlo_rule(loss, has_draws=is_fixed or bool(draws), in_blocks=bool(size))
    if inputs.monte_carlo != rule:
        raise InputError(f"monte_carlo should be {rule!r} for this loss and these draws")
    if rule == "quadrature":
        return
    if not is_fixed and (draws is None or (draws % n and not size)):
        raise InputError("draws is not a whole number for each of the n examples")
    errors = mean * (n if is_fixed else (draws or 0) * (size or 1))
    if loss in BINARY and not math.isclose(errors, round(errors), rel_tol=1e-12, abs_tol=1e-6):
        raise InputError("empirical is not a whole number of errors out of n, or out of the draws")


def check_choices(sample: SampledLoss) -> None:
    """Refuses declarations and grids that cannot have been fixed beforehand, as they stand."""
    inputs, loss, n = sample.inputs, sample.measurement.loss, sample.measurement.n
    inputs.check_limits(sample.measurement.predictor, loss)
    if sample.limit and (inputs.clip or inputs.second_moment or inputs.loss_bound):
        raise InputError("a smoothed or clipped predictor's loss has no other limit than its own")
    if measured_as(sample.measurement.predictor) == "stochastic" and inputs.hold_out:
        raise InputError("hold_out is for a prior")
    if (most := inputs.loss_bound) and (inputs.second_moment or sample.clip != most):
        raise InputError("a loss with a loss_bound is clipped just there, and has no second_moment")
    if sample.kind != "bounded" and inputs.clip and sample.clip not in inputs.clip.grid:
        raise InputError("the clip is not in its grid")
    if sample.kind == "declared" and inputs.clip:
        if (tuple(inputs.clip.grid), tuple(inputs.y_grid)) != (grids.WIDE_CLIPS, grids.WIDE_YS):
            raise InputError("a declared moment's grids of b and y are not the fixed ones")
        return
    ys = [y / sample.unit**2 for y in inputs.y_grid]
    ratio = ys[1] / ys[0] if len(ys) > 1 else 2.0 * n
    due = geometric_grid(1 / n**2, ratio, len(ys)) if ratio > 1.01 else [0.0]
    if not all(map(math.isclose, due, ys)) or len(ys) < len(grids.y_grid(n, ratio)):
        raise InputError("y_grid is not a whole geometric grid from 1/n² to at least 1/n")


def check_envelope(sample: SampledLoss) -> None:
    """Refuses a mean loss outside what the envelope allows at every input."""
    if sample.kind != "enveloped" or sample.clip == sample.ceiling:
        return

    def mean_bound(side: Side) -> float:
        return sample.clip * sample.margin.bound(sample.moments["mean"], _FALSE_ALARM, side)

    envelope = sample.envelope
    if sample.measurement.loss == SQUARED and envelope.mean_gap**2 < sample.unit * (1 - _ROUNDING):
        raise InputError("the envelope's mean_gap is under half the target range")
    threshold = float(envelope.loss_at(0))
    if mean_bound("lower") > threshold + envelope.tails(threshold)[0]:
        raise InputError("the measured loss is higher than its envelope allows")
    if isinstance(envelope, CrossEntropyEnvelope):
        # The loss is convex in the logits, and no label's mean logit leads by more than M.
        least = math.log1p((envelope.classes - 1) * math.exp(-envelope.mean_gap))
        if mean_bound("upper") + sample.tails[0] < least:
            raise InputError(
                "the measured loss is lower than logits within the envelope's mean_gap can give"
            )


class ClippedMoments(NamedTuple):
    """The sampled means of min(ℓ, clip)^p, by p, for the loss ℓ that is named `base`."""

    base: str
    clip: float
    means: dict[int, float]

    @classmethod
    def of(cls, sample: SampledLoss) -> "ClippedMoments":
        inputs, base = sample.inputs, sample.measurement.loss.removesuffix(CLIPPED)
        means = {1: sample.measurement.empirical, 2: inputs.mean_square, 4: inputs.mean_fourth}
        if base == BOUNDED_CROSS_ENTROPY:
            clip = -math.log(required(inputs.p_min, "inputs.p_min"))
            return cls(CROSS_ENTROPY, clip, {p: mean * clip**p for p, mean in means.items()})
        whose = f"{sample.measurement.predictor} " if sample.limit else ""
        if base == ABSOLUTE:
            return cls(whose + SQUARED, sample.clip**2, {1: means[2], 2: means[4]})
        return cls(whose + base, sample.clip, means)


def loss_conflict(samples: Iterable[SampledLoss]) -> str | None:
    """Two losses of one predictor that cannot have come from the same draws, if there are any."""
    for one, other in itertools.permutations(samples, 2):
        first, second = one.measurement, other.measurement
        if len({(measured_as(m.predictor), m.draws) for m in (first, second)}) == 1:
            pair = ClippedMoments.of(one), ClippedMoments.of(other)
            if not all(_is_at_most(*sides) for sides in _ordered(*pair, one.inputs.classes)):
                losses = f"{first.predictor}'s {first.loss} and {second.loss}"
                return f"{losses}, which no outputs give together"
    return None


def _ordered(
    one: ClippedMoments, other: ClippedMoments, classes: int | None
) -> Iterable[tuple[float, float, float]]:
    """Pairs of which the first cannot be above the second, each with its largest possible size."""
    if one.base == ZERO_ONE and classes:
        # The least that each loss is at an error, and the most that it is elsewhere.
        limits = {CROSS_ENTROPY: (math.log(2), math.log(classes)), "hinge": (1.0, 1.0)}
        limits[f"smoothed {CROSS_ENTROPY}"] = limits[CROSS_ENTROPY]
        if other.base in limits:
            error, top = one.means[1], other.clip
            wrong, right = (min(limit, top) for limit in limits[other.base])
            for p, mean in other.means.items():
                yield error * wrong**p, mean, wrong**p
                yield mean, error * top**p + (1 - error) * right**p, right**p
    elif one.base == other.base and one.clip <= other.clip:
        # By Markov's inequality, no more of the draws than this reached the lower clip.
        clipped = min(mean / one.clip**p for p, mean in one.means.items())
        for p in one.means.keys() & other.means.keys():
            top = other.clip**p
            yield one.means[p], other.means[p], top
            yield other.means[p], one.means[p] + clipped * (top - one.clip**p), top


def _is_at_most(low: float, high: float, size: float) -> bool:
    return low <= high * (1 + _FLOAT32) + size * _FLOAT32**3
