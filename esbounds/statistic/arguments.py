"""Checks on a user's sample and functions."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from esbounds.errors import InputError

Statistic = Callable[[jax.Array], Any]

_VALUES_PER_BATCH = 2**16  # a statistic such as a U-statistic may square this


def samples_per_batch(sample: np.ndarray) -> int:
    return max(1, _VALUES_PER_BATCH // sample.size)


def check_scalar(statistic: Statistic, sample: np.ndarray) -> None:
    found = traced("statistic", statistic, sample)
    if getattr(found, "shape", None) != () or found.dtype.kind == "c":
        raise InputError(f"statistic must return one real number, not {found}")


def traced(name: str, function: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return jax.eval_shape(function, argument)
    except (TypeError, ValueError, IndexError) as error:  # JAX's tracing errors among them
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{name} must be a function of one argument, written with jax.numpy: {cause}"
        ) from error
