import math

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from support import random_gaussian, small_config

import esbounds
from esbounds import Dataset, InputError, bounds
from esbounds.bounds.envelope import CrossEntropyEnvelope
from esbounds.common.config.values import ALL_METHODS, DETERMINISTIC
from esbounds.core import losses
from esbounds.models.building import build_model
from esbounds.models.tasks import Classification
from esbounds.training import loop
from esbounds.training.defaults import Situation, with_defaults
from esbounds.training.networks.objectives import training_loss_for

N, KL = 5000, 40.0
NAMES = [name for name in ALL_METHODS if name not in ("best", "hold-out", *DETERMINISTIC)]
ENVELOPE = CrossEntropyEnvelope(10, 12.0, 1.0)
NATS = np.array([0.1, 0.2, 0.05, 3.0, 14.0], "f4")
UNIT = np.array([0.01, 0.02, 0.0, 0.3, 1.0], "f4")


def objective(name, **settings):
    config = esbounds.Config(
        train={"objective": name, **settings}, certify={"y_grid_ratio": 4, "y_grid_end": 1}
    )
    return training_loss_for(config, build_model(config.model, (4,), Classification(10)), N)


def value(chosen, values):
    return float(chosen.estimate(jnp.asarray(values), ENVELOPE).bound(jnp.float32(KL)))


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("efron-stein", "tight"),
        ("efron-stein", "printed"),
        ("pac-bayes-kl", "tight"),
        ("unexpected-bernstein", "tight"),
    ],
)
def test_an_objective_on_the_cross_entropy_is_the_certified_form(name, form):
    expected = bounds.enveloped_loss_bound(
        clipped_risk=NATS.mean(),
        clipped_second_moment=np.mean(NATS**2),
        clip=math.log(10) + 12 + 3,
        clip_choices=24,
        tails=(0, 0),
        kl=KL,
        n=N,
        delta=0.05 * 0.75,
        method=name,
        form=form,
    )
    chosen = objective(name, form=form, loss="cross-entropy")
    assert value(chosen, NATS) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "bound"),
    [
        ("pac-bayes-kl", bounds.pac_bayes_kl),
        ("pac-bayes-kl-any-n", bounds.pac_bayes_kl_any_n),
        ("mcallester", bounds.mcallester),
        ("refined-pinsker", bounds.refined_pinsker),
        ("quadratic", bounds.pac_bayes_quadratic),
        ("lambda", bounds.pac_bayes_lambda),
        ("catoni", bounds.catoni),
    ],
)
def test_a_classical_objective_is_its_bound(name, bound):
    expected = bound(empirical_risk=UNIT.mean(), kl=KL, n=N, delta=0.05 * 0.75)
    assert value(objective(name), UNIT) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("form", ["tight", "printed"])
def test_theorem_5s_objective_is_its_bound(form):
    radius = bounds.bounded_loss_radius(
        empirical_second_moment=np.mean(UNIT**2), kl=KL, n=N, delta=0.05 * 0.8, form=form
    )
    expected = UNIT.mean() + radius
    assert value(objective("theorem-5", form=form), UNIT) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_every_objective_rises_with_each_loss_and_the_kl_at_any_batch_size(name):
    chosen = objective(name)
    assert value(chosen, np.tile(UNIT, 30)) == pytest.approx(value(chosen, UNIT), rel=1e-5)
    slopes = jax.jit(
        jax.grad(lambda values, kl: chosen.estimate(values, ENVELOPE).bound(kl), (0, 1))
    )
    by_loss, by_kl = slopes(UNIT, KL)
    assert (by_loss > 0).all()
    assert by_kl > 0
    assert all(np.isfinite(slope).all() for slope in slopes(0 * UNIT, 0.0))


def test_the_default_losses():
    logits, labels = jnp.array([[0.0, 2.0, 1.0], [0.0, 30.0, 1.0]]), jnp.array([0, 0])
    nats = np.logaddexp.reduce(logits, axis=1)
    np.testing.assert_allclose(objective("efron-stein").losses(logits, labels), nats, rtol=1e-6)
    bounded = [nats[0] / math.log(1e5), 1]
    np.testing.assert_allclose(objective("catoni").losses(logits, labels), bounded, rtol=1e-6)


