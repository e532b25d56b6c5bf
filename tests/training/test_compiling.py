"""How many programs a job compiles, and the host's stand-ins for those that it does not."""

import dataclasses

import jax
import numpy as np
import optax
import pytest
from support import blobs, random_gaussian, small_config, unscaled

import esbounds
from esbounds.common.devices.compiling import mostly_zeros
from esbounds.common.noise import Purpose, key_for
from esbounds.core.measure import forward
from esbounds.core.measure.passes import Pass
from esbounds.models.built_in import BuiltIn
from esbounds.models.tasks import Classification
from esbounds.training.defaults import Situation, with_defaults
from experiments.speed.counts import compilations


def test_a_job_takes_15_programs_and_other_rates_scales_or_seeds_take_none(tmp_path):
    whole, runs = blobs(7500), []  # a test set of under 2,500 would take more draws, and a program
    data = esbounds.Dataset(whole.x[:5000], whole.y[:5000], whole.x[5000:], whole.y[5000:])

    def job(name, settings):
        runs.append(esbounds.train(data, small_config(settings), out=tmp_path / name))
        esbounds.certify(runs[-1], data, draws=20_000)

    other = {"prior.scale": 0.02, "prior.learning_rate": 0.003, "train.learning_rate": 0.002}
    other |= {"train.seed": 7, "prior.weight_decay": 0.5, "head.learning_rate": 0.01}
    assert compilations(lambda: job("first", {}))["count"] <= 15
    assert compilations(lambda: job("second", other), afresh=False)["count"] == 0
    assert (
        compilations(lambda: job("still", {"prior.learning_rate": 1e-9}), afresh=False)["count"]
        == 0
    )
    first, _, still = ([epoch["fit"] for epoch in run.history["prior"]] for run in runs)
    assert first[-1] < 0.7 * still[0] and still[-1] == pytest.approx(still[0], rel=0.2)


@pytest.mark.parametrize("seed", [0, 7, 2**31 - 1, 2**32 - 1])
def test_the_hosts_keys_are_jaxs(seed):
    expected = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), 5), 2**31 - 1)
    assert key_for(Purpose.CERTIFY, seed, 2**31 - 1) == expected


@pytest.mark.parametrize(
    "optimiser", [optax.adam(0.1), optax.adagrad(0.1), optax.contrib.schedule_free_sgd(0.1)]
)
def test_an_optimisers_first_state_is_its_own(optimiser):
    params = {"w": jax.numpy.arange(3.0), "b": jax.numpy.float32(2)}
    found, expected = mostly_zeros(optimiser.init, params), optimiser.init(params)
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_padding_to_a_larger_set_changes_no_output(monkeypatch):
    monkeypatch.setenv("ESBOUNDS_DEVICE_MEMORY", "8MB")  # several chunks, and several launches
    model, data = BuiltIn((), (5, 8), Classification(3), 2.0), blobs()
    examples, weights = unscaled(data.x, data.y), random_gaussian(model, 0, 0.3)
    tables = (
        Pass(forward.own_draws, model, weights, own, 3, jax.random.key(0)).table()
        for own in (examples, dataclasses.replace(examples, padded_to=5000))
    )
    np.testing.assert_allclose(*tables, atol=1e-5)


@pytest.mark.parametrize(
    ("examples", "shape", "width", "draws"),
    [(344, (14,), 64, 172_000), (3000, (20,), 128, 300_000), (60_000, (28, 28), 512, 300_000)],
)
def test_the_default_network_and_draws_follow_the_datas_shape(examples, shape, width, draws):
    config = with_defaults(esbounds.Config(), Situation(*[examples // 2] * 3, shape, 3))
    assert (config.model.hidden, config.certify.draws) == ((width, width), draws)
