"""The checks by which `verify` finds that no measurement could have given a file's numbers."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from esbounds.bounds import grids
from esbounds.bounds.envelope import CrossEntropyEnvelope
from esbounds.bounds.numerics import Side, geometric_grid
from esbounds.bounds.refutation import FALSE_ALARM
from esbounds.certificates.certificate import required
from esbounds.certificates.loss import ABSOLUTE, CLIPPED, CROSS_ENTROPY, SQUARED, ZERO_ONE, Loss
from esbounds.certificates.measured import Measured
from esbounds.certificates.monte_carlo import Margin
from esbounds.common.ranges import TargetRange
from esbounds.errors import InputError

_FLOAT32 = 1e-3  # two passes over the same draws may round differently
_ROUNDING = 1e-9
_NOT_MOMENTS = "empirical, mean_square and mean_fourth cannot be moments of one loss"


def check_loss(measured: Measured) -> None:
    """Refuses a loss whose size does not follow from its own parameters and declarations."""
    loss, (name, *_, provenance) = measured.loss, measured.predictor
    limits = [loss.loss_bound]
    if loss.smoothing:
        limits = [math.log(required(provenance.classes, "inputs.classes") / loss.smoothing)]
    elif loss.predictions_clipped:
        width = 2 * TargetRange.checked(loss.targets_within, "inputs.targets_within").half
        limits = [width, width**2]
    if not any(math.isclose(loss.limit or 0, limit or 0, rel_tol=1e-12) for limit in limits):
        raise InputError("its limit is not that of its smoothing, its range or its loss_bound")
    sizes = loss.limit, loss.clip or loss.second_moment, loss.loss_range or loss.binary
    if sum(map(bool, sizes)) > 1 or loss.trivial > loss.ceiling:
        raise InputError("its inputs disagree on how large the loss can be")
    if loss.second_moment and not math.isclose(loss.trivial**2, loss.second_moment):
        raise InputError("trivial is not the root of the second_moment")
    if loss.clip and loss.clip.value not in loss.clip.grid:
        raise InputError("the clip is not in its grid")
    if loss.clip and loss.second_moment and tuple(loss.clip.grid) != grids.WIDE_CLIPS:
        raise InputError("a declared moment's grids of b and y are not the fixed ones")
    if (name == "smoothed") != bool(loss.smoothing or loss.trained_for):
        raise InputError("only the smoothed predictor has a smoothing, and it needs one")
    if name == "clipped" and not loss.predictions_clipped:
        raise InputError("the clipped predictor needs predictions_clipped")
    if loss.targets_within and provenance.target_range not in (None, loss.targets_within):
        raise InputError("targets_within is not the target_range")


def check_moments(measured: Measured) -> None:
    """Refuses counts and moments that no pass over the examples could have given."""
    _, loss, mean, _, own, _ = measured
    if not 0 <= mean <= loss.top * (1 + _ROUNDING):
        raise InputError("empirical is outside the loss's range")
    if own.mean is not None and not loss.loss_range:
        raise InputError("only a loss with a loss_range has a mean among its inputs")
    _check_counts(measured)
    square, fourth, whole = own.mean_square, own.mean_fourth, own.sample_second_moment
    kept = 1 - _ROUNDING - 4 * (own.sum_error or 0.0)
    if whole is not None and whole + 1e-290 < max(square or 0.0, mean**2) * kept:
        raise InputError("sample_second_moment is under the clipped loss's own mean_square")
    if square is None or fourth is None:
        return
    ordered = [(square, mean ** (2 / 3) * fourth ** (1 / 3) + 1e-100)]  # by Hölder's inequality
    for low, high, top in ((mean, square, loss.top), (square, fourth, loss.top**2)):
        ordered += [(low if loss.binary else low**2, high), (high, low * top)]
    if (cube := own.mean_cube) is not None:  # by the Cauchy-Schwarz inequality
        ordered += [
            (square / (mean or 1) * square, cube),
            (cube, square**0.5 * fourth**0.5 + 1e-100),
        ]
    if any(low * kept > high + 1e-290 for low, high in ordered):
        raise InputError(_NOT_MOMENTS)
    highest, size = fourth / loss.top**4, own.block_size or 1
    for least, found, most in (
        (max(mean**2, square / size), own.block_mean_square, square),
        (max(square**2, fourth / size), own.block_mean_fourth, fourth),
        (highest**2, own.block_mean_eighth, highest),
    ):
        if found is not None and not least * kept - 1e-290 <= found <= most / kept + 1e-290:
            raise InputError("the blocks' moments cannot be those of this loss")


def _check_counts(measured: Measured) -> None:
    predictor, loss, mean, draws, own, _ = measured
    if own.monte_carlo == "quadrature":
        if draws or not (loss.binary and predictor.provenance.is_of_a_run):
            raise InputError("only a run's error rate is integrated, and it has no draws")
        return
    count = draws * (own.block_size or 1) if draws else predictor.n
    # Our own blocks are picked at random, and all other draws go through the examples in turn.
    is_in_passes = not own.block_size or predictor.provenance.prior_declared == "outside"
    if is_in_passes and count % predictor.n:
        raise InputError("draws is not a whole number for each of the n examples")
    errors = mean * count
    is_counted = loss.binary and (own.block_size or not predictor.provenance.group)
    if is_counted and not math.isclose(errors, round(errors), rel_tol=1e-12, abs_tol=1e-6):
        raise InputError("empirical is not a whole number of errors out of n, or out of the draws")


def check_y_grid(ys: Sequence[float], loss: Loss, n: int) -> None:
    """Refuses a grid of y that cannot have been fixed beforehand, such as one cut to its best."""
    if loss.second_moment:
        if tuple(ys) != grids.WIDE_YS:
            raise InputError("a declared moment's grids of b and y are not the fixed ones")
        return
    ys = [y / (loss.unit or 1.0) ** 2 for y in ys]
    ratio = ys[1] / ys[0] if len(ys) > 1 else 2.0 * n
    due = geometric_grid(1 / n**2, ratio, len(ys)) if ratio > 1.01 else [0.0]
    if not all(map(math.isclose, due, ys)) or len(ys) < len(grids.y_grid(n, ratio)):
        raise InputError("y_grid is not a whole geometric grid from 1/n² to at least 1/n")


def check_envelope(measured: Measured) -> None:
    """Refuses a mean loss outside what the envelope allows at every input."""
    loss = measured.loss
    if loss.clip is None or loss.second_moment:
        return
    envelope, margin = loss.envelope, Margin("bernstein", required(measured.draws, "draws"))
    margin = measured.margin if measured.summary.monte_carlo else margin

    def mean_bound(side: Side) -> float:
        return loss.top * margin.bound(measured.moments["mean"], FALSE_ALARM, side)

    threshold = float(envelope.loss_at(0))
    if mean_bound("lower") > threshold + envelope.tails(threshold)[0]:
        raise InputError("the measured loss is higher than its envelope allows")
    if not isinstance(envelope, CrossEntropyEnvelope):
        half = TargetRange.checked(loss.targets_within, "inputs.targets_within").half
        if envelope.mean_gap < half * (1 - _ROUNDING):
            raise InputError("the envelope's mean_gap is under half the target range")
    elif not loss.envelope_declared:  # A user's loss may be less than the cross-entropy.
        # The loss is convex in the logits, and no label's mean logit leads by more than M.
        least = math.log1p((envelope.classes - 1) * math.exp(-envelope.mean_gap))
        if envelope.classes != measured.predictor.provenance.classes:
            raise InputError("the envelope has another number of classes than the task")
        if mean_bound("upper") + loss.tails[0] < least:
            raise InputError(
                "the measured loss is lower than logits within the envelope's mean_gap can give"
            )


class ClippedMoments(NamedTuple):
    """The sampled means of min(ℓ, clip)^p, by p, for the loss ℓ that is named `base`."""

    base: str
    clip: float
    means: dict[int, float]

    @classmethod
    def of(cls, measured: Measured) -> "ClippedMoments":
        loss, own, base = measured.loss, measured.summary, measured.loss.name.removesuffix(CLIPPED)
        square = required(own.mean_square, "inputs.mean_square")
        means = {1: measured.mean, 2: square, 4: required(own.mean_fourth, "inputs.mean_fourth")}
        if loss.p_min:
            clip = -math.log(loss.p_min)
            return cls(CROSS_ENTROPY, clip, {p: mean * clip**p for p, mean in means.items()})
        whose = f"{measured.predictor.name} " if loss.smoothing or loss.predictions_clipped else ""
        # The square of a mean over several targets is not the mean of their squares.
        if base == ABSOLUTE and not measured.predictor.provenance.targets:
            return cls(whose + SQUARED, loss.top**2, {1: means[2], 2: means[4]})
        return cls(whose + base, loss.top, means)


def loss_conflict(of_one_pass: Iterable[Measured]) -> str | None:
    """Two built-in losses that cannot have come from the same outputs, if there are any."""
    for one, other in itertools.permutations(of_one_pass, 2):
        pair = ClippedMoments.of(one), ClippedMoments.of(other)
        ordered = _ordered(*pair, one.predictor.provenance.classes)
        if not all(_is_at_most(*sides) for sides in ordered):
            losses = f"{one.predictor.name}'s {one.loss.name} and {other.loss.name}"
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
