"""What a small job is measured against: importing the same libraries, and fitting a plain MLP."""

import flax.nnx  # noqa: F401
import jax  # noqa: F401
import numpy as np
import optax  # noqa: F401
import pyarrow.csv
from sklearn.neural_network import MLPClassifier


def fit(path: str, target: str) -> None:
    table = pyarrow.csv.read_csv(path).drop_null()
    x = np.column_stack([c for c in table.columns if str(c.type) in ("double", "int64")])
    MLPClassifier().fit((x - x.mean(axis=0)) / x.std(axis=0), table[target].to_pylist())
