"""Every way of giving a log leads to the arrays' own result, or to an error with the row."""

import gzip
import logging

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from logs import GOOD, LOGGER, bounds_of, chosen_only, rounds, spread, write_csv

from esbounds import InputError
from esbounds.offpolicy import Log, evaluate, load_log

FULL = rounds()
CHOSEN = chosen_only(FULL)
N = len(FULL["reward"])


def result(log):
    return pytest.approx(bounds_of(evaluate(log)), abs=1e-9)


def assert_same(log, arrays):
    assert bounds_of(evaluate(log, repeats="independent")) == result(Log(**arrays))


def test_an_npz_a_csv_and_parquet_give_the_arrays_result(tmp_path):
    np.savez(tmp_path / "log.npz", **FULL, notes=np.array([{}]))
    pq.write_table(pa.table(spread(FULL)), tmp_path / "wide.parquet")
    pq.write_table(pa.table({k: v.tolist() for k, v in FULL.items()}), tmp_path / "lists.parquet")
    write_csv(tmp_path / "log.csv", FULL)
    for name in ("log.npz", "log.csv", "wide.parquet", "lists.parquet"):
        log = load_log(tmp_path / name)
        assert_same(log, FULL)
        assert np.array_equal(log._context, FULL["context"])


def test_chosen_probabilities_give_two_rows_and_say_what_the_others_need(tmp_path):
    found = evaluate(load_log(write_csv(tmp_path / "log.csv", CHOSEN)))
    full = bounds_of(evaluate(Log(**FULL)))
    assert bounds_of(found) == pytest.approx({key: full[key] for key in list(full)[:2]})
    assert list(found.omitted) == ["efron-stein", "theorem-7"]
    assert "every action" in found.omitted["efron-stein"]


def test_a_spreadsheets_csv_gives_the_clean_result(tmp_path):
    titled = {name.replace("_", " ").title(): values for name, values in CHOSEN.items()}
    text = write_csv(tmp_path / "log.csv", titled, ";").read_text().replace(".", ",")
    (tmp_path / "log.csv").write_text(f"My log\n\n{text}", "utf-16", newline="\r\n")
    assert_same(load_log(tmp_path / "log.csv"), CHOSEN)


def test_columns_can_be_named_by_name_list_or_pattern(tmp_path):
    own = dict(zip(["won", "arm", "old", "new", "x"], FULL.values(), strict=True))
    path = write_csv(tmp_path / "log.csv", own | {"reward": np.zeros(N)})
    columns = {"reward": "WON", "action": "arm", "behaviour": "old_*", "context": "x_2, x_0"}
    log = load_log(path, columns=columns | {"target": ["new_0", "new_1", "new_2"]})
    assert_same(log, FULL)
    assert np.array_equal(log._context, FULL["context"][:, [2, 0]])


def test_named_targets_keep_their_names(tmp_path):
    extra = {
        "target_propensity_Plan B": CHOSEN["propensity"],
        "target_action_2": FULL["action"] * 0,
    }
    columns = FULL | extra | {"target_new": FULL["target"], "target_group": ["a"] * N}
    found = evaluate(load_log(write_csv(tmp_path / "log.csv", columns)))
    assert set(found.estimates) == {"target", "new", "Plan B", "2"}
    always_first = np.mean((FULL["action"] == 0) * FULL["reward"] / CHOSEN["propensity"])
    assert found.estimates["2"].importance_sampling == pytest.approx(always_first)
    assert found["policy:2/reward/efron-stein/tight"].n == N
    assert "efron-stein of Plan B" in found.omitted


def by_position():
    position = np.arange(N) % 3
    action_dist = np.random.default_rng(0).dirichlet(np.ones(3), (N, 3)).transpose(0, 2, 1)
    action_dist[np.arange(N), :, position] = FULL["target"]
    return position, action_dist


def test_open_bandit_pipelines_feedback_is_read_at_each_rounds_position():
    position, action_dist = by_position()
    feedback = {
        "n_rounds": N,
        "n_actions": 3,
        "action_context": np.eye(3),
        "position": position,
        "pscore": CHOSEN["propensity"],
        **{name: FULL[name] for name in ("action", "reward", "context")},
    }
    assert_same(load_log(feedback, target=action_dist), CHOSEN)
    assert np.array_equal(load_log(feedback)._context[:, -1], position)
    single = feedback | {"position": None, "pi_b": FULL["behaviour"][..., None]}
    assert_same(load_log(single, target=FULL["target"][..., None]), FULL)
    with pytest.raises(InputError, match="3 positions"):
        load_log(single, target=action_dist)


