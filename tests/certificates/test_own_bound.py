"""A user's own bound, with the manual's split-kl as the example."""

import dataclasses
import json
import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import optax
import oracle
import pytest
from manual.pages import blocks

import esbounds
from esbounds import InputError, Method, VerificationFailed, bounds

MANUAL = {}
exec(next(b.text for b in blocks("docs/own-code.md") if "split_kl =" in b.text), MANUAL)
SPLIT_KL, MU = MANUAL["split_kl"], MANUAL["MU"]
OWN = "stochastic/bounded-cross-entropy/custom:split-kl"
SHARES = {"monte-carlo-risk": 0.25, "kl": 0.75}


def maurer(risk, kl, n, delta):
    return bounds.pac_bayes_kl(empirical_risk=risk, kl=kl, n=n, delta=delta)


def method(formula=maurer, statistic=lambda loss: loss, **options):
    return Method("mine", {"risk": statistic}, SHARES, formula, **options)


def of_losses(own, losses=None, **limit):
    losses = np.random.default_rng(0).beta(1, 20, (400, 5)) if losses is None else losses
    draw, limit = np.arange(losses.size).reshape(losses.shape), limit or {"loss_range": (0, 1)}
    return esbounds.certify_losses(losses, draw=draw, kl=3.0, methods=own, **limit)


def test_split_kl_agrees_with_mpmath_on_the_raw_losses():
    losses = np.random.default_rng(1).beta(1, 20, (400, 5))
    (c,) = of_losses(SPLIT_KL, losses, loss_range=(0, 1), priors_tried=2)
    above, below = np.maximum(losses - MU, 0) / (1 - MU), np.maximum(MU - losses, 0) / MU
    above, below = (
        oracle.bernstein_end(v.mean(), np.mean(v**2), v.size, 0.1 * 0.025, 1, side)
        for v, side in ((above, "upper"), (below, "lower"))
    )
    due = MU + (1 - MU) * oracle.maurer(above, 3.0, 400, 0.4 * 0.025)
    due -= MU * oracle.maurer(below, 3.0, 400, 0.4 * 0.025, "lower")
    assert due < c.bound < due * (1 + 1e-9)
    assert sum(map(Fraction, c.delta_spent.values())) <= Fraction(c.delta)


@pytest.mark.parametrize("declared", [{}, {"loss": "hinge", "loss_bound": 2.0}])
def test_a_copy_of_ours_gets_our_bound_on_every_loss(run, data, declared):
    found = esbounds.certify(run, data, methods=["pac-bayes-kl", method()], **declared)
    own = [c for c in found if c.method == "custom:mine"]
    assert len(own) == len(found) / 2 == 4 + bool(declared)
    for c in own:
        ours = found[c.id.replace("custom:mine", "pac-bayes-kl")]
        assert c.bound == pytest.approx(ours.bound, rel=1e-12)
        assert c.status == "conditional" and "the user's own" in c.assumptions[-1]


def test_a_loss_with_an_envelope_and_a_declared_moment_is_certified_once(run, data):
    own = method(losses=["bounded", "enveloped", "declared"])
    found = esbounds.certify(run, data, methods=own, second_moment=3.0)
    (c,) = (c for c in found if c.id == "stochastic/cross-entropy/custom:mine")
    assert "second_moment" not in c.inputs


def test_a_statistic_sees_one_loss_at_a_time():
    (alone,) = of_losses(method())
    (pooled,) = of_losses(method(statistic=jnp.mean))
    assert pooled.inputs["statistics"] == alone.inputs["statistics"]


def test_a_formula_in_jax_runs_in_float64():
    def formula(risk, kl, n, delta):
        return risk + jnp.sqrt((kl + jnp.log(2 * jnp.sqrt(n) / delta)) / (2 * n))

    own, ours = of_losses([method(formula), "mcallester"])[::-1]
    assert own.bound == pytest.approx(ours.bound, rel=1e-11)


