"""Compare priors for one network on Fashion-MNIST: data-free, learnt, and Lemma 6's mixture.

    python -m experiments.priors

Every certificate pays for the whole list, so the least PAC-Bayes-kl bound holds too.
"""

import tempfile
from pathlib import Path
from typing import Any

import esbounds
from experiments.files import write_json

RESULT = Path(__file__).parent / "results" / "priors.json"
COMMON = {
    "train.posterior": "factorized",
    "model.hidden": [100],
    "train.objective": "pac-bayes-kl",
    "train.loss": "smooth-zero-one",
    "head.objective": "none",
    "certify.delta": 0.035,
    "certify.methods": ["pac-bayes-kl", "hold-out"],
}
SCALES = [0.3 * 2 ** (step / 2) for step in range(-6, 3)]
WIDE = {"prior.scale": 0.05, "train.learning_rate": 0.002}
PRIORS: dict[str, dict[str, Any]] = {
    "data-free": {"prior.fraction": 0},
    "data-free, scale from a grid": {"prior.fraction": 0, "prior.scale_grid": SCALES},
    "mixture, from the initial weights": WIDE
    | {"prior.epochs": 0, "prior.resamples": 5, "prior.resample_epochs": 10},
    "learnt, wide": WIDE,
    "mixture, from the wide learnt prior": WIDE | {"prior.resamples": 5},
    "learnt": {},
}


def measure(data: esbounds.Dataset, settings: dict[str, Any]) -> dict[str, Any]:
    config = esbounds.Config().with_values(COMMON | settings | {"prior.priors_tried": len(PRIORS)})
    with tempfile.TemporaryDirectory() as scratch:
        found = esbounds.certify(esbounds.train(data, config, out=Path(scratch) / "run"), data)
    row = found["stochastic/zero-one/pac-bayes-kl"]
    hold_out = {c.id: c.bound for c in found}.get("prior/zero-one/hold-out")
    return {
        "settings": settings,
        "n": row.n,
        "kl": row.kl,
        "prior_scale": row.inputs.get("prior_scales", [None])[0],
        "empirical": row.empirical,
        "bound": row.bound,
        "prior_hold_out": hold_out,
        "test_error": found.test_errors["stochastic"],
    }


if __name__ == "__main__":
    fashion = esbounds.load_data("fashion-mnist")
    results = {}
    for name, own in PRIORS.items():
        results[name] = measure(fashion, own)
        print(name, {key: value for key, value in results[name].items() if key != "settings"})
    write_json(RESULT, {"common": COMMON, "priors": results})
