"""Does Recursive PAC-Bayes get under a learnt prior's hold-out bound?

    python -m experiments.records learnt-mnist learnt-fashion-mnist-long
    python -m experiments.records.recursive

Wu et al., "Recursive PAC-Bayes: A Frequentist Approach to Sequential Prior Updates with No
Information Loss", bound Q[L] by γ times a bound on the prior's risk, plus a split-kl bound on the
excess loss ℓ(h) − γℓ(h′), with h from Q and h′ from the prior, which may be a posterior itself.

This tries six stages on fixed features, and one more stage on each record's prior. Nothing is paid
for choosing γ or for the features, so the values are too low to be certificates; where they lose,
a certificate would too.
"""

import itertools
import json
import math
import shutil
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from scipy.special import ndtr

import esbounds
from esbounds import Gaussian, bounds
from experiments.files import CHECKPOINTS, write_json

RESULT = Path(__file__).parent / "results" / "recursive.json"
RECORDS = {"mnist": "learnt-mnist", "fashion-mnist": "learnt-fashion-mnist-long"}
DELTA = 0.035
GAMMAS = np.linspace(0, 1, 11)
TRAINING_GAMMA = 0.5  # as the authors have it
CUTS = (0, 1875, 3750, 7500, 15_000, 30_000, 60_000)
STEPS, BATCH = 2000, 500


def excess_bound(new: Any, old: Any, gamma: float, kl: Any, n: int, delta: float) -> Any:
    """The split-kl bound on the excess loss, from each example's chances of error.

    That loss is −γ, 0, 1 − γ or 1, which makes three steps.
    """
    budget = (kl + math.log(6 * math.sqrt(n) / delta)) / n
    steps = [(gamma, 1 - (1 - new) * old), (1 - gamma, new), (gamma, new * (1 - old))]
    ends = [height * bounds.kl_inverse_upper(share.mean(), budget) for height, share in steps]
    return sum(ends) - gamma


def logit_laws(head: Gaussian, h: Any) -> tuple[Any, Any]:
    """The mean and deviation of each logit. Given the features, they are independent Gaussians."""
    centre = h @ head.mean["kernel"] + head.mean["bias"]
    return centre, jnp.sqrt(h**2 @ head.scale["kernel"] ** 2 + head.scale["bias"] ** 2)


def drawn_chance_of_error(centre: Any, spread: Any, label: Any, key: jax.Array) -> jax.Array:
    """One example's chance of error, given a draw of its label's logit. It has a gradient."""
    own = centre[label] + spread[label] * jax.random.normal(key)
    beaten = jax.scipy.special.ndtr((own - centre) / spread)
    return 1 - jnp.prod(jnp.where(jnp.arange(len(centre)) == label, 1, beaten))


def chances_of_error(head: Gaussian, h: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each example's chance of error, by quadrature over its label's logit."""
    centre, spread = map(np.float64, logit_laws(head, h))
    label = np.arange(centre.shape[1]) == y[:, None]
    nodes, masses = np.polynomial.hermite_e.hermegauss(21)
    own = centre[label] + nodes[:, None] * spread[label]
    wins = [np.where(label, 1, ndtr((z[:, None] - centre) / spread)).prod(axis=1) for z in own]
    return np.clip(1 - np.average(wins, axis=0, weights=masses), 0, 1)


def fit(
    prior: Gaussian, gamma: float, h: np.ndarray, y: np.ndarray, n: int, rate: float
) -> Gaussian:
    """The posterior that minimises the excess bound for n examples, trained on these."""
    optimiser = optax.adam(optax.cosine_decay_schedule(rate, STEPS))

    def posterior(params: Any) -> Gaussian:
        # In the prior's units, one learning rate suits every weight.
        offset, log_ratio = params
        return Gaussian(
            jax.tree.map(lambda m, s, u: m + s * u, prior.mean, prior.scale, offset),
            jax.tree.map(lambda s, r: s * jnp.exp(r), prior.scale, log_ratio),
        )

    @jax.jit
    def step(params: Any, state: Any, batch: Any, index: int) -> Any:
        (h, y, old), keys = batch, jax.random.split(jax.random.key(index), BATCH)

        def objective(params: Any) -> jax.Array:
            head = posterior(params)
            new = jax.vmap(drawn_chance_of_error)(*logit_laws(head, h), y, keys)
            return excess_bound(new + 1e-7, old, gamma, head.kl(prior), n, DELTA / 6)

        updates, state = optimiser.update(jax.grad(objective)(params), state)
        return optax.apply_updates(params, updates), state

    params = jax.tree.map(jnp.zeros_like, (prior.mean, prior.mean))
    old = np.float32(chances_of_error(prior, h, y)).clip(1e-4, 1 - 1e-4)
    state = optimiser.init(params)
    for index, rows in enumerate(np.random.default_rng(0).integers(len(y), size=(STEPS, BATCH))):
        params, state = step(params, state, (h[rows], y[rows], old[rows]), index)
    return jax.device_get(posterior(params))


def hold_out(chances: np.ndarray, delta: float) -> float:
    return bounds.hold_out(empirical_risk=chances.mean(), n=len(chances), delta=delta)


def stage(
    heads: tuple[Gaussian, Gaussian], earlier: float, h: np.ndarray, y: np.ndarray, delta: float
) -> dict[str, float]:
    """One stage's figures, on examples that its prior has not seen.

    `earlier` is a bound on the prior's risk.
    """
    (prior, posterior), n = heads, len(y)
    old, new = (chances_of_error(head, h, y) for head in heads)
    kl = float(posterior.kl(prior))
    bound, gamma = min((excess_bound(new, old, g, kl, n, delta) + g * earlier, g) for g in GAMMAS)
    return {
        "n": n,
        "kl": kl,
        "empirical": new.mean(),
        "gamma": gamma,
        "recursive": bound,
        "priors_hold_out": hold_out(old, DELTA),
        "its_means_hold_out": hold_out(logit_laws(prior, h)[0].argmax(axis=1) != y, DELTA),
    }


def body_of(path: Path, data: esbounds.Dataset) -> nnx.Module:
    """A run's network without its last layer, from raw inputs to features.

    Only that layer is stochastic in these runs, so any draw has the prior's body. Exporting one
    adds a certification, and so it is done on a copy.
    """
    with tempfile.TemporaryDirectory() as scratch:
        copy, out = shutil.copytree(path, Path(scratch) / "run"), Path(scratch) / "network"
        esbounds.export(esbounds.load_run(copy), out, data, predictor="single-draw")
        module = esbounds.load_network(out)
    module.network.head = nnx.identity
    return module


def head_and_features(name: str, data: esbounds.Dataset) -> tuple[Gaussian, np.ndarray, np.ndarray]:
    """A run's prior on its last layer, and its certification examples' features and labels."""
    run = esbounds.load_run(CHECKPOINTS / name)
    rows = np.random.default_rng(0).permutation(run.split.certification)
    body, prior = body_of(run.path, data), run.prior
    h = np.concatenate([body(data.x[rows[i : i + BATCH]]) for i in range(0, len(rows), BATCH)])
    return Gaussian(prior.mean["head"], prior.scale["head"]), h, data.y[rows]


def six_stages(prior: Gaussian, h: np.ndarray, y: np.ndarray) -> list[dict[str, float]]:
    """The figures of six stages, each trained on its own part and bounded on all from there on."""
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
