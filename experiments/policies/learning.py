"""Turn Fashion-MNIST into a bandit log, learn policies from it, and certify them.

    python -m experiments.policies.learning

The population is the 60,000 training images, and the log draws from it with replacement, so each
policy's true value is a sum over those images. The reward is 1 for naming the image's class.
"""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

import esbounds
from esbounds import offpolicy
from experiments.files import write_json
from experiments.policies.bandits import sampled_actions

RESULT = Path(__file__).parent / "results" / "policy-learning.json"
ROWS, DELTA = 60_000, 0.05
LOGGERS_EXAMPLES, EXPLORATION = 1000, 0.2
TRUTH_DRAWS = 200
RUNS = [
    (model, fraction, objective)
    for model, fraction in [("linear", 0.5), ("linear", 0.0), ("mlp", 0.5)]
    for objective in ("efron-stein", "log-smoothing")
]


def nearest_mean_logger(data: esbounds.Dataset) -> np.ndarray:
    """Each image's probabilities: a soft choice of the nearest class mean, or a uniform one."""
    x = data.x.reshape(len(data), -1).astype(np.float32) / 255
    known, labels = x[:LOGGERS_EXAMPLES], data.y[:LOGGERS_EXAMPLES]
    means = np.stack([known[labels == label].mean(axis=0) for label in range(10)])
    closeness = np.float64(2 * x @ means.T - np.sum(means**2, axis=1))
    return (1 - EXPLORATION) * softmax(closeness / 4, axis=1) + EXPLORATION / 10


def bandit_log(data: esbounds.Dataset, logger: np.ndarray) -> offpolicy.Log:
    rng = np.random.default_rng(1)
    drawn = rng.integers(len(data), size=ROWS)
    action = sampled_actions(rng, logger[drawn])
    reward = action == data.y[drawn]
    return offpolicy.Log(
        context=data.x[drawn], action=action, reward=reward, behaviour=logger[drawn]
    )


def value(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return round(float(probabilities[np.arange(len(labels)), labels].mean()), 4)


def measure(data: esbounds.Dataset, log: offpolicy.Log, config: esbounds.Config) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        run = offpolicy.learn(log, config, out=folder)
        learnt = time.monotonic()
        found = esbounds.certify(run, log, delta=DELTA)
        seconds = {"learn": round(learnt - started), "certify": round(time.monotonic() - learnt)}
    true, test = (
        value(offpolicy.action_probabilities(run, x, draws=TRUTH_DRAWS, seed=0), y)
        for x, y in ((data.x, data.y), (data.x_test, data.y_test))
    )
    return {
        "n": found[0].n,
        "kl": round(found[0].kl, 2),
        "true_value": true,
        "test_value": test,
        "bounds": {c.id: c.bound for c in found},
        "monte_carlo_slack": {c.id: round(c.monte_carlo_slack, 4) for c in found if c.draws},
        "logger_at_most": found.selection.logger.bound,
        "beats_logger": found.selection.beats_logger,
        "seconds": seconds,
    }


def main() -> None:
    data = esbounds.load_data("fashion-mnist")
    logger = nearest_mean_logger(data)
    log, runs = bandit_log(data, logger), []
    for model, fraction, objective in RUNS:
        settings = {"model.name": model, "prior.fraction": fraction, "train.objective": objective}
        runs.append(settings | measure(data, log, esbounds.Config().with_values(settings)))
        print(json.dumps(runs[-1]), flush=True)
    result = {"delta": DELTA, "rows": ROWS, "loggers_value": value(logger, data.y), "runs": runs}
    print("the logger's value is", result["loggers_value"])
    write_json(RESULT, result)


if __name__ == "__main__":
    main()
