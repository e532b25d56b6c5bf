"""The rows that come on request: every method, `best`, intervals and declared moments."""

import json
import shutil
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
import pytest
from row_oracle import assert_agrees
from scipy import stats
from support import blobs, small_config, true_risks

import esbounds
from esbounds import InputError, VerificationFailed
from esbounds.certificates.claim import issue
from esbounds.certificates.loss import error_rate
from esbounds.certificates.measured import Measured, Predictor, Summary
from esbounds.certificates.posterior import methods_for, posterior_claims
from esbounds.common.config.values import ALL_METHODS
from esbounds.report.terminal import format_result

INTERVAL = "stochastic/zero-one/pac-bayes-kl/interval"
DECLARED = "stochastic/hinge/efron-stein-declared-moment/tight"
BEST = "stochastic/cross-entropy/best"


@pytest.fixture(scope="module")
def everything(trained, data, tmp_path_factory):
    run = esbounds.load_run(shutil.copytree(trained.path, tmp_path_factory.mktemp("all") / "run"))
    options = {"methods": "all", "two_sided": True, "loss": "hinge", "second_moment": 3.0}
    return esbounds.certify(run, data, priors_tried=2, **options)


def test_every_method_has_a_row_that_agrees_with_mpmath(everything):
    assert {c.method for c in everything} == {*ALL_METHODS, "efron-stein-declared-moment"}
    for c in everything:
        assert_agrees(c)


def test_every_row_books_its_delta_and_no_more(everything):
    for c in everything:
        assert 0.05 * (1 - 1e-9) < sum(map(Fraction, c.delta_spent.values())) <= Fraction(0.05)
        assert c.empirical + c.monte_carlo_slack + c.complexity == pytest.approx(c.bound, abs=1e-12)


def test_every_row_has_the_true_risk_on_its_side(trained, data, everything):
    fresh = blobs(40_000, seed=1)
    risks = true_risks(trained, fresh.x, fresh.y, 1)
    assert everything[f"{INTERVAL}-lower"].bound > 0
    for c in everything:
        if c.predictor == "stochastic" and c.status != "estimate":
            assert (c.bound > risks[c.loss]) == (c.side == "upper"), c.id
    rows = trained.split.certification
    hinge = true_risks(trained, data.x[rows], data.y[rows], 100)["hinge"]
    assert everything[DECLARED].empirical == pytest.approx(hinge, rel=0.05)


def test_asking_for_more_rows_changes_none(run, data, certification):
    more = esbounds.certify(run, data, methods="all", two_sided=True, second_moment=4.0)
    assert all(more[c.id] == c for c in certification)
    assert esbounds.verify(run.path / "certifications" / "0001.json") == more


def test_best_pays_for_choosing(everything):
    best = everything[BEST]
    rivals = [c for c in everything if c.loss == best.loss and c.predictor == best.predictor]
    rivals = [c for c in rivals if c.id.endswith(tuple(best.inputs["best_of"]))]
    least = min(c.bound for c in rivals if c.side == "upper")
    assert least < best.bound < 1.2 * least
    assert everything["stochastic/zero-one/best"].inputs["best_of"] == ["betting"]


def test_the_candidates_and_the_grid_are_those_of_the_stored_config(data, tmp_path):
    declared = {
        "certify.methods": "best,catoni",
        "certify.best_of": ["theorem-5", "pac-bayes-kl", "theorem-5"],
        "certify.lambda_grid": [0.7],
    }
    rows = esbounds.certify(esbounds.train(data, small_config(declared), out=tmp_path / "r"), data)
    assert rows["stochastic/zero-one/best"].inputs["best_of"] == ["theorem-5", "pac-bayes-kl"]
    assert rows["stochastic/zero-one/catoni"].inputs["lambda_grid"] == [0.7]
    for c in rows:
        assert_agrees(c)


def test_assembled_rows_cover_a_posterior_that_overfits():
    """Each of 50 hypotheses errs with probability ½. The posterior is the sample's best."""
    rng, n, delta, repetitions = np.random.default_rng(0), 400, 0.5, 150
    violations = {"unpaid": 0}
    for _ in range(repetitions):
        risk = rng.binomial(n, 0.5, size=50).min() / n
        sampled = float(rng.binomial(n, risk) / n)
        summary = Summary(mean_square=sampled, mean_fourth=sampled, monte_carlo="kl")
        predictor = Predictor("stochastic", "", n, np.log(50))
        measured = Measured(predictor, error_rate(2), sampled, n, summary)
        methods = methods_for(measured.loss, ALL_METHODS)
        for claim in posterior_claims(measured, methods, two_sided=True):
            c = issue(claim, delta)
            violations[c.id] = violations.get(c.id, 0) + ((c.bound < 0.5) == (c.side == "upper"))
        violations["unpaid"] += (
            esbounds.bounds.hold_out(empirical_risk=risk, n=n, delta=delta) < 0.5
        )
    most = stats.binom.isf(1e-4, repetitions, delta)
    assert [name for name, count in violations.items() if count > most] == ["unpaid"]


def test_a_users_own_loss_is_conditional_and_follows_its_globals(run, data, everything):
    margin = {"value": 1.0}

    def shortfall(logits, label):
        return jnp.max(logits - logits[label] + margin["value"] * (jnp.arange(3) != label))

    def row():
        rows = esbounds.certify(run, data, loss=shortfall, second_moment=3, priors_tried=2)
        return rows["stochastic/custom:shortfall/efron-stein-declared-moment/tight"]

    first = row()
    assert first.bound == pytest.approx(everything[DECLARED].bound, rel=1e-6)
    assert first.status == "conditional"
    assert "at most 3.0 over new examples" in first.assumptions[-1]
    margin["value"] = 2.0
    assert row().empirical > 1.5 * first.empirical


