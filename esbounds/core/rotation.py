"""`Rotated`: the scale of a kernel whose noise is factorized in a basis of its inputs."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from esbounds.bounds.numerics import Real, array_module, is_traced
from esbounds.errors import InputError

_EPSILON = 2.0**-52
_WORST_CONDITION = 1e6  # of a basis with rows of norm 1, so that float64 can still invert it


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Rotated:
    """The noise U·(s∘ε) of a kernel with d inputs and k outputs, where ε is standard normal.

    It stands in a `Gaussian` in place of that kernel's standard deviations. It is no array, so code
    that knows only independent weights fails on it. No formula here needs U to be orthogonal.
    """

    basis: Any  # U, of d × d
    scale: Any  # s, of d × k

    def times(self, normals: Real) -> Real:
        """The noise that these standard normal numbers give, in their shape."""
        noise = self.scale * normals.reshape(self.scale.shape)
        if is_traced(noise) or noise.dtype != np.float64:
            return (self.basis @ noise).reshape(normals.shape)
        # A library's product rounds by the processor, and a single draw must be the same on all.
        total = np.zeros_like(noise)
        for column, row in zip(self.in_float64().basis.T, noise, strict=True):
            total += column[:, None] * row
        return total.reshape(normals.shape)

    def output_variances(self, h: Real) -> Real:
        """The variances of h·W, whose k outputs are independent."""
        return (h @ self.basis) ** 2 @ self.scale**2

    def marginals(self) -> Real:
        """Each weight's own standard deviation."""
        return array_module(self.scale).sqrt(self.basis**2 @ self.scale**2)

    def total_correlation(self) -> Real:
        """What the KL from any factorized prior has beyond that of the marginals."""
        return array_module(self.scale).log(self.marginals()).sum() - self._log_volume()

    def widest(self) -> Real:
        """‖U‖₂·s: independent weights with these scales have outputs that vary at least as much.

        That holds for the largest variance over a ball of inputs, which the envelope needs.

        In training it takes the longest row for ‖U‖₂, which is right for a scaled orthogonal U.
        """
        if is_traced(self.basis, self.scale):
            return (self.basis**2).sum(axis=1).max() ** 0.5 * self.scale
        own = self.in_float64()
        return np.linalg.norm(own.basis, 2) * (1 + self._rounding) * own.scale

    def extremes(self) -> tuple[float, float]:
        """Bounds on the standard deviation of any output, for an input of norm 1."""
        own = self.in_float64()
        least, most = own.scale.min(axis=1), own.scale.max(axis=1)
        return float(np.linalg.norm(own.basis * least, -2)), float(np.linalg.norm(own.basis * most))

    def log_density(self, noise: np.ndarray, lost: np.ndarray) -> float:
        """At least −½‖ε‖² − Σ ln s − k·ln|det U|, at any noise within `lost` of this one."""
        own = self.in_float64()
        noise, lost = noise.reshape(own.scale.shape), lost.reshape(own.scale.shape)
        inverse = np.linalg.inv(own.basis)
        turned = inverse @ noise
        # The draw's own sum rounded, and the inverse is not exact.
        lost = lost + 2 * len(inverse) * _EPSILON * (np.abs(own.basis) @ np.abs(turned))
        lost = 2 * np.abs(inverse) @ (lost + np.abs(own.basis @ turned - noise))
        squares = np.sum((np.maximum(np.abs(turned) - lost, 0) / own.scale) ** 2)
        return float(-squares / 2 * (1 - 1e-12) - own._log_volume() + own.allowance())

    def allowance(self) -> float:
        """The nats that cover float64's rounding of the determinant and of the marginals."""
        lengths = np.linalg.norm(self.basis, axis=1, keepdims=True)
        condition = np.linalg.cond(self.basis / lengths) if lengths.all() else np.inf
        if not (condition <= _WORST_CONDITION and self.scale.min() > 0):
            raise InputError("a rotated posterior's basis is singular, so its KL is infinite")
        return float(self.scale.size * self._rounding * (condition + 1000))

    @property
    def _rounding(self) -> float:
        """The relative error of a sum of d terms in float64, with room to spare."""
        return 8 * (len(self.basis) + 8) * _EPSILON

    def in_float64(self) -> "Rotated":
        return Rotated(np.asarray(self.basis, np.float64), np.asarray(self.scale, np.float64))

    def _log_volume(self) -> Real:
        """Σ ln s + k·ln|det U|. The rows' lengths are taken out, since they may differ widely."""
        xp = array_module(self.scale)
        lengths = xp.linalg.norm(self.basis, axis=1, keepdims=True)
        determinant = xp.linalg.slogdet(self.basis / lengths)[1] + xp.log(lengths).sum()
        return xp.log(self.scale).sum() + self.scale.shape[1] * determinant


def is_rotated(scale: Any) -> bool:
    return isinstance(scale, Rotated)
