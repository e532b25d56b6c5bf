"""`PacBayes` that also fits each kernel's basis, and each group's prior scale."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from esbounds.bounds.numerics import Real
from esbounds.core.algorithm import Info, PacBayes, State
from esbounds.core.gaussian import Gaussian, Params, Shift, name_of
from esbounds.core.rotation import Rotated
from esbounds.models.scale_groups import ScaleGroups

Matrices = dict[str, jax.Array]  # one of d × d for each rotated kernel, by its name

_LARGEST_REFIT = 4.0  # the factor by which a band's scale may change at once


class AdaptiveState(NamedTuple):
    params: Params
    optimiser: Any
    bases: Matrices  # orthogonal


@dataclass(frozen=True, eq=False)
class AdaptivePacBayes(PacBayes):
    """The posterior is μ₀ + σ₀·offset + f·σ₀·U·(s∘ε), where f·σ₀ is its group's prior scale.

    Its noise is relative to f, so that a move along the grid costs no KL. A layer's f follows the
    gradient. A band's would spoil the basis at each step, so `refit` sets the two together.
    """

    groups: ScaleGroups
    factors: tuple[float, ...]  # the grid, over the scale of the stored prior
    gain: float  # how much faster than a weight a factor moves
    rotated: dict[str, int]  # each rotated kernel's number of rows
    bases: Matrices = field(default_factory=dict)  # those of the state in hand

    def init(self, mean: Params = None) -> Any:
        bases = {
            name: jax.device_put(np.eye(rows, dtype="f4")) for name, rows in self.rotated.items()
        }
        return AdaptiveState(*super().init(mean), bases)

    def step(
        self, key: jax.Array, state: Any, batch: Any, kl_weight: Real | None = None
    ) -> tuple[Any, Info]:
        own = dataclasses.replace(self, bases=state.bases, optimiser=self._whitened(state))
        moved, info = PacBayes.step(own, key, State(*state[:2]), batch, kl_weight)
        return AdaptiveState(*moved, state.bases), info

    def posterior(self, state: Any) -> Gaussian:
        return dataclasses.replace(self, bases=state.bases)._posterior(state.params)

    def refit(self, state: AdaptiveState, moments: Matrices) -> AdaptiveState:
        """The state with new scales for the bands, and the eigenbases of the inputs' `moments`."""
        params = state.params
        if self._is_band.any():
            params = params | {"log_factor": self._with_bands_refitted(state)}
        scales = Gaussian(self.prior.mean, self._prior_scales(params))
        rows = {name: _rows(scale) for name, _, scale in scales.arrays() if name in moments}
        bases = {n: jnp.linalg.eigh(rows[n] * moments[n] * rows[n].T)[1] for n in moments}
        return AdaptiveState(params, state.optimiser, bases)

    def _params(self, shift: Shift) -> Params:
        shape = () if self.groups.size == 1 else (self.groups.size,)
        return {"shift": shift, "log_factor": jnp.zeros(shape, jnp.float32)}

    def _posterior(self, params: Params) -> Gaussian:
        def scale_of(path: Any, scale0: jax.Array, log_ratio: jax.Array) -> Any:
            if (basis := self.bases.get(name_of(path))) is None:
                return scale0 * jnp.exp(log_ratio)
            return Rotated(_rows(scale0) * basis, jnp.exp(log_ratio).reshape(len(basis), -1))

        shift = params["shift"]
        scales = jax.tree.map_with_path(scale_of, self._prior_scales(params), shift.log_ratio)
        return Gaussian(shift.applied_to(self.prior).mean, scales)

    def _kl(self, params: Params) -> jax.Array:
        """The KL under orthogonal bases, with the price of the scales."""
        shift = params["shift"]._replace(offset=self._relative_offsets(params))
        # An array that is not stochastic has one 0 for its scale, and no price.
        used = self.groups.sums(jax.tree.map(jnp.sign, self.prior.scale)) > 0
        return shift.kl() + used.sum() * np.log(len(self.factors))

    def _relative_offsets(self, params: Params) -> Params:
        return jax.tree.map(jnp.divide, params["shift"].offset, self._factors(params))

    def _prior_scales(self, params: Params) -> Params:
        return jax.tree.map(jnp.multiply, self.prior.scale, self._factors(params))

    def _factors(self, params: Params) -> Params:
        """Each array's f. A layer's has the gradient of the value before rounding."""
        free = self.gain * params["log_factor"].reshape(-1)
        nearest, slope = self._nearest(free), free - jax.lax.stop_gradient(free)

        def of_array(own: np.ndarray) -> jax.Array:
            return jnp.exp(nearest[own] if own.ndim else nearest[own] + slope[own])

        return jax.tree.map(of_array, self.groups.labels)

    def _nearest(self, log_factors: jax.Array) -> jax.Array:
        grid = jnp.log(jnp.array(self.factors, jnp.float32))
        return grid[jnp.argmin(jnp.abs(grid - log_factors[:, None]), axis=1)]

    @property
    def _is_band(self) -> np.ndarray:
        rows = [own.ravel() for own in jax.tree.leaves(self.groups.labels) if own.ndim]
        return np.isin(np.arange(self.groups.size), np.concatenate([[], *rows]))

    def _with_bands_refitted(self, state: AdaptiveState) -> jax.Array:
        """MacKay's rule: f² is multiplied by Σm²/Σ(1 − v), in the units of the present prior."""
        params, marginals = state.params, self.posterior(state).marginals()
        squares = self.groups.sums(jax.tree.map(jnp.square, self._relative_offsets(params)))
        shrunk = jax.tree.map(
            lambda scale, scale0: jnp.where(scale0 > 0, 1 - (scale / scale0) ** 2, 0),
            marginals.scale,
            self._prior_scales(params),
        )
        ratios = (squares + 1e-3) / jnp.maximum(self.groups.sums(shrunk), 1e-3)
        change = jnp.clip(jnp.log(ratios) / 2, -np.log(_LARGEST_REFIT), np.log(_LARGEST_REFIT))
        refitted = self._nearest(self.gain * params["log_factor"]) + change
        return jnp.where(self._is_band, refitted / self.gain, params["log_factor"])

    def _whitened(self, state: AdaptiveState) -> optax.GradientTransformation:
        """The optimiser, moving the means in the basis and the units of their noise.

        The inputs are uncorrelated there, so that Adam's rate for each direction suits it.
        """
        factors = self._factors(state.params)

        def turned(params: Params, turn: Callable[..., jax.Array]) -> Params:
            def of_array(path: Any, offset: jax.Array, f: jax.Array) -> jax.Array:
                basis = state.bases.get(name_of(path))
                if basis is None:
                    return turn(offset, f, lambda a: a, lambda a: a)
                flat = offset.reshape(len(basis), -1)
                return turn(flat, f, basis.T.__matmul__, basis.__matmul__).reshape(offset.shape)

            offsets = jax.tree.map_with_path(of_array, params["shift"].offset, factors)
            return params | {"shift": params["shift"]._replace(offset=offsets)}

        def update(gradient: Params, inner: Any, params: Params) -> tuple[Params, Any]:
            gradient = turned(gradient, lambda a, f, into, _: into(f * a))
            params = turned(params, lambda a, f, into, _: into(a / f))
            updates, inner = self.optimiser.update(gradient, inner, params)
            return turned(updates, lambda a, f, _, back: f * back(a)), inner

        return optax.GradientTransformation(self.optimiser.init, update)


def _rows(scales: jax.Array) -> jax.Array:
    """A kernel's prior scales, as a column. They are the same along each row."""
    return scales.reshape(-1, scales.shape[-1])[:, :1]
