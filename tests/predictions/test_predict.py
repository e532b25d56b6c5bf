"""Predictions have the law of the predictor that was certified, from a run and from its export."""

import csv
import dataclasses
import io
import shutil

import jax
import numpy as np
import pytest
from flax import nnx
from logs import RATES, policy_config, write_csv
from scipy import stats
from scipy.special import softmax
from support import FIXTURES, small_config, true_risks

import esbounds
from esbounds import Dataset, Gaussian, InputError
from esbounds.data.columns import Column
from esbounds.runs.manifest import NetworkRecord
from esbounds.runs.predictions.inputs import InputReader
from esbounds.runs.predictions.predict import certified_predictor

TREES = FIXTURES / "trees.csv"


def linear(w, x):
    return x @ w


def imported(weights, data, folder):
    prior = weights._replace(mean=0.99 * weights.mean)
    return esbounds.import_posterior(linear, weights, prior, data, declare="unseen", out=folder)


def stored(name, folder):
    return esbounds.load_run(shutil.copytree(FIXTURES / f"{name}-format-1", folder / name))


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def coin(tmp_path_factory):
    """At x = 1 the lead of class 0 is N(2, 2·2²), and a tenth of the labels are 1."""
    data = Dataset(np.ones(2000), np.arange(2000) % 10 == 0)
    run = imported(Gaussian(np.float32([[1, -1]]), 2.0), data, tmp_path_factory.mktemp("c") / "run")
    return run, esbounds.certify(run, data, methods="pac-bayes-kl,betting,majority-vote")


def test_the_predictions_have_the_known_risks_of_the_certified_predictors(coin):
    (run, found), x, y = coin, np.ones(40_000), np.arange(40_000) % 10 == 0
    flips = stats.norm.sf(2 / 8**0.5)
    error = np.mean(run.predict(x, seed=0) != y)
    assert error == pytest.approx(0.9 * flips + 0.1 * (1 - flips), abs=0.008)
    assert error == pytest.approx(found["stochastic/zero-one/pac-bayes-kl"].empirical, abs=0.008)
    assert np.mean(run.predict(x, "mean") != y) == 0.1

    row = found["smoothed/cross-entropy/betting"]
    p = run.predict(x, "smoothed", 0, probabilities=True)[1]
    assert -np.log(p[np.arange(len(y)), y * 1]).mean() == pytest.approx(row.empirical, rel=0.03)
    assert p.min() == pytest.approx(row.inputs["smoothing"] / 2, rel=0.01)

    voted, shares = run.predict(x[:200], "majority-vote", 0, probabilities=True)
    assert not voted.any()
    assert shares[:, 1].mean() == pytest.approx(flips, abs=0.01)
    assert shares[:, 1].std() == pytest.approx((flips * (1 - flips) / 101) ** 0.5, rel=0.2)


def test_a_seed_repeats_the_draws_but_never_shares_them_between_inputs(coin):
    run, x = coin[0], np.linspace(1, 2, 200)
    assert np.array_equal(run.predict(x, seed=1), run.predict(x, seed=1))
    assert np.array_equal(run.predict(x, seed=1)[:100], run.predict(x[:100], seed=1))
    assert not np.array_equal(run.predict(x), run.predict(x))
    one_at_a_time = [run.predict([value], seed=0, quiet=True)[0] for value in x[:40]]
    assert 0 < np.mean(one_at_a_time) < 0.6  # one draw of the weights would give 0 or 1


