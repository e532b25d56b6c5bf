import math

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from support import same_trees, small_config

import esbounds
from esbounds import Dataset, InputError, TrainingDiverged
from esbounds.bounds.envelope import CrossEntropyEnvelope
from esbounds.bounds.grids import y_grid
from esbounds.training import loop
from esbounds.training.objectives import OBJECTIVES, Problem

LOSSES = np.array([0.1, 0.2, 0.05, 3.0, 14.0], "f4")
PROBLEM = Problem(n=5000, delta=0.05, settings=esbounds.Config().certify)


def objective(name, losses=LOSSES):
    found = OBJECTIVES[name](
        PROBLEM, jnp.asarray(losses), jnp.float32(40), CrossEntropyEnvelope(10, 12.0, 1.0)
    )
    return float(found[1])


def test_the_default_objective_is_corollary_1_in_its_certified_form():
    n, clip, square = 5000, math.log(10) + 12 + 3, float(np.mean(LOSSES**2))
    population = clip**2 * oracle.pac_bayes_kl(square / clip**2, 40, n, 0.05 * 0.1 / 24)
    radius = oracle.radius((square + population) / n, 40, 0.05 * 0.65, y_grid(n, 4), "tight")
    expected = float(LOSSES.mean()) + radius
    assert objective(esbounds.Config().train.objective) == pytest.approx(expected, rel=1e-5)


def test_the_other_objectives_are_their_bounds_on_the_bounded_cross_entropy():
    bounded = np.minimum(LOSSES.astype(float) / math.log(1e5), 1)
    mean, square = bounded.mean(), np.mean(bounded**2)
    expected = oracle.pac_bayes_kl(mean, 40, 5000, 0.05 * 0.75)
    assert objective("pac-bayes-kl") == pytest.approx(expected, rel=1e-5)
    proxy = (square + oracle.pac_bayes_kl(square, 40, 5000, 0.02)) / 5000
    expected = mean + oracle.radius(proxy, 40, 0.02, y_grid(5000, 4), "tight")
    assert objective("theorem-5") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_an_objective_does_not_depend_on_the_batch_size(name):
    assert objective(name, np.tile(LOSSES, 30)) == pytest.approx(objective(name), rel=1e-5)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_each_objective_learns_from_a_data_free_prior(data, tmp_path, name):
    settings = {
        "prior.fraction": 0,
        "prior.scale": 0.3,
        "train.epochs": 25,
        "train.objective": name,
    }
    standard = Dataset((data.x - 3) / [1, 10, 0.1, 5, 1], data.y)
    compiled = loop.step._cache_size()
    run = esbounds.train(standard, small_config(settings), out=tmp_path / "run")
    first, *_, last = run.history["posterior"]
    assert last["bound"] < 0.85 * first["bound"]
    assert last["fit"] < last["bound"]
    assert last["kl"] > 1
    assert loop.step._cache_size() == compiled + 1


def test_a_learnt_prior_never_reads_the_certification_part(trained, data, tmp_path):
    rows = trained._split.certification
    x, y = data.x.copy(), data.y.copy()
    x[rows], y[rows] = 7 * x[rows] - 100, (y[rows] + 1) % 3
    other = esbounds.train(Dataset(x, y), small_config(), out=tmp_path / "run")
    assert same_trees((other.prior, other._scaling), (trained.prior, trained._scaling))
    assert not same_trees(other.posterior, trained.posterior)


def test_a_data_free_prior_reads_nothing(data, tmp_path):
    config = small_config({"prior.fraction": 0, "train.epochs": 0})
    one = esbounds.train(data, config, out=tmp_path / "one")
    two = esbounds.train(Dataset(5 * data.x + 1, data.y[::-1]), config, out=tmp_path / "two")
    assert same_trees((one.prior, one._scaling), (two.prior, two._scaling))


def test_the_training_seed_does_not_move_the_split(trained, data, tmp_path):
    other = esbounds.train(data, small_config({"train.seed": 1}), out=tmp_path / "run")
    assert same_trees(other._split, trained._split)
    assert not same_trees(other.prior, trained.prior)


def test_a_borrowed_prior_brings_its_split_and_its_debts(trained, data, tmp_path):
    settings = {"data.split_seed": 5, "prior.priors_tried": 3, "prior.fraction": 0.25}
    lender = esbounds.train(data, small_config(settings), out=tmp_path / "lender")
    config = esbounds.Config(train={"epochs": 0, "seed": 9})
    run = esbounds.train(data, config, out=tmp_path / "run", prior_from=lender.path)
    assert same_trees((run.prior, run._scaling), (lender.prior, lender._scaling))
    np.testing.assert_array_equal(run._unseen_rows(), lender._split.certification)
    assert run.config.prior.priors_tried == 3
    for other_data, other_config, message in [
        (data, esbounds.Config(prior={"fraction": 0}), "prior.fraction = 0.25"),
        (data, esbounds.Config(data={"split_seed": 0}), "data.split_seed = 5"),
        (Dataset(data.x[::-1], data.y[::-1]), config, "not the data"),
    ]:
        with pytest.raises(InputError, match=message):
            esbounds.train(other_data, other_config, out=tmp_path / "bad", prior_from=lender.path)
    with pytest.raises(InputError, match="does not have the prior"):
        esbounds.train(data, out=run.path, prior_from=trained.path, resume=True)


def test_divergence_keeps_the_last_good_epoch(data, tmp_path, monkeypatch):
    real_step, good = loop.step, {}

    def failing_in_epoch_3(stage, state, start, batch, key, index):
        if stage.name == "posterior" and index >= 2 * stage.steps_per_epoch:
            good.setdefault("weights", stage.weights(state.params, start))
            batch = (batch[0] * np.nan, batch[1])
        return real_step(stage, state, start, batch, key, index)

    monkeypatch.setattr(loop, "step", failing_in_epoch_3)
    with pytest.raises(TrainingDiverged, match="non-finite in epoch 3"):
        esbounds.train(data, small_config(), out=tmp_path / "run")
    run = esbounds.load_run(tmp_path / "run")
    assert (run.status, len(run.history["posterior"])) == ("diverged", 2)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), run.posterior, good["weights"]
    )
    assert esbounds.certify(run, data).run.training == "diverged"


@pytest.mark.parametrize("table", ["prior", "train"])
def test_a_last_update_that_blows_up_is_not_saved(data, tmp_path, table):
    one_huge_step = {
        f"{table}.{k}": v for k, v in [("learning_rate", 1e30), ("batch_size", 999), ("epochs", 1)]
    }
    with pytest.raises(TrainingDiverged, match=f"{table}.learning_rate"):
        esbounds.train(data, small_config(one_huge_step), out=tmp_path / "run")
    arrays = esbounds.load_run(tmp_path / "run")._arrays
    assert all(np.abs(leaf).max() < 1e3 for leaf in jax.tree.leaves(arrays))


def test_a_cnn_trains_and_certifies(tmp_path):
    data = esbounds.load_data("digits")
    config = small_config({"model.name": "cnn", "model.channels": [8], "prior.scale": 0.01})
    rows = esbounds.certify(esbounds.train(data, config, out=tmp_path / "run"))
    assert rows.test_errors["stochastic"] < rows["stochastic/zero-one/pac-bayes-kl"].bound < 0.25


def test_a_cnn_needs_images(data, tmp_path):
    with pytest.raises(InputError, match="needs images"):
        esbounds.train(data, small_config({"model.name": "cnn"}), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
