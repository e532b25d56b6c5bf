"""What 0.4.0 added to format 1: a sweep, a table with gaps, and a stochastic export."""

import json
import shutil

import numpy as np
import pytest
from support import FIXTURES

import esbounds


def test_they_open_certify_and_predict_as_they_did(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "0.4.0", tmp_path / "copy"))
    winner, run = esbounds.verify("sweep/winner.json"), esbounds.load_run("sweep/runs/001")
    data, config = (
        esbounds.load_data("gaps.csv", target="kind"),
        esbounds.Config.from_toml("base.toml"),
    )
    assert esbounds.sweep(data, config, out="sweep", grid={"prior.scale": [0.01]}) == winner
    again = esbounds.certify(run, seed=winner.seed)
    assert [c.bound for c in again] == pytest.approx([c.bound for c in winner], abs=0.005)

    stored = np.array(json.loads((FIXTURES / "0.4.0" / "probabilities.json").read_text()))
    labels, chances = run.predict("gaps.csv", "mean", probabilities=True)
    assert chances[:, 1] == pytest.approx(stored, abs=1e-4)
    assert np.array_equal(labels, np.where(stored > 0.5, 1, -1))
    drawn = esbounds.load_network("export").predict("gaps.csv", seed=0, probabilities=True)[1]
    assert np.array_equal(drawn, run.predict("gaps.csv", seed=0, probabilities=True)[1])


def test_a_policy_on_a_table_with_words_certifies_and_acts_as_it_did(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "0.4.0", tmp_path / "copy"))
    stored, run = esbounds.verify("policy/certifications/0001.json"), esbounds.load_run("policy")
    expected = np.array(json.loads((FIXTURES / "0.4.0" / "policy-probabilities.json").read_text()))
    assert run.predict("log.csv", "mean", probabilities=True)[1][:20] == pytest.approx(
        expected, abs=1e-5
    )
    again = esbounds.certify(run, repeats="independent")
    assert again[0].empirical == pytest.approx(stored[again[0].id].empirical, abs=0.01)
