"""The mean lower bounds on a five-action problem with a faulty logger.

    python -m experiments.policies.evaluation

Writes results/policy-evaluation.json.
"""

from pathlib import Path

import numpy as np

from esbounds import offpolicy
from experiments.files import write_json
from experiments.policies.bandits import faulty_logger, good_target

RESULT = Path(__file__).parent / "results" / "policy-evaluation.json"
SETTINGS = ((0.5, 1000), (0.5, 10_000), (0.2, 10_000))  # the logger's temperature, and n
SAMPLES, DELTA = 400, 0.05


def measure(temperature: float, n: int, samples: int = SAMPLES) -> dict[str, dict[str, float]]:
    bandit, target, rng = faulty_logger(temperature), good_target(), np.random.default_rng(0)
    bounds: dict[str, list[float]] = {}
    for _ in range(samples):
        context, rounds = bandit.rounds(rng, n)
        for c in offpolicy.evaluate(offpolicy.Log(**rounds, target=target[context]), delta=DELTA):
            bounds.setdefault(c.method + ", sharp" * (c.form == "sharp"), []).append(c.bound)
    return {
        method: {
            "mean": round(float(np.mean(values)), 4),
            "standard_error": round(float(np.std(values, ddof=1) / np.sqrt(samples)), 4),
        }
        for method, values in bounds.items()
    }


if __name__ == "__main__":
    rows = [{"temperature": t, "n": n, "bounds": measure(t, n)} for t, n in SETTINGS]
    truth = round(faulty_logger(1).value(good_target()), 4)
    write_json(RESULT, {"delta": DELTA, "samples": SAMPLES, "value": truth, "rows": rows})
    print(RESULT.read_text(), end="")
