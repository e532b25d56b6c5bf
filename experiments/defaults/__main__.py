"""Choose the default prior on the official test sets of MNIST and Fashion-MNIST.

    python -m experiments.defaults

No default run certifies on those examples. They are joined into one problem of 20 classes, so that
a prior has 10,000 of them to learn from. Each setting starts at a usual value, and moves along its
ladder for as long as the geometric mean of the headline's bounds falls. It resumes from its
result; delete that to search anew.
"""

import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import esbounds
from experiments.files import write_json
from experiments.machine import hardware

RESULT = Path(__file__).parent / "results" / "defaults.json"
COMMON = {
    "train.posterior": "factorized",
    "model.hidden": [600, 600, 600],
    "prior.epochs": 30,  # a budget of time
    "head.objective": "none",
    "certify.methods": ["pac-bayes-kl", "efron-stein"],
}
# Each setting's first value and its ladder, in the order of the search.
LEARNT = {
    "prior.learning_rate": (0.001, [0.0001, 0.0003, 0.001, 0.003, 0.01]),
    "prior.scale": (0.01, [0.001, 0.003, 0.01, 0.03, 0.1]),
    "prior.shift_probability": (0.0, [0.0, 0.25, 0.5, 1.0]),
    "prior.input_dropout": (0.0, [0.0, 0.1, 0.2, 0.4]),
    "prior.mixup": (0.0, [0.0, 0.1, 0.2, 0.4]),
    "prior.weight_decay": (0.1, [0.01, 0.03, 0.1, 0.3, 1.0]),
    "model.radius": (4.0, [1.0, 2.0, 4.0, 8.0, 16.0]),
}
DATA_FREE = {
    "prior.scale": (0.03, [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]),
    "model.radius": LEARNT["model.radius"],
}
# A data-free prior pays for every weight, so that large MLP's bounds are all vacuous here.
SMALL_AND_DATA_FREE = {"prior.fraction": 0, "model.hidden": [100]}


def joined_test_sets() -> esbounds.Dataset:
    digits, clothes = esbounds.load_data("mnist"), esbounds.load_data("fashion-mnist")
    x = np.concatenate([digits.x_test, clothes.x_test])
    return esbounds.Dataset(x, np.concatenate([digits.y_test, clothes.y_test + 10]), classes=20)


def headline(data: esbounds.Dataset, settings: dict[str, Any]) -> dict[str, float]:
    config = esbounds.Config().with_values(COMMON | settings)
    with tempfile.TemporaryDirectory() as scratch:
        found = esbounds.certify(esbounds.train(data, config, out=Path(scratch) / "run"), data)
    return {name: found[name].bound for name in found.headline}


def search(ladders: dict, score: Callable[[dict[str, Any]], float]) -> dict[str, Any]:
    """The settings from which no step up or down one ladder lowers the score."""
    best, before = {key: first for key, (first, _) in ladders.items()}, None
    while best != before:
        before = best
        for key, (_, ladder) in ladders.items():
            start = best[key]
            place = ladder.index(start)
            for rungs in (ladder[place + 1 :], ladder[:place][::-1]):
                for value in rungs if best[key] == start else ():
                    if score(best | {key: value}) >= score(best):
                        break
                    best = best | {key: value}
    return best


def main() -> None:
    data = joined_test_sets()
    tried = json.loads(RESULT.read_text("utf-8"))["tried"] if RESULT.exists() else []

    def score(settings: dict[str, Any]) -> float:
        if all(run["settings"] != settings for run in tried):
            tried.append({"settings": settings, "bounds": headline(data, settings)})
            print(tried[-1], flush=True)
            write_json(RESULT, {"tried": tried})
        (bounds,) = (run["bounds"] for run in tried if run["settings"] == settings)
        return statistics.geometric_mean(bounds.values())

    learnt = search(LEARNT, score)
    data_free = search(DATA_FREE, lambda settings: score(SMALL_AND_DATA_FREE | settings))
    chosen = {"common": COMMON, "learnt": learnt, "data-free": data_free}
    write_json(RESULT, {"hardware": hardware(), **chosen, "tried": tried})


if __name__ == "__main__":
    main()
