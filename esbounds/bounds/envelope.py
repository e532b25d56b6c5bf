"""The tail of the cross-entropy behind a Gaussian last layer whose input has a bounded norm."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from esbounds.bounds.numerics import Real, array_module

# The closed-form integrals below lose up to four digits to cancellation.
_OUTWARD = 1 + 1e-8
# Past this many standard deviations they underflow, and the value here stands in as a bound.
_FURTHEST = 30.0


class Envelope(NamedTuple):
    """At every input, P(ℓ > t) ≤ (K − 1)·Φ(−(t − ln K − M)/s) for t ≥ ln K + M."""

    classes: int  # K
    mean_gap: Real  # M: no two logits' means are further apart
    spread: Real  # s: no difference of two logits has a larger standard deviation

    @property
    def threshold(self) -> Real:
        return math.log(self.classes) + self.mean_gap

    def tails(self, clip: float) -> tuple[float, float]:
        """τ₁(b) and τ₂(b), where τ_p(b) = ∫_b^∞ p·t^(p−1)·P(ℓ > t) dt."""
        threshold, s = float(self.threshold), float(self.spread)
        start = max(clip, threshold)
        u = min((start - threshold) / s, _FURTHEST)
        density, tail = math.exp(-(u**2) / 2) / math.sqrt(2 * math.pi), float(ndtr(-u))
        area = density - u * tail  # ∫_u^∞ Φ(−v) dv
        moment = ((1 - u**2) * tail + u * density) / 2  # ∫_u^∞ v·Φ(−v) dv
        rivals = self.classes - 1
        # From b up to the threshold, all that is known is P(ℓ > t) ≤ 1.
        flat = start - clip
        first = flat + rivals * s * area
        second = flat * (start + clip) + rivals * 2 * s * (threshold * area + s * moment)
        return first * _OUTWARD, second * _OUTWARD


def cross_entropy_envelope(
    *, kernel_mean: Real, kernel_scale: Real, bias_mean: Real, bias_scale: Real, radius: float
) -> Envelope:
    """The envelope of a linear layer (features × classes) whose input has ‖h‖₂ ≤ `radius`."""
    xp = array_module(kernel_mean)
    classes = len(bias_mean)
    j, k = np.triu_indices(classes, 1)
    # The constant keeps the gradient finite where two columns are equal, and errs upwards.
    distance = xp.sqrt(xp.sum((kernel_mean[:, j] - kernel_mean[:, k]) ** 2, axis=0) + 1e-12)
    mean_gap = radius * distance + xp.abs(bias_mean[j] - bias_mean[k])
    widest = xp.max(kernel_scale[:, j] ** 2 + kernel_scale[:, k] ** 2, axis=0)
    variance = radius**2 * widest + bias_scale[j] ** 2 + bias_scale[k] ** 2
    return Envelope(classes, xp.max(mean_gap), xp.sqrt(xp.max(variance)))
