"""The 8×8 handwritten digits (Alpaydin and Kaynak) that come with scikit-learn."""

import numpy as np

from esbounds.data.dataset import Dataset

_TRAINING_EXAMPLES = 1500
_BRIGHTEST = 16  # by the data's definition, not by looking


def read_digits() -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    # The file is ordered by writer, so its tail would not be a fair test set.
    order = np.random.RandomState(0).permutation(len(digits.target))
    x, y = digits.images[order] / _BRIGHTEST, digits.target[order]
    cut = _TRAINING_EXAMPLES
    return Dataset(x[:cut], y[:cut], x[cut:], y[cut:], classes=10, source="digits")
