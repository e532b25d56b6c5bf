"""Lemma 6's mixture, and a prior scale that is chosen from a grid."""

import json

import jax
import numpy as np
import pytest
from row_oracle import assert_agrees
from support import blobs, same_trees, small_config

import esbounds
from esbounds import Dataset, TrainingDiverged, VerificationFailed
from esbounds.core.gaussian import Gaussian
from esbounds.training.networks.mixture import moments_of_mixture

SCALES = [0.0125, 0.025, 0.05, 0.1, 0.2, 0.4]
EVERYTHING = {
    "prior.epochs": 2,
    "prior.resamples": 3,
    "prior.resample_epochs": 2,
    "prior.scale_grid": SCALES,
    "train.checkpoint_seconds": 0,
    "head.objective": "margin-gaussian",
    "head.epochs": 3,
}


@pytest.fixture(scope="module")
def mixed(data, tmp_path_factory):
    return esbounds.train(data, small_config(EVERYTHING), out=tmp_path_factory.mktemp("m") / "run")


def test_the_gaussian_has_the_mixtures_mean_and_variance():
    parts = [
        Gaussian(np.array([m]), np.array([s])) for m, s in ((0.0, 1.0), (3.0, 0.1), (-1.0, 2.0))
    ]
    rng = np.random.default_rng(0)
    drawn = np.concatenate([rng.normal(*part, 200_000) for part in parts])
    assert np.ravel(moments_of_mixture(parts)) == pytest.approx(
        [drawn.mean(), drawn.std()], rel=0.01
    )


def test_the_mixture_reads_neither_the_certification_part_nor_the_posteriors_settings(
    mixed, data, tmp_path
):
    rows, x, y = mixed.split.certification, data.x.copy(), data.y.copy()
    x[rows], y[rows] = -x[rows], (y[rows] + 1) % 3
    changes = {"train.epochs": 0, "train.objective": "catoni", "head.objective": "none"}
    other = esbounds.train(Dataset(x, y), small_config(EVERYTHING | changes), out=tmp_path / "run")
    assert same_trees(other.prior, mixed.prior)
    assert len({fit["fit"] for fit in mixed.history["resample"]}) == 3
    assert np.ptp(mixed.prior.scale["head"]["kernel"]) > 1e-3


def test_a_borrowed_mixture_is_not_mixed_again(mixed, data, tmp_path):
    config = esbounds.Config(train={"epochs": 0}, head={"objective": "none"})
    borrower = esbounds.train(data, config, out=tmp_path / "run", prior_from=mixed.path)
    assert same_trees(borrower.prior, mixed.prior)


@pytest.mark.parametrize(
    ("stage", "epoch"), [("resample", 1), ("posterior", 2), ("head", 1), ("head", 3)]
)
def test_a_run_stopped_in_any_stage_resumes_to_the_same_end(mixed, data, tmp_path, stage, epoch):
    def stop(progress):
        if (progress.stage, progress.epoch) == (stage, epoch):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        esbounds.train(data, small_config(EVERYTHING), out=tmp_path / "run", on_progress=stop)
    resumed = esbounds.train(data, out=tmp_path / "run", resume=True)
    assert same_trees(resumed._arrays, mixed._arrays)
    assert resumed.history == mixed.history


def test_a_user_who_has_turned_on_float64_gets_a_run_that_opens_without_it(data, tmp_path):
    with jax.enable_x64(True):
        config = small_config(EVERYTHING | {"prior.resamples": 0})
        run = esbounds.train(data, config, out=tmp_path / "run")
    assert {a.dtype for name in ("posterior", "head") for a in run._arrays[name].values()} == {
        np.dtype("f4")
    }
    assert not esbounds.certify(run, data)["margin-head/zero-one/margin-gaussian"].vacuous


def test_a_resample_that_diverges_names_its_setting(data, tmp_path):
    settings = EVERYTHING | {"prior.resample_learning_rate": 1e9}
    with pytest.raises(TrainingDiverged, match=r"prior\.resample_learning_rate"):
        esbounds.train(data, small_config(settings), out=tmp_path / "run")
    assert esbounds.load_run(tmp_path / "run").status == "diverged"


def test_the_scale_with_the_least_kl_is_chosen_and_every_row_that_uses_it_pays(
    mixed, data, tmp_path
):
    def kl(scale):
        def terms(mean, sigma, mean0, sigma0):
            sigma0 = sigma0 * scale / 0.05
            return np.sum(
                np.log(sigma0 / sigma) + (sigma**2 + (mean - mean0) ** 2) / (2 * sigma0**2) - 0.5
            )

        laws = *mixed.posterior.in_float64(), *mixed.prior.in_float64()
        return sum(jax.tree.leaves(jax.tree.map(terms, *laws)))

    rows = esbounds.certify(mixed, data)
    best = min(SCALES, key=kl)
    assert rows[0].kl == pytest.approx(kl(best))
    in_training = mixed.history["posterior"][-1]["kl"] - np.log(len(SCALES))
    assert rows[0].kl == pytest.approx(in_training, rel=0.1)
    for c in rows:
        uses_it = c.predictor in ("stochastic", "smoothed", "majority-vote", "single-draw")
        assert c.inputs.get("prior_scales") == ([best] if uses_it else None)
        assert ("one of 6" in c.assumptions[1]) == uses_it
        assert_agrees(c)

    document = json.loads(rows.to_json())
    document["certificates"][0]["inputs"]["prior_scales"] = [0.3]
    (tmp_path / "c.json").write_text(json.dumps(document))
    with pytest.raises(VerificationFailed, match="not in prior_scale_grid"):
        esbounds.verify(tmp_path / "c.json")


def test_training_leaves_a_bad_scale_for_a_better_one_of_the_grid(tmp_path):
    data = blobs(4000)
    standard = Dataset((data.x - 3) / [1, 10, 0.1, 5, 1], data.y, classes=3)
    settings = {"prior.fraction": 0, "prior.scale": 0.0125, "train.epochs": 10}
    runs = [
        esbounds.train(standard, small_config(settings | grid), out=tmp_path / str(len(grid)))
        for grid in ({}, {"prior.scale_grid": SCALES})
    ]
    fixed, chosen = (esbounds.certify(run, standard, methods="efron-stein")[0] for run in runs)
    assert chosen.inputs["prior_scales"][0] > 0.0125
    assert chosen.bound < fixed.bound
