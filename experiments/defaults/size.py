"""Set the default MLP, which is sized by the data, against one large network for all data.

    python -m experiments.defaults.size

No record uses these examples. Each figure is a mean over three splits.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets

import esbounds
from experiments.defaults.__main__ import joined_test_sets
from experiments.files import write_json

RESULT = Path(__file__).parent / "results" / "size.json"
NETWORKS: dict[str, dict[str, Any]] = {
    "sized": {},
    "large": {"model.hidden": [600] * 3, "prior.learning_rate": 0.001, "certify.draws": 300_000},
}
COMMON = {"head.objective": "none", "certify.methods": ["pac-bayes-kl", "efron-stein"]}


def data_sets() -> dict[str, esbounds.Dataset]:
    images = joined_test_sets()
    made_up = datasets.make_classification(
        3000, n_informative=8, n_classes=3, class_sep=1.5, random_state=0
    )
    return {
        "wine": esbounds.Dataset(*datasets.load_wine(return_X_y=True)),
        "breast cancer": esbounds.Dataset(*datasets.load_breast_cancer(return_X_y=True)),
        "made-up": esbounds.Dataset(*made_up),
        "a few test images": esbounds.Dataset(images.x[::8], images.y[::8], classes=20),
        "all test images": images,
    }


def mean_bounds(data: esbounds.Dataset, settings: dict[str, Any]) -> list[float]:
    """The headline's bounds on the error rate and on the cross-entropy."""
    bounds = []
    for seed in (1, 2, 3):
        config = esbounds.Config().with_values(COMMON | settings | {"data.split_seed": seed})
        with tempfile.TemporaryDirectory() as scratch:
            found = esbounds.certify(esbounds.train(data, config, out=Path(scratch) / "run"), data)
        bounds.append([found[name].bound for name in found.headline])
    return np.mean(bounds, axis=0).tolist()


if __name__ == "__main__":
    rows = []
    for name, data in data_sets().items():
        found = {network: mean_bounds(data, settings) for network, settings in NETWORKS.items()}
        rows.append({"data": name, "examples": len(data), **found})
        print(rows[-1], flush=True)
    write_json(RESULT, {"rows": rows})
