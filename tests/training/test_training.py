import jax
import numpy as np
import pytest
from support import same_trees, small_config

import esbounds
from esbounds import Dataset, InputError, TrainingDiverged
from esbounds.training import loop


def test_a_learnt_prior_never_reads_the_certification_part(trained, data, tmp_path):
    rows = trained.split.certification
    x, y = data.x.copy(), data.y.copy()
    x[rows], y[rows] = 7 * x[rows] - 100, (y[rows] + 1) % 3
    other = esbounds.train(Dataset(x, y), small_config(), out=tmp_path / "run")
    assert same_trees((other.prior, other.scaling), (trained.prior, trained.scaling))
    assert not same_trees(other.posterior, trained.posterior)


def test_a_data_free_prior_reads_nothing(data, tmp_path):
    config = small_config({"prior.fraction": 0, "train.epochs": 0})
    one = esbounds.train(data, config, out=tmp_path / "one")
    two = esbounds.train(Dataset(5 * data.x + 1, data.y[::-1]), config, out=tmp_path / "two")
    assert same_trees((one.prior, one.scaling), (two.prior, two.scaling))


def test_the_training_seed_does_not_move_the_split(trained, data, tmp_path):
    other = esbounds.train(data, small_config({"train.seed": 1}), out=tmp_path / "run")
    assert same_trees(other.split, trained.split)
    assert not same_trees(other.prior, trained.prior)


def test_a_borrowed_prior_brings_its_split_and_its_debts(trained, data, tmp_path):
    settings = {"data.split_seed": 5, "prior.priors_tried": 3, "prior.fraction": 0.25}
    lender = esbounds.train(data, small_config(settings), out=tmp_path / "lender")
    config = esbounds.Config(train={"epochs": 0, "seed": 9})
    run = esbounds.train(data, config, out=tmp_path / "run", prior_from=lender.path)
    assert same_trees((run.prior, run.scaling), (lender.prior, lender.scaling))
    np.testing.assert_array_equal(run.unseen_rows(), lender.split.certification)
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
    real_steps, good = loop.steps, {}

    def failing_in_epoch_3(stage, layout, rates, state, start, key, stored, batches, span):
        if stage.name == "posterior" and span[2] >= 2 * stage.steps_per_epoch:
            good.setdefault("weights", stage.result(state, start))
            stored = stored._replace(x=stored.x * np.nan)
        return real_steps(stage, layout, rates, state, start, key, stored, batches, span)

    monkeypatch.setattr(loop, "steps", failing_in_epoch_3)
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
