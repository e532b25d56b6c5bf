import json
import re
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, SMALL

import esbounds
from esbounds.common.config import given_in

CONTRACT_KEYS = {
    *("id", "method", "form", "predictor", "weights_hash", "loss", "bound", "side", "status"),
    *("assumptions", "delta", "delta_spent", "n", "kl", "draws", "empirical", "inputs"),
}


def set_small(changes=None):
    settings = SMALL | (changes or {})
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


@pytest.fixture
def npz(data, tmp_path):
    np.savez(tmp_path / "blobs.npz", x=data.x, y=data.y)
    return tmp_path / "blobs.npz"


def test_the_demo(cli, tmp_path):
    status, out, err = cli("demo", "--out", tmp_path / "demo")
    saved = esbounds.verify(tmp_path / "demo" / "certifications" / "0001.json")
    bound = saved["stochastic/zero-one/pac-bayes-kl"].bound
    sentence = r"95% confidence, by pac-bayes-kl, the stochastic .* error rate of at most ([\d.]+)%"
    assert status == 0
    assert saved.test_errors["stochastic"] < bound < 0.1
    assert 0 <= float(re.search(sentence, out.replace("\n", " "))[1]) / 100 - bound <= 1e-4
    lines = (err + out).splitlines()
    assert lines.index("How to read the table:") <= 40 and len(lines) <= 60
    assert max(map(len, lines)) <= 100
    committed = given_in(esbounds.load_run(ROOT / "checkpoints" / "digits").config)
    del committed["train.posteriors_tried"]  # it counts the runs that this one replaced
    assert committed.items() <= given_in(esbounds.load_run(tmp_path / "demo").config).items()


def test_train_certify_verify(cli, npz, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.toml").write_text("[train]\nepochs = 50\n[certify]\ndelta = 0.01")
    status, _, err = cli(
        "train",
        "--data",
        npz.name,
        "--out",
        "a/run",
        "--config",
        "c.toml",
        *set_small(),
        "--epochs",
        2,
    )
    assert status == 0
    assert re.search(r"posterior 2/2  fit [\d.]+  KL [\d.]+  bound [\d.]+", err)
    monkeypatch.chdir(tmp_path / "a")
    status, out, _ = cli("certify", "run", "--json")
    document = json.loads(out)
    assert (status, document["format"], document["test_errors"]) == (0, 2, None)
    assert all(c.keys() >= CONTRACT_KEYS and c["delta"] == 0.01 for c in document["certificates"])
    (tmp_path / "c.json").write_text(out)
    assert cli("verify", tmp_path / "c.json").status == 0
    (tmp_path / "c.json").write_text(out.replace('"delta": 0.01', '"delta": 0.001'))
    assert cli("verify", tmp_path / "c.json")[:2] == (1, "")
    assert "certified 2 times" in cli("certify", "run").out
    for asked in (["--all"], ["--methods", "catoni,pac-bayes-kl"]):
        out = cli("certify", "run", *asked).out
        assert "catoni" in out and "Bounded cross-entropy" in out


def test_methods_that_the_config_names_are_all_shown(cli, npz, tmp_path):
    named = set_small({"certify.methods": ["catoni", "pac-bayes-kl"]})
    assert cli("train", "--data", npz, "--out", tmp_path / "run", *named).status == 0
    assert cli("certify", tmp_path / "run").out.count("  catoni") == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --data nothing --out new", "does not exist"),
        ("train --data mnist --out new", "ESBOUNDS_DATA"),
        ("train --data digits --out new --set train.epoch=1", "did you mean"),
        ("train --data digits --out new --set train.epochs", "KEY=VALUE"),
        ("train --data digits --out new --objective kl", "train.objective"),
        ("train --data digits --out new --config absent.toml", "cannot read"),
        ("train --data digits --out copy/run.json/below", "run.json is a file"),
        ("train --data digits --out new --set model.radius=1e200", "model.radius"),
        ("train --data digits --out new --set model.hidden=[1000000000000,8]", "out of memory"),
        (
            "train --data digits --out new --prior-fraction 0 --set certify.methods=['hold-out']",
            "needs a learnt prior",
        ),
        ("demo --out copy", "already holds a run"),
        ("certify absent", "not a run folder"),
        ("certify copy --data digits", "not the data"),
        ("certify copy --delta 1", "delta"),
        ("verify copy", "cannot read"),
    ],
)
def test_bad_input_exits_2_with_one_message(cli, run, monkeypatch, arguments, message):
    monkeypatch.chdir(run.path.parent)
    status, out, err = cli(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]
    assert not (run.path.parent / "new").exists()


def test_divergence_exits_1_with_a_message(cli, npz, tmp_path):
    arguments = ["--data", npz, "--out", tmp_path / "run"]
    status, _, err = cli("train", *set_small({"train.learning_rate": 1e9}), *arguments)
    assert status == 1
    assert "last good checkpoint" in err


def test_importing_is_light_and_changes_no_jax_setting():
    script = """
import sys, esbounds, esbounds.cli
esbounds.verify, esbounds.bounds
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
assert all(getattr(esbounds, name) for name in esbounds.__all__)
assert callable(esbounds.certify) and callable(esbounds.train)
assert {name: jax.config.values[name] for name in before} == before
assert not {"tensorflow_datasets", "matplotlib", "sklearn"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
