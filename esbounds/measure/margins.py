"""Compiled passes through one deterministic classifier, for its features and its margins."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds import derandomized
from esbounds.core.gaussian import Params
from esbounds.data.examples import Examples
from esbounds.data.scaling import constant_scaling
from esbounds.devices.layout import job_layout
from esbounds.errors import InputError
from esbounds.measure.chunks import agree_on_pass, chunks_of
from esbounds.models.model import Model


class Margins(NamedTuple):
    leads: np.ndarray  # examples × rivals: z_y − z_j, in float64
    norms: np.ndarray  # ‖h‖, with the bias's constant 1

    @property
    def margins(self) -> np.ndarray:
        return self.leads.min(axis=1)

    @property
    def error_rate(self) -> float:
        """The share of examples that are wrong. A tie counts as an error."""
        return float(np.mean(self.margins <= 0))


def margins_of(model: Model, params: Params, examples: Examples) -> Margins:
    found = _collect(_logits_and_norm, model, params, examples)
    logits, squared_norms = found[:, :-1].astype(np.float64), found[:, -1].astype(np.float64)
    return Margins(
        derandomized.leads(logits, examples.y[examples.rows]), np.sqrt(squared_norms + 1)
    )


def features_of(model: Model, params: Params, examples: Examples) -> np.ndarray:
    return _collect(_features, model, params, examples)


def past_fixed_layers(model: Model, params: Params, examples: Examples) -> tuple[Model, Examples]:
    """The head alone and the examples' features, if the layers before it are fixed.

    The same predictions from less work, for weights that differ from these in the head alone.
    """
    if (head := model.head_alone) is None:
        return model, examples
    # The rows keep their numbers, which key the noise. Those never written take no memory.
    features = features_of(model, params, examples)
    x = np.zeros((len(examples.x), features.shape[1]), np.float32)
    x[examples.rows] = features
    return head, Examples(x, examples.y, examples.rows, constant_scaling(()))


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def _features(model: Model, params: Params, x: jax.Array) -> jax.Array:
    return model.features(params, x)


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def _logits_and_norm(model: Model, params: Params, x: jax.Array) -> jax.Array:
    h, head = model.features(params, x), params["head"]
    return jnp.column_stack([h @ head["kernel"] + head["bias"], jnp.sum(h**2, axis=1)])


def _collect(
    of_chunk: Callable[[Model, Params, jax.Array], jax.Array],
    model: Model,
    params: Params,
    examples: Examples,
) -> np.ndarray:
    agree_on_pass(params, examples, chunk_size=model.chunk_size)
    layout = job_layout()
    on_device = layout.replicate(params)
    # Copies, since on a CPU a view would keep the device's array alive.
    found = np.concatenate(
        [
            np.array(layout.gather(of_chunk(model, on_device, chunk.x)))[: len(chunk.real)]
            for chunk in chunks_of(examples, layout, model.chunk_size)
        ]
    )
    if not (finite := np.isfinite(found).all(axis=1)).all():
        raise InputError(
            f"the network's output is not finite on example {examples.rows[np.argmin(finite)]}: "
            "its inputs or the weights are too large for float32, so nothing can be certified"
        )
    return found
