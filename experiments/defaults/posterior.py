"""Compare the factorized and the rotated posterior under a data-free prior's other defaults.

    python -m experiments.defaults.posterior

No record uses these data. Writes results/posterior.json.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets

import esbounds
from experiments.files import write_json
from experiments.machine import hardware

RESULT = Path(__file__).parent / "results" / "posterior.json"
COMMON = {"prior.fraction": 0, "head.objective": "none", "certify.draws": 50_000}
MODELS: dict[str, dict[str, Any]] = {
    "linear": {"model.name": "linear"},
    "MLP of 32 units": {"model.hidden": [32]},
    "CNN of 8 channels": {"model.name": "cnn", "model.channels": [8], "model.hidden": []},
}


def problems() -> dict[tuple[str, str], esbounds.Dataset]:
    digits, cancer = esbounds.load_data("digits"), datasets.load_breast_cancer()
    x, y = datasets.make_classification(20_000, 40, n_informative=8, n_redundant=24, random_state=0)
    return {
        **{("digits", model): digits for model in MODELS},
        ("breast cancer", "linear"): esbounds.Dataset(np.log1p(cancer.data) / 9, cancer.target),
        ("made-up, 20,000 rows", "MLP of 32 units"): esbounds.Dataset(x / 4, y),
    }


def headline(data: esbounds.Dataset, settings: dict[str, Any]) -> dict[str, float]:
    config = esbounds.Config().with_values(COMMON | settings)
    with tempfile.TemporaryDirectory() as scratch:
        run = esbounds.train(data, config, out=Path(scratch) / "run")
        found = esbounds.certify(run, data)
    return {
        "error rate": found["stochastic/zero-one/pac-bayes-kl"].bound,
        "cross-entropy": found["stochastic/cross-entropy/efron-stein/sharp"].bound,
    }


if __name__ == "__main__":
    rows = []
    for (name, model), data in problems().items():
        kinds = ("factorized", "rotated")
        bounds = {k: headline(data, MODELS[model] | {"train.posterior": k}) for k in kinds}
        rows.append({"data": name, "model": model, **bounds})
        print(rows[-1], flush=True)
    write_json(RESULT, {"hardware": hardware(), "rows": rows})
