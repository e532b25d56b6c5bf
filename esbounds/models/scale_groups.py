"""Groups of weights that share a prior scale, and the choice of each group's scale from a grid."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.common.config.tables import PriorConfig
from esbounds.core.gaussian import Gaussian, Params, exact_kl, is_float, name_of
from esbounds.models.architecture import Architecture


class ScaleGroups(NamedTuple):
    """A division of the weights that the model and the settings fix, with no example."""

    labels: Params  # for each array, its group's number, or a column with that of each row
    size: int  # the number of groups

    @classmethod
    def of(cls, model: Architecture, settings: PriorConfig, like: Params) -> "ScaleGroups":
        if settings.scale_groups == "network":
            return cls(jax.tree.map(lambda _: np.array(0), like), 1)
        bands, numbers = model.bands if settings.scale_groups == "bands" else {}, itertools.count()

        def labels(path: Any, _: Any) -> np.ndarray:
            if (rows := bands.get(name_of(path))) is None:
                return np.array(next(numbers))
            return np.array([next(numbers) for _ in range(rows.max() + 1)])[rows, None]

        return cls(jax.tree.map_with_path(labels, like), next(numbers))

    def spread(self, values: Any) -> Params:
        """For each array, its weights' groups' values."""
        return jax.tree.map(lambda own: values[own], self.labels)

    def sums(self, tree: Params) -> jax.Array:
        """Each group's sum of its weights' values."""
        total = jnp.zeros(self.size)
        for own, leaf in zip(*map(jax.tree.leaves, (self.labels, tree)), strict=True):
            total = total.at[own].add(leaf.sum(axis=1, keepdims=True) if own.ndim else leaf.sum())
        return total


class ChosenPrior(NamedTuple):
    weights: Gaussian
    kl: float
    inputs: dict[str, Any]  # what makes each claim that uses it pay for the choice


def choose_prior(
    model: Architecture, prior: Gaussian, posterior: Gaussian, settings: PriorConfig
) -> ChosenPrior:
    """The prior with the least KL, among those with a scale of the grid for each group."""
    if not (settings.scale_grid and settings.scale):
        return ChosenPrior(prior, exact_kl(posterior, prior), {})
    groups, grid = ScaleGroups.of(model, settings, prior.mean), np.array(settings.scale_grid)
    counts, squares = _counts_and_squares(groups, prior, posterior.marginals())
    factors = grid / settings.scale
    best = np.argmin(squares[:, None] / (2 * factors**2) + counts[:, None] * np.log(factors), 1)
    scales = jax.tree.map(
        lambda scale, factor: np.asarray(scale, np.float64) * factor,
        prior.scale,
        groups.spread(factors[best]),
    )
    weights = Gaussian(prior.mean, scales)
    # A group with no stochastic weight has no scale to choose.
    inputs = {"prior_scales": grid[best[counts > 0]].tolist(), "prior_scale_grid": grid.tolist()}
    return ChosenPrior(weights, exact_kl(posterior, weights), inputs)


def _counts_and_squares(
    groups: ScaleGroups, prior: Gaussian, posterior: Gaussian
) -> Sequence[np.ndarray]:
    """Each group's number of stochastic weights, and its sum of their E((w − μ₀)/σ₀)²."""
    counts, squares = np.zeros((2, groups.size))
    leaves = map(jax.tree.leaves, (groups.labels, *posterior, *prior))
    for own, *arrays in zip(*leaves, strict=True):
        if is_float(arrays[0]) and np.any(arrays[-1]):
            own, *arrays = np.broadcast_arrays(own, *arrays)
            free = arrays[-1] > 0
            mean, scale, mean0, scale0 = (array[free].astype(np.float64) for array in arrays)
            counts += np.bincount(own[free], minlength=groups.size)
            terms = ((mean - mean0) ** 2 + scale**2) / scale0**2
            squares += np.bincount(own[free], terms, groups.size)
    return [counts, squares]
