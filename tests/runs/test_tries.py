"""Training over a certified run with another prior is a try, and esbounds counts it."""

import jax.numpy as jnp
import optax
import pytest
from logs import write_csv
from own_models import linear, linear_weights
from support import blobs, small_config

import esbounds

QUICK = {"prior.epochs": 1, "train.epochs": 1, "certify.methods": ["pac-bayes-kl"]}
ONCE, TWICE, THRICE = (1, "certified"), (2, "conditional"), (3, "conditional")


@pytest.fixture
def train(data, tmp_path):
    def over_the_last(changes=None, data=data, **own):
        config = small_config(QUICK | (changes or {}))
        if "model" in own:
            config = config.with_values({"model.hidden": None})
        return esbounds.train(data, config, out=tmp_path / "run", overwrite=True, **own)

    return over_the_last


@pytest.fixture
def paid(train, data):
    def after_training(changes=None, data=data, **own):
        c = esbounds.certify(train(changes, data, **own), data)[0]
        return c.inputs["priors_tried"], c.status

    return after_training


def test_each_other_prior_counts_once(paid):
    assert paid() == paid({"train.epochs": 2, "certify.delta": 0.01}) == ONCE
    assert paid({"prior.scale": 0.02}) == paid() == TWICE
    assert paid({"train.seed": 1}) == THRICE


def test_a_run_that_was_never_certified_is_no_try_and_forgets_none(train, paid):
    train({"prior.scale": 0.02})
    assert paid() == ONCE
    train({"prior.scale": 0.02})
    assert paid({"train.seed": 1}) == TWICE


def test_the_same_settings_are_the_same_prior_whatever_bits_they_train_to(train, paid, monkeypatch):
    assert paid() == ONCE
    before = train().components["prior"].sha256
    assert paid() == ONCE
    adamw = optax.adamw
    monkeypatch.setattr(
        optax, "adamw", lambda *a, **k: optax.chain(adamw(*a, **k), optax.scale(0.9))
    )
    assert train({"train.checkpoint_seconds": 3}).components["prior"].sha256 != before
    assert paid({"train.checkpoint_seconds": 3}) == ONCE


def test_a_declared_list_covers_its_priors_and_a_declared_count_is_kept(train, paid, data):
    listed = {"prior.priors_tried": 2}
    assert paid(listed) == paid(listed | {"prior.scale": 0.02}) == (2, "certified")
    assert paid(listed | {"train.seed": 1}) == THRICE
    esbounds.certify(train(), data, priors_tried=100)
    assert paid({"train.seed": 2}) == (101, "conditional")


def test_an_optimiser_or_a_loss_that_trains_the_prior_is_one_of_its_settings(paid):
    def loss(margin):
        return {"loss": lambda z, y: jnp.maximum(margin - z[y], 0), "loss_bound": 5}

    assert paid() == paid(optimiser={"posterior": optax.sgd(0.01)}) == ONCE
    assert paid(optimiser=optax.adam(0.01)) == paid(optimiser=optax.adam(0.01)) == TWICE
    assert paid(optimiser=optax.adam(0.02)) == THRICE
    assert [paid(**loss(margin))[0] for margin in (1, 1, 2)] == [4, 4, 5]


def test_so_is_a_models_code(paid):
    def model(gain):
        return esbounds.OwnModel(lambda w, x: gain * linear(w, x), linear_weights)

    data_free = {"prior.fraction": 0, "data.classes": 3}
    assert [paid(data_free, model=model(gain)) for gain in (1, 1, 2)] == [ONCE, ONCE, TWICE]


def test_so_are_the_columns_that_are_read(paid, data, tmp_path):
    path = write_csv(tmp_path / "table.csv", {"x": data.x, "y": data.y})
    assert paid(data=esbounds.load_data(path, target="y")) == ONCE
    assert paid(data=esbounds.load_data(path, target="y", ignore=["x_4"])) == TWICE


def test_so_are_features_that_were_made_in_python_but_fresh_examples_start_anew(paid, data):
    assert paid() == ONCE
    assert paid(data=esbounds.Dataset(2 * data.x, data.y)) == TWICE
    assert paid(data=blobs(seed=1)) == ONCE


def test_a_damaged_last_certification_does_not_lose_what_it_declared(train, data):
    run = train()
    esbounds.certify(run, data, priors_tried=50)
    (run.path / "certifications" / "0001.json").write_text("{")
    with pytest.raises(esbounds.InputError, match="declare them again"):
        esbounds.certify(run, data)
    esbounds.certify(run, data, priors_tried=50)
    assert esbounds.certify(run, data)[0].inputs["priors_tried"] == 50
