"""What 0.5.0 stored in format 2: a sweep of a rotated run, its export, and a loss's certificate."""

import json
import shutil

import jax
import numpy as np
import pytest
from support import FIXTURES

import esbounds
from esbounds.models.features import FeatureMap
from esbounds.workflows.sweeps.plan import read_plan

FOLDER = FIXTURES / "0.5.0"


def test_they_open_certify_and_predict_as_they_did(tmp_path):
    copy, x = shutil.copytree(FOLDER, tmp_path / "copy"), esbounds.load_data("digits").x_test[:3]
    winner, run = (
        esbounds.verify(copy / "sweep/winner.json"),
        esbounds.load_run(copy / "sweep/runs/001"),
    )
    assert [row.config.train for row in read_plan(copy / "sweep").rows] == [run.config.train]
    again = esbounds.certify(run, seed=winner.seed)
    assert [c.weights_hash for c in again] == [c.weights_hash for c in winner]
    assert [c.bound for c in again] == pytest.approx([c.bound for c in winner], rel=0.02)

    stored = np.array(json.loads((FOLDER / "probabilities.json").read_text()))
    assert run.predict(x, "mean", probabilities=True)[1] == pytest.approx(stored, abs=1e-4)
    drawn = esbounds.load_network(copy / "export").predict(x, seed=0, probabilities=True)[1]
    assert np.array_equal(drawn, run.predict(x, seed=0, probabilities=True)[1])
    assert esbounds.verify(FOLDER / "posterior.json")[0].kl == pytest.approx(12.5)


@pytest.mark.parametrize("name", ["wavelets", "symmetric-wavelets"])
def test_the_wavelet_features_are_those_that_stored_runs_were_trained_on(name):
    image = np.float32(np.sin(np.arange(9 * 11 * 3) ** 2)).reshape(9, 11, 3)
    stored = json.loads((FOLDER / "wavelets.json").read_text())[name]
    assert np.ravel(jax.jit(FeatureMap(name, 4))(image))[::25] == pytest.approx(stored, abs=1e-4)
