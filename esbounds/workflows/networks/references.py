"""The figures beside a run's bounds: its test losses, and those of the best constant predictor.

No bound reads them, but a test set can refute one.
"""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from esbounds.certificates.loss import (
    ABSOLUTE,
    CROSS_ENTROPY,
    OUTSIDE_TOLERANCE,
    SQUARED,
    UNCLIPPED,
    ZERO_ONE,
    Loss,
)
from esbounds.common.noise import Purpose, key_for
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Params
from esbounds.core.measure import forward
from esbounds.core.measure.draws import estimating_pass
from esbounds.core.measure.measure import measure, values_of
from esbounds.core.measure.passes import Pass
from esbounds.errors import InputError
from esbounds.models.last_layer import past_fixed_layers
from esbounds.models.tasks import Classification, Regression, Task
from esbounds.runs.run import Run
from esbounds.workflows.networks.losses import clipped, outside_tolerance
from esbounds.workflows.networks.measurement import Networks

_FEWEST_DRAWS = 10_000
_log = logging.getLogger(__name__)


def measured_on(
    test: Examples,
    y: np.ndarray,
    run: Run,
    fixed: dict[str, Params],
    tolerance: float | None,
    of: Networks,
) -> dict[str, Any]:
    """A `Certification`'s fields on the stochastic network, its mean, and those in `fixed`."""
    task, posterior = run.model.task, run.posterior
    key = key_for(Purpose.TEST, of.config.certify.seed)
    found: dict[str, Any] = {"test_examples": test.n}
    try:
        _, test = past_fixed_layers(run.model, run.prior.mean, test)
        # With a hold-out's draws, its programs serve here too. A small test set needs more.
        each = max(of.held_out_draws, math.ceil(_FEWEST_DRAWS / len(test)))
        drawn = estimating_pass(of.model, posterior, test, key, each)
        passes = {"stochastic": drawn} | {
            name: Pass(forward.outputs, of.model, params, test)
            for name, params in ({"mean": posterior.mean} | fixed).items()
        }
        errors = {name: _error(own, task) for name, own in passes.items()}
        if isinstance(task, Regression):  # An unclipped error cannot refute a bounded loss's bound.
            bounded = [*clipped(task), *outside_tolerance(task, [tolerance] if tolerance else [])]
            found["test_losses"] = {}
            for name in ("stochastic", *fixed) if bounded else ():
                means = _means(passes[name], bounded, task.for_loss(y))
                for loss, mean in zip(bounded, means, strict=True):
                    whose = "clipped" if name == "stochastic" and loss.predictions_clipped else name
                    found["test_losses"][f"{whose}/{loss.name}"] = mean
    except InputError:  # it must not cost the certificates
        _log.warning("the loss is not finite on the test set, so there is no test error")
        return found
    return found | {
        "test_errors": {name: task.error.scale * own for name, own in errors.items()},
        "test_draws": drawn.draws,
    }


def _error(of: Pass, task: Task) -> float:
    error, loss = (
        Loss(name="", of=own.of, limit=UNCLIPPED, trivial=1.0) for own in (task.error, task.loss)
    )
    try:
        return _means(of, [error, loss])[0]  # a hold-out has compiled this pair already
    except InputError:  # An overflow in the cross-entropy still leaves an error rate.
        return _means(of, [error])[0]


def _means(of: Pass, losses: Sequence[Loss], targets: Any = None) -> list[float]:
    if of.blocks is not None:
        return [measured.mean for measured in measure(of, losses, targets=targets)]
    values = map(Loss.measured_values, losses, values_of(of, losses, targets))
    return [float(np.average(own.mean(axis=1), weights=of.examples.shares)) for own in values]


def constant_losses(
    task: Task, y: np.ndarray, tolerance: float | None, shares: np.ndarray | None = None
) -> dict[str, float]:
    """For each loss, the least mean on `y` that any constant prediction has."""
    y, w = task.for_loss(y), np.ones(len(y)) if shares is None else shares
    if isinstance(task, Classification):
        counts = np.bincount(y, w)
        found = {ZERO_ONE: y != counts.argmax(), CROSS_ENTROPY: np.log(w.sum() / counts[y])}
    else:
        median = np.quantile(y, 0.5, axis=0, weights=w, method="inverted_cdf")
        found = {SQUARED: (y - np.average(y, 0, w)) ** 2, ABSOLUTE: abs(y - median)}
    if tolerance and y.ndim == 1:  # For several targets it takes a search over boxes.
        order = np.argsort(y)
        ends, below = (
            np.searchsorted(y[order], y[order] + 2 * tolerance, "right"),
            np.r_[0, w[order].cumsum()],
        )
        best = (below[ends] - below[:-1]).argmax()
        found[OUTSIDE_TOLERANCE] = (y < y[order[best]]) | (y > y[order[ends[best] - 1]])
    return {name: float(np.average(values, 0, w).mean()) for name, values in found.items()}
