"""Does Recursive PAC-Bayes get under a learnt prior's hold-out bound?

    python -m experiments.records learnt-mnist learnt-fashion-mnist-long
    python -m experiments.records.recursive

Wu et al., "Recursive PAC-Bayes: A Frequentist Approach to Sequential Prior Updates with No
Information Loss", bound Q[L] by γ times a bound on the prior's risk, plus a split-kl bound on the
excess loss ℓ(h) − γℓ(h′), with h from Q and h′ from the prior, which may be a posterior itself.

This tries six stages on fixed features, and one more stage on each record's prior. Nothing is paid
for choosing γ or for the features, so the values are too low to be certificates; where they lose,
a certificate would too. It reads the library's private parts.
"""

import itertools
import json
import math
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from scipy.special import ndtr

import esbounds
from esbounds.bounds.binary_kl import upper_inverse
from esbounds.core.gaussian import Gaussian, Shift, exact_kl
from esbounds.core.losses import chance_of_error
from esbounds.measure.margins import features_of
from esbounds.models.sampling import dense_outputs
from experiments.files import CHECKPOINTS, write_json

RESULT = Path(__file__).parent / "results" / "recursive.json"
RECORDS = {"mnist": "learnt-mnist", "fashion-mnist": "learnt-fashion-mnist-long"}
DELTA = 0.035
GAMMAS = np.linspace(0, 1, 11)
TRAINING_GAMMA = 0.5  # as the authors have it
CUTS = (0, 1875, 3750, 7500, 15_000, 30_000, 60_000)
STEPS, BATCH = 2000, 500


def excess_bound(new: Any, old: Any, gamma: float, kl: Any, n: int, delta: float) -> Any:
    """From each example's chances of error. The excess loss is −γ, 0, 1 − γ or 1: three steps."""
    budget = (kl + math.log(6 * math.sqrt(n) / delta)) / n
    steps = [(gamma, 1 - (1 - new) * old), (1 - gamma, new), (gamma, new * (1 - old))]
    return sum(height * upper_inverse(share.mean(), budget) for height, share in steps) - gamma


def chances_of_error(head: Gaussian, h: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each example's, by quadrature over its label's logit."""
    centre, spread = map(np.float64, dense_outputs(head, h))
    label = np.arange(centre.shape[1]) == y[:, None]
    nodes, masses = np.polynomial.hermite_e.hermegauss(21)
    own = centre[label] + nodes[:, None] * spread[label]
    wins = [np.where(label, 1, ndtr((z[:, None] - centre) / spread)).prod(axis=1) for z in own]
    return np.clip(1 - np.average(wins, axis=0, weights=masses), 0, 1)


def fit(
    prior: Gaussian, gamma: float, h: np.ndarray, y: np.ndarray, n: int, rate: float
) -> Gaussian:
    """On these examples, against the excess bound for n."""
    optimiser = optax.adam(optax.cosine_decay_schedule(rate, STEPS))

    @jax.jit
    def step(shift: Shift, state: Any, batch: Any, index: int) -> Any:
        (h, y, old), keys = batch, jax.random.split(jax.random.key(index), BATCH)

        def objective(shift: Shift) -> jax.Array:
            new = jax.vmap(chance_of_error)(*dense_outputs(shift.applied_to(prior), h), y, keys)
            return excess_bound(new + 1e-7, old, gamma, shift.kl(), n, DELTA / 6)

        updates, state = optimiser.update(jax.grad(objective)(shift), state)
        return optax.apply_updates(shift, updates), state

    shift, old = Shift.zero(prior), np.float32(chances_of_error(prior, h, y)).clip(1e-4, 1 - 1e-4)
    state = optimiser.init(shift)
    for index, rows in enumerate(np.random.default_rng(0).integers(len(y), size=(STEPS, BATCH))):
        shift, state = step(shift, state, (h[rows], y[rows], old[rows]), index)
    return jax.device_get(shift.applied_to(prior))


def hold_out(chances: np.ndarray, delta: float) -> float:
    return upper_inverse(chances.mean(), -math.log(delta) / len(chances))


def stage(
    heads: tuple[Gaussian, Gaussian], earlier: float, h: np.ndarray, y: np.ndarray, delta: float
) -> dict[str, float]:
    """`earlier` bounds the prior's risk. The prior has not seen these examples."""
    (prior, posterior), n = heads, len(y)
    old, new = (chances_of_error(head, h, y) for head in heads)
    kl = exact_kl(posterior, prior)
    bound, gamma = min((excess_bound(new, old, g, kl, n, delta) + g * earlier, g) for g in GAMMAS)
    return {
        "n": n,
        "kl": kl,
        "empirical": new.mean(),
        "gamma": gamma,
        "recursive": bound,
        "priors_hold_out": hold_out(old, DELTA),
        "its_means_hold_out": hold_out(dense_outputs(prior, h)[0].argmax(axis=1) != y, DELTA),
    }


def head_and_features(name: str, data: esbounds.Dataset) -> tuple[Gaussian, np.ndarray, np.ndarray]:
    run = esbounds.load_run(CHECKPOINTS / name)
    rows = np.random.default_rng(0).permutation(run.split.certification)
    h = features_of(run.model, run.prior.mean, run.examples(data.x, data.y, rows))
    return run.prior.part("head"), h, data.y[rows]


def six_stages(prior: Gaussian, h: np.ndarray, y: np.ndarray) -> list[dict[str, float]]:
    """Each is trained on its own part, and bounded on that part and all later ones."""
    stages, bound = [], 1.0
    for start, end in itertools.pairwise(CUTS):
        gamma = TRAINING_GAMMA if start else 0.0
        posterior = fit(prior, gamma, h[start:end], y[start:end], len(y) - start, rate=0.02)
        stages.append(stage((prior, posterior), bound, h[start:], y[start:], DELTA / 6))
        prior, bound = posterior, stages[-1]["recursive"]
    return stages


def one_more_stage(prior: Gaussian, h: np.ndarray, y: np.ndarray) -> dict[str, float]:
    posterior = fit(prior, TRAINING_GAMMA, h, y, len(y), rate=0.002)
    earlier = hold_out(chances_of_error(prior, h, y), DELTA / 2)
    return stage((prior, posterior), earlier, h, y, DELTA / 2)


if __name__ == "__main__":
    results = {}
    for source, record in RECORDS.items():
        data = esbounds.load_data(source)
        exact = {
            "on_fixed_features": six_stages(*head_and_features(f"data-free-{source}", data)),
            "on_the_record": one_more_stage(*head_and_features(record, data)),
        }
        text = json.dumps(exact, default=float)
        results[source] = json.loads(text, parse_float=lambda number: round(float(number), 5))
        print(source, json.dumps(results[source]), flush=True)
    write_json(RESULT, results)
