"""The losses of the best constant predictor, which a bound has to beat to mean anything."""

import numpy as np

from esbounds.claims.loss import ABSOLUTE, CROSS_ENTROPY, OUTSIDE_TOLERANCE, SQUARED, ZERO_ONE
from esbounds.tasks import Classification, Task


def constant_losses(task: Task, y: np.ndarray, tolerance: float | None) -> dict[str, float]:
    """For each loss, the least mean on `y` that any constant prediction has."""
    y = task.for_loss(y)
    if isinstance(task, Classification):
        counts = np.bincount(y)
        found = {ZERO_ONE: y != counts.argmax(), CROSS_ENTROPY: np.log(len(y) / counts[y])}
    else:
        found = {SQUARED: (y - y.mean()) ** 2, ABSOLUTE: abs(y - np.median(y))}
    if tolerance:
        ordered = np.sort(y)
        within = np.searchsorted(ordered, ordered + 2 * tolerance, side="right") - np.arange(len(y))
        found[OUTSIDE_TOLERANCE] = 1 - within.max() / len(y)
    return {name: float(values.mean()) for name, values in found.items()}
