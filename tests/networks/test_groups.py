"""Rows that come in groups: the group is the example."""

import csv
import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from row_oracle import assert_agrees
from scipy import stats
from support import run_command, small_config

import esbounds
from esbounds import Dataset, Gaussian, InputError, certify_posterior, load_data
from esbounds.training.networks.prepare import prepare

PRIOR, POSTERIOR = Gaussian(np.zeros(1), 1.0), Gaussian(np.array([0.5]), 1.0)


def subjects(count, seed, rows=30):
    """Each subject has a place of its own, and a label that is a coin flip."""
    rng = np.random.default_rng(seed)
    which = np.repeat(np.arange(count), rows)
    x = 3 * rng.normal(size=(count, 6))[which] + 0.1 * rng.normal(size=(len(which), 6))
    return x, rng.permutation(np.arange(count) % 2)[which], which


def write(path, x, y, which):
    with path.open("w", newline="") as file:
        rows = ([f"S{g}", *row, label] for g, row, label in zip(which, x, y, strict=True))
        csv.writer(file).writerows([["patient", *"abcdef", "y"], *rows])
    return path


def uneven(regression=False):
    """Half the groups have 9 easy rows, and the others one row that nothing predicts."""
    rng = np.random.default_rng(0)

    def part(count):
        which = np.repeat(np.arange(count), np.tile([9, 1], count // 2))
        x, is_alone = rng.normal(size=(len(which), 3)), which % 2 == 1
        y = np.where(is_alone, -x[:, 0], x[:, 0])
        return x, np.tanh(y) if regression else (y > 0).astype(int), which

    (x, y, groups), (x_test, y_test, groups_test) = part(200), part(100)
    more = {"target_range": (-1, 1)} if regression else {}
    return Dataset(x, y, x_test, y_test, groups=groups, groups_test=groups_test, **more)


def test_a_memorised_subject_is_refuted_by_new_ones_until_the_group_is_named(tmp_path):
    table, test = write(tmp_path / "a.csv", *subjects(20, 0)), tmp_path / "new.csv"
    write(test, *subjects(60, 1))
    settings = [
        "model.hidden=[32]",
        "prior.epochs=30",
        "prior.learning_rate=0.01",
        "train.epochs=1",
    ]
    train = ["train", "--data", table, "--target", "y", "--test", test]
    train += [f"--set={setting}" for setting in (*settings, "certify.draws=3000")]
    run_command(*train, "--out", tmp_path / "rows", "--set=data.ignore=patient")
    refused = run_command("certify", tmp_path / "rows")
    assert refused.status == 2 and "--group" in refused.err

    trained = run_command(*train, "--out", tmp_path / "groups", "--group", "patient")
    assert "600 rows in 20 groups, by 'patient'" in trained.out
    assert "on the rows of a new patient" in run_command("certify", tmp_path / "groups").out
    found = esbounds.verify(tmp_path / "groups" / "certifications" / "0001.json")
    assert {c.n for c in found} == {10} and found.test_examples == 60
    assert found["stochastic/zero-one/pac-bayes-kl"].bound >= 0.5
    parts = [set(part // 30) for part in esbounds.load_run(tmp_path / "groups").split]
    assert sum(map(len, parts)) == len(set().union(*parts)) == 20


@pytest.mark.parametrize("regression", [False, True])
def test_each_group_weighs_the_same_in_every_row(regression, tmp_path):
    data = uneven(regression)
    run = esbounds.train(data, small_config({"data.split_seed": 1}), out=tmp_path / "run")
    found = esbounds.certify(run, data, methods="all", draws=20_000)
    (path := tmp_path / "result.json").write_text(found.to_json())
    esbounds.verify(path)

    def by_group(losses, groups):
        return pd.Series(losses).groupby(groups).mean().mean()

    def losses(x, y):
        guesses = run.predict(x, "single-draw", quiet=True)
        return (guesses - y) ** 2 if regression else guesses != y

    rows, loss = run.split.certification, "squared" if regression else "zero-one"
    own = losses(data.x[rows], data.y[rows])
    expected = by_group(own, data.groups[rows])
    assert expected > 1.5 * own.mean()
    assert found[f"single-draw/{loss}/single-draw"].empirical == pytest.approx(expected)
    tested = (found.test_losses or {}).get("single-draw/squared", found.test_errors["single-draw"])
    assert tested == pytest.approx(by_group(losses(data.x_test, data.y_test), data.groups_test))
    for c in found:
        assert c.n == 100
        assert_agrees(c)
        if c.loss == loss:
            assert c.empirical == pytest.approx(expected, rel=0.2)
    assert found[f"prior-mean/{loss}/hold-out"].inputs["hold_out"] == "betting"


@pytest.mark.parametrize("block_size", [1, 4])
def test_certify_posterior_measures_the_mean_over_groups(block_size):
    groups = np.repeat([f"p{i}" for i in range(40)], np.tile([19, 1], 20))
    x = np.where(np.char.lstrip(groups, "p").astype(int) % 2, 2.0, -1.0)
    x += np.random.default_rng(0).normal(size=400) / 100
    found = certify_posterior(
        lambda w, x: w[0] < x, POSTERIOR, PRIOR, x, groups=pd.Series(groups, name="patient"),
        block_size=block_size,
    )  # fmt: skip
    risk = stats.norm.cdf([1.5, -1.5]).mean()
    for c in found:
        assert (c.n, c.inputs["group"]) == (40, "patient")
        assert c.empirical == pytest.approx(risk, abs=0.015) and c.bound > risk
        assert_agrees(c)


def test_copies_name_the_cure_and_are_harmless_within_a_group():
    x, y, which = subjects(40, 0, rows=1)
    examples, groups = (np.repeat(x, 5, axis=0), np.repeat(y, 5)), np.repeat(which, 5)

    def certified(**more):
        return certify_posterior(lambda w, b: w[0] < b[0][:, 0], POSTERIOR, PRIOR, examples, **more)

    with pytest.raises(InputError, match="give groups="):
        certified()
    assert certified(groups=groups)[0].n == 40
    with pytest.raises(InputError, match="repeat an earlier one"):
        certified(groups=np.arange(200))
    assert certified(groups=np.arange(200), repeats="drop")[0].n == 40


def test_a_frame_a_file_and_an_archive_give_the_same_groups(tmp_path):
    x, y, which = subjects(10, 0, rows=3)
    table = write(tmp_path / "a.csv", x, y, 9 - which)
    np.savez(tmp_path / "a.npz", x=x, y=y, patient=which * 7)
    frame = pd.read_csv(table)
    for data in (
        load_data(table, target="y", group="Patient"),
        load_data(tmp_path / "a.npz", group="patient"),
        Dataset(frame, "y", groups="patient"),
        Dataset(frame.drop(columns="y"), frame.y, groups=frame.patient),
        Dataset(x, y, groups=list(frame.patient)),
    ):
        assert data.x.shape == (30, 6) and data.groups.tolist() == which.tolist()


def test_a_row_with_no_target_takes_its_group_with_it():
    frame = pd.DataFrame({"a": [1.0, 2, 3, 4], "y": ["u", None, "v", "u"]})
    data = Dataset(
        frame[["a"]], frame.y, frame[["a"]], frame.y, groups=[5, 6, 7, 5], groups_test=[1, 2, 2, 2]
    )
    assert (data.groups.tolist(), data.groups_test.tolist()) == ([0, 1, 0], [0, 1, 1])
    assert data.x.shape == (3, 1)


def test_a_config_cannot_rename_the_groups(tmp_path):
    data = load_data(write(tmp_path / "a.csv", *subjects(20, 0, 3)), target="y", group="patient")
    with pytest.raises(InputError, match="not grouped so"):
        esbounds.train(data, small_config({"data.group": "site"}), out=tmp_path / "run")


def test_a_declared_moment_is_that_of_a_single_row():
    x, _, which = subjects(20, 0, rows=2)
    found = certify_posterior(
        lambda w, x: x[:, 0] ** 2, POSTERIOR, PRIOR, x, groups=which, second_moment=500
    )
    assert "at most 500.0 over a random row of a new group" in " ".join(found[0].assumptions)


def test_spellings_of_one_number_are_one_group(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,a,y\n7,1,0\nB2,2,1\n07,3,0\n7.0,4,1\n")
    assert load_data(path, target="y", group="id").groups.tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"groups": [1, 2]}, "a label for each of the 3 rows"),
        ({"groups": ["a", None, "b"]}, "missing"),
        ({"groups": [1.0, np.nan, 2.0]}, "missing"),
        ({"groups": ["P7", "p7", "P8"]}, "also written"),
        ({"groups": [(1, 2), (1,), (2,)]}, "groups"),
        ({"groups": [1, 2, 3], "x_test": np.ones((1, 1)), "y_test": [0]}, "groups_test"),
    ],
)
def test_bad_groups_are_refused(more, message):
    with pytest.raises(InputError, match=message):
        Dataset(np.ones((3, 1)), [0, 1, 0], **more)


def test_a_run_is_certified_only_with_its_own_groups(tmp_path):
    x, y, which = subjects(20, 0, rows=3)
    data = Dataset(x, y, groups=which)
    run = esbounds.train(data, small_config({"data.split_seed": 1}), out=tmp_path / "run")
    for groups in (None, np.arange(60)):
        with pytest.raises(InputError, match="same order and groups"):
            esbounds.certify(run, dataclasses.replace(data, groups=groups))
    assert json.loads((run.path / "run.json").read_text())["config"]["data"]["group"] == "group"


def test_the_sizes_of_the_certification_groups_do_not_shape_the_prior():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400, 20, 20)), rng.integers(2, size=(400, 20))

    def prepared(sizes):
        kept = np.arange(20) < sizes[:, None]
        data = Dataset(x[kept], y[kept], groups=np.nonzero(kept)[0], classes=2)
        return prepare(data, esbounds.Config(data={"split_seed": 7}), None)

    sizes = np.ones(400, int)
    first = prepared(sizes)
    sizes[first.split.certification] = 20
    second = prepared(sizes)
    assert len(second.split.certification) == 20 * len(first.split.certification)
    for table in ("model", "prior", "certify"):
        assert getattr(second.config, table) == getattr(first.config, table)


def test_the_table_of_several_runs_says_what_each_row_is_about(tmp_path):
    data, runs = uneven(regression=True), [tmp_path / name for name in "abc"]
    for seed, (run, tolerance) in enumerate(zip(runs, (0.5, 0.5, 1.0), strict=True)):
        config = small_config({"data.split_seed": 1, "train.seed": seed})
        esbounds.certify(esbounds.train(data, config, out=run), data, tolerance=tolerance)
    with esbounds.write_report(runs, tmp_path / "table.csv").open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    assert [line["runs"] for line in lines] == ["a, b", "c"]
    assert "on the rows of a new group" in lines[0]["notes"]
    assert "Each group counts once" in lines[0]["notes"]
