"""Theorem 8 beside PAC-Bayes-kl for a Gibbs posterior, on Fashion-MNIST footwear against the rest.

    python -m experiments.comparison.gibbs

Writes results/gibbs.json.
"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import esbounds
from experiments.files import write_json

RESULT = Path(__file__).parent / "results" / "gibbs.json"
DELTA = 0.035
# The default grid of γ was widened once, after a run on these examples. So Theorem 8's rows are
# conditional on that run having had no other grid to lead to.
GRIDS_TRIED = 2
FOOTWEAR = (5, 7, 9)
THRESHOLDS = (0, 32, 64, 128, 192)
SIZES = (300, 3000, 30_000)
NETWORKS, EXAMPLES_PER_NETWORK, WIDTH, EPOCHS = 100, 3000, 16, 10

Predictions = Callable[[np.ndarray], np.ndarray]  # pixels ↦ hypotheses × examples, as booleans


def stumps(pixels: np.ndarray) -> np.ndarray:
    """The predictions of every stump: each pixel against each threshold, both ways round."""
    above = np.concatenate([(pixels > threshold).T for threshold in THRESHOLDS])
    return np.concatenate([above, ~above])


def trained_pool(pixels: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Predictions:
    pool = []
    for seed in range(NETWORKS):
        rows = rng.choice(len(labels), EXAMPLES_PER_NETWORK, replace=False)
        network = MLPClassifier([WIDTH], max_iter=EPOCHS, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            pool.append(network.fit(_scaled(pixels[rows]), labels[rows]))

    def predictions(pixels: np.ndarray) -> np.ndarray:
        inputs = _scaled(pixels)
        return np.array([network.predict(inputs) for network in pool])

    return predictions


def _scaled(pixels: np.ndarray) -> np.ndarray:
    return pixels / np.float32(255)


def compare(name: str, errors: np.ndarray, test_risks: np.ndarray) -> Iterator[dict[str, Any]]:
    for n in SIZES:
        for certificate in esbounds.certify_gibbs(
            errors[:, :n], delta=DELTA, priors_tried=GRIDS_TRIED
        ):
            inputs = certificate.inputs
            yield {
                "class": name,
                "hypotheses": inputs["hypotheses"],
                "n": n,
                "method": certificate.method,
                "gamma": inputs["gamma"],
                "gamma_choices": len(inputs["gamma_grid"]),
                "kl": certificate.kl,
                "empirical": certificate.empirical,
                "test_error": float(test_risks @ inputs["probabilities"]),
                "bound": certificate.bound,
            }


def measure() -> list[dict[str, Any]]:
    data, rng = esbounds.load_data("fashion-mnist"), np.random.default_rng(0)
    pixels, test_pixels = (x.reshape(len(x), -1) for x in (data.x, data.x_test))
    labels, test_labels = (np.isin(y, FOOTWEAR) for y in (data.y, data.y_test))
    fitting, certifying = np.split(rng.permutation(len(data)), 2)
    classes = {"stumps": stumps, "networks": trained_pool(pixels[fitting], labels[fitting], rng)}
    rows = []
    for name, predictions in classes.items():
        test_risks = (predictions(test_pixels) != test_labels).mean(axis=1)
        rows += compare(name, predictions(pixels[certifying]) != labels[certifying], test_risks)
    return rows


if __name__ == "__main__":
    rows = measure()
    write_json(RESULT, {"delta": DELTA, "rows": rows})
    for row in rows:
        print(
            "{class:9}n = {n:<7}{method:14}γ = {gamma:<8.0f}sample {empirical:.5f}  "
            "test {test_error:.5f}  bound {bound:.5f}".format(**row)
        )
