"""The inputs of a network's last layer, computed once, as examples in their own right."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.core.gaussian import Params
from esbounds.data.examples import Examples, Features
from esbounds.data.scaling import constant_scaling
from esbounds.devices.memory import budget_of
from esbounds.measure.forward import Chunk
from esbounds.measure.passes import Pass
from esbounds.models.model import Architecture


def features_of(model: Architecture, params: Params, examples: Examples) -> Features:
    """The features stay on the devices if they fit there."""
    through = Pass(_features, model, params, examples)
    h: np.ndarray | jax.Array
    if len(examples) * through.cost_at(1).outputs > budget_of(through.layout).examples:
        h = through.table()[:, 0]
    else:
        h, is_finite = _joined([launch.outputs for launch in through.launches()], len(examples))
        through.check_finite(np.asarray(is_finite))
    return Features(h, examples.y, examples.rows, constant_scaling(()))


def past_fixed_layers(
    model: Architecture, params: Params, examples: Examples
) -> tuple[Architecture, Examples]:
    """The head alone and the examples' features, if the layers before it are fixed.

    The same predictions from less work, for weights that differ from these in the head alone.
    """
    if (head := model.head_alone) is None:
        return model, examples
    return head, features_of(model, params, examples)


@functools.partial(jax.jit, static_argnums=1)
def _joined(launches: list[jax.Array], count: int) -> tuple[jax.Array, jax.Array]:
    h = jnp.concatenate([launch.reshape(-1, launch.shape[-1]) for launch in launches])[:count]
    return h, jnp.isfinite(h).all(axis=1)


def _features(model: Any, params: Params, chunk: Chunk) -> jax.Array:
    return model.features(params, chunk.x)[:, None]
