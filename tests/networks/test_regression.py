import json
import shutil

import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from row_oracle import assert_agrees
from support import random_gaussian, same_trees, small_config

import esbounds
from esbounds import Dataset, InputError, VerificationFailed
from esbounds.certificates.entries import entries_of
from esbounds.common.ranges import TargetRange
from esbounds.models.built_in import BuiltIn
from esbounds.models.tasks import Regression
from esbounds.report.terminal import format_result

RANGE = (900.0, 1100.0)
COROLLARY_1 = "stochastic/squared/efron-stein/tight"
SETTINGS = {"model.radius": 1.0, "prior.batch_size": 100, "train.batch_size": 500}


def waves(n, seed=0, times=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n + 200, 3)) * [1, 10, 0.1]
    y = times * (1010 + 60 * np.sin(x[:, 0]) + rng.uniform(-25, 25, len(x)))
    return Dataset(x[:n], y[:n], x[n:], y[n:], target_range=tuple(times * end for end in RANGE))


def errors(run, x, y, predictor="stochastic"):
    """Prediction minus target, by plain weight sampling in NumPy."""
    weights = run.posterior if predictor == "stochastic" else run.prior
    drawn = oracle.draw_weights(weights.in_float64(), len(y), np.random.default_rng(0))
    outputs = oracle.logits(drawn, (x - run.scaling.shift) / run.scaling.divisor, 1.0)
    return 1000 + 100 * outputs[:, 0] - y


@pytest.fixture(scope="module")
def sample():
    return waves(4000)


@pytest.fixture(scope="module")
def regressor(sample, tmp_path_factory):
    return esbounds.train(sample, small_config(SETTINGS), out=tmp_path_factory.mktemp("r") / "run")


@pytest.fixture(scope="module")
def rows(regressor, sample):
    options = {"methods": "all", "two_sided": True, "loss": "absolute", "second_moment": 1000}
    return esbounds.certify(esbounds.load_run(regressor.path), sample, draws=40_000, **options)


def test_every_row_agrees_with_mpmath_and_verifies(regressor, rows):
    for c in rows:
        assert_agrees(c)
    assert esbounds.verify(regressor.path / "certifications" / "0001.json") == rows


def test_every_row_is_conditional_and_says_on_what(rows):
    assert {c.status for c in rows if c.loss != "outside-tolerance"} == {"conditional", "estimate"}
    assert {c.status for c in rows if c.loss == "outside-tolerance"} == {"certified"}
    assert "lies in [900.0, 1100.0]" in rows[COROLLARY_1].assumptions[-1]
    text = format_result(rows).replace("\n", " ")
    assert "Declared: every target of that distribution lies in [900.0, 1100.0]" in text
    assert "mean squared test error" in text
    assert "regression" in rows.omitted["margin-gaussian"] in text


def test_bounds_surround_the_true_risk_in_the_users_units(regressor, rows):
    fresh = waves(40_000, seed=1)
    for predictor in ("stochastic", "prior"):
        found = errors(regressor, fresh.x, fresh.y, predictor)
        risks = {"squared": np.mean(found**2), "absolute": np.mean(np.abs(found))}
        for c in rows:
            if c.predictor == predictor and c.status == "conditional":
                assert c.empirical == pytest.approx(risks[c.loss], rel=0.1)
                assert (c.bound > risks[c.loss]) == (c.side == "upper"), c.id
    assert rows[COROLLARY_1].bound < fresh.y.var()
    assert rows.test_errors["stochastic"] == pytest.approx(rows[0].empirical, rel=0.25)
    assert regressor.history["posterior"][-1]["fit"] == pytest.approx(rows[0].empirical, rel=0.1)


def test_the_recorded_envelope_is_its_definition(regressor, rows):
    mean, scale = regressor.posterior.in_float64().part("head")
    gap = 100 * (np.linalg.norm(mean["kernel"]) + abs(mean["bias"][0]) + 1)
    spread = 100 * np.hypot(scale["kernel"].max(), scale["bias"][0])
    clip = rows[COROLLARY_1].inputs["clip"]
    assert gap <= clip["mean_gap"] <= gap * (1 + 1e-9)
    assert spread <= clip["spread"] <= spread * (1 + 1e-9)