def test_a_declared_moment_is_printed_with_its_bounds(run, data, cli, tmp_path):
    np.savez(tmp_path / "d.npz", x=data.x, y=data.y)
    given = "--data", tmp_path / "d.npz", "--loss", "hinge", "--second-moment", 9
    status, out, _ = cli("certify", run.path, *given, "--methods", "catoni,best", "--two-sided")
    assert status == 0
    assert "mean of at most 9.0 over" in out.replace("\n", " ")
    assert "lower end" in out
    assert "best of 2" in out


def test_losses_above_the_clip_refute_a_moment_too(run, data):
    with pytest.raises(esbounds.InputError, match=r"its own is 3\.\d+e\+11"):
        esbounds.certify(run, data, loss=lambda z, y: 1e6 * (y == 0), second_moment=1e3)


def test_a_losss_name_stays_text(run, data):
    def loss(logits, label):
        return jnp.abs(logits[label])

    loss.__name__ = "[red]\x1b[2J"
    text = format_result(esbounds.certify(run, data, loss=loss, second_moment=50))
    assert "\x1b" not in text
    assert "custom:[red]\\x1b[2J loss" in text


def test_printed_ends_are_rounded_outward(everything):
    lines = format_result(everything).split("Error rate")[1].splitlines()
    for side, sign in (("lower", -1), ("upper", 1)):
        printed = next(line for line in lines if f"pac-bayes-kl, {side} end" in line).split()[-2]
        assert 0 <= sign * (float(printed) - everything[f"{INTERVAL}-{side}"].bound) < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "catony"}, "certify.methods.0 should be one of .*catoni"),
        ({"methods": []}, "certify.methods"),
        ({"loss": "hinge"}, "needs second_moment"),
        ({"loss": "absolute", "second_moment": 1}, "loss must be cross-entropy or hinge"),
        *[({"second_moment": bad}, "second_moment must") for bad in (0, -1, np.nan, np.inf)],
        ({"loss": lambda z, y: z, "second_moment": 1}, "one real number"),
        ({"loss": lambda z, y: None, "second_moment": 1}, "one real number"),
        ({"loss": lambda z, y: np.max(np.array(z)), "second_moment": 1}, "jax.numpy"),
        ({"loss": lambda z, y: -jnp.abs(z[y]), "second_moment": 1}, "negative on example"),
        ({"loss": lambda z, y: jnp.log(-jnp.abs(z[y])), "second_moment": 1}, "not finite"),
    ],
)
def test_a_bad_request_gives_no_number(run, data, options, message):
    with pytest.raises(InputError, match=message):
        esbounds.certify(run, data, **options)
    assert not (run.path / "certifications").exists()


@pytest.mark.parametrize("name", ["hold-out", "efron-stein-plug-in", "best"])
def test_best_is_only_of_certificates_of_the_posterior(name):
    with pytest.raises(InputError, match=r"certify\.best_of\.0 should be one of"):
        esbounds.Config(certify={"best_of": [name]})


def _verify_edited(certification, path, row, edit):
    document = json.loads(certification.to_json())
    family = [c for c in document["certificates"] if c["id"].startswith(row.rpartition("-")[0])]
    document["certificates"] = family
    edit(next(c for c in family if c["id"] == row))
    path.write_text(json.dumps(document))
    return esbounds.verify(path)


def test_no_row_verifies_when_moved_inward(everything, tmp_path):
    for c in everything:
        inward = c.bound + (1e-8 if c.side == "lower" else -1e-8)
        alone = everything.model_copy(
            update={"certificates": [c.model_copy(update={"bound": inward})]}
        )
        (tmp_path / "c.json").write_text(alone.to_json())
        with pytest.raises(VerificationFailed, match=r"is (under|over)"):
            esbounds.verify(tmp_path / "c.json")


@pytest.mark.parametrize(
    ("row", "edit", "message"),
    [
        (DECLARED, lambda c: c.update(status="certified"), "status should be 'conditional'"),
        (DECLARED, lambda c: c["assumptions"].pop(), "leave out something"),
        (
            DECLARED,
            lambda c: c["inputs"].update(second_moment=2.0),
            "not the root of the second_moment",
        ),
        (DECLARED, lambda c: c["inputs"].pop("second_moment"), "no known method"),
        (DECLARED, lambda c: c["inputs"]["clip"]["grid"].pop(), "not the fixed ones"),
        (
            DECLARED,
            lambda c: c["delta_spent"].update(radius=0.039, **{"monte-carlo-mean": 0.008}),
            "fixed share",
        ),
        (BEST, lambda c: c["inputs"]["best_of"].pop(0), "exactly the events"),
        (BEST, lambda c: c["inputs"]["best_of"].append("efron-stein-plug-in"), "no known method"),
        (BEST, lambda c: c["inputs"].pop("lambda_grid"), "lambda_grid is missing"),
        (f"{INTERVAL}-lower", lambda c: c.update(side="upper"), "side should be 'lower'"),
        (f"{INTERVAL}-upper", lambda c: c["delta_spent"].popitem(), "exactly the events"),
        (f"{INTERVAL}-upper", lambda c: c.update(delta=0.06), "disagree on the delta"),
    ],
)
def test_an_edited_row_fails(everything, tmp_path, row, edit, message):
    with pytest.raises(VerificationFailed, match=message):
        _verify_edited(everything, tmp_path / "c.json", row, edit)
