"""The smoothed and clipped predictors, the tolerance and the hold-outs, against known risks."""

import json
import math

import numpy as np
import oracle
import pytest
from row_oracle import assert_agrees
from scipy import optimize, stats
from scipy.special import softmax
from support import SMALL, plain_logits, same_trees, small_config

import esbounds
from esbounds import Dataset, Gaussian, bounds
from esbounds.report.terminal import format_result

TOLERANCE = "stochastic/outside-tolerance/pac-bayes-kl"


def imported(weights, data, folder):
    def linear(w, x):
        return x @ w

    return esbounds.import_posterior(linear, weights, weights, data, declare="unseen", out=folder)


def checked(found, folder):
    (folder / "found.json").write_text(found.to_json())
    esbounds.verify(folder / "found.json")
    for certificate in found:
        assert_agrees(certificate)
    return found


def test_a_model_with_no_envelope_has_its_smoothed_cross_entropy_certified(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.1
    weights = Gaussian(np.float32([[20, -20]]), 15.0)  # sure of itself, and often wrong
    run = imported(weights, data := Dataset(np.ones(3000), y), tmp_path / "run")
    found = checked(esbounds.certify(run, data, methods="betting,efron-stein"), tmp_path)
    row = found["smoothed/cross-entropy/betting"]
    alpha = row.inputs["smoothing"]
    p = (1 - alpha) * softmax(rng.normal([20, -20], 15, (400_000, 2)), axis=1) + alpha / 2
    nats = -np.log(p).mean(axis=0)
    assert row.empirical == pytest.approx(nats @ [1 - y.mean(), y.mean()], rel=0.02)
    assert nats @ [0.9, 0.1] < row.bound < 1.3 * (nats @ [0.9, 0.1])
    assert found.headline[1] == row.id
    assert len(row.inputs["smoothing_grid"]) > 1


def test_the_clipped_errors_and_the_tolerance_have_their_known_risks(tmp_path):
    """The target is 9 in [0, 10], and the prediction is N(9, 2²)."""
    data = Dataset(np.ones(2000), np.full(2000, 9.0), target_range=(0, 10))
    run = imported(Gaussian(np.float32([[9]]), 2.0), data, tmp_path / "run")
    found = checked(
        esbounds.certify(run, data, tolerance=3, methods=SMALL["certify.methods"]), tmp_path
    )
    law = stats.norm(0, 2)
    truths = {
        "clipped/squared/betting": law.expect(lambda e: np.clip(e, -9, 1) ** 2),
        "clipped/absolute/betting": law.expect(lambda e: abs(np.clip(e, -9, 1))),
        TOLERANCE: 2 * law.sf(3),
    }
    for name, truth in truths.items():
        assert found[name].empirical == pytest.approx(truth, rel=0.03)
        assert truth < found[name].bound < 1.4 * truth
    assert found.headline == ["clipped/squared/betting"]
    drawn = format_result(esbounds.certify(run, data, methods="single-draw")).replace("\n", " ")
    assert "posterior, clipped to [0, 10], has an expected squared error" in drawn
    assert found.constant_loss == {"squared": 0, "absolute": 0, "outside-tolerance": 0}


def test_one_mistyped_label_makes_no_regression(caplog):
    assert not Dataset(np.ones(151), [*range(30)] * 5 + [999]).regression
    assert Dataset(np.ones(150), 10 * np.arange(150)).regression
    assert "taken as a quantity" in caplog.text


def cauchy_line(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2))
    return x, 1e4 + 500 * x[:, 0] + 20 * rng.standard_cauchy(n)


@pytest.fixture(scope="module")
def no_range(tmp_path_factory):
    data, out = Dataset(*cauchy_line(4000, 0)), tmp_path_factory.mktemp("no-range") / "run"
    config = esbounds.Config(model={"hidden": [16]}, prior={"epochs": 10}, train={"epochs": 1})
    run = esbounds.train(data, config, out=out)
    return run, data, esbounds.certify(run, data, draws=8000)


def test_heavy_tailed_targets_with_no_range_are_certified_within_a_tolerance(no_range, tmp_path):
    run, _, found = no_range
    row, (low, high) = checked(found, tmp_path)[TOLERANCE], run.data_record.usual_targets
    assert (found.headline, row.status) == ([TOLERANCE], "certified")
    x, y = cauchy_line(50_000, 1)
    z = plain_logits(run.prior.mean, (x - run.scaling.shift) / run.scaling.divisor, 1.0)[:, 0]
    outside = abs((low + high) / 2 + z * (high - low) / 2 - y) > row.inputs["tolerance"]
    assert outside.mean() < found["prior-mean/outside-tolerance/hold-out"].bound < row.bound <= 0.1
    assert row.inputs["tolerance"] < 2 * stats.cauchy(0, 20).isf(0.05)


