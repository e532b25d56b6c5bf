"""Small problems that several test files share."""

import contextlib
import io
import logging
import math
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import oracle
import pytest
from hypothesis import settings

import esbounds
from esbounds.cli import main
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Gaussian, Shift
from esbounds.core.measure import forward
from esbounds.core.measure.losses import loss_tables
from esbounds.core.measure.passes import Pass
from esbounds.core.scaling import constant_scaling

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run_command(*arguments):
    """The command line, in this process."""
    out, err, logger = io.StringIO(), io.StringIO(), logging.getLogger("esbounds")
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stopped,
    ):
        for setting in ("handlers", "propagate"):  # the command line takes them over
            patch.setattr(logger, setting, getattr(logger, setting))
        patch.setattr(sys, "argv", ["esbounds", *map(str, arguments)])
        main()
    return Outcome(stopped.value.code, out.getvalue(), err.getvalue())


def blobs(n=400, n_test=100, seed=0):
    """Three overlapping classes, in five dimensions with unlike units."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n + n_test)
    x = (2.5 * np.eye(3, 5)[y] + rng.normal(size=(n + n_test, 5))) * [1, 10, 0.1, 5, 1] + 3
    return esbounds.Dataset(x[:n], y[:n], x[n:], y[n:])


SMALL = {
    "data.split_seed": 0,
    "model.hidden": [16],
    "model.radius": 3.0,
    "prior.epochs": 6,
    "prior.scale": 0.05,
    "prior.batch_size": 20,
    "prior.learning_rate": 0.02,
    "train.epochs": 4,
    "train.batch_size": 50,
    "train.learning_rate": 0.02,
    "head.objective": "none",
    "certify.draws": 4000,
    # Named methods come in every form and on every loss, so each test sees many kinds of row.
    "certify.methods": [
        *("efron-stein", "efron-stein-plug-in", "theorem-5", "pac-bayes-kl", "catoni"),
        *("unexpected-bernstein", "betting", "hold-out"),
        *("margin-gaussian", "margin-cube", "single-draw", "majority-vote"),
    ],
}


def small_config(changes=None):
    return esbounds.Config().with_values(SMALL | (changes or {}))


def random_gaussian(model, seed, scale):
    rng = np.random.default_rng(seed)
    shapes = jax.eval_shape(model.init, jax.random.key(0))
    return Gaussian(
        jax.tree.map(lambda s: rng.normal(0, 0.5, s.shape).astype("f4"), shapes),
        jax.tree.map(lambda s: (scale * rng.uniform(0.3, 1.7, s.shape)).astype("f4"), shapes),
    )


def unscaled(x, y):
    x = np.asarray(x, np.float32)
    return Examples(x, np.asarray(y), np.arange(len(y)), constant_scaling(x.shape[1:]))


def own_draws(model, weights, examples, draws_each):
    return Pass(forward.own_draws, model, weights, examples, draws_each, jax.random.key(0))


def losses_of(drawn, losses, targets=None):
    """Every loss of a pass that has no blocks, as losses × examples × draws."""
    by_example = [[] for _ in range(len(drawn.examples))]
    for values, positions in loss_tables(drawn, losses, targets):
        for line, position in enumerate(positions[:, 0]):
            by_example[position].append(values[:, line])
    return np.stack([np.hstack(parts) for parts in by_example], axis=1)


def true_risks(run, x, y, repeats, predictor="stochastic"):
    """By plain weight sampling in NumPy."""
    weights = run.posterior if predictor == "stochastic" else run.prior
    if predictor == "prior-mean":
        weights = weights._replace(scale=Shift.zero(weights).offset)
    x, y = np.repeat((x - run.scaling.shift) / run.scaling.divisor, repeats, 0), y.repeat(repeats)
    drawn = oracle.draw_weights(weights.in_float64(), len(y), np.random.default_rng(0))
    z = oracle.logits(drawn, x, run.config.model.radius)
    nats = oracle.cross_entropy(z, y)
    leads = z - z[np.arange(len(y)), y, None] + (np.arange(z.shape[1]) != y[:, None])
    return {
        "hinge": leads.max(axis=1).mean(),
        "zero-one": np.mean(z.argmax(axis=1) != y),
        "cross-entropy": nats.mean(),
        "bounded-cross-entropy": np.minimum(nats / math.log(1e5), 1).mean(),
    }


def plain_logits(params, x, radius):
    """Of one deterministic network, in NumPy."""
    tiled = jax.tree.map(lambda w: np.broadcast_to(np.float64(w), (len(x), *w.shape)), params)
    return oracle.logits(tiled, x, radius)


def same_trees(a, b):
    return jax.tree.all(jax.tree.map(np.array_equal, a, b))
