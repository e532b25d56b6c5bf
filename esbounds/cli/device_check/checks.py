"""Comparisons of the device's own passes with the reference. All their seeds are fixed."""

import itertools
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np
from scipy import stats

from esbounds.cli.device_check import reference
from esbounds.cli.device_check.problems import KEY, RADIUS, Problem, problem
from esbounds.common.config import Config
from esbounds.common.devices.programs import in_full_accuracy
from esbounds.common.noise import Purpose, key_for
from esbounds.core.losses import cross_entropy
from esbounds.core.measure import forward
from esbounds.core.measure.losses import loss_tables
from esbounds.core.measure.passes import Pass
from esbounds.core.normal import normal
from esbounds.data.dataset import Dataset
from esbounds.training.networks.train import train
from esbounds.workflows.certify import certify

# Float32 stays well under this, and products with the ten bits of TF32 well over it.
_TOLERANCE = 1e-4
_LAW_DRAWS, _FALSE_ALARM = 10_000, 1e-4
_RUN = {
    "data.split_seed": 0,
    "model.hidden": [64, 64],
    "model.radius": RADIUS,
    "prior.epochs": 3,
    "prior.batch_size": 50,
    "train.epochs": 3,
    "head.objective": "none",
    "certify.draws": 50_000,
    "certify.methods": ["pac-bayes-kl"],
}


@dataclass(frozen=True)
class Check:
    name: str
    difference: float  # from the reference
    allowed: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.allowed  # a NaN fails


def all_checks() -> Iterator[Check]:
    yield normal_numbers()
    for name in ("MLP", "CNN"):
        yield sampled_losses(name)
        yield losses_in_blocks(name)
        yield distribution(name)
    yield from whole_certificate()


def normal_numbers() -> Check:
    shape = (2**20,)
    found = jax.jit(lambda key: in_full_accuracy(lambda: normal(key, shape)))(KEY)
    return Check("normal numbers", _gap(found, reference.normals(KEY[None], shape)), _TOLERANCE)


def sampled_losses(name: str) -> Check:
    _, weights, examples = case = problem(name, examples=32)
    z = reference.sampled_logits(weights, examples.x, examples.rows, 16, KEY, RADIUS)
    expected = reference.cross_entropy(z, examples.y[:, None])
    return Check(f"{name}: sampled losses", _gap(_own_losses(case, 16), expected), _TOLERANCE)


def losses_in_blocks(name: str) -> Check:
    """Real weights through the plain network, as the deterministic bounds take them too."""
    model, weights, examples = problem(name, examples=64)
    blocks = np.arange(64).reshape(2, 32)
    found = _losses(Pass(forward.block_draws, model, weights, examples, 32, KEY, blocks))
    z = [
        reference.logits(model.draw(weights, jax.random.fold_in(KEY, i)), examples.x[at], RADIUS)
        for i, at in enumerate(blocks)
    ]
    expected = reference.cross_entropy(np.stack(z), examples.y[blocks])
    return Check(f"{name}: losses of a shared draw", _gap(found, expected), _TOLERANCE)


def distribution(name: str) -> Check:
    """Kolmogorov and Smirnov's distance from the losses under NumPy's own draws of every weight."""
    _, weights, examples = case = problem(name, examples=1, size="small")
    noise, count = np.random.default_rng(0), _LAW_DRAWS
    drawn = jax.tree.map(lambda m, s: noise.normal(m, s, (count, *m.shape)), *weights)
    z = reference.logits(drawn, examples.x.repeat(count, axis=0), RADIUS)
    found = stats.ks_2samp(_own_losses(case, count)[0], reference.cross_entropy(z, examples.y))
    allowed = math.sqrt(math.log(2 / _FALSE_ALARM) / count)
    return Check(f"{name}: distribution of the loss", float(found.statistic), allowed)


def whole_certificate() -> Iterator[Check]:
    """Trains, saves and certifies a small network, and recomputes its certificate."""
    noise = np.random.default_rng(0)
    y = noise.integers(4, size=4000)
    data = Dataset(2 * np.eye(4, 32)[y] + noise.normal(size=(len(y), 32)), y)
    with tempfile.TemporaryDirectory() as folder:
        run = train(data, Config().with_values(_RUN), out=folder)
        found = {c.loss: c for c in certify(run, data) if c.predictor == "stochastic"}
        posterior, prior, rows = run.posterior, run.prior, run.unseen_rows()
    errors, nats = found["zero-one"], found["cross-entropy"]
    assert errors.draws and errors.kl
    x = (data.x[rows].astype(np.float64) - run.scaling.shift) / run.scaling.divisor
    key = key_for(Purpose.CERTIFY, run.config.certify.seed)
    z = reference.sampled_logits(posterior, x, rows, errors.draws // errors.n, key, RADIUS)
    losses = np.minimum(reference.cross_entropy(z, y[rows, None]), nats.inputs["clip"]["value"])
    error, kl = np.mean(z.argmax(axis=2) != y[rows, None]), reference.kl(posterior, prior)
    bound = reference.pac_bayes_kl(error, errors.draws, kl, errors.n, errors.delta_spent)
    yield Check("certificate: KL", abs(errors.kl - kl), _TOLERANCE)
    yield Check("certificate: mean cross-entropy", _gap(nats.empirical, losses.mean()), _TOLERANCE)
    yield Check("certificate: bound on the error rate", _gap(errors.bound, bound), _TOLERANCE)


def _own_losses(case: Problem, draws_each: int) -> np.ndarray:
    return _losses(Pass(forward.own_draws, *case, draws_each, KEY))


def _losses(of: Pass) -> np.ndarray:
    """Its cross-entropies, as lines × columns."""
    parts = itertools.groupby(loss_tables(of, (cross_entropy,)), lambda t: t.positions[0, 0])
    return np.vstack([np.hstack([table.values[0] for table in own]) for _, own in parts])


def _gap(found: np.ndarray | float, expected: np.ndarray | float) -> float:
    return float(np.max(np.abs(np.asarray(found, np.float64) - expected)))
