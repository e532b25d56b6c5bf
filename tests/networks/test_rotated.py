"""Runs with a rotated posterior, or with a prior scale for each group of weights."""

import json
import math

import jax
import numpy as np
import oracle
import pytest
from flax import nnx
from row_oracle import assert_agrees
from support import same_trees, small_config

import esbounds
from esbounds import Dataset, InputError, VerificationFailed

GRID, RNG = [0.1, 0.3, 1.0, 3.0], np.random.default_rng(0)
ROTATED = {
    "prior.fraction": 0,
    "prior.scale": 0.3,
    "prior.scale_grid": GRID,
    "prior.scale_groups": "layers",
    "train.posterior": "rotated",
    "train.objective": "pac-bayes-kl",
    "train.learning_rate": 0.05,
    "train.checkpoint_seconds": 0,
    "model.name": "cnn",
    "model.channels": [3],
    "model.hidden": [8],
    "train.epochs": 16,
    "train.loss": "zero-one",
    "certify.draws": 30_000,
    "certify.methods": ["efron-stein", "pac-bayes-kl", "betting", "single-draw"],
}
Y = RNG.integers(2, size=1500)
# Every pixel shares its image's brightness, which tells nothing.
X = np.float32(RNG.normal(size=(1500, 1, 1)) + 0.2 * RNG.normal(size=(1500, 4, 4)))
X[:, 0] += Y[:, None]
DATA = Dataset(X, Y, classes=2)
ERROR = "stochastic/zero-one/pac-bayes-kl"


@pytest.fixture(scope="module")
def rotated(tmp_path_factory):
    run = esbounds.train(DATA, small_config(ROTATED), out=tmp_path_factory.mktemp("r") / "run")
    return run, esbounds.certify(run, DATA)


def dense_kl(mean, scale, mean0, sigma):
    """Of one array, from the covariance matrix of each of its columns."""
    shifts = np.float64(mean - mean0).reshape(-1, mean.shape[-1])
    basis, spread = np.eye(1), scale
    if hasattr(scale, "basis"):
        basis, spread = np.float64(scale.basis), scale.scale
    columns = [
        basis * s**2 @ basis.T / sigma**2 for s in np.float64(spread).reshape(len(basis), -1).T
    ]
    rest = sum(np.trace(c) - len(c) - np.linalg.slogdet(c)[1] for c in columns)
    return (np.sum(shifts**2) / sigma**2 + rest) / 2


def test_each_array_takes_its_best_scale_and_every_row_pays_for_all_of_them(rotated):
    run, found = rotated
    assert len(run.posterior.rotations) == 3
    arrays = zip(run.posterior.arrays(), jax.tree.leaves(run.prior.mean), strict=True)
    kls = np.array([[dense_kl(*own[1:], mean0, s) for s in GRID] for own, mean0 in arrays])
    assert found[ERROR].kl == pytest.approx(kls.min(axis=1).sum(), rel=1e-5)
    for c in found:
        assert c.inputs["prior_scales"] == [GRID[i] for i in kls.argmin(axis=1)]
        assert_agrees(c)
    paid = found[ERROR].kl + 6 * math.log(4)
    assert run.history["posterior"][-1]["kl"] == pytest.approx(paid, rel=0.1)


def test_verify_refuses_groups_that_were_not_paid_for(rotated, tmp_path):
    document = json.loads(rotated[1].to_json())
    for c in document["certificates"]:
        c["inputs"]["prior_scales"] += [1.0]
    (tmp_path / "c.json").write_text(json.dumps(document))
    with pytest.raises(VerificationFailed, match="is under"):
        esbounds.verify(tmp_path / "c.json")


def test_certify_predict_and_export_all_have_the_law_of_real_weights(rotated, tmp_path):
    (run, found), x, y = rotated, X.repeat(20, axis=0), Y.repeat(20)
    drawn = oracle.draw_weights(run.posterior.in_float64(), len(y), np.random.default_rng(0))
    risk = np.mean(oracle.logits(drawn, x, 3.0).argmax(axis=1) != y)
    esbounds.export(run, tmp_path / "net", predictor="stochastic")
    predicted = esbounds.load_network(tmp_path / "net").predict(x, seed=0)
    assert [found[ERROR].empirical, np.mean(predicted != y)] == pytest.approx([risk] * 2, abs=0.008)
    assert np.array_equal(predicted, run.predict(x, seed=0))
    esbounds.export(run, tmp_path / "one", predictor="single-draw")
    errors = np.mean(esbounds.load_network(tmp_path / "one").predict(X) != Y)
    assert errors == pytest.approx(found["single-draw/zero-one/single-draw"].empirical)


