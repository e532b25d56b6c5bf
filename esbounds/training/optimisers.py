"""The optimisers that a config can name for the prior."""

from typing import Any

import jax
import optax

from esbounds.config.tables import PriorConfig
from esbounds.core.gaussian import Params

_ADAMS_STEP = 0.2  # its usual root mean square, so that one learning rate suits both
_NARROWEST = 16  # the first convolution and the head are too narrow to gain


def prior_optimiser(settings: PriorConfig, rate: optax.Schedule) -> optax.GradientTransformation:
    decay = settings.weight_decay
    if settings.optimiser == "adamw":
        return optax.adamw(rate, weight_decay=decay)
    if settings.optimiser == "sgd":
        return optax.chain(optax.add_decayed_weights(decay), optax.sgd(rate, settings.momentum))
    return optax.contrib.muon(
        rate,
        weight_decay=decay,
        muon_weight_dimension_numbers=_kernels,
        consistent_rms=_ADAMS_STEP,
    )


def _kernels(params: Params) -> Any:
    """Marks the kernels, which Muon takes as matrices of inputs × outputs. Adam takes the rest."""

    def axes(leaf: jax.Array) -> Any:
        if leaf.ndim < 2 or min(leaf.size // leaf.shape[-1], leaf.shape[-1]) < _NARROWEST:
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)

    return jax.tree.map(axes, params)