def test_a_seed_gives_the_same_draws_where_the_scaling_rounds_otherwise(trained, data):
    here = certified_predictor(trained, "stochastic")
    divisor = np.nextafter(here.scaling.divisor, np.float32(0))
    there = dataclasses.replace(here, scaling=here.scaling._replace(divisor=divisor))
    ours, theirs = (predictor(data.x_test, 0).probabilities for predictor in (here, there))
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_it_says_which_certificate_covers_them(coin, run, data, capsys):
    def said(run, x, predictor):
        run.predict(x, predictor)
        return capsys.readouterr().err

    text, row = said(coin[0], [1.0], None), coin[1]["stochastic/zero-one/pac-bayes-kl"]
    assert row.id in text
    assert f"{np.ceil(row.bound * 1e4) / 100:.2f}%" in text
    assert "Declared:" in text
    assert "has no certificate" in said(coin[0], [1.0], "mean")
    assert "No certificate covers" in said(run, data.x_test, "prior-mean")
    with pytest.raises(InputError, match="certify"):
        run.predict(data.x_test, "smoothed")
    esbounds.certify(run, data, methods="hold-out")
    assert "prior-mean/zero-one/hold-out" in said(run, data.x_test, "prior-mean")
    esbounds.certify(run, data, methods="single-draw", priors_tried=3)
    assert "No certificate covers" in said(run, data.x_test, "prior-mean")


@pytest.mark.parametrize("predictor", ["stochastic", "prior"])
def test_a_networks_predictions_have_the_risk_of_plain_weight_sampling(trained, data, predictor):
    x, y = np.tile(data.x_test, (200, 1)), np.tile(data.y_test, 200)
    labels, p = trained.predict(x, predictor, 0, probabilities=True)
    truth = true_risks(trained, data.x_test, data.y_test, 200, predictor)
    assert np.mean(labels != y) == pytest.approx(truth["zero-one"], abs=0.005)
    nats = -np.log(p[np.arange(len(y)), y]).mean()
    assert nats == pytest.approx(truth["cross-entropy"], rel=0.01)


def test_each_of_a_classifiers_exports_predicts_as_its_run_does(run, data, tmp_path):
    found, rows = esbounds.certify(run, data), run.split.certification
    for name in dict.fromkeys(c.predictor for c in found):
        certificates = esbounds.export(run, tmp_path / name, predictor=name)
        assert esbounds.verify(tmp_path / name / "certificates.json") == certificates
        network = esbounds.load_network(tmp_path / name)
        ours = run.predict(data.x[rows], name, 3, probabilities=True)
        theirs = network.predict(data.x[rows], seed=3, probabilities=True)
        assert all(map(np.array_equal, ours, theirs))
        if certificates[0].draws is None:
            assert np.mean(ours[0] != data.y[rows]) == certificates[0].empirical
    assert len(list(tmp_path.glob("*/network.json"))) == 7


def test_an_exported_stochastic_network_is_a_function_of_a_key(coin, tmp_path):
    esbounds.export(coin[0], tmp_path / "net", predictor="stochastic")
    network, x = esbounds.load_network(tmp_path / "net", model=linear), np.ones((20_000, 1))
    logits = np.asarray(nnx.jit(lambda m, key: m(x, key))(network, jax.random.key(0)))
    assert logits.mean(axis=0) == pytest.approx([1, -1], abs=0.06)
    assert logits.std(axis=0) == pytest.approx([2, 2], abs=0.06)
    with pytest.raises(InputError, match="give it a key"):
        network(x)


def test_an_export_with_anothers_certificates_is_refused(tmp_path):
    folder = shutil.copytree(FIXTURES / "export-format-1", tmp_path / "net")
    shutil.copy(FIXTURES / "run-format-1/certifications/0001.json", folder / "certificates.json")
    with pytest.raises(InputError, match="about other weights"):
        esbounds.load_network(folder)


def test_a_regressor_predicts_in_the_users_units_and_is_clipped_where_certified_so(tmp_path):
    run, data = stored("regressor", tmp_path), esbounds.load_data("diabetes")
    found, rows = esbounds.certify(run, data, draws=20_000), run.split.certification
    x, y = np.tile(data.x[rows], (100, 1)), np.tile(data.y[rows], 100)
    for name in ("clipped", "stochastic", "prior-mean", "single-draw"):
        row = next(c for c in found if (c.predictor, c.loss) == (name, "squared"))
        esbounds.export(run, tmp_path / name, predictor=name)
        network = esbounds.load_network(tmp_path / name)
        values = network.predict(x, seed=0)
        assert np.array_equal(values, run.predict(x, name, 0))
        assert np.mean((values - y) ** 2) == pytest.approx(
            row.empirical, 0.02 if row.draws else 1e-6
        )
    assert np.asarray(network(x[:5])) == pytest.approx(values[:5], rel=1e-5)
    with pytest.raises(InputError, match="no probabilities"):
        run.predict(x, probabilities=True)


