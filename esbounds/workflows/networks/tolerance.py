"""A regression's tolerance: a grid that no certification example has shaped, and the choice."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from esbounds.bounds.methods import method_named
from esbounds.bounds.numerics import geometric_grid
from esbounds.certificates.certificate import book
from esbounds.certificates.claim import evaluate
from esbounds.certificates.measured import Measured
from esbounds.certificates.posterior import posterior_claims
from esbounds.common.config.tables import CertifyConfig
from esbounds.core.measure import forward
from esbounds.core.measure.passes import Pass
from esbounds.data.dataset import Dataset
from esbounds.models.tasks import Regression
from esbounds.runs.run import Run

_FEWEST_FOR_VALIDATION = 50


def tolerance_grid(run: Run, data: Dataset, settings: CertifyConfig) -> tuple[float, ...]:
    """The declared grid, or one about the prior's errors on its own part, or else a wide one."""
    task, split = run.model.task, run.split
    assert isinstance(task, Regression)
    if settings.tolerance_grid:
        return tuple(sorted(set(settings.tolerance_grid)))
    if run.components["prior"].saw:
        parts = (rows for rows in (split.prior, split.validation) if len(rows))
        errors = (_errors_of_the_prior(run, data, rows) for rows in parts)
        usual = max(float(np.quantile(own, 1 - settings.tolerance_risk)) for own in errors)
        # A few validation examples place it only roughly, so then it must reach further.
        ratio = 1.1 if len(split.validation) >= _FEWEST_FOR_VALIDATION else 1.25
        grid = geometric_grid(0.8 * max(usual, 1e-6 * task.targets.half), ratio, 12)
    elif task.is_declared:
        grid = geometric_grid(task.targets.half / 128, 2**0.5, 17)
    else:
        grid = geometric_grid(2.0**-16, 2, 48)
    return tuple(float(f"{tolerance:.3g}") for tolerance in grid)


def _errors_of_the_prior(run: Run, data: Dataset, rows: np.ndarray) -> np.ndarray:
    examples = run.examples(data.x, data.y, rows)
    outputs: Any = Pass(forward.outputs, run.model, run.prior.mean, examples).table()[:, 0]
    errors = np.abs(np.asarray(run.model.task.prediction(outputs)) - data.y[rows])
    return errors.reshape(len(rows), -1).max(axis=1)


def narrowest(each: Sequence[Measured], settings: CertifyConfig) -> Measured:
    """The first whose bound is within the wanted risk, or else the one with the least bound."""
    methods, share = [method_named("pac-bayes-kl")], settings.monte_carlo_share
    claims = (posterior_claims(m, methods, monte_carlo_share=share)[0] for m in each)
    bounds = [evaluate(claim, book(settings.delta, claim.shares)).bound for claim in claims]
    return each[int(np.argmin(np.maximum(bounds, settings.tolerance_risk)))]