@pytest.mark.parametrize("propensity", ["propensity_score", "action_prob"])
def test_the_open_bandit_datasets_csv_counts_positions_from_one(tmp_path, propensity):
    position, action_dist = by_position()
    columns = {
        "": np.arange(N),
        "timestamp": ["2019-11-24 00:00:17+00:00"] * N,
        "item_id": FULL["action"],
        "position": position + 1,
        "click": FULL["reward"].astype(int),
        propensity: CHOSEN["propensity"],
        "user_feature_0": np.array(["81ce12cb", "cef3390e"])[position % 2],
        "user-item_affinity_0": np.arange(N) / 8,
    }
    np.save(tmp_path / "dist.npy", action_dist)
    log = load_log(write_csv(tmp_path / "all.csv", columns), target=tmp_path / "dist.npy")
    assert_same(log, CHOSEN)
    affinity, words, slot = np.split(log._context, [1, -1], axis=1)
    assert np.array_equal(affinity[:, 0], np.arange(N) / 8) and np.array_equal(
        slot[:, 0], position + 1
    )
    assert np.array_equal(words[0], words[2]) and np.abs(words[0] - words[1]).sum() == 2


def test_positions_that_do_not_show_their_start_are_refused(tmp_path):
    position, action_dist = by_position()
    columns = {"action": FULL["action"], **{k: CHOSEN[k] for k in ("reward", "propensity")}}
    path = write_csv(tmp_path / "log.csv", columns | {"position": position})
    assert_same(load_log(path, target=action_dist), CHOSEN)
    with pytest.raises(InputError, match="does not show where they start"):
        load_log(write_csv(path, columns | {"position": np.ones(N)}), target=action_dist)


def test_a_pattern_orders_columns_by_their_numbers_and_not_by_the_file(tmp_path):
    columns = {"reward": [1], "action": [10], "propensity": [1], "context_b": [2], "context_a": [1]}
    columns |= {name: [int(name == "q10")] for name in sorted(f"q{a}" for a in range(12))}
    log = load_log(write_csv(tmp_path / "log.csv", columns), columns={"target": "q*"})
    assert log._targets["target"].chosen == 1 and log._context.tolist() == [[1, 2]]
    with pytest.raises(InputError, match="numbered from 0"):
        load_log(tmp_path / "log.csv", columns={"target": "q1*"})


def test_what_is_known_only_after_the_action_is_never_a_context(tmp_path):
    columns = {"item_id": [1], "won": [1], "propensity": [0.5], "item_count": [7], "age": [30]}
    path, own = write_csv(tmp_path / "log.csv", columns), {"reward": "won"}
    assert load_log(path, columns=own | {"context": "*"})._context.tolist() == [[30, 7]]
    for source, name in [(path, "item_id"), (path, "won"), (columns, "item_id")]:
        with pytest.raises(InputError, match=f"'{name}' cannot be a context"):
            load_log(source, columns=own | {"context": name})


def test_a_target_almost_wholly_outside_the_support_gets_zeros():
    log = Log(reward=[1, 0], action=[0, 0], behaviour=[1, 0], target=[1e-170, 1])
    assert [c.bound for c in evaluate(log)] == [0] * 5


def vw_text():
    rows = zip(FULL["action"], FULL["reward"], CHOSEN["propensity"], strict=True)
    return "".join(f"{a + 1}:{3 - 5 * r}:{p} id{a}|user a b:2\n" for a, r, p in rows)


@pytest.mark.parametrize("name", ["log.vw", "log.txt", "log.vw.gz"])
def test_vowpal_wabbit_lines_count_from_one_and_hold_costs(tmp_path, name):
    raw = vw_text().encode()
    (tmp_path / name).write_bytes(gzip.compress(raw) if name.endswith("gz") else raw)
    np.savetxt(tmp_path / "pmf.txt", FULL["target"])
    log = load_log(tmp_path / name, cost_range=(-2, 3), target=tmp_path / "pmf.txt")
    in_unit = bounds_of(evaluate(Log(**CHOSEN)))
    found = evaluate(log)
    assert bounds_of(found) == pytest.approx({key: 5 * v - 3 for key, v in in_unit.items()})
    assert {c.status for c in found} == {"conditional"}
    assert "cost that can occur lies in [-2.0, 3.0]" in found[0].assumptions[-1]


def test_vowpal_wabbit_predictions_count_from_one_too(tmp_path):
    (tmp_path / "log.vw").write_text(vw_text())
    (tmp_path / "predicted").write_text("1\n" * N)
    log = load_log(tmp_path / "log.vw", cost_range=(-2, 3), target_action=tmp_path / "predicted")
    assert np.array_equal(log._targets["target"].chosen, FULL["action"] == 0)