def test_the_clipped_prediction_is_the_default_and_stays_in_the_range(tmp_path):
    data = Dataset(np.ones(200), np.full(200, 9.0), target_range=(0, 10))
    run, x = imported(Gaussian(np.float32([[9]]), 2.0), data, tmp_path / "run"), np.ones(20_000)
    free = run.predict(x, "stochastic", 0)
    assert (free.mean(), free.std()) == pytest.approx((9, 2), abs=0.05)
    assert np.array_equal(run.predict(x, seed=0), free.clip(0, 10))


def test_a_policys_actions_have_its_probabilities_and_earn_its_certified_value(tmp_path):
    run, context = stored("policy", tmp_path), np.arange(60_000) % 3
    found = esbounds.export(run, tmp_path / "net")
    actions = esbounds.load_network(tmp_path / "net").predict(np.eye(3)[context], seed=0)
    assert np.array_equal(actions, run.predict(np.eye(3)[context], seed=0))
    (mean, scale), rng = run.posterior.part("head").in_float64(), np.random.default_rng(0)
    kernel, bias = (
        rng.normal(mean[k], scale[k], (9999, *mean[k].shape)) for k in ("kernel", "bias")
    )
    logits = (np.eye(3) - run.scaling.shift) / run.scaling.divisor @ kernel + bias[:, None]
    shares = [np.bincount(actions[context == c], minlength=3) / 20_000 for c in range(3)]
    assert np.array(shares) == pytest.approx(softmax(logits, axis=2).mean(axis=0), abs=0.01)
    assert RATES[context, actions].mean() > found[0].bound


