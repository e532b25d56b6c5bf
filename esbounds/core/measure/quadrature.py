"""The 0-1 loss with no draws, for a network whose logits are independent Gaussians."""

import os
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from esbounds.bounds.numerics import Side
from esbounds.bounds.quadrature import GRID, chance_of_error
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Gaussian
from esbounds.core.measure import forward
from esbounds.core.measure.passes import Pass, one_behind
from esbounds.core.model import Model

_MOST_TERMS = 2**20  # in each thread at once
_MOST_THREADS = 16


def has_gaussian_outputs(model: Model, weights: Gaussian, examples: Examples) -> bool:
    law = jax.eval_shape(model.gaussian_outputs, weights, examples.one_input)
    return model.samples_outputs and law is not None


def error_rate_bounds(
    model: Model, weights: Gaussian, examples: Examples, sides: tuple[Side, ...]
) -> dict[Side, float]:
    """Sure bounds on the mean 0-1 loss, over the examples and the weights."""
    laws, labels = Pass(forward.gaussian_outputs, model, weights, examples), examples.labels
    classes = jax.eval_shape(model.gaussian_outputs, weights, examples.one_input)[0].size
    size = max(1, _MOST_TERMS // (classes * len(GRID)))
    is_finite, chances = np.zeros(len(labels), bool), np.ones((len(sides), len(labels)))

    def integrate(law: np.ndarray, positions: np.ndarray) -> None:
        is_finite[positions] = np.isfinite(law).all(axis=1)
        means, deviations = np.split(law.astype(np.float64), 2, axis=1)
        for own, side in zip(chances, sides, strict=True):
            own[positions] = chance_of_error(means, deviations, labels[positions], side)

    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as threads:
        for launch in one_behind(laws.launches()):
            cuts = range(size, len(launch.positions), size)
            parts = (
                np.split(a[:, 0], cuts) for a in (launch.table(launch.outputs), launch.positions)
            )
            list(threads.map(integrate, *parts))
    laws.check_finite(is_finite)
    return dict(zip(sides, np.average(chances, 1, examples.shares).tolist(), strict=True))
