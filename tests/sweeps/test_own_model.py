"""Sweeps of a user's network."""

import runpy

import numpy as np
import pytest
from flax import nnx

import esbounds

BOUND = "stochastic/zero-one/pac-bayes-kl"
SETTINGS = {"prior.epochs": 2, "certify.draws": 1000, "certify.methods": ["pac-bayes-kl"]}
GRID = {"train.epochs": [0, 1]}
CODE = """
from flax import nnx

def net(rngs, act=nnx.relu):
    return nnx.Sequential(nnx.Linear(4, 6, rngs=rngs), act, nnx.Linear(6, 2, rngs=rngs))
"""
X = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
DATA = esbounds.Dataset(X, (X[:, 0] > 0).astype(int))


def sweep(out, model, **more):
    config = esbounds.Config().with_values(SETTINGS)
    return esbounds.sweep(DATA, config, out=out, grid=GRID, model=model, quiet=True, **more)


@pytest.fixture
def net(tmp_path):
    (tmp_path / "net.py").write_text(CODE)
    return runpy.run_path(tmp_path / "net.py")["net"]


def test_a_row_is_the_run_that_train_gives_and_resuming_needs_its_model(cli, net, tmp_path):
    np.savez(tmp_path / "data.npz", x=DATA.x, y=DATA.y)
    settings = [word for key, value in SETTINGS.items() for word in ("--set", f"{key}={value!r}")]
    out, grid = tmp_path / "sweep", ("--grid", "train.epochs=0,1", "--seeds", 2)
    given = "--data", tmp_path / "data.npz", "--model", f"{tmp_path / 'net.py'}:net"
    assert cli("sweep", *given, *settings, *grid, "--out", out).status == 0
    winner = esbounds.verify(out / "winner.json")
    assert (winner[BOUND].status, winner[BOUND].inputs["priors_tried"]) == ("certified", 2)

    row = esbounds.load_run(out / "runs" / "004")
    values = {"train.epochs": 1, "train.seed": 1, "prior.priors_tried": 2}
    config = esbounds.Config().with_values(SETTINGS | values)
    alone = esbounds.train(DATA, config, model=net, out=tmp_path / "alone")
    assert row.components["posterior"].sha256 == alone.components["posterior"].sha256

    plan = (out / "sweep.json").read_bytes()
    for other, message in [
        (None, "begun with your own model"),
        (lambda rngs: net(rngs, nnx.tanh), "not the model of the sweep"),
        (esbounds.OwnModel(net, stochastic="layers.2"), "other stochastic parameters"),
        (esbounds.OwnModel(net, bounded_head=True), "another head"),
    ]:
        with pytest.raises(esbounds.InputError, match=message):
            sweep(out, other, seeds=3)
    assert (out / "sweep.json").read_bytes() == plan
    assert sweep(out, net, seeds=2) == winner


def test_a_model_that_holds_weights_needs_a_declaration(net, tmp_path):
    model, out = net(nnx.Rngs(0)), tmp_path / "sweep"
    for declare in None, "initial":
        with pytest.raises(esbounds.InputError, match="declare"):
            sweep(out, model, declare=declare)
    assert not out.exists()
    c = sweep(out, model, declare="unseen")[BOUND]
    assert (c.status, c.n) == ("conditional", len(DATA))
    with pytest.raises(esbounds.InputError, match="other initial weights"):
        sweep(out, net(nnx.Rngs(1)), declare="unseen")
    with pytest.raises(esbounds.InputError, match="declare = 'unseen'"):
        sweep(out, net)


def test_an_edit_that_only_the_priors_training_would_show_is_refused(tmp_path, monkeypatch):
    def net(deviation=1.0, rate=0.5, momentum=0.9):
        start = nnx.initializers.normal(deviation)
        return lambda rngs: nnx.Sequential(
            nnx.Linear(4, 6, kernel_init=start, rngs=rngs),
            nnx.BatchNorm(6, momentum=momentum, rngs=rngs),
            nnx.Dropout(rate, rngs=rngs),
            nnx.Linear(6, 2, rngs=rngs),
        )

    def kill(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("esbounds.workflows.sweeps.sweep.train_row", kill)
    for _ in range(2):  # the same model gets past the check
        with pytest.raises(KeyboardInterrupt):
            sweep(tmp_path, net())
    plan = (tmp_path / "sweep.json").read_bytes()
    for other, more, message in [
        (net(deviation=0.9), {}, "other initial weights"),
        (net(rate=0.4), {}, "another training mode"),
        (net(momentum=0.5), {}, "another training mode"),
        (net(), {"declare": "unseen"}, "declare = None"),
    ]:
        with pytest.raises(esbounds.InputError, match=message):
            sweep(tmp_path, other, seeds=2, **more)
    assert (tmp_path / "sweep.json").read_bytes() == plan
