import json
import shutil

import jax
import numpy as np
import pytest
from flax import nnx
from orbax.checkpoint import v1 as ocp
from support import FIXTURES, plain_logits, small_config

import esbounds
from esbounds import InputError
from esbounds.runs.networks import weights_hash


def error_rate(logits, y):
    return np.mean(np.asarray(logits).argmax(axis=1) != y)


@pytest.mark.parametrize("predictor", ["margin-head", "single-draw", "prior-mean"])
def test_the_exported_network_makes_the_certified_errors(run, data, tmp_path, predictor):
    certified = [c for c in esbounds.certify(run, data, delta=0.01) if c.predictor == predictor]
    returned = esbounds.export(run, tmp_path / "net", predictor=predictor)
    assert esbounds.verify(tmp_path / "net" / "certificates.json") == returned
    assert returned.certificates == certified

    x, y = data.x[run.split.certification], data.y[run.split.certification]
    module = esbounds.load_network(tmp_path / "net")
    params = nnx.to_pure_dict(nnx.state(module.network, nnx.Param))
    assert {(c.empirical, c.weights_hash) for c in certified} == {
        (error_rate(nnx.jit(lambda m: m(x))(module), y), weights_hash(params))
    }

    # With Orbax and NumPy alone.
    state = jax.device_get(ocp.load(tmp_path / "net" / "checkpoint"))
    logits = plain_logits(state["network"], (x - state["shift"]) / state["divisor"], 3.0)
    assert error_rate(logits, y) == certified[0].empirical


def test_the_command_certifies_first_if_it_must(run, data, cli, tmp_path):
    np.savez(tmp_path / "d.npz", x=data.x, y=data.y)
    status, out, _ = cli("export", run.path, "--out", tmp_path / "a", "--data", tmp_path / "d.npz")
    assert (status, "Saved prior-mean" in out) == (0, True)
    esbounds.certify(run, data, methods="catoni", priors_tried=5)
    assert esbounds.export(run, tmp_path / "b", data)[0].inputs["priors_tried"] == 5


def test_nothing_is_overwritten_and_no_other_predictor_is_exported(run, data, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    for out in (tmp_path / "mine", tmp_path / "mine" / "notes.txt", run.path):
        with pytest.raises(InputError, match="already exists"):
            esbounds.export(run, out, data)
    for predictor in ("clipped", "mean"):
        with pytest.raises(InputError, match="predictor must be"):
            esbounds.export(run, tmp_path / "net", data, predictor=predictor)
    assert not (tmp_path / "net").exists()


def test_a_certificate_of_other_weights_is_not_exported(run, data, tmp_path):
    saved = esbounds.certify(run, data)
    path = run.path / "certifications" / "0001.json"
    identity = saved["prior-mean/zero-one/hold-out"].weights_hash
    path.write_text(path.read_text().replace(identity, "0" * 64))
    with pytest.raises(InputError, match="not the one that was certified"):
        esbounds.export(run, tmp_path / "net")


def test_a_stored_export_makes_its_stored_errors():
    folder, digits = FIXTURES / "export-format-1", esbounds.load_data("digits")
    rows = json.loads((FIXTURES / "linear-format-1" / "split.json").read_text())["certification"]
    logits = esbounds.load_network(folder)(digits.x[rows])
    saved = esbounds.verify(folder / "certificates.json")
    assert error_rate(logits, np.isin(digits.y[rows], [0, 6, 8])) == saved[0].empirical


def test_a_damaged_export_is_refused(tmp_path):
    folder = shutil.copytree(FIXTURES / "export-format-1", tmp_path / "net")
    with pytest.raises(InputError, match="batch of shape"):
        esbounds.load_network(folder)(np.zeros((8, 8)))
    largest = max((folder / "checkpoint").rglob("*/d/*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"does not match its recorded hash.*export it again"):
        esbounds.load_network(folder)
    description = folder / "network.json"
    description.write_text(description.read_text().replace('"cell": 4', '"cell": 3'))
    with pytest.raises(InputError, match="checksum"):
        esbounds.load_network(folder)
    with pytest.raises(InputError, match="not an exported network"):
        esbounds.load_network(tmp_path)


@pytest.mark.parametrize(
    ("settings", "default"),
    [
        ({}, "prior-mean"),
        ({"prior.fraction": 0}, "single-draw"),
        ({"prior.fraction": 0, "model.hidden": []}, "margin-head"),
    ],
)
def test_the_default_is_the_tightest_fixed_network_here(settings, default, data, tmp_path):
    head = {"head.objective": "margin-gaussian", "train.epochs": 20, "prior.scale": 0.3}
    standard = esbounds.Dataset((data.x - 3) / [1, 10, 0.1, 5, 1], data.y, classes=3)
    run = esbounds.train(standard, small_config(head | settings), out=tmp_path / "run")
    fixed = ("prior-mean", "single-draw", "margin-head")
    rivals = [c for c in esbounds.certify(run, standard) if c.predictor in fixed]
    assert esbounds.export(run, tmp_path / "net")[0].predictor == default
    assert min(rivals, key=lambda c: c.bound).predictor == default
