"""Where a user's network computes in less than float32, and what follows from that."""

import logging
from typing import Any

import jax
import jax.numpy as jnp

from esbounds.devices.programs import asks_for_less_precision
from esbounds.models.model import Architecture
from esbounds.models.own.inspection import programs_of
from esbounds.models.own.wrapped import WrappedModel

_LEAST_TOLERANCE, _MOST_TOLERANCE = 1e-3, 0.25
_ROUNDINGS = 4  # by which two compilations of one network may differ
_log = logging.getLogger(__name__)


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