def test_the_certification_examples_shape_neither_the_scale_the_fill_nor_the_grid(tmp_path):
    def trained(name, changed):
        x, y = cauchy_line(300, 0)
        x[::7, 0], x[changed], y[changed] = np.nan, [1e3, np.nan], -1e6
        lines = (f"{a},{b},{c}".replace("nan", "NA") for (a, b), c in zip(x, y, strict=True))
        (file := tmp_path / f"{name}.csv").write_text("\n".join(["a,b,y", *lines]))
        data, config = esbounds.load_data(file, target="y"), small_config({"train.epochs": 0})
        config = config.with_values({"data.repeats": "independent"})
        run = esbounds.train(data, config, out=tmp_path / name)
        return run, esbounds.certify(run, data, draws=300, methods="pac-bayes-kl")[TOLERANCE]

    one, row = trained("one", [])
    other, other_row = trained("other", one.split.certification)
    assert one.data_record.columns == other.data_record.columns
    assert [(c.fill is not None, c.marks_gaps) for c in one.data_record.columns] == [
        (True, True),
        (True, None),
    ]
    assert same_trees((one.prior, one.scaling), (other.prior, other.scaling))
    assert row.inputs["tolerance_grid"] == other_row.inputs["tolerance_grid"]


@pytest.mark.parametrize(
    "change", [{"tolerance_grid": [1e9]}, {"tolerance": 1.0}, {"tolerance": None}]
)
def test_a_tolerance_outside_its_grid_fails_verification(change, no_range, tmp_path):
    document = json.loads(no_range[2].to_json())
    for row in document["certificates"]:
        row["inputs"] |= change
    (tmp_path / "changed.json").write_text(json.dumps(document))
    with pytest.raises(esbounds.VerificationFailed):
        esbounds.verify(tmp_path / "changed.json")


def test_a_bound_that_does_not_beat_a_constant_says_so(cli, tmp_path):
    rng = np.random.default_rng(0)
    data = Dataset(rng.normal(size=(400, 5)), np.where(rng.random(400) < 0.05, 1, 0), classes=3)
    run = esbounds.train(data, small_config(), out=tmp_path / "run")
    found = esbounds.certify(run, data)
    assert found.constant_loss["zero-one"] == data.y[run.split.certification].mean()
    cli("report", run.path, "--out", tmp_path / "report.md")
    assert "The bound on the error rate does not beat that" in (tmp_path / "report.md").read_text()


def test_the_priors_hold_outs_use_the_binomial_and_the_variance(certification):
    errors, nats = (
        certification[f"prior/{loss}/hold-out"] for loss in ("zero-one", "cross-entropy")
    )
    count = round(errors.empirical * errors.n)
    assert stats.binom.cdf(count, errors.n, errors.bound) == pytest.approx(0.05, rel=1e-5)
    clip = nats.inputs["clip"]["value"]
    assert nats.bound < clip * oracle.kl_root(nats.empirical / clip, math.log(20) / nats.n)


@pytest.mark.parametrize("seed", range(5))
def test_betting_is_never_under_its_exact_form_nor_over_its_rivals(seed):
    losses = np.random.default_rng(seed).beta(0.3, 3.0**seed, 500)
    first, second, fourth = (np.mean(losses**power) for power in (1, 2, 4))
    terms, lambdas = {"empirical_risk": first, "kl": 7, "n": 500, "delta": 0.05}, [4, 1, 0.25]
    etas, cost = -np.expm1(-np.array(lambdas)), (7 + math.log(3 / 0.05)) / 500
    exact = min(-np.expm1(np.log1p(-np.outer(etas, losses)).mean(axis=1) - cost) / etas)
    squared = terms | {"empirical_second_moment": second}
    found = bounds.betting(**squared, empirical_fourth_moment=fourth, lambdas=lambdas)
    assert exact <= found <= 1.06 * exact
    assert found <= bounds.catoni(**terms, lambdas=lambdas)
    assert found <= bounds.unexpected_bernstein(**squared, etas=etas)


def test_the_hold_outs_bet_is_the_kl_bound_on_errors_and_holds_exactly():
    def bound(errors):
        return bounds.hold_out_betting(losses=np.arange(60) < errors, delta=0.1)

    each = np.array([bound(errors) for errors in range(61)])
    assert each[6] == pytest.approx(float(oracle.kl_root(0.1, math.log(10) / 60)), rel=1e-6)
    for rate in np.linspace(0.01, 0.9, 40):
        assert stats.binom.pmf(range(61), 60, rate) @ (each < rate) <= 0.1


def test_the_sharp_row_leads_and_its_best_y_is_inside_the_grid(certification):
    row = certification[certification.headline[1]]
    assert row.id == "stochastic/cross-entropy/efron-stein/sharp"
    assert row.bound < certification[row.id.replace("sharp", "tight")].bound
    proxy = (row.complexity**2 / (2 * (row.kl + 5))) * 16 / 9  # near the V that gave its radius

    def radius(log_y):
        terms = {"variance_proxy": proxy, "kl": row.kl, "delta": 0.01, "form": "sharp"}
        return bounds.efron_stein_radius(y=math.exp(log_y), **terms)

    best = math.exp(optimize.minimize_scalar(radius, bounds=(-30, 5)).x)
    assert row.inputs["y_grid"][0] < best < row.inputs["y_grid"][-1]
