"""Convolutions of any shape, networks with no bounded head, and the baseline's way of training."""

import json
import math

import jax
import numpy as np
import oracle
import pytest
from scipy import signal, stats
from support import random_gaussian, small_config

import esbounds
from esbounds import Config, InputError
from esbounds.common.devices.programs import convolutions_in, inner_programs
from esbounds.core.measure import passes
from esbounds.models.building import build_model
from esbounds.models.tasks import Classification
from esbounds.training import loop
from esbounds.training.stages import initial_prior

SHAPE = (17, 14, 2)
CNN = {
    "name": "cnn",
    "channels": [3, 2],
    "kernels": [5, 2],
    "strides": [2, 1],
    "pooled": [False, True],
    "hidden": [],
    "bounded_head": False,
}


def cnn(**changes):
    return build_model(Config(model=CNN | changes).model, SHAPE, Classification(3))


def by_scipy(params, image, padded):
    for depth, stride in enumerate(CNN["strides"]):
        kernel, bias = (params["convolutions"][depth][key] for key in ("kernel", "bias"))
        image = np.pad(image, [(len(kernel) // 2 * padded,) * 2] * 2 + [(0, 0)])
        maps = [signal.correlate(image, k, "valid", "direct") for k in np.moveaxis(kernel, 3, 0)]
        image = np.maximum(np.dstack(maps)[::stride, ::stride] + bias, 0)
    height, width = (side // 2 for side in image.shape[:2])
    h = image[: 2 * height, : 2 * width].reshape(height, 2, width, 2, -1).max(axis=(1, 3))
    return h.ravel() @ params["head"]["kernel"] + params["head"]["bias"]


@pytest.mark.parametrize("padded", [False, True])
def test_the_network_and_its_sampler_convolve_as_scipy_does(padded):
    model, image = cnn(padded=padded), np.random.default_rng(0).normal(size=SHAPE).astype("f4")
    weights, key = random_gaussian(model, 0, 1e-9), jax.random.key(0)
    expected = by_scipy(weights.mean, image, padded)
    np.testing.assert_allclose(model.apply(weights.mean, image[None])[0], expected, 1e-4)
    np.testing.assert_allclose(jax.jit(model.sample)(weights, image, key, key), expected, 1e-4)


def test_a_shape_that_does_not_fit_is_named():
    with pytest.raises(InputError, match=r"model\.strides needs a value for each of the 2"):
        cnn(strides=[1])
    with pytest.raises(InputError, match="at least 15 × 15"):
        cnn(padded=False, kernels=[5, 5])


def test_a_priors_scale_can_follow_each_layers_fan_in():
    config = Config(model=CNN, prior={"scale": 0.7, "scale_by_fan_in": True})
    scales = initial_prior(cnn(), config).scale
    assert scales["convolutions"][0]["kernel"] == pytest.approx(0.7 / math.sqrt(5 * 5 * 2))
    assert scales["convolutions"][1]["bias"] == pytest.approx(0.7 / math.sqrt(2 * 2 * 3))


def test_dropout_keeps_the_mean_and_drops_its_share():
    config = Config(model={"hidden": [1], "bounded_head": False})
    model = build_model(config.model, (1,), Classification(2))
    params = jax.tree.map(np.ones_like, model.init(jax.random.key(0)))
    h = model.under_dropout(params, np.ones((4000, 1)), jax.random.key(0), 0.2)[:, 0] - 1
    assert set(np.round(np.float64(h), 4)) == {0, 2.5}
    assert stats.binomtest(int((h == 0).sum()), 4000, 0.2).pvalue > 1e-3


def test_the_baseline_trains_on_all_examples_counts_the_unseen_and_splits_delta(data, tmp_path):
    settings = {
        "model.bounded_head": False,
        "prior.dropout": 0.2,
        "prior.optimiser": "sgd",
        "prior.weight_decay": 0,
        "train.examples": "all",
        "train.draws": 3,
        "train.objective": "mcallester",
        "certify.delta": 0.035,
        "certify.monte_carlo_share": 2 / 7,
    }
    run = esbounds.train(data, small_config(settings), out=tmp_path / "run")
    last = run.history["posterior"][-1]
    gap = math.sqrt((last["kl"] + math.log(2 * math.sqrt(200) / (0.75 * 0.035))) / 400)
    assert last["bound"] - last["fit"] == pytest.approx(gap, abs=0.005)
    unseen = small_config(settings | {"train.examples": "unseen"})
    other = esbounds.train(data, unseen, out=tmp_path / "other", prior_from=run.path)
    assert other.history["posterior"][-1]["fit"] != last["fit"]

    found = esbounds.certify(run, data, methods="all", two_sided=True)
    assert not {c.loss for c in found if c.predictor == "stochastic"} & {"cross-entropy"}
    row = found["stochastic/zero-one/pac-bayes-kl"]
    assert row.n == 200
    assert row.delta_spent == pytest.approx({"monte-carlo-mean": 0.01, "pac-bayes-kl": 0.025})
    q = oracle.kl_inverse(row.empirical, math.log(1 / 0.01) / row.draws)
    expected = oracle.kl_inverse(q, (row.kl + math.log(2 * math.sqrt(200) / 0.025)) / 200)
    assert row.bound == pytest.approx(float(expected), rel=1e-9)

    file = run.path / "certifications/0001.json"
    assert esbounds.verify(file) == found
    forged = json.loads(file.read_text())
    next(c for c in forged["certificates"] if c["id"] == row.id)["inputs"]["monte_carlo_share"] = (
        0.1
    )
    file.write_text(json.dumps(forged))
    with pytest.raises(esbounds.VerificationFailed):
        esbounds.verify(file)


def test_no_convolution_that_a_cpu_would_crawl_through_is_put_in_a_loop(monkeypatch, tmp_path):
    """The gradient of any, and one in PyTorch's order of axes."""
    programs = []

    def watch(module, name):
        real = getattr(module, name)

        def watched(*arguments):
            programs.append(real.jitted.trace(*arguments).jaxpr)
            return real(*arguments)

        monkeypatch.setattr(module, name, watched)

    def apply(w, x):
        return jax.lax.conv(x, w, (1, 1), "VALID").mean(axis=(2, 3))

    watch(loop, "steps")
    watch(passes, "launch")
    data = esbounds.Dataset(np.random.default_rng(0).normal(size=(40, 1, 4, 4)), np.arange(40) % 2)
    model = esbounds.OwnModel(apply, lambda key: jax.random.normal(key, (2, 1, 3, 3)))
    config = Config(prior={"fraction": 0}, train={"epochs": 1, "batch_size": 20})
    run = esbounds.train(data, config, out=tmp_path / "run", model=model)
    esbounds.certify(run, data, methods=["pac-bayes-kl", "single-draw"], draws=400_000)
    assert sum(any(convolutions_in(program)) for program in programs) > 3
    for program in programs:
        for step in (s for s in program.eqns if s.primitive.name in ("while", "scan")):
            assert not any(any(convolutions_in(inner)) for inner in inner_programs(step))
