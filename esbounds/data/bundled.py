"""The two data sets that come with scikit-learn.

The 8×8 handwritten digits are Alpaydin and Kaynak's. The diabetes study is Efron, Hastie, Johnstone
and Tibshirani's.
"""

import numpy as np

from esbounds.data.dataset import Dataset

_DIGITS = 1500
_BRIGHTEST = 16  # by the data's definition, not by looking
_PATIENTS = 400
# The study gives its measure no limits. This round range holds the published 25 to 346.
_TARGET_RANGE = (0.0, 400.0)


def read_digits() -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    # The file is ordered by writer, so its tail would not be a fair test set.
    order = np.random.RandomState(0).permutation(len(digits.target))
    x, y = digits.images[order] / _BRIGHTEST, digits.target[order]
    cut = _DIGITS
    return Dataset(x[:cut], y[:cut], x[cut:], y[cut:], classes=10, source="digits")


def read_diabetes(target_range: tuple[float, float] | None = None) -> Dataset:
    from sklearn.datasets import load_diabetes

    # The default copy was standardised on all the patients, which would void a certificate.
    x, y = load_diabetes(return_X_y=True, scaled=False)
    training, test = np.split(np.random.RandomState(0).permutation(len(y)), [_PATIENTS])
    return Dataset(
        x[training],
        y[training],
        x[test],
        y[test],
        target_range=_TARGET_RANGE if target_range is None else target_range,
        source="diabetes",
    )
