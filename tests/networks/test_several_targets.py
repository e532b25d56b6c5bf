"""A regression with several targets, against NumPy on what `predict` gives."""

import io

import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen
from support import run_command, small_config

import esbounds
from esbounds import Config, Dataset, InputError, load_data
from esbounds.report.terminal import format_result
from esbounds.training.tries import prior_settings

RANGE = (0.0, 100.0)
QUICK = {"prior.scale": 0.002, "prior.epochs": 15, "train.epochs": 1, "certify.methods": None}


def rooms(n=600, noise=1.0):
    rng = np.random.default_rng(0)
    x, errors = rng.uniform(-1, 1, (n, 2)), rng.uniform(-1, 1, (n, 2)) * [1, noise]
    return x, ([30, 60] + x * [10, -10] + errors).round(3)


def written(path, x, y):
    np.savetxt(path, np.hstack([y[:, 1:], x, y[:, :1]]), "%.6f", ",", header="cool,a,b,heat")
    path.write_text(path.read_text().removeprefix("# ").replace("nan", ""))
    return path


def certified(data, folder, methods=None):
    run = esbounds.train(data, small_config(QUICK), out=folder / "run")
    return run, esbounds.certify(run, data, methods=methods)


def one(result, predictor, loss):
    return next(c for c in result if (c.predictor, c.loss) == (predictor, loss))


@pytest.fixture(scope="module")
def ranged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms")
    table = written(folder / "rooms.csv", *rooms(noise=25))
    data = load_data(table, target=["heat", "cool"], target_range=RANGE)
    return data, *certified(data, folder, "all")


def test_the_certified_losses_are_those_of_the_predictions(ranged):
    data, run, result = ranged
    rows = run.unseen_rows()
    errors = abs(run.predict(data.x[rows], "prior-mean", quiet=True) - data.y[rows])
    outside = one(result, "prior-mean", "outside-tolerance")
    is_outside = errors > outside.inputs["tolerance"]
    assert outside.empirical == pytest.approx(is_outside.any(axis=1).mean(), abs=1e-6)
    assert is_outside[:, 1].any() and not is_outside[:, 0].any()
    for loss, power in (("squared", 2), ("absolute", 1)):
        found = one(result, "prior-mean", loss).empirical
        assert found == pytest.approx(np.mean(errors**power), rel=1e-4)
    drawn = np.mean((run.predict(data.x[rows], quiet=True) - data.y[rows]) ** 2)
    assert one(result, "clipped", "squared").empirical == pytest.approx(drawn, rel=0.05)
    assert result.constant_loss["squared"] == pytest.approx(data.y[rows].var(axis=0).mean())
    assert esbounds.verify(run.path / "certifications" / "0001.json") == result


def test_a_worse_second_target_raises_the_bound(ranged, tmp_path):
    _, better = certified(Dataset(*rooms(), target_range=RANGE), tmp_path)
    bounds = [result["clipped/squared/betting"].bound for result in (better, ranged[2])]
    assert bounds[1] > bounds[0] + 25**2 / 3 / 2 * 0.8  # most of its share of the noise


def test_the_guarantees_say_how_the_targets_are_counted(ranged):
    text = " ".join(format_result(ranged[2]).split())
    assert "squared error, averaged over the 2 targets," in text
    assert "if the prediction misses any of its targets" in text


def test_the_envelope_covers_a_wild_second_output(ranged):
    run = ranged[1]
    head = run.posterior.mean["head"] | {"bias": jnp.array([0.0, 50.0])}
    wild = run.posterior._replace(mean=run.posterior.mean | {"head": head})
    assert run.model.envelope(wild).mean_gap > 50


def test_each_target_is_learnt_at_its_own_scale(tmp_path):
    x, y = rooms()
    y = y * [1e-3, 1e3] + [5, -1e6]
    run, result = certified(Dataset(x[:500], y[:500], x[500:], y[500:]), tmp_path)
    squares = (run.predict(x[500:], "mean", quiet=True) - y[500:]) ** 2
    assert (squares.mean(axis=0) < 0.1 * y.var(axis=0)).all()
    assert result.test_errors["mean"] == pytest.approx(squares.mean(), rel=1e-3)
    usual = np.quantile(y[run.split.prior], [0.02, 0.98], axis=0).T
    assert np.allclose(run.data_record.usual_targets, usual)


