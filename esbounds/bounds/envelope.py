"""The tails of unbounded losses behind a Gaussian last layer whose input has a bounded norm.

For a clip b, τ_p(b) = ∫_b^∞ p·t^(p−1)·P(ℓ > t) dt is the most that clipping hides of E ℓ^p.
(ℓ^p − b^p)₊ is convex, so the same τ_p serves an average of such losses, over positions or outputs.
"""

import math
from typing import NamedTuple

from esbounds.bounds.numerics import (
    Real,
    array_module,
    as_float,
    is_traced,
    log,
    maximum,
    minimum,
    normal_cdf,
    sqrt,
)

# The closed-form integrals below lose up to four digits to cancellation.
_OUTWARD = 1 + 1e-8
# A tiny s would magnify the rounding of the clip's distance from the threshold.
_INWARD = 1 - 1e-15
# Past this many standard deviations they underflow, and the value here stands in as a bound.
_FURTHEST = 30.0
_CLASSES_AT_ONCE = 1024


class Head(NamedTuple):
    """A Gaussian linear layer (features × outputs), whose input has ‖h‖₂ ≤ `radius`."""

    kernel_mean: Real
    kernel_scale: Real
    bias_mean: Real
    bias_scale: Real
    radius: float


class CrossEntropyEnvelope(NamedTuple):
    """At every input, P(ℓ > t) ≤ (K − 1)·Φ(−(t − ln K − M)/s) for t ≥ ln K + M."""

    classes: int  # K
    mean_gap: Real  # M: no two logits' means are further apart
    spread: Real  # s: no difference of two logits has a larger standard deviation

    @classmethod
    def of(cls, head: Head) -> "CrossEntropyEnvelope":
        mean, scale, bias_mean, bias_scale, radius = head
        # Each class's variance, if all of the input's norm is on one feature.
        variances = radius**2 * scale**2 + bias_scale**2
        spread = sqrt(_two_largest(variances).max())
        return cls(len(bias_mean), _widest_gap(mean, bias_mean, radius), spread)

    def loss_at(self, deviations: float) -> Real:
        """The t that lies this many standard deviations into the tail."""
        return log(self.classes) + self.mean_gap + deviations * self.spread

    def tails(self, clip: Real) -> tuple[Real, Real]:
        """τ₁(b) and τ₂(b), by the substitution t = ln K + M + s·v."""
        threshold, s = as_float(self.loss_at(0)), as_float(self.spread)
        area, moment, _, _ = _normal_tail_integrals((clip * _INWARD - threshold) / s)
        weight = (self.classes - 1) * s
        above = weight * area, 2 * weight * (threshold * area + s * moment)
        return _with_flat_part(above, clip, threshold)


class SquaredEnvelope(NamedTuple):
    """At every input and for each output, P(ℓ > t) ≤ 2·Φ(−(√t − M)/s) for t ≥ M²."""

    mean_gap: Real  # M: a prediction's mean is never further from its target
    spread: Real  # s: a prediction never has a larger standard deviation

    @classmethod
    def of(cls, head: Head, largest_target: float) -> "SquaredEnvelope":
        mean, scale, bias_mean, bias_scale, radius = head
        xp = array_module(mean)
        mean_gap = xp.max(radius * _norm(mean) + xp.abs(bias_mean)) + largest_target
        return cls(mean_gap, xp.sqrt(xp.max(radius**2 * scale**2 + bias_scale**2)))

    def loss_at(self, deviations: float) -> Real:
        """The t that lies this many standard deviations into the tail."""
        return (self.mean_gap + deviations * self.spread) ** 2

    def tails(self, clip: Real) -> tuple[Real, Real]:
        """τ₁(b) and τ₂(b), by the substitution t = (M + s·v)²."""
        m, s = as_float(self.mean_gap), as_float(self.spread)
        j0, j1, j2, j3 = _normal_tail_integrals((sqrt(clip) * _INWARD - m) / s)
        cubic = m**3 * j0 + 3 * m**2 * s * j1 + 3 * m * s**2 * j2 + s**3 * j3
        return _with_flat_part((4 * s * (m * j0 + s * j1), 8 * s * cubic), clip, m**2)


Envelope = CrossEntropyEnvelope | SquaredEnvelope


def _widest_gap(kernel: Real, bias: Real, radius: float) -> Real:
    """The largest R·‖μ_j − μ_k‖ + |β_j − β_k|, from the columns' inner products."""
    xp = array_module(kernel)
    centred = kernel - kernel.mean(axis=1, keepdims=True)  # so that the distances do not cancel
    # A sum of d products is off by at most d units in the last place of the squared norms.
    squares = xp.sum(centred**2, axis=0) * (1 + (len(kernel) + 8) * 2.0**-51)
    gaps = []
    for first in range(0, len(bias), _CLASSES_AT_ONCE):
        some = slice(first, first + _CLASSES_AT_ONCE)
        distances = squares[some, None] + squares - 2 * centred[:, some].T @ centred
        norms = xp.sqrt(xp.maximum(distances, 0) + 1e-12)  # with a finite gradient at zero
        gaps.append(xp.max(radius * norms + xp.abs(bias[some, None] - bias)))
    return xp.max(xp.stack(gaps))


def _two_largest(rows: Real) -> Real:
    """The sum of each row's two largest entries. Equal ones share the gradient."""
    xp, largest = array_module(rows), rows.max(axis=1)
    is_largest = rows == largest[:, None]
    second = xp.where(is_largest, 0, rows).max(axis=1)
    return largest + xp.where(is_largest.sum(axis=1) > 1, largest, second)


def _norm(columns: Real) -> Real:
    """Each column's ‖·‖₂. The constant keeps the gradient finite at zero, and errs upwards."""
    xp = array_module(columns)
    return xp.sqrt(xp.sum(columns**2, axis=0) + 1e-12)


def _normal_tail_integrals(deviations: Real) -> list[Real]:
    """∫_u^∞ v^i·Φ(−v) dv for i = 0 to 3, by parts, where u is `deviations` raised to 0."""
    u = minimum(maximum(deviations, 0.0), _FURTHEST)
    density, tail = _normal_density_and_tail(u)
    moments = [tail, density]  # ∫_u^∞ v^k·φ(v) dv
    for k in (2, 3, 4):
        moments.append(u ** (k - 1) * density + (k - 1) * moments[k - 2])
    return [(moments[k] - u**k * tail) / k for k in (1, 2, 3, 4)]


def _normal_density_and_tail(u: Real) -> tuple[Real, Real]:
    """φ(u) and Φ(−u)."""
    if not is_traced(u):
        return math.exp(-(u**2) / 2) / math.sqrt(2 * math.pi), float(normal_cdf(-u))
    from esbounds.bounds import traced

    return traced.normal_density_and_tail(u)


def _with_flat_part(above: tuple[Real, Real], clip: Real, threshold: Real) -> tuple[Real, Real]:
    """τ₁ and τ₂: the integrals `above` the threshold, plus those from b up to it of P ≤ 1."""
    flat = maximum(0.0, threshold * (1 + 1e-15) - clip)
    return (flat + above[0]) * _OUTWARD, (flat * (threshold + clip) + above[1]) * _OUTWARD
