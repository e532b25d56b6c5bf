"""Choosing the prior's scale after training, from a grid that was declared before."""

from typing import Any, NamedTuple

import jax
import numpy as np

from esbounds.config.tables import PriorConfig
from esbounds.core.gaussian import Gaussian, exact_kl


class ChosenPrior(NamedTuple):
    weights: Gaussian
    kl: float
    inputs: dict[str, Any]  # what makes each claim that uses it pay for the choice


def choose_prior(prior: Gaussian, posterior: Gaussian, settings: PriorConfig) -> ChosenPrior:
    if not (settings.scale_grid and settings.scale):
        return ChosenPrior(prior, exact_kl(posterior, prior), {})
    base = settings.scale

    def at(scale: float) -> ChosenPrior:
        scales = jax.tree.map(lambda s: np.asarray(s, np.float64) * (scale / base), prior.scale)
        weights = prior._replace(scale=scales)
        inputs = {"prior_scale": scale, "prior_scale_grid": list(settings.scale_grid or ())}
        return ChosenPrior(weights, exact_kl(posterior, weights), inputs)

    return min(map(at, settings.scale_grid), key=lambda chosen: chosen.kl)