def test_the_commands_give_a_column_for_each_target(tmp_path):
    x, y = rooms(200)
    y[3, 0] = y[5, 1] = np.nan
    table, run = written(tmp_path / "rooms.csv", x, y), tmp_path / "run"
    trained = run_command(
        *("train", "--data", table, "--target", "heat", "--target", "cool", "--out", run),
        *("--epochs", 1, "--set", "model.hidden=[16]", "--set", "certify.draws=2000"),
    )
    assert "left out 2 with no target" in trained.out + trained.err
    assert "of every target at once" in " ".join(run_command("certify", run).out.split())
    assert run_command("verify", run / "certifications" / "0001.json").status == 0
    assert run_command("report", run, "--out", tmp_path / "report.html").status == 0
    assert run_command("export", run, "--out", tmp_path / "export").status == 0
    header, _, cells = run_command("predict", tmp_path / "export", table).out.partition("\n")
    assert header == "heat,cool"
    assert np.nanmean(abs(np.loadtxt(io.StringIO(cells), delimiter=",") - y)) < 3
    network = esbounds.load_network(tmp_path / "export")
    assert network.labels == ("heat", "cool")


def test_a_model_and_a_loss_of_ones_own_get_every_target(tmp_path):
    def second(prediction, target):
        return jnp.abs(prediction - target)[1]

    data = Dataset(*rooms(), target_range=RANGE)
    config = Config(prior={"epochs": 2}, train={"epochs": 1}, certify={"draws": 2000})
    own = {"loss": second, "loss_bound": 100}
    with pytest.raises(InputError, match="gives 1 outputs for an example, but the data has 2 targ"):
        esbounds.train(data, config, out=tmp_path / "run", model=linen.Dense(1))
    run = esbounds.train(data, config, out=tmp_path / "run", model=linen.Dense(2), **own)
    result, rows = esbounds.certify(run, data, **own), run.unseen_rows()
    errors = abs(run.predict(data.x[rows], "stochastic", quiet=True) - data.y[rows])
    found = next(c for c in result if c.loss.startswith("custom"))
    assert found.empirical == pytest.approx(errors[:, 1].mean(), rel=0.05)


def test_a_bad_second_column_is_refused(tmp_path):
    x, y = rooms(60)
    y[7, 1] = 101
    table = written(tmp_path / "rooms.csv", x, y)
    with pytest.raises(InputError, match=r"'cool'.*101.0 is outside the declared target range"):
        load_data(table, target=["heat", "cool"], target_range=RANGE)
    with pytest.raises(InputError, match="twice"):
        load_data(table, target=["heat", "Heat"])
    with pytest.raises(InputError, match="y_test's examples have shape"):
        Dataset(x, y, x, y[:, 0])
    y[:, 1] = np.arange(60) % 3
    with pytest.raises(InputError, match="must all be quantities, but 'cool'"):
        load_data(written(table, x, y), target=["heat", "cool"])
    assert load_data(table, target=["heat", "cool"], regression=True).y.shape == (60, 2)


@pytest.mark.parametrize("rows", [np.eye(3), 1 - np.eye(3), 0.9 * np.eye(3) + 0.1 / 3])
def test_columns_of_labels_are_no_regression(rows, tmp_path):
    x, y = rooms(60)
    np.savez(tmp_path / "quantities.npz", x=x, y=y)
    assert load_data(tmp_path / "quantities.npz").regression
    with pytest.raises(InputError, match="for one-hot labels take argmax"):
        Dataset(x, rows[np.arange(60) % 3])


def test_a_list_of_one_target_makes_the_same_prior():
    plain, listed = (Config(data={"target": name}) for name in ("a,b", ["a,b"]))
    assert listed.data.target == "a,b"
    assert prior_settings(plain) == prior_settings(listed)