def test_vowpal_wabbit_features_are_hashed_with_their_namespace(tmp_path):
    lines = ["| a b:2", "| b:2 a", "|n a", "|n:3 a", "| a", "| city:paris", "| city:rome"]
    (tmp_path / "log.vw").write_text("".join(f"1:0:0.5 2 {line}\n" for line in lines))
    x = load_log(tmp_path / "log.vw", cost_range=(0, 1), hashed_features=4096)._context
    assert np.array_equal(x[0], x[1]) and sorted(np.abs(x[0]))[-3:] == [0, 1, 2]
    assert np.array_equal(3 * x[2], x[3]) and x[2] @ x[4] == 0 == x[5] @ x[6]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1:0:0.5 | a\n", {}, "--cost-range"),
        ("1:0:0.5 | a\n", {"reward_range": (0, 1)}, "--cost-range"),
        ("1:0:0.5 | a\n\n0:1:0.5 | b\n", None, "line 3: action is 0, out of range.* from 1"),
        ("1:0:0.5 | a\n2:7:0.5 | b\n", None, r"line 2: cost is 7.0, outside \[0.0, 1.0\]"),
        ("1:0:0.5 | a\n2:1:0 | b\n", None, "line 2: .*probability 0.0"),
        ("1:0:0.5 | a\n2:nan:0.5 | b\n", None, "line 2"),
        ("1:0:0.5 2:1:0.5 | a\n", None, "line 1: .*one action:cost:probability"),
        ("1:0:0,5 | a\n", None, "line 1"),
        ("\n", None, "no lines"),
    ],
)
def test_bad_vowpal_wabbit_lines_are_named(tmp_path, text, options, message):
    (tmp_path / "log.vw").write_text(text)
    with pytest.raises(InputError, match=message):
        load_log(tmp_path / "log.vw", **({"cost_range": (0, 1)} if options is None else options))


def spoilt(arrays, name, value):
    values = np.array(arrays[name], float)
    values[7] = value
    return arrays | {name: values}


FAULTS = [
    (FULL, "reward", 1.5, "reward is 1.5, outside"),
    (FULL, "reward", -0.1, "reward is -0.1, outside"),
    (FULL, "reward", np.nan, "NaN|missing"),
    (FULL, "reward", np.inf, "inf"),
    (FULL, "action", 3, "action is 3, out of range.*0 to 2"),
    (FULL, "action", -1, "action is -1, out of range"),
    (FULL, "action", 0.5, "action is 0.5"),
    (FULL, "behaviour", [0.3, 0.3, 0.3], "sum to 0.9"),
    (FULL, "behaviour", [np.nan, 0.5, 0.5], "nan|missing"),
    (FULL, "behaviour", np.roll([0, 0.5, 0.5], FULL["action"][7]), "probability 0.0"),
    (FULL, "target", [0.5, 0.5, 0.01], "sum to 1.01"),
    (FULL, "target", [1.5, -0.5, 0], "holds 1.5"),
    (CHOSEN, "propensity", 0, "probability 0.0"),
    (CHOSEN, "propensity", 1.2, "propensity is 1.2"),
    (CHOSEN, "target_propensity", 1.2, "target_propensity is 1.2"),
    (CHOSEN, "target_propensity", np.nan, "NaN|missing"),
    (FULL | {"propensity": CHOSEN["propensity"]}, "propensity", 0.99, "keep the one"),
]


@pytest.mark.parametrize(("arrays", "name", "value", "message"), FAULTS)
def test_a_bad_value_is_named_with_its_row_or_line(tmp_path, arrays, name, value, message):
    with pytest.raises(InputError, match=f"row 7: .*({message})"):
        Log(**spoilt(arrays, name, value))
    with pytest.raises(InputError, match=f"line 9.*({message})"):
        load_log(write_csv(tmp_path / "log.csv", spoilt(arrays, name, value)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action": FULL["action"][1:]}, "599 rows"),
        ({"action": None}, "needs actions"),
        ({"behaviour": None}, "logger's probabilities"),
        ({"behaviour": CHOSEN["propensity"]}, "as propensity"),
        ({"target": CHOSEN["target_propensity"]}, "as target_propensity"),
        ({"target": [0.5, 0.5]}, "2 actions, but behaviour has 3"),
        ({"target": None}, "no target policy"),
        ({"target_propensity": CHOSEN["propensity"]}, "two targets are named"),
        ({"reward_range": (1, 1)}, "reward_range must be"),
        ({"reward": []}, "non-empty"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        evaluate(Log(**(FULL | changes)))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"won": [1], "propensity": [1]}, {}, r"no reward among its columns \(won, propensity\)"),
        (CHOSEN, {"columns": {"rewards": "reward"}}, "no part of a log"),
        (CHOSEN, {"columns": {"reward": "sales"}}, "no column 'sales'"),
        ({"click": [1], "pscore": [1], "action_prob": [1]}, {}, "has both"),
        ({"reward": [1], "behaviour_1": [1], "behaviour_2": [0]}, {}, "numbered from 0"),
        ({"cost": [1], "propensity": [1]}, {}, "--cost-range"),
    ],
)
def test_a_table_that_cannot_be_matched_says_why(tmp_path, columns, options, message):
    with pytest.raises(InputError, match=message):
        load_log(write_csv(tmp_path / "log.csv", columns), **options)


