"""Files whose every bound follows from its inputs, but whose inputs no measurement could give."""

import dataclasses
import math

import numpy as np
import pytest
from logs import rounds
from support import FIXTURES, small_config

import esbounds
from esbounds import VerificationFailed
from esbounds.certificates.claim import issue
from esbounds.certificates.kinds import claim_of
from esbounds.offpolicy import Log, certify_mixture, evaluate

STORED = {
    name: esbounds.verify(FIXTURES / f"{name}-format-1" / "certifications" / "0001.json")
    for name in ("run", "regressor", "policy")
}


@pytest.fixture
def verify(tmp_path):
    def call(found, **changes):
        (tmp_path / "c.json").write_text(found.model_copy(update=changes).to_json())
        return esbounds.verify(tmp_path / "c.json")

    return call


def reissued(found, loss, empirical=None, envelope=None, **inputs):
    """The stochastic network's rows, with those of one loss made from other measurements."""

    def reissue(c):
        claim = claim_of(c)
        _, own, mean, _, summary, _ = claim.measured
        forged = claim.measured._replace(
            loss=own.but(clip=own.clip.model_copy(update=envelope)) if envelope else own,
            mean=mean if empirical is None else empirical,
            summary=summary.model_copy(update=inputs),
        )
        return issue(dataclasses.replace(claim, measured=forged), c.delta)

    return [reissue(c) if c.loss == loss else c for c in found if c.predictor == "stochastic"]


def constant(value):
    return {"empirical": value, "mean_square": value**2, "mean_fourth": value**4}


def error_rate(value):
    return {"empirical": value, "mean_square": value, "mean_fourth": value}


@pytest.mark.parametrize(
    ("kind", "loss", "changes", "message"),
    [
        ("run", "bounded-cross-entropy", constant(1e-3), "no outputs give together"),
        ("run", "cross-entropy", constant(3.0), "no outputs give together"),
        ("run", "cross-entropy", {"envelope": {"mean_gap": 0.0}}, "lower than logits"),
        ("run", "zero-one", error_rate(1 / math.pi), "whole number of errors"),
        (
            "run",
            "cross-entropy",
            constant(1.0) | {"mean_square": 2.0, "mean_fourth": 4.0},
            "moments",
        ),
        ("regressor", "squared", constant(1.0), "absolute.*no outputs give together"),
        ("regressor", "absolute", {"sample_second_moment": 0.0}, "under the clipped"),
    ],
)
def test_impossible_measurements_of_a_network_fail(verify, kind, loss, changes, message):
    found = STORED[kind]
    verify(found, certificates=reissued(found, loss))
    with pytest.raises(VerificationFailed, match=message):
        verify(found, certificates=reissued(found, loss, **changes))


def test_a_low_cross_entropy_leaves_room_for_few_errors(verify):
    found = STORED["run"]
    alone = [c for c in found if c.loss != "bounded-cross-entropy"]
    moments = {"mean_square": 0.04, "mean_fourth": 0.04}
    low = reissued(alone, "cross-entropy", 0.04, envelope={"mean_gap": 20.0}, **moments)
    verify(found, certificates=reissued(low, "zero-one", **error_rate(0.04)))
    with pytest.raises(VerificationFailed, match="no outputs give together"):
        verify(found, certificates=reissued(low, "zero-one", **error_rate(0.5)))


def test_a_high_cross_entropy_needs_errors_and_room_in_the_envelope(verify):
    found = STORED["run"].model_copy(update={"test_errors": None})
    alone = [c for c in found if c.loss != "bounded-cross-entropy"]
    high = reissued(alone, "cross-entropy", **constant(3.0))  # above ln 10, so every draw errs
    verify(found, certificates=reissued(high, "zero-one", **error_rate(1.0)))
    with pytest.raises(VerificationFailed, match="no outputs give together"):
        verify(found, certificates=reissued(high, "zero-one", **error_rate(0.0)))
    narrow = {"mean_gap": 0.1, "spread": 1e-3}
    with pytest.raises(VerificationFailed, match="higher than its envelope"):
        verify(found, certificates=reissued(high, "cross-entropy", envelope=narrow))


@pytest.mark.parametrize(
    "declared",
    [
        {"loss": "hinge", "second_moment": 3.0},
        {"loss": "hinge", "loss_bound": 0.5},
        {"loss": "cross-entropy", "second_moment": 3.0},
        {"loss": "cross-entropy", "loss_bound": 1e-3},
    ],
)
def test_honest_losses_agree(run, data, verify, declared):
    found = esbounds.certify(run, data, **declared)
    assert verify(found) == found


