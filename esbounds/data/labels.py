"""Telling labels from the targets of a regression."""

import numpy as np

_MOST_ODD_LABELS = 20


def is_quantity(y: np.ndarray) -> bool:
    """Whether these are plainly no labels. A few odd ones are more likely typing errors."""
    distinct = np.unique(y := y[np.isfinite(y)].astype(np.float64))
    if is_fractional(y):
        return len(distinct) > 2
    return len(distinct) > _MOST_ODD_LABELS and bool(distinct[-2] - distinct[1] > 2 * len(distinct))


def is_fractional(y: np.ndarray) -> bool:
    return bool(np.sum(y != np.floor(y)) > max(1, len(y) / 10))


def are_labels(y: np.ndarray) -> np.ndarray:
    exact = y.astype(np.float64)
    return (exact >= 0) & (exact < 2**31) & (exact == np.floor(exact))
