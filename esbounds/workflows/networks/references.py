"""The figures beside a run's bounds: its test losses, and those of the best constant predictor.

No bound reads them, but a test set can refute one.
"""

import logging
import math
from typing import Any

import numpy as np

from esbounds.certificates.loss import ABSOLUTE, CROSS_ENTROPY, OUTSIDE_TOLERANCE, SQUARED, ZERO_ONE
from esbounds.common.noise import Purpose, key_for
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Params
from esbounds.core.measure import forward
from esbounds.core.measure.draws import estimating_pass
from esbounds.core.measure.measure import mean_loss, measure
from esbounds.core.measure.passes import Pass
from esbounds.errors import InputError
from esbounds.models.last_layer import past_fixed_layers
from esbounds.models.tasks import Classification, Regression, Task
from esbounds.runs.run import Run
from esbounds.workflows.networks.losses import clipped, outside_tolerance

_DRAWS = 10_000
_log = logging.getLogger(__name__)


def measured_on(
    test: Examples,
    y: np.ndarray,
    run: Run,
    fixed: dict[str, Params],
    tolerance: float | None,
    seed: int,
) -> dict[str, Any]:
    """A `Certification`'s fields on the stochastic network, its mean, and those in `fixed`."""
    task, posterior, key = run.model.task, run.posterior, key_for(Purpose.TEST, seed)
    found: dict[str, Any] = {"test_examples": len(test)}
    try:
        model, test = past_fixed_layers(run.model, run.prior.mean, test)
        each = math.ceil(_DRAWS / len(test))
        drawn = estimating_pass(model.sampling(posterior), posterior, test, key, each)
        passes = {"stochastic": drawn} | {
            name: Pass(forward.outputs, model, params, test)
            for name, params in ({"mean": posterior.mean} | fixed).items()
        }
        errors = {name: mean_loss(of, task.error.of) for name, of in passes.items()}
        if isinstance(task, Regression):  # An unclipped error cannot refute a bounded loss's bound.
            bounded = [*clipped(task), *outside_tolerance(task, [tolerance] if tolerance else [])]
            found["test_losses"] = {}
            for name in ("stochastic", *fixed) if bounded else ():
                for measured in measure(passes[name], bounded, targets=task.for_loss(y)):
                    is_clipped = name == "stochastic" and measured.loss.predictions_clipped
                    whose = "clipped" if is_clipped else name
                    found["test_losses"][f"{whose}/{measured.loss.name}"] = measured.mean
    except InputError:  # it must not cost the certificates
        _log.warning("the loss is not finite on the test set, so there is no test error")
        return found
    return found | {
        "test_errors": {name: task.error.scale * own.mean for name, own in errors.items()},
        "test_draws": errors["stochastic"].draws,
    }


def constant_losses(task: Task, y: np.ndarray, tolerance: float | None) -> dict[str, float]:
    """For each loss, the least mean on `y` that any constant prediction has."""
    y = task.for_loss(y)
    if isinstance(task, Classification):
        counts = np.bincount(y)
        found = {ZERO_ONE: y != counts.argmax(), CROSS_ENTROPY: np.log(len(y) / counts[y])}
    else:
        found = {SQUARED: (y - y.mean(axis=0)) ** 2, ABSOLUTE: abs(y - np.median(y, axis=0))}
    if tolerance and y.ndim == 1:  # For several targets it takes a search over boxes.
        ordered = np.sort(y)
        within = np.searchsorted(ordered, ordered + 2 * tolerance, side="right") - np.arange(len(y))
        found[OUTSIDE_TOLERANCE] = 1 - within.max() / len(y)
    return {name: float(values.mean()) for name, values in found.items()}