@pytest.mark.parametrize("scale", [0.1, 3.0])
def test_tails_cover_sampled_losses_at_the_worst_inputs(scale):
    model = BuiltIn((), (4,), Regression(TargetRange(-1, 1)), radius=2.0)
    weights = random_gaussian(model, 1, scale).in_float64()
    envelope, column = model.envelope(weights), weights.mean["head"]["kernel"][:, 0]
    drawn = oracle.draw_weights(weights, 100_000, np.random.default_rng(0))
    closest = 0.0
    for x in (column, -column, *np.eye(4), *-np.eye(4)):
        outputs = oracle.logits(drawn, np.tile(x, (100_000, 1)), model.radius)[:, 0]
        for losses in ((outputs - 1) ** 2, (outputs + 1) ** 2):
            for clip in map(envelope.loss_at, (-0.2, 0, 1, 2)):
                first, second = envelope.tails(clip)
                hidden = np.maximum(losses - clip, 0).mean()
                assert hidden <= first
                assert np.maximum(losses**2 - clip**2, 0).mean() <= second
                closest = max(closest, hidden / first)
    assert closest > 0.2  # or these inputs would be too easy to show anything


def test_a_change_of_units_only_rescales_the_certificate(rows, tmp_path):
    tiny = waves(4000, times=2.0**-30)
    run = esbounds.train(tiny, small_config(SETTINGS), out=tmp_path / "run")
    rescaled = esbounds.certify(run, tiny, draws=40_000)
    for c in rescaled:
        if power := {"squared": 60, "absolute": 30}.get(c.loss):
            assert c.bound * 2.0**power == pytest.approx(rows[c.id].bound, rel=1e-9)
    printed = format_result(rescaled).split("efron-stein, tight")[1].split()[3]
    assert rescaled[COROLLARY_1].bound <= float(printed) < 1.001 * rescaled[COROLLARY_1].bound
    assert esbounds.verify(run.path / "certifications" / "0001.json") == rescaled


def test_a_users_loss_gets_the_users_units(regressor, sample, rows, tmp_path):
    run = esbounds.load_run(shutil.copytree(regressor.path, tmp_path / "run"))

    def relative(prediction, target):
        return 1000 * jnp.abs(prediction / target - 1)

    own = esbounds.certify(run, sample, loss=relative, second_moment=1000)[-1]
    assert own.empirical == pytest.approx(rows["clipped/absolute/catoni"].empirical, rel=0.05)


def test_a_users_loss_gets_the_exact_targets(regressor, sample, tmp_path):
    run = esbounds.load_run(shutil.copytree(regressor.path, tmp_path / "run"))

    def is_a_target(prediction, target):
        return jnp.any(target == sample.y) & (prediction.dtype == np.float64)

    assert esbounds.certify(run, sample, loss=is_a_target, second_moment=1)[-1].empirical == 1


def test_a_wider_range_on_the_data_gets_a_warning(regressor, sample, tmp_path, monkeypatch):
    run, warnings = esbounds.load_run(shutil.copytree(regressor.path, tmp_path / "run")), []
    monkeypatch.setattr("logging.Logger.warning", lambda _, text, *v: warnings.append(text % v))
    esbounds.certify(run, Dataset(sample.x, sample.y, target_range=(0, 2000)))
    assert "trained for [900.0, 1100.0]" in warnings[0]


def test_the_prior_never_reads_the_certification_targets(regressor, sample, tmp_path):
    y = sample.y.copy()
    y[regressor.split.certification] = RANGE[0]
    other = Dataset(sample.x, y, target_range=RANGE)
    config = small_config(SETTINGS | {"train.epochs": 0})
    assert same_trees(esbounds.train(other, config, out=tmp_path / "run").prior, regressor.prior)


def test_targets_that_differ_only_in_a_fraction_are_other_data(regressor, sample):
    nudged = Dataset(sample.x, sample.y + 1e-9, target_range=RANGE)
    with pytest.raises(InputError, match="not the data"):
        esbounds.certify(regressor, nudged)


def test_a_range_that_is_narrow_for_its_size_still_holds_its_targets():
    targets = TargetRange.checked((2.0**53 + 2, 2.0**53 + 4))
    assert np.abs(Regression(targets).for_network(np.array(targets))).max() <= 1