def test_an_interrupted_run_resumes_to_the_same_bits(rotated, tmp_path):
    def interrupt(progress):
        if progress.epoch > 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        esbounds.train(DATA, small_config(ROTATED), out=tmp_path / "run", on_progress=interrupt)
    resumed = esbounds.train(DATA, out=tmp_path / "run", resume=True)
    assert same_trees(resumed.posterior, rotated[0].posterior)


def test_rotation_saves_kl_where_the_inputs_are_correlated(tmp_path):
    data = Dataset(0.1 * X.reshape(-1, 16).repeat(4, axis=1), Y, classes=2)
    linear = {"model.name": "linear", "model.hidden": None, "certify.methods": ["pac-bayes-kl"]}
    found = {}
    for kind in ("factorized", "rotated"):
        config = small_config(ROTATED | linear | {"train.posterior": kind})
        found[kind] = esbounds.certify(esbounds.train(data, config, out=tmp_path / kind), data)[
            ERROR
        ]
    assert found["rotated"].kl < 0.7 * found["factorized"].kl
    assert found["rotated"].bound < 0.8 * found["factorized"].bound


WAVELETS = ROTATED | {
    "model.name": "linear",
    "model.hidden": None,
    "model.features": "symmetric-wavelets",
    "prior.scale_groups": "bands",
    "prior.scale": 3.0,
    "prior.scale_grid": [1.0, 3.0, 9.0, 27.0],
    "prior.initial_gain": 0,
    "train.epochs": 8,
    "certify.methods": ["pac-bayes-kl"],
    "certify.draws": 1000,
}


def test_on_wavelets_the_bound_falls_for_a_texture_and_stays_at_chance_for_random_labels(tmp_path):
    y, x = RNG.integers(2, size=1000), RNG.integers(200, size=(1000, 3, 7), dtype="u1")
    striped = np.where(y[:, None, None], x[:, :1], x[:, :, :1]) + x // 8
    found = {}
    for name, images in ("random", x), ("striped", striped):
        data = Dataset(images, y, classes=2)
        run = esbounds.train(data, small_config(WAVELETS), out=tmp_path / name)
        found[name] = esbounds.certify(run, data)[ERROR]
    assert found["random"].empirical < 0.5 < found["random"].bound
    assert found["striped"].bound < 0.45
    assert len(set(found["striped"].inputs["prior_scales"])) > 1
    assert (found["random"].status, found["random"].inputs["priors_tried"]) == (
        "conditional",
        10**18,
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prior.scale_groups": "bands"}, "needs wavelet features or model.frequencies"),
        (
            {"prior.scale_groups": "bands", "model.frequencies": 2, "model.stochastic": "head"},
            "a stochastic layer that reads them",
        ),
        ({"prior.scale_grid": None}, "needs a prior.scale_grid"),
        ({"prior.fraction": 0.5, "prior.resamples": 2}, "with no prior.resamples"),
        ({"model.name": "mlp", "model.frequencies": 3}, 'are for model.name = "cnn"'),
        ({"model.filters": "wavelets"}, "at least 4 channels"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        esbounds.train(DATA, small_config(ROTATED | changes), out=tmp_path / "run")


def test_a_users_own_model_or_import_is_not_rotated(rotated, tmp_path):
    for key, value in ("train.posterior", "rotated"), ("model.filters", "wavelets"):
        config = esbounds.Config().with_values({key: value})
        with pytest.raises(InputError, match=key):
            esbounds.train(
                Dataset(X[:, 0], Y),
                config,
                model=lambda rngs: nnx.Linear(4, 2, rngs=rngs),
                out=tmp_path,
            )
    options = {"declare": "unseen", "prior_scales": [1], "out": tmp_path}
    with pytest.raises(InputError, match="must have independent weights"):
        esbounds.import_posterior(lambda _, x: x, rotated[0].posterior, None, DATA, **options)
