"""The losses of the best constant predictor, which a bound has to beat to mean anything."""

import numpy as np

from esbounds.loss_names import ABSOLUTE, CROSS_ENTROPY, OUTSIDE_TOLERANCE, SQUARED, ZERO_ONE
from esbounds.tasks import Classification, Task


def constant_losses(
    task: Task, fitted_on: np.ndarray, y: np.ndarray, tolerance: float | None
) -> dict[str, float]:
    """For each loss, the mean on `y` of the constant that is best on `fitted_on`."""
    fitted_on, y = task.for_loss(fitted_on), task.for_loss(y)
    if isinstance(task, Classification):
        counts = np.bincount(fitted_on, minlength=task.classes) + 0.5  # a class may be absent
        found = {ZERO_ONE: y != counts.argmax(), CROSS_ENTROPY: -np.log(counts / counts.sum())[y]}
    else:
        found = {SQUARED: (y - fitted_on.mean()) ** 2, ABSOLUTE: abs(y - np.median(fitted_on))}
    if tolerance:
        ordered = np.sort(fitted_on)
        ends = np.searchsorted(ordered, ordered + 2 * tolerance, side="right")
        first = (ends - np.arange(len(ends))).argmax()  # of the fullest window
        found[OUTSIDE_TOLERANCE] = (
            abs(y - (ordered[first] + ordered[ends[first] - 1]) / 2) > tolerance
        )
    return {name: float(values.mean()) for name, values in found.items()}
