"""Training a posterior together with the choice of its prior's scale from `prior.scale_grid`."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from esbounds.core.algorithm import PacBayes
from esbounds.core.gaussian import Gaussian, Params, Shift


@dataclass(frozen=True, eq=False)
class ScaleGridPacBayes(PacBayes):
    """`PacBayes` that also learns which scale of a grid the prior has.

    The posterior's scales are relative to that one, so that a move along the grid costs no KL.
    """

    grid: tuple[float, ...]
    scale: float  # that of the stored prior
    gain: float  # how much faster than a weight the choice moves

    def _params(self, shift: Shift) -> Params:
        return {"shift": shift, "log_factor": jnp.float32(0)}

    def _posterior(self, params: Params) -> Gaussian:
        moved, factor = params["shift"].applied_to(self.prior), self._factor(params)
        return moved._replace(scale=jax.tree.map(lambda scale: scale * factor, moved.scale))

    def _kl(self, params: Params) -> jax.Array:
        shift, factor = params["shift"], self._factor(params)
        return shift._replace(offset=jax.tree.map(lambda o: o / factor, shift.offset)).kl()

    def _factor(self, params: Params) -> jax.Array:
        """The chosen scale over the stored one, with the gradient of the value before rounding."""
        grid = jnp.log(jnp.array(self.grid, jnp.float32) / jnp.float32(self.scale))
        free = self.gain * params["log_factor"]
        nearest = grid[jnp.argmin(jnp.abs(grid - free))]
        return jnp.exp(nearest + (free - jax.lax.stop_gradient(free)))