def test_the_smooth_surrogate_tends_to_the_zero_one_loss():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(200, 4)).astype("f4"), rng.integers(4, size=200)
    cold, warm = (
        objective("catoni", loss="smooth-zero-one", temperature=t).losses(logits, labels)
        for t in (1e-5, 2.0)
    )
    np.testing.assert_allclose(cold, jax.vmap(losses.zero_one)(logits, labels), atol=1e-6)
    odds = np.exp(logits / 2)
    np.testing.assert_allclose(warm, 1 - odds[np.arange(200), labels] / odds.sum(1), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("efron-stein", {"loss": "smooth-zero-one"}, "takes train.loss = cross-entropy"),
        ("theorem-5", {"loss": "cross-entropy"}, "bounded-cross-entropy or smooth-zero-one"),
        ("catoni", {"loss": "squared"}, "not squared"),
        ("catoni", {"form": "printed"}, "has no train.form = printed"),
        ("hold-out", {}, "train.objective should be one of"),
    ],
)
def test_parts_that_do_not_go_together_are_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        objective(name, **settings)


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("efron-stein", None),
        ("theorem-5", None),
        ("pac-bayes-kl", None),
        ("catoni", "smooth-zero-one"),
        ("unexpected-bernstein", "cross-entropy"),
    ],
)
def test_objectives_learn_from_a_data_free_prior(data, tmp_path, name, loss):
    settings = {
        "prior.fraction": 0,
        "prior.scale": 0.3,
        "train.epochs": 25,
        "train.objective": name,
        "train.loss": loss,
    }
    standard = Dataset((data.x - 3) / [1, 10, 0.1, 5, 1], data.y)
    compiled = loop.steps.quick._cache_size()
    run = esbounds.train(standard, small_config(settings), out=tmp_path / "run")
    first, *_, last = run.history["posterior"]
    assert last["bound"] < 0.85 * first["bound"]
    assert last["fit"] < last["bound"]
    assert last["kl"] > 1
    assert loop.steps.quick._cache_size() == compiled + 1


@pytest.mark.parametrize("sampling", ["outputs", "weights"])
@pytest.mark.parametrize("loss", ["cross-entropy", "zero-one"])
def test_each_way_of_sampling_estimates_the_stochastic_networks_risk(sampling, loss):
    settings = {"objective": "catoni", "loss": loss, "sampling": sampling}
    config = esbounds.Config(model={"hidden": [4], "radius": 4}, train=settings)
    model, rng = build_model(config.model, (3,), Classification(3)), np.random.default_rng(0)
    weights, x, y = random_gaussian(model, 0, 0.3), rng.normal(size=(2, 3)), np.array([0, 2])
    chosen = training_loss_for(config, model, N)
    each = jax.vmap(lambda key: chosen.sampled_losses(model, weights, np.float32(x), y, key))
    found = jax.jit(each)(jax.random.split(jax.random.key(0), 20_000)).mean(axis=0)
    for example, label, mean in zip(x, y, found, strict=True):
        z = oracle.logits(
            oracle.draw_weights(weights, 20_000, rng), np.tile(example, (20_000, 1)), 4
        )
        plain = z.argmax(axis=1) != label if loss == "zero-one" else oracle.cross_entropy(z, label)
        assert mean == pytest.approx(plain.mean(), abs=5 * plain.std() / 100)


def test_chances_of_error_have_the_second_moment_of_the_0_1_loss():
    on_chances = value(objective("theorem-5", loss="zero-one"), np.full(4, 0.25, "f4"))
    assert on_chances == pytest.approx(value(objective("theorem-5"), np.float32([1, 0, 0, 0])))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, "weights"), ({"prior.fraction": 0}, "outputs"), ({"model.hidden": [100]}, "outputs")],
)
def test_only_a_wide_network_near_its_prior_shares_a_draw_by_default(changes, expected):
    seen = 0 if "prior.fraction" in changes else 30_000
    config = with_defaults(
        esbounds.Config().with_values(changes), Situation(seen, 30_000, 30_000, (28, 28), 10)
    )
    assert config.train.sampling == expected


def test_a_users_method_trains_as_ours_does_and_is_recorded_as_theirs(data, tmp_path):
    def interrupt(progress):
        raise KeyboardInterrupt

    mine = esbounds.Method(
        "pinsker",
        {"risk": lambda loss: loss},
        {"monte-carlo-risk": 0.25, "main": 0.75},
        lambda risk, kl, n, delta: risk + ((kl + math.log(2 * n**0.5 / delta)) / (2 * n)) ** 0.5,
    )
    config, out = small_config({"prior.fraction": 0, "model.hidden": []}), tmp_path / "mine"
    named = config.with_values({"train.objective": "mcallester"})
    with pytest.raises(InputError, match="an objective of your own, or train"):
        esbounds.train(data, named, out=out, objective=mine)
    with pytest.raises(KeyboardInterrupt):
        esbounds.train(data, config, out=out, objective=mine, on_progress=interrupt)
    with pytest.raises(InputError, match="objective='pinsker'"):
        esbounds.train(data, out=out, resume=True)
    run = esbounds.train(data, out=out, resume=True, objective=mine)
    assert run.config.train.objective == "custom:pinsker"
    ours = esbounds.train(data, named, out=tmp_path / "ours")
    assert run.history["posterior"][-1] == pytest.approx(ours.history["posterior"][-1], rel=1e-4)
    with pytest.raises(InputError, match="is a Method of your own"):
        esbounds.train(data, run.config, out=tmp_path / "without")
