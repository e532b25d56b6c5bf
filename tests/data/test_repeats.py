"""Copied rows are refused, and rows that are equal by chance are not."""

import numpy as np
import pytest
from logs import policy_config, rounds, write_csv
from sklearn.datasets import load_iris
from support import small_config

import esbounds
from esbounds import InputError
from esbounds.data.repeats import Rows, find_copies
from esbounds.offpolicy import Log, certify_mixture, evaluate, learn, load_log

QUICK = {"prior.epochs": 1, "train.epochs": 1, "certify.methods": ["pac-bayes-kl"]}


def coins(rng, n):
    return rng.integers(2, size=n)


def with_parity(x):
    return x, x.reshape(len(x), -1).argmax(axis=1) % 2


def votes(rng, n):
    party = coins(rng, n)
    return party[:, None] ^ (rng.random((n, 16)) < 0.1), party


def named_twice(rng, n):
    level = rng.integers(8, size=n)
    return np.column_stack([level, 3 * level, level // 2]), level % 2


INDEPENDENT = {
    "categories": lambda rng, n: (rng.integers(5, size=(n, 3)), coins(rng, n)),
    "skewed categories": lambda rng, n: with_parity(np.minimum(rng.zipf(1.7, (n, 3)), 50)),
    "indicators": lambda rng, n: with_parity(np.eye(4)[rng.integers(4, size=(n, 5))]),
    "votes that go together": votes,
    "a category under three names": named_twice,
    "rounded numbers": lambda rng, n: (x := rng.normal(size=(n, 2)).round(1), x[:, 0] > 0),
    "a long tail": lambda rng, n: (x := rng.lognormal(0, 2, n).round(2), x > 1),
    "mostly zeros": lambda rng, n: (rng.binomial(1, 0.15, (n, 8)) * rng.random(8), coins(rng, n)),
    "one common row": lambda rng, n: (
        x := rng.normal(size=(n, 5)) * (rng.random((n, 1)) > 0.1),
        x[:, 0] > 0,
    ),
    "balanced classes": lambda rng, n: (rng.normal(size=(n, 2)), np.arange(n) % 20),
    "ids and categories": lambda rng, n: (np.c_[:n, rng.integers(3, size=n)], coins(rng, n)),
}
ORIGINALS = {
    "numbers": lambda rng, n: (rng.normal(size=(n, 12)), coins(rng, n)),
    "one number": lambda rng, n: (rng.normal(size=n), coins(rng, n)),
    "many bits": lambda rng, n: (rng.integers(2, size=(n, 40)), coins(rng, n)),
    "one number among categories": lambda rng, n: (
        np.c_[rng.integers(3, size=(n, 6)), rng.normal(size=n)],
        coins(rng, n),
    ),
    "a measured target": lambda rng, n: (rng.integers(3, size=(n, 2)), rng.normal(size=n)),
}


def copies_in(x, y):
    return find_copies(Rows(np.float32(x).reshape(len(y), -1), y))


@pytest.mark.parametrize("n", [60, 400, 4000])
@pytest.mark.parametrize("kind", INDEPENDENT)
def test_independent_rows_repeat_by_chance(kind, n):
    for seed in range(10):
        assert copies_in(*INDEPENDENT[kind](np.random.default_rng(seed), n)).by_chance


def test_a_public_table_with_a_repeat_passes():
    copies = copies_in(*load_iris(return_X_y=True))
    assert copies.by_chance and copies.repeated.sum() == 1


@pytest.mark.parametrize(("originals", "n"), [(60, 600), (300, 600), (3000, 1000)])
@pytest.mark.parametrize("kind", ORIGINALS)
@pytest.mark.parametrize("first_id", [None, 0, 0.25, 10**9])
def test_resampled_rows_are_copies_with_or_without_ids(kind, originals, n, first_id):
    rng = np.random.default_rng(0)
    picked = rng.integers(originals, size=n)
    x, y = (part[picked] for part in ORIGINALS[kind](rng, originals))
    copies = copies_in(x if first_id is None else np.c_[first_id + 7 * np.arange(n), x], y)
    assert not copies.by_chance
    assert (~copies.repeated).sum() == len(set(picked))


def test_a_table_of_categories_that_was_written_out_five_times_is_copies():
    x, y = INDEPENDENT["categories"](np.random.default_rng(0), 200)
    copies = copies_in(np.tile(x, (5, 1)), np.tile(y, 5))
    assert not copies.by_chance
    kept = np.tile(np.c_[x, y], (5, 1))[~copies.repeated]
    assert sorted(kept.tolist()) == sorted(np.c_[x, y].tolist())  # with those equal by chance


def test_whole_numbers_beside_an_id_are_not_taken_for_ids():
    rng = np.random.default_rng(0)
    x, y, picked = rng.integers(10**6, size=(600, 4)), coins(rng, 600), np.r_[:600, :300]
    assert (~copies_in(np.c_[:900, x[picked]], y[picked]).repeated).sum() == 600


@pytest.mark.parametrize(("contexts", "actions"), [(5, 3), (10, 2), (50, 5)])
@pytest.mark.parametrize("is_noisy", [False, True])
def test_a_log_of_a_few_contexts_passes_unasked(contexts, actions, is_noisy):
    for rng in map(np.random.default_rng, range(10)):
        which, action = rng.integers(contexts, size=2000), rng.integers(actions, size=2000)
        rate = rng.random((contexts, actions))[which, action]
        policy, context = np.ones(actions) / actions, rng.normal(size=(contexts, 5))[which]
        reward = rate > (rng.random(2000) if is_noisy else 0.5)
        log = Log(reward=reward, action=action, behaviour=policy, target=policy, context=context)
        assert evaluate(log, methods="betting")[0].status == "certified"


@pytest.fixture
def copied_flips(tmp_path):
    rng = np.random.default_rng(0)
    x, y, picked = rng.normal(size=(60, 12)).round(3), coins(rng, 60), rng.integers(60, size=600)
    columns = {"order": [f"A{i}" for i in range(600)], "x": x[picked], "y": y[picked]}
    return write_csv(tmp_path / "flips.csv", columns), len(set(picked))


def test_copied_coin_flips_are_refused_or_dropped_to_a_true_bound(copied_flips, cli, tmp_path):
    path, originals = copied_flips
    status, _, err = cli("train", "--data", path, "--target", "y", "--out", tmp_path / "run")
    assert status == 2 and 'data.repeats = "drop"' in err and '"independent"' in err
    assert not (tmp_path / "run").exists()

    data, config = esbounds.load_data(path, target="y"), small_config({"data.repeats": "drop"})
    run = esbounds.train(data, config, out=tmp_path / "run")
    assert sum(map(len, run.split)) == originals
    status, out, _ = cli("certify", run.path, "--methods", "pac-bayes-kl")
    assert "were copies, and no other rows were" in " ".join(out.split())
    c = esbounds.verify(run.path / "certifications/0001.json")["stochastic/zero-one/pac-bayes-kl"]
    assert c.status == "conditional" and c.n == originals // 2 and c.bound > 0.5


def test_a_stored_run_on_copies_is_certified_only_with_a_declaration(
    copied_flips, tmp_path, monkeypatch
):
    data = esbounds.load_data(copied_flips[0], target="y")
    with monkeypatch.context() as older_release:
        older_release.setattr("esbounds.data.repeats._NEGLIGIBLE", 1)
        run = esbounds.train(data, small_config(QUICK), out=tmp_path / "run")
    with pytest.raises(InputError, match="more than chance explains"):
        esbounds.certify(run)
    for c in esbounds.certify(run, repeats="independent"):
        assert c.status == "conditional" and "independent draws." in c.assumptions[2]


def test_categories_train_unasked_and_cannot_be_dropped(tmp_path):
    data = esbounds.Dataset(*INDEPENDENT["categories"](np.random.default_rng(0), 600))
    with pytest.raises(InputError, match="would change the distribution"):
        esbounds.train(data, small_config({"data.repeats": "drop"}), out=tmp_path / "run")
    run = esbounds.train(data, small_config(QUICK), out=tmp_path / "run")
    assert {(c.status, c.n) for c in esbounds.certify(run, data)} == {("certified", 300)}


def test_a_linear_classifier_is_not_certified_on_copies():
    x = np.random.default_rng(0).uniform(-1, 1, (50, 3)).repeat(10, axis=0)
    with pytest.raises(InputError, match="repeats='drop'"):
        esbounds.certify_linear([1, 0, 0], x, x[:, 0] > 0)
    assert esbounds.certify_linear([1, 0, 0], x, x[:, 0] > 0, repeats="drop")[0].n == 50


@pytest.fixture
def copied_rounds():
    """Only the contexts tell these rounds apart."""
    rng = np.random.default_rng(0)
    originals = rounds(100) | {"context": rng.normal(size=(100, 3))}
    picked = np.concatenate([np.arange(100), rng.integers(100, size=100)])
    return originals, {name: values[picked] for name, values in originals.items()}


@pytest.mark.parametrize("bounds", [evaluate, lambda log, **k: certify_mixture(log, seed=0, **k)])
def test_copied_rounds_are_refused_or_give_the_originals_bounds(copied_rounds, bounds, tmp_path):
    originals, copied = copied_rounds
    unused = {"age": copied["context"], "event": [f"e{i}" for i in range(200)]}
    columns = {name: values for name, values in copied.items() if name != "context"} | unused
    log = load_log(write_csv(tmp_path / "log.csv", columns))
    with pytest.raises(InputError, match="--repeats drop"):
        bounds(log)
    dropped = bounds(log, repeats="drop")
    assert [c.bound for c in dropped] == pytest.approx([c.bound for c in bounds(Log(**originals))])
    for found, n in ((dropped, 100), (bounds(log, repeats="independent"), 200)):
        (tmp_path / "found.json").write_text(found.to_json())
        checked = esbounds.verify(tmp_path / "found.json").every_certificate
        assert {(c.status, c.n) for c in checked} == {("conditional", n)}


def test_a_policy_is_not_learnt_from_copied_rounds(copied_rounds, tmp_path):
    log = Log(**copied_rounds[1])
    with pytest.raises(InputError, match=r"data\.repeats"):
        learn(log, policy_config(), out=tmp_path / "run")
    run = learn(log, policy_config({"data.repeats": "drop"}), out=tmp_path / "run")
    found = esbounds.certify(run, log, draws=20)
    assert {(c.status, c.n) for c in found} == {("conditional", 50)}
    assert esbounds.verify(run.path / "certifications/0001.json").selection.logger.n == 100


def test_the_slots_of_a_list_are_refused_or_cut_to_the_first(cli, tmp_path):
    lists = rounds(200)
    slots = {name: values.repeat(3, axis=0) for name, values in lists.items()}
    path = write_csv(tmp_path / "log.csv", slots | {"position": np.tile([1, 2, 3], 200)})
    status, _, err = cli("offpolicy", "evaluate", path)
    assert status == 2 and "slots of one list" in err
    status, out, _ = cli("offpolicy", "evaluate", path, "--repeats", "drop")
    assert status == 0 and "that of the first position" in " ".join(out.split())
    cut, alone = evaluate(load_log(path), repeats="drop"), evaluate(Log(**lists))
    assert [c.bound for c in cut] == pytest.approx([c.bound for c in alone])