def test_an_overflow_in_the_test_set_costs_only_the_test_error(regressor, sample, tmp_path):
    run = esbounds.load_run(shutil.copytree(regressor.path, tmp_path / "run"))
    huge = np.full_like(sample.x_test, 1e30)
    found = esbounds.certify(
        run, Dataset(sample.x, sample.y, huge, sample.y_test, target_range=RANGE)
    )
    assert found.test_errors is None
    assert not found[COROLLARY_1].vacuous


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1.5, 7.0], {"target_range": (0, 5)}, r"y\[1\] is 7.0, outside the declared"),
        ([1.5, np.nan], {"target_range": (0, 5)}, r"y\[1\] is nan"),
        ([1.5, 2.0], {}, "For regression, declare a target_range"),
        ([[1, 2], [3, 6]], {"target_range": (0, 5)}, r"y\[1\] holds 6.0, outside the declared"),
        ([0, 1], {"target_range": (0, 5), "classes": 2}, "not both"),
        *[
            ([1, 2], {"target_range": bad}, "target_range must be")
            for bad in [(5, 0), (1, 1), (0, np.inf), (np.nan, 1), 5, "05", (0, 1, 2), (False, True)]
        ],
    ],
)
def test_bad_targets_are_named(y, options, message):
    with pytest.raises(InputError, match=message):
        Dataset(np.zeros((2, 3)), np.array(y), **options)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.target_range": [950, 1100]}, "outside the declared"),
        ({"data.target_range": [3, 1]}, "data.target_range should be"),
        ({"data.classes": 3}, "makes this a regression"),
        ({"train.loss": "smooth-zero-one"}, "takes train.loss = squared"),
    ],
)
def test_bad_settings_write_nothing(sample, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        esbounds.train(sample, small_config(settings), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_theorem_5_alone_says_which_method_bounds_the_squared_error(regressor, sample, tmp_path):
    copy = esbounds.load_run(shutil.copytree(regressor.path, tmp_path / "run"))
    assert (
        "efron-stein"
        in esbounds.certify(copy, sample, methods="theorem-5").omitted["theorem-5/squared"]
    )


def test_a_clipped_bound_is_shown_with_its_own_test_error(rows):
    shown = {
        e.test_error for e in entries_of(rows) if e.certificate.id.startswith("clipped/squared")
    }
    assert shown == {rows.test_losses["clipped/squared"]}


def test_a_method_for_error_rates_is_refused(regressor, sample):
    with pytest.raises(InputError, match=r"none of the methods \(margin-cube\) applies"):
        esbounds.certify(regressor, sample, methods=["margin-cube"])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.update(status="certified"), "status should be 'conditional'"),
        (lambda c: c["inputs"].update(target_range=[0.0, 200.0]), "not the target_range"),
        (lambda c: c["inputs"]["clip"].update(mean_gap=99.0), "under half the target range"),
        (lambda c: c["inputs"].pop("targets_within"), "status should be"),
        (lambda c: c["inputs"]["clip"].update(mean_gap=1e4), "is under"),
        (lambda c: c["inputs"]["clip"].pop("spread"), "spread is missing"),
    ],
)
def test_an_edited_row_fails(rows, tmp_path, edit, message):
    document = json.loads(rows.to_json())
    edit(next(c for c in document["certificates"] if c["id"].startswith("stochastic/squared/")))
    (tmp_path / "c.json").write_text(json.dumps(document))
    with pytest.raises(VerificationFailed, match=message):
        esbounds.verify(tmp_path / "c.json")


def test_an_npz_goes_through_the_command_line(cli, sample, tmp_path):
    np.savez(tmp_path / "d.npz", x=sample.x[:300], y=sample.y[:300])
    train = "train", "--data", tmp_path / "d.npz", "--epochs", 1, "--out"
    declared = "--set", "data.target_range=[900, 1100]", "--prior-epochs", 2
    assert cli(*train, tmp_path / "a", *declared).status == 0
    assert cli(*train, tmp_path / "a", "--resume").status == 0
    assert cli(*train, tmp_path / "b", "--prior-from", tmp_path / "a").status == 0
    moved = (tmp_path / "d.npz").rename(tmp_path / "e.npz")
    status, out, _ = cli("certify", tmp_path / "b", "--data", moved, "--draws", 3000)
    assert status == 0
    assert "Guarantee, given what is declared below" in out


def test_diabetes_comes_unscaled_with_a_declared_range():
    data = esbounds.load_data("diabetes")
    assert (data.x.shape, len(data.y_test), data.target_range) == ((400, 10), 42, (0, 400))
    assert data.x[:, 0].mean() == pytest.approx(48.5, abs=1)  # age, in years