def test_the_command_names_the_labels_of_rows_with_no_target_in_any_order(cli, tmp_path):
    run, rows = stored("table", tmp_path), rows_of(TREES.read_text())
    with (tmp_path / "new.csv").open("w", newline="") as file:
        names = [name for name in reversed(rows[0]) if name not in ("kind", "id")]
        writer = csv.DictWriter(file, names, extrasaction="ignore", delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    status, out, err = cli("predict", run.path, tmp_path / "new.csv", "--predictor", "prior-mean")
    row = esbounds.verify(run.path / "certifications/0001.json")["prior-mean/zero-one/hold-out"]
    assert (status, row.id in err) == (0, True)
    found = rows_of(out)
    wrong = np.array([a["prediction"] != b["kind"] for a, b in zip(found, rows, strict=True)])
    assert wrong[run.split.certification].mean() == row.empirical
    assert list(found[0]) == ["prediction", *(f"probability_{name}" for name in run.labels)]

    assert cli("certify", run.path, "--data", TREES, "--methods", "hold-out,single-draw")[0] == 0
    status, said, _ = cli("export", run.path, "--out", tmp_path / "net")
    assert (status, "The tightest fixed network is prior-mean. Their" in said) == (0, True)
    assert cli("predict", tmp_path / "net", TREES, "--out", tmp_path / "p.csv")[:2] == (0, "")
    written = [line["prediction"] for line in rows_of((tmp_path / "p.csv").read_text())]
    assert written == list(run.predict(TREES, "prior-mean"))
    for arguments, message in [
        ((tmp_path / "net", TREES, "--predictor", "stochastic"), "holds prior-mean alone"),
        ((run.path, tmp_path / "new.csv", "--out", tmp_path / "new.csv"), "would overwrite"),
        ((run.path, TREES, "--out", run.path / "run.json"), "would overwrite"),
        ((run.path, TREES, "--predictor", "clipped"), "predictor must be"),
    ]:
        status, out, err = cli("predict", *arguments)
        assert (status, out, message in err) == (2, "", True)
    with pytest.raises(InputError, match="cannot stand for"):
        run.predict(np.zeros((2, len(names))))


@pytest.mark.parametrize(
    ("labels", "returned", "written"),
    [(("-1", "1"), -1, "-1"), (("=1+1", "b"), "=1+1", "'=1+1"), (("007", "8"), "007", "007")],
)
def test_labels_keep_their_spelling_and_stay_text(cli, tmp_path, labels, returned, written):
    data = Dataset(np.ones(20), np.arange(20) % 2, labels=labels)
    run = imported(Gaussian(np.float32([[1, -1]]), 0.01), data, tmp_path / "run")
    assert run.predict([1.0]).tolist() == [returned]
    np.savez(tmp_path / "new.npz", x=[1.0])
    (tmp_path / "code.py").write_text("def linear(w, x): return x @ w")
    model = f"{tmp_path / 'code.py'}:linear"
    out = cli("predict", run.path, tmp_path / "new.npz", "--model", model).out
    assert rows_of(out)[0]["prediction"] == written


def test_bad_inputs_are_named(trained):
    for x, message in [
        (np.zeros((2, 4)), r"shape n × \(5,\)"),
        (np.zeros((0, 5)), "non-empty"),
        (np.full((2, 5), np.nan), r"x\[0\] holds a NaN"),
        (TREES, "is a table"),
    ]:
        with pytest.raises(InputError, match=message):
            trained.predict(x)


@pytest.mark.parametrize("names", [(1, 2), (-1, 1), (3, 9), ("no", "yes")])
def test_an_arrays_labels_are_any_values_and_come_back_as_given(tmp_path, names):
    x = np.linspace(-1, 1, 40)
    y = np.array(names)[(x > 0) * 1]
    data = Dataset(x, y, x, y)
    run = imported(Gaussian(np.float32([[-9, 9]]), 0.01), data, tmp_path / "run")
    assert np.array_equal(run.predict(x, seed=0), y)
    found = esbounds.certify(run, data, methods="pac-bayes-kl", draws=40)
    assert (found[0].inputs["classes"], found.test_errors["mean"]) == (2, 0)
    assert found["stochastic/zero-one/pac-bayes-kl"].empirical < 1e-6


def test_a_policy_reads_new_rows_as_its_log_was_read_and_names_its_actions(cli, tmp_path):
    rounds = {"x0": np.arange(40) / 8, "action": ["red", "blue"] * 20, "propensity": [0.5] * 40}
    path = write_csv(tmp_path / "log.csv", rounds | {"reward": np.arange(40) % 2})
    log = esbounds.offpolicy.load_log(path, columns={"context": "x0"})
    run = esbounds.offpolicy.learn(log, policy_config(), out=tmp_path / "run")
    status, out, _ = cli(
        "predict", run.path, write_csv(tmp_path / "new.csv", {"X0": rounds["x0"]}), "--seed", 0
    )
    actions = [row["prediction"] for row in rows_of(out)]
    assert (status, set(actions) <= {"red", "blue"}) == (0, True)
    assert actions == list(run.predict(log, seed=0)) == list(run.predict(rounds["x0"], seed=0))


def test_a_linear_model_suits_features_with_rare_peaks(tmp_path):
    """Like a ResNet's, which would be lost in a corner of their range."""
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    x = np.abs(rng.normal(size=(400, 5))) * 0.1 + 0.3 * np.eye(5)[y]
    x[0, 4] = 50
    config = esbounds.Config(data={"input_range": (0, 50)}, model={"name": "linear"})
    config = config.with_values({"head.objective": "none", "prior.learning_rate": 0.01})
    run = esbounds.train(Dataset(x, y), config, out=tmp_path / "run")
    assert np.mean(run.predict(x, seed=0) != y) < 0.03


def untrained_policy(path, lines, actions):
    path.write_text(lines)
    log = esbounds.offpolicy.load_log(path, cost_range=(0, 1))
    config = policy_config().with_values(
        {"prior.fraction": 0, "train.epochs": 0, "data.classes": actions}
    )
    return esbounds.offpolicy.learn(log, config, out=path.parent / "run")


def test_vowpal_wabbits_actions_come_back_counted_from_1(tmp_path):
    run = untrained_policy(tmp_path / "log.vw", "1:0:0.5 | a\n2:1:0.5 | b\n" * 20, 2)
    assert set(run.predict(tmp_path / "log.vw", seed=0)) == {1, 2}


def test_a_policy_takes_only_the_actions_that_a_round_lists(tmp_path):
    two, three = "shared | u\n0:0:0.5 | a\n| b\n\n", "shared | v\n| a\n| b\n0:1:0.3 | c\n\n"
    run = untrained_policy(tmp_path / "log.vw", (two + three) * 30, 3)
    actions, chances = run.predict(tmp_path / "log.vw", seed=0, probabilities=True)
    assert (set(actions[::2]), set(actions[1::2])) == ({0, 1}, {0, 1, 2})
    assert chances[::2, :2].sum(axis=1) == pytest.approx(1)


def test_the_guarantee_says_which_labels_it_is_about(tmp_path, capsys):
    kinds = ["cat", "dog"] * 60 + [f"rare{i}" for i in range(20)] + [""] * 5
    data = esbounds.load_data(
        write_csv(tmp_path / "t.csv", {"a": np.arange(145) / 2, "y": kinds}), target="y"
    )
    config = small_config({"prior.epochs": 1, "train.epochs": 0})
    run = esbounds.train(data, config, out=tmp_path / "run")
    row = esbounds.certify(run, data, methods="hold-out")[0]
    run.predict({"a": [1]}, "prior-mean")
    scope = "labelled examples from the same distribution whose label occurs in the prior's part"
    assert f"{scope} (here {70 - row.n} of 70 had another)" in capsys.readouterr().err


def test_a_positive_class_that_is_another_classs_label_is_refused(tmp_path):
    data, config = Dataset(np.arange(60), np.arange(60) % 3 - 1), {"data.positive_classes": [1]}
    with pytest.raises(InputError, match="may be taken for another's number"):
        esbounds.train(data, small_config(config), out=tmp_path / "run")


def test_another_column_cannot_overrule_the_runs_decimal_mark(tmp_path):
    columns = tuple(Column(name=name, kind="number", decimal_mark=",") for name in "ab")
    network = NetworkRecord(
        model={}, input_shape=(2,), classes=2, positive_classes=None, columns=columns
    )
    read, file = InputReader(network), tmp_path / "new.csv"
    file.write_text("a;b\n1,234;2\n")
    assert read(file)[0] == pytest.approx([1.234, 2])
    file.write_text("a;b\n1,234;2\n3;2.5\n")
    with pytest.raises(InputError, match=r"line 2, column 'a'.*decimal mark"):
        read(file)


def test_seeded_predictions_are_not_said_to_be_covered(run, data, capsys):
    esbounds.certify(run, data)
    for predictor, seed, is_covered in [
        (None, None, True),
        (None, 0, False),
        ("prior-mean", 0, True),
    ]:
        run.predict(data.x, predictor, seed)
        said = capsys.readouterr().err
        assert ("Guarantee" in said) == ("are covered by" in said) == is_covered


@pytest.mark.parametrize("is_table", [False, True])
def test_classes_that_a_data_free_prior_took_from_the_sample_are_a_condition(
    is_table, data, tmp_path, capsys
):
    if is_table:
        columns = {"x": data.x, "y": np.array(["ash", "elm", "oak"])[data.y]}
        data = esbounds.load_data(write_csv(tmp_path / "t.csv", columns), target="y")
    for declared, status in (({}, "conditional"), ({"data.classes": 3}, "certified")):
        config = small_config({"prior.fraction": 0, "train.epochs": 0, **declared})
        run = esbounds.train(data, config, out=tmp_path / status)
        assert {c.status for c in esbounds.certify(run, data, methods="catoni")} == {status}
        esbounds.verify(run.path / "certifications" / "0001.json")
        run.predict(data)
        said = capsys.readouterr().err
        assert ("whose label is one of its 3 classes" in said) == (not declared)
        assert ("Declared: no label can occur" in said) == (not declared)
