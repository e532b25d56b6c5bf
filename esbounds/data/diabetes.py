"""The diabetes study (Efron, Hastie, Johnstone and Tibshirani) that comes with scikit-learn."""

import numpy as np

from esbounds.data.dataset import Dataset

_TRAINING_EXAMPLES = 400
# The study gives its measure no limits. This round range holds the published 25 to 346.
_TARGET_RANGE = (0.0, 400.0)


def read_diabetes(target_range: tuple[float, float] | None = None) -> Dataset:
    from sklearn.datasets import load_diabetes

    # The default copy was standardised on all the patients, which would void a certificate.
    x, y = load_diabetes(return_X_y=True, scaled=False)
    training, test = np.split(np.random.RandomState(0).permutation(len(y)), [_TRAINING_EXAMPLES])
    return Dataset(
        x[training],
        y[training],
        x[test],
        y[test],
        target_range=_TARGET_RANGE if target_range is None else target_range,
        source="diabetes",
    )
