"""What one predictor's recorded measurements rule out about each other, and about its envelope."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from esbounds.bounds.envelope import CrossEntropyEnvelope
from esbounds.claims.evidence import Evidence, measured_as, required
from esbounds.loss_names import BOUNDED_CROSS_ENTROPY, CLIPPED, CROSS_ENTROPY, SQUARED, ZERO_ONE

_FALSE_ALARM = 1e-9  # the chance that an honest file's draws contradict its envelope
_FLOAT32 = 1e-3  # two passes over the same draws may round differently


class ClippedMoments(NamedTuple):
    """The sampled means of min(ℓ, clip)^p, by p, for the loss ℓ that is named `base`."""

    base: str
    clip: float
    means: dict[int, float]

    @classmethod
    def of(cls, e: Evidence) -> "ClippedMoments":
        means = {1: e.empirical, 2: e.inputs.mean_square, 4: e.inputs.mean_fourth}
        base = e.loss.removesuffix(CLIPPED)
        if base == BOUNDED_CROSS_ENTROPY:
            clip = -math.log(required(e.inputs.p_min, "inputs.p_min"))
            return cls(CROSS_ENTROPY, clip, {p: mean * clip**p for p, mean in means.items()})
        if base == "absolute":
            return cls(SQUARED, e.ceiling**2, {1: means[2], 2: means[4]})
        return cls(base, e.ceiling, means)


def envelope_fault(e: Evidence) -> str | None:
    """An envelope limits the mean loss at every input, and so the mean of the draws."""
    if e.kind != "enveloped" or e.inputs.loss_bound:
        return None
    envelope = e.envelope
    threshold = float(envelope.loss_at(0))
    if e.mean_bound(_FALSE_ALARM, "lower") > threshold + envelope.tails(threshold)[0]:
        return "the measured loss is higher than its envelope allows"
    if isinstance(envelope, CrossEntropyEnvelope):
        # The loss is convex in the logits, and no label's mean logit leads by more than M.
        least = math.log1p((envelope.classes - 1) * math.exp(-envelope.mean_gap))
        if e.mean_bound(_FALSE_ALARM, "upper") + e.tails[0] < least:
            return "the measured loss is lower than logits within the envelope's mean_gap can give"
    return None


def loss_contradiction(evidence: Iterable[Evidence]) -> str | None:
    """All of a predictor's losses are measured on the same draws. Names two that cannot be."""
    for one, other in itertools.permutations(evidence, 2):
        if measured_as(one.predictor) == measured_as(other.predictor):
            pair = ClippedMoments.of(one), ClippedMoments.of(other)
            if not all(_is_at_most(*sides) for sides in _ordered(*pair, one.inputs.classes)):
                losses = f"{one.predictor}'s {one.loss} and {other.loss}"
                return f"{losses}, which no outputs give together"
    return None


def _ordered(
    one: ClippedMoments, other: ClippedMoments, classes: int | None
) -> Iterable[tuple[float, float, float]]:
    """Pairs of which the first cannot be above the second, each with its largest possible size."""
    if one.base == ZERO_ONE and classes:
        # The least that each loss is at an error, and the most that it is elsewhere.
        limits = {CROSS_ENTROPY: (math.log(2), math.log(classes)), "hinge": (1.0, 1.0)}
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
