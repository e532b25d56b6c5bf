"""Telling labels from the targets of a regression."""

import numpy as np

_MOST_ODD_LABELS = 20


def is_quantity(y: np.ndarray) -> bool:
    """Whether these are plainly no labels. A few odd ones are more likely typing errors."""
    if y.ndim == 2:
        return all(map(is_quantity, y.T))
    distinct = np.unique(y := y[np.isfinite(y)].astype(np.float64))
    if is_fractional(y):
        return len(distinct) > 2
    return len(distinct) > _MOST_ODD_LABELS and bool(distinct[-2] - distinct[1] > 2 * len(distinct))


def is_fractional(y: np.ndarray) -> bool:
    return bool(np.sum(y != np.floor(y)) > max(1, y.size / 10))


def are_labels(y: np.ndarray) -> np.ndarray:
    exact = y.astype(np.float64)
    return (exact >= 0) & (exact < 2**31) & (exact == np.floor(exact))


def are_other_labels(y: np.ndarray) -> bool:
    """Whether these are labels, and not 0..K−1. A value that stands once may be a typing error."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2 or counts.min() < 2 or not are_labels(np.abs(values.astype(float))).all():
        return False
    return not (np.array_equal(values, np.arange(len(values))) or is_quantity(y))