def test_a_declared_moment_pays_for_its_clip_and_its_tail():
    (c,) = of_losses(method(losses=["bounded", "declared"]), second_moment=0.01)
    clip, own = c.inputs["clip"]["value"], c.inputs["statistics"]["risk"]
    risk = oracle.bernstein(own["mean"], own["mean_square"], 1, 2000, 0.25 * 0.05)
    due = clip * oracle.maurer(risk, 3.0, 400, 0.75 * 0.05 / 32) + 0.01 / (4 * clip)
    assert c.bound == pytest.approx(float(due), rel=1e-9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dataclasses.replace(SPLIT_KL, from_below=[]), "below.*put it in from_below"),
        (lambda: method(from_below="risk"), "take it out of from_below"),
        (lambda: method(statistic=lambda loss: 2 * loss), r"must lie in \[0, 1\]"),
        (lambda: method(statistic=lambda loss: jnp.log(loss - 1)), r"must lie in \[0, 1\]"),
        (lambda: method(statistic=math.sqrt), "the statistic risk fails"),
        (lambda: method(lambda risk, delta: jnp.float32(risk)), "in float64"),
        (lambda: method(lambda risk, delta: maurer(jnp.float32(risk), 1, 9, delta)), "in float64"),
        (lambda: method(lambda risk, delta, lambdas: lambdas.pop()), "no attribute 'pop'"),
        (lambda: method(lambda risk, delta: [risk, risk]), "one number"),
        (lambda: method(lambda risk, delta: math.nan), "bounds no risk"),
        (lambda: method(lambda risk, delta: risk - 1), "bounds no risk"),
        (lambda: method(lambda risk, delta: math.inf), "bounds no risk"),
        (lambda: method(lambda risk, delta: 1 / 0), "ZeroDivisionError"),
        (lambda: method(lambda risk, m: risk), "takes 'm'"),
        (lambda: method(lambda risk, kl, n: risk), "must take delta"),
        (lambda: method(two_sided=True), "for the built-in"),
        (lambda: method(losses="enveloped"), "not among the losses"),
        (lambda: [method(), method()], "one name"),
        (lambda: Method("a/b", {"risk": abs}, SHARES, maurer), "slash"),
        (lambda: Method("a", {"kl": abs}, SHARES, maurer), "cannot name a statistic"),
        (lambda: Method("a", {"risk": abs}, {"kl": 1.0}, maurer), "share for 'monte-carlo-risk'"),
        (lambda: Method("a", {"risk": abs}, SHARES | {"more": 0.1}, maurer), "at most 1"),
        (lambda: Method("a", {"risk": abs}, SHARES | {"less": -0.1}, maurer), "above 0"),
    ],
)
def test_a_method_that_cannot_be_right_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        of_losses(make())


def test_the_wrong_side_is_refused_where_its_margin_is_zero():
    def formula(risk, kl, n, delta):
        return 1 - bounds.pac_bayes_kl(empirical_risk=risk, kl=kl, n=n, delta=delta, side="lower")

    with pytest.raises(InputError, match="put it in from_below"):
        of_losses(method(formula, lambda loss: 1 - loss), np.zeros((10, 1)))
    (c,) = of_losses(method(formula, lambda loss: 1 - loss, from_below="risk"), np.zeros((10, 1)))
    assert c.bound == pytest.approx(of_losses(method(), np.zeros((10, 1)))[0].bound)


@pytest.mark.parametrize("x64", [False, True])
def test_a_statistic_at_the_top_of_its_range_trains(x64):
    with jax.enable_x64(x64):
        prior, optimiser = esbounds.Gaussian(jnp.zeros(3), 1.0), optax.sgd(0.1)
        algorithm = esbounds.pac_bayes(
            lambda w, _: 0 * w, prior, SPLIT_KL, n=99, optimiser=optimiser
        )
        state, info = jax.jit(algorithm.step)(jax.random.key(0), algorithm.init(), None)
        assert 0 < info.bound < 0.1 and np.isfinite(algorithm.posterior(state).mean).all()


@pytest.fixture
def verify_edited(run, data, tmp_path):
    text = esbounds.certify(run, data, methods=["pac-bayes-kl", SPLIT_KL]).to_json()

    def call(edit):
        document = json.loads(text)
        edit(next(c for c in document["certificates"] if c["id"] == OWN))
        (tmp_path / "c.json").write_text(json.dumps(document))
        return esbounds.verify(tmp_path / "c.json")

    return call


def test_verify_checks_all_but_the_formula_and_says_so(verify_edited, caplog):
    found = verify_edited(lambda c: None)
    assert "could not recompute custom:split-kl" in caplog.text
    assert not any("custom:" in name for name in found.headline)
    for edit, message in [
        (lambda c: c.update(status="certified"), "should be 'conditional'"),
        (lambda c: c["assumptions"].pop(), "assumptions"),
        (lambda c: c.update(bound=c["bound"] * 0.99), "is under"),
        (lambda c: c.update(delta=0.04), "more than delta"),
        (lambda c: c.update(kl=0.0), "disagree on stochastic's kl"),
        (lambda c: c.update(method="catoni", id=OWN.replace("custom:split-kl", "catoni")), "known"),
        (lambda c: c["inputs"].pop("own_method"), "no known method"),
        (lambda c: c["inputs"]["statistics"]["above"].update(mean=2.0), "cannot be moments"),
    ]:
        with pytest.raises(VerificationFailed, match=message):
            verify_edited(edit)