def test_a_targets_file_with_a_header_or_a_lying_size_is_refused(tmp_path):
    log = {name: FULL[name] for name in ("reward", "action", "behaviour")}
    with pytest.raises(InputError, match=r"line 1: .*no header"):
        load_log(log, target=write_csv(tmp_path / "t.csv", {"p": FULL["target"]}))
    np.save(tmp_path / "t.npy", FULL["target"])
    (tmp_path / "t.npy").write_bytes((tmp_path / "t.npy").read_bytes()[:1000])
    with pytest.raises(InputError, match="cannot read"):
        load_log(log, target=tmp_path / "t.npy")


def test_a_logs_faults_are_reported_together(tmp_path):
    bad = spoilt(spoilt(spoilt(FULL, "reward", 2), "action", 5), "behaviour", [0.3, 0.3, 0.3])
    with pytest.raises(InputError, match=r"3 faults:\n.*reward is 2.*\n.*0.9.*\n.*action is 5"):
        Log(**bad)
    bad = spoilt(spoilt(CHOSEN, "reward", np.nan), "target_propensity", np.inf)
    with pytest.raises(InputError, match=r"line 9, column 'reward'.*\n.*'target_propensity'"):
        load_log(write_csv(tmp_path / "log.csv", bad))


def test_the_callers_arrays_are_left_alone():
    behaviour = FULL["behaviour"] * (1 + 1e-6)
    before = behaviour.copy()
    assert_same(Log(**FULL | {"behaviour": behaviour}), FULL)
    assert np.array_equal(behaviour, before)


def test_a_target_outside_the_loggers_support_is_warned_of_and_still_bounded(caplog):
    """The unseen action may pay anything, so the interval must span both extremes."""
    action = np.arange(4000) % 2
    log = Log(reward=action, action=action, behaviour=[0.5, 0.5, 0], target=[0, 0.5, 0.5])
    with caplog.at_level(logging.WARNING):
        found = evaluate(log, two_sided=True)
    assert "50% of its weight on actions that the logger never takes" in caplog.text
    assert found.estimates["target"].weighted_importance_sampling == 1
    assert all(0.3 < c.bound <= 0.5 if c.side == "lower" else c.bound == 1 for c in found)
    assert len(found) == 10


def test_a_target_that_reads_the_logged_action_is_refused():
    with pytest.raises(InputError, match="reads the logged action"):
        evaluate(Log(**CHOSEN | {"target_propensity": np.ones(N)}))


def test_only_vectors_declare_that_there_are_no_contexts():
    rest = {"reward": FULL["reward"], "action": FULL["action"], "target": GOOD[0]}
    plain = evaluate(Log(**rest, behaviour=LOGGER[0]), methods="efron-stein")
    tiled = evaluate(Log(**rest, behaviour=np.tile(LOGGER[0], (N, 1))), methods="efron-stein")
    assert list(plain[0].delta_spent) == ["radius"]
    assert list(tiled[0].delta_spent) == ["radius", "contexts"]


@pytest.mark.parametrize("arms", [["mail", "none", "post"], [0, 1, 2]])
def test_a_trial_needs_no_probabilities_if_its_logger_was_uniform(arms):
    rng = np.random.default_rng(0)
    arm, won = rng.integers(3, size=300), rng.random(300) < 0.4
    trial = {"action": [arms[i] for i in arm], "reward": won}
    log = load_log(trial, uniform=3, always=arms[0])
    target = log._targets[f"always {arms[0]}"]
    assert (target.chosen / log._propensity).tolist() == [3 * (i == 0) for i in arm]
    for count in (2, 10):
        with pytest.raises(InputError, match=f"uniform over {count} would not"):
            load_log(trial, uniform=count)
    with pytest.raises(InputError, match="leave out --uniform"):
        load_log(trial | {"propensity": [0.5] * 300}, uniform=3)