def test_the_same_weights_under_other_draws_are_not_compared(data, tmp_path, verify):
    run = esbounds.train(data, small_config({"train.epochs": 0}), out=tmp_path / "run")
    found = esbounds.certify(run, data, draws=1)
    prior, posterior = found["prior/cross-entropy/hold-out"], found[0]
    assert prior.weights_hash == posterior.weights_hash and prior.empirical != posterior.empirical
    assert verify(found) == found


def with_claim(c, **changes):
    claim = claim_of(c)
    return issue(dataclasses.replace(claim, bound=claim.bound.model_copy(update=changes)), c.delta)


def edited(found, **changes):
    """Its first row with other inputs, and the trivial bound, which follows from any."""
    c = found[0]
    trivial = {"bound": 0.0, "vacuous": True, "complexity": -c.empirical}
    return [c.model_copy(update=trivial | {"inputs": c.inputs | changes})]


def test_a_smoothed_mean_cannot_pass_jensens_inequality(verify):
    log = Log(
        reward=np.arange(1000) < 320, propensity=np.ones(1000), target_propensity=np.ones(1000)
    )
    found, stake = evaluate(log, methods="betting"), 6.0
    verify(found, certificates=edited(found, stake=stake, smoothed=math.log1p(stake * 0.32)))
    with pytest.raises(VerificationFailed, match=r"above ln\(1 \+ λ·estimate\)"):
        # It is under λ times the estimate, and would give a lower bound of 0.96.
        verify(found, certificates=edited(found, stake=stake, smoothed=1.915))


def test_a_bet_cannot_win_more_than_the_rewards_allow(verify):
    log = Log(reward=np.arange(100) < 1, propensity=np.ones(100), target_propensity=np.ones(100))
    found = evaluate(log, adaptive=True)
    with pytest.raises(VerificationFailed, match="more than any rows"):
        verify(found, certificates=edited(found, refuted_value=0.9, log_wealth=3.0))
    log = Log(
        reward=np.arange(1000) % 3 == 0, propensity=np.ones(1000), target_propensity=np.ones(1000)
    )
    found = verify(evaluate(log, adaptive=True))
    with pytest.raises(VerificationFailed, match="the estimate of 'target'"):
        verify(found, certificates=edited(found, refuted_value=0.99, log_wealth=4.0))


def test_a_bound_that_rounds_to_the_end_of_its_range_is_vacuous(verify):
    log = Log(
        reward=[1e15 + 1] * 2,
        propensity=[1, 1],
        target_propensity=[1, 1],
        reward_range=(1e15, 1e15 + 1),
    )
    (row,) = verify(evaluate(log, methods="betting", delta=0.01))
    assert (row.bound, row.vacuous) == (1e15, True) and row.inputs["smoothed"] > 0


@pytest.mark.parametrize(
    ("row", "changes"),
    [
        ("betting/interval-upper", {"estimate": 0.9}),
        ("betting/interval-upper", {"reward_estimate": 0.1}),
        ("theorem-7/printed/interval-upper", {"estimate": 0.9}),
        ("theorem-7/printed/interval-lower", {"squared_weights": 1.0}),
    ],
)
def test_a_policys_rows_must_fit_its_estimates(verify, row, changes):
    found = evaluate(Log(**rounds(2000)), two_sided=True)
    c = found[f"policy/reward/{row}"]
    verify(found, certificates=[with_claim(c)])
    with pytest.raises(VerificationFailed, match="the estimate of 'target'"):
        verify(found, certificates=[with_claim(c, **changes)])


def test_a_mixture_must_fit_its_policies_estimates(verify):
    found = certify_mixture(Log(**rounds(2000)), seed=0)
    verify(found)
    with pytest.raises(VerificationFailed, match="estimate of the mixture"):
        verify(found, certificates=[with_claim(found[0], estimate=1.0)])


def test_a_learnt_policys_selection_has_the_measurements_of_its_row(verify):
    found = STORED["policy"]
    other = with_claim(found[0], estimate=0.99)
    with pytest.raises(VerificationFailed, match="measurements of the selected policy"):
        verify(found, certificates=[other])


def test_a_weighted_estimate_is_checked_however_small_the_weights(verify):
    action = np.zeros(100, int)
    log = Log(reward=action, action=action, behaviour=[0.99, 0.01], target=[1e-12, 1 - 1e-12])
    found = verify(evaluate(log, methods="theorem-7"))
    with pytest.raises(VerificationFailed, match="the estimate of 'target'"):
        verify(found, certificates=[with_claim(found[0], estimate=1.0)])
