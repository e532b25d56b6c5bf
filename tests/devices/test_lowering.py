"""Every compiled program, lowered for CUDA and TPU on the branch that they would take."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from logs import policy_config, rounds
from support import ROOT, blobs, small_config

import esbounds
from esbounds.common.devices.layout import Layout
from esbounds.core.measure import losses, passes
from esbounds.models.own import probe
from esbounds.offpolicy import Log, learn
from esbounds.training import loop
from esbounds.workflows.networks import deterministic as gaussian_margin

CERTIFYING = [(passes, "launch"), (losses, "losses_at"), (losses, "partial_sums")]
OTHERS = [
    (loop, "steps"),
    (loop, "_refit"),
    (probe, "_outputs"),
    (probe, "_training_pass"),
    (gaussian_margin, "_rough_risks"),
]
BRIEF = {"prior.epochs": 1, "train.epochs": 1, "certify.draws": 800}


@pytest.fixture
def lowered(monkeypatch):
    """By name, the text of each program that is run, but for those that are kept on the host."""
    texts, seen = {}, set()

    def watch(module, name):
        program = getattr(module, name)

        def watched(*arguments):
            on_host = jax.enable_x64.value and getattr(jax.default_device.value, "platform", "")
            is_inner = any(isinstance(a, jax.core.Tracer) for a in arguments)
            if not (on_host == "cpu" or is_inner):
                traced = getattr(program, "jitted", program).trace(*arguments)
                for platform in ("cuda", "tpu") if id(traced.jaxpr) not in seen else ():
                    text = traced.lower(lowering_platforms=(platform,)).as_text()
                    texts.setdefault(name, []).append(text)
                seen.add(id(traced.jaxpr))
            return program(*arguments)

        monkeypatch.setattr(module, name, watched)

    for module, name in CERTIFYING + OTHERS:
        watch(module, name)
    monkeypatch.setattr(Layout, "platform", "gpu")
    return texts


def assert_fit_for_accelerators(texts, *also):
    assert {"steps", "launch", *also} <= texts.keys()
    for text in (text for own in texts.values() for text in own):
        assert not re.search("f64|callback", text)
    certifying = "\n".join(text for _, name in CERTIFYING for text in texts.get(name, ()))
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", certifying)
    # JAX writes a plain twin, which nothing reads, on the line before each accurate step.
    coarse = re.findall(
        r"(stablehlo\.(?:exponential|log|tanh|rsqrt) %\S+)(?!.*\n.*\1 .*HIGHEST) (.*)", certifying
    )
    assert products
    assert coarse
    assert all(line.count("HIGHEST") == 2 for line in products)
    assert all("HIGHEST" in line for _, line in coarse)


def images():
    rng = np.random.default_rng(0)
    return esbounds.Dataset(rng.integers(256, size=(120, 6, 6), dtype="u1"), np.arange(120) % 3)


def test_a_cnn_with_its_margin_head_and_with_blocks(lowered, tmp_path):
    own = {"model.name": "cnn", "model.channels": [3], "head.objective": "margin-gaussian"}
    run = esbounds.train(images(), small_config(BRIEF | own), out=tmp_path / "run")
    esbounds.certify(run, images())
    esbounds.certify(run, images(), block_size=8, methods="pac-bayes-kl")
    assert_fit_for_accelerators(lowered, "partial_sums", "losses_at", "_rough_risks")


def test_a_rotated_last_layer_on_wavelets(lowered, tmp_path):
    own = {"model.name": "linear", "model.hidden": None, "model.features": "symmetric-wavelets"}
    own |= {"prior.fraction": 0, "prior.scale_grid": [0.1, 1], "prior.scale_groups": "bands"}
    run = esbounds.train(images(), small_config(BRIEF | own), out=tmp_path / "run")
    esbounds.certify(run, images(), methods="pac-bayes-kl")
    assert_fit_for_accelerators(lowered, "_refit")


def test_a_regression_with_a_loss_bound(lowered, tmp_path):
    data = esbounds.Dataset(blobs().x, np.random.default_rng(0).random(400), target_range=(0, 1))
    run = esbounds.train(data, small_config(BRIEF | {"model.hidden": [7]}), out=tmp_path / "run")
    esbounds.certify(run, data, loss="absolute", loss_bound=0.5)
    assert_fit_for_accelerators(lowered)


def test_a_policy(lowered, tmp_path):
    log = Log(**{name: values for name, values in rounds(500).items() if name != "target"})
    run = learn(log, policy_config({"prior.epochs": 1, "train.epochs": 1}), out=tmp_path / "run")
    assert "efron-stein" in {c.method for c in esbounds.certify(run, log, draws=20)}
    assert_fit_for_accelerators(lowered)


def test_a_layers_own_low_precision_is_overridden_with_a_warning(lowered, data, tmp_path, caplog):
    def network(rngs):
        layers = (nnx.Linear(5, size, precision="default", rngs=rngs) for size in (5, 3))
        return nnx.Sequential(next(layers), jax.checkpoint(jnp.tanh), next(layers))

    config = small_config(BRIEF | {"model.hidden": None})
    esbounds.certify(esbounds.train(data, config, out=tmp_path / "run", model=network), data)
    assert_fit_for_accelerators(lowered, "_outputs")
    assert "asks for a lower precision of its own" in caplog.text


def test_a_sweep_of_a_users_network_with_dropout(lowered, data, tmp_path):
    def network(rngs):
        return nnx.Sequential(nnx.Dropout(0.1, rngs=rngs), nnx.Linear(5, 3, rngs=rngs))

    config = small_config(BRIEF | {"model.hidden": None})
    esbounds.sweep(data, config, out=tmp_path / "sweep", seeds=2, model=network, quiet=True)
    assert_fit_for_accelerators(lowered, "_training_pass")


def test_no_program_is_left_out_and_float64_is_switched_on_in_one_place():
    sources = {
        p.relative_to(ROOT / "esbounds"): p.read_text() for p in ROOT.glob("esbounds/**/*.py")
    }
    jitted = {
        n
        for s in sources.values()
        for n in re.findall(r"\n@(?:program|.*jax\.jit).*\ndef (\w+)", s)
    }
    within_others = {
        "_normal",
        "_on_chunk",
        "_bounded_head_layer",
        "kl_inverse",
        "beta_upper_quantile",
    }
    assert jitted - within_others == {name for _, name in CERTIFYING + OTHERS}
    assert [p.name for p, text in sources.items() if "enable_x64(True)" in text] == ["programs.py"]
