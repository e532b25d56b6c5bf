"""What a user's network shows at made-up weights and inputs: its outputs and its precision."""

import functools
import itertools
import logging
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.common.devices.programs import asks_for_less_precision, in_full_accuracy
from esbounds.common.noise import Purpose, key_for
from esbounds.core.gaussian import Gaussian, Params
from esbounds.errors import InputError
from esbounds.models.architecture import Architecture
from esbounds.models.own.inspection import programs_of
from esbounds.models.own.wrapped import WrappedModel
from esbounds.models.tasks import Classification

Probe = list[float | None]  # None where it is not finite

_SEEDS = 16  # of made-up weights, at all of which a real logit will hardly keep its sign
_ROUNDING = 0.01  # by which a probability may leave [0, 1], as with an ε added
_LEAST_TOLERANCE, _MOST_TOLERANCE = 1e-3, 0.25
_ROUNDINGS = 4  # by which two compilations of one network may differ
_log = logging.getLogger(__name__)


def probe(model: WrappedModel, input_shape: tuple[int, ...]) -> Probe:
    """The outputs by which a run knows its network again."""
    params, x = _made_up(model, input_shape)
    if fault := model.adapter.evaluation_fault(params["body"], model.typed(jnp.asarray(x))):
        raise InputError(
            f"in evaluation mode the model {fault}, so it is not one function of its weights and "
            "input. Make every part of it obey module.eval(), or a keyword train of the outer call"
        )
    outputs = np.asarray(_outputs(model, params, x))[:, :16]
    if not np.isfinite(outputs).any():  # it may take the root of an array, such as a variance
        outputs = np.asarray(_outputs(model, jax.tree.map(np.abs, params), x))[:, :16]
    return _as_probe(outputs)


def probe_training(model: WrappedModel, prior: Gaussian, shape: tuple[int, ...]) -> list[Probe]:
    """The model's outputs in training mode, and how far that moves its batch statistics."""
    params, x = _made_up(model, shape)
    outputs, penalty = _training_pass(model, Gaussian(params, prior.scale), x)
    return [_as_probe(outputs[:, :16]), _as_probe(penalty)]


def probe_weights(params: Params) -> list[Probe]:
    """Each array's norm and a random projection. A hash would not survive a change of device."""
    noise = np.random.RandomState(0)
    arrays = (np.asarray(array, float).ravel() for array in jax.tree.leaves(params))
    return [_as_probe([np.linalg.norm(w), w @ noise.normal(size=w.size)]) for w in arrays]


def agree(now: Probe, then: Probe, tolerance: float) -> bool:
    """Whether two probes differ by at most `tolerance` times the earlier one's largest figure."""
    new, old = np.array(now, float), np.array(then, float)
    allowed = tolerance * np.nanmax(np.abs([*old, 1e-30]))
    return new.shape == old.shape and np.allclose(new, old, 0, allowed, equal_nan=True)


def check_gives_logits(model: Architecture, input_shape: tuple[int, ...]) -> None:
    """Refuses outputs that keep to a range or a sum at any weights, as logits do not."""
    if not isinstance(model, WrappedModel) or model.has_envelope:
        return
    if not isinstance(model.task, Classification):
        return
    low, high, are_shares = math.inf, -math.inf, not model.has_one_logit
    for seed, gain in itertools.product(range(_SEEDS), (1, 8, -8)):
        outputs = np.asarray(_outputs(model, *_made_up(model, input_shape, gain, seed)))
        own = outputs[:, 1:] if model.has_one_logit else outputs
        finite = own[np.isfinite(own)]
        low, high = finite.min(initial=low), finite.max(initial=high)
        sums = np.where(np.isinf(own), 0, own).sum(axis=1)[~np.isnan(own).any(axis=1)]
        are_shares &= any(np.allclose(sums, whole, _ROUNDING) for whole in (1, 100))
        are_probabilities = are_shares or (low > -_ROUNDING and high < 1 + _ROUNDING)
        if not (are_probabilities or (model.has_one_logit and (low >= 0 or high <= 0))):
            return
    if low < high:
        what = "look like probabilities" if are_probabilities else "never change sign"
        raise InputError(
            f"the model's outputs {what}. They would be taken as logits, so another predictor "
            "than yours would be trained and certified. Return logits: leave out the last "
            "softmax or sigmoid"
        )


def _as_probe(values: Any) -> Probe:
    return [float(value) if np.isfinite(value) else None for value in np.asarray(values).flat]


def _made_up(
    model: WrappedModel, input_shape: tuple[int, ...], gain: int = 1, seed: int = 0
) -> tuple[Params, Any]:
    noise, adapter = np.random.RandomState(seed), model.adapter

    def array(path: Any, leaf: jax.Array) -> Any:
        if path[-1].key in adapter.whole:
            return np.ones(leaf.shape)
        if path[-1].key in adapter.statistics:
            return noise.uniform(0.2, 0.7, leaf.shape)
        if leaf.ndim < 2:
            return gain * noise.uniform(0.2, 0.7, leaf.shape)
        return gain * noise.normal(0, math.prod(leaf.shape[:-1]) ** -0.5, leaf.shape)

    params = jax.tree.map_with_path(array, jax.eval_shape(model.init, jax.random.key(0)))
    x = noise.uniform(0, 2, (4, *input_shape))
    return jax.tree.map(lambda values: np.asarray(values, np.float32), (params, x))


@functools.partial(jax.jit, static_argnums=0)
def _outputs(model: WrappedModel, params: Params, x: jax.Array) -> jax.Array:
    return in_full_accuracy(lambda: model.apply(params, x))


@functools.partial(jax.jit, static_argnums=0)
def _training_pass(model: WrappedModel, weights: Gaussian, x: jax.Array) -> Any:
    key = key_for(Purpose.INITIALISE, 0)
    return in_full_accuracy(lambda: model.training_pass(weights, x, key))


def tolerance_of(model: WrappedModel, input_shape: tuple[int, ...]) -> float:
    """How far its outputs may move between devices and library versions, for their size."""
    unit = float(jnp.finfo(_narrowest_type(_steps(model, input_shape))).eps)
    return min(max(_ROUNDINGS * unit, _LEAST_TOLERANCE), _MOST_TOLERANCE)


def warn_of_low_precision(model: Architecture, input_shape: tuple[int, ...]) -> None:
    if not isinstance(model, WrappedModel):
        return
    steps = _steps(model, input_shape)
    if (narrowest := _narrowest_type(steps)) != jnp.float32:
        _log.warning(
            "the model computes in %s, which esbounds cannot raise. The bounds are about its "
            "outputs as they round here, and another device or batch size may round them otherwise",
            narrowest.name,
        )
    elif any(map(asks_for_less_precision, steps)):
        _log.warning(
            "a layer of the model asks for a lower precision of its own. It is certified at the "
            "highest, so use that where you deploy it"
        )


def _steps(model: WrappedModel, input_shape: tuple[int, ...]) -> list[Any]:
    x = model.typed(jnp.zeros((1, *input_shape)))
    with jax.default_matmul_precision("highest"):
        programs = programs_of(model.adapter.apply, model.adapter.values, x)
    return [step for program in programs for step in program.eqns]


def _narrowest_type(steps: list[Any]) -> Any:
    types = {getattr(v.aval, "dtype", bool) for step in steps for v in step.outvars}
    floats = (dtype for dtype in types if jnp.issubdtype(dtype, jnp.floating))
    return max([jnp.dtype("float32"), *floats], key=lambda dtype: float(jnp.finfo(dtype).eps))
