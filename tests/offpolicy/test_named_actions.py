"""Actions by name give the numbered log's result, and no certifying row names a prior's action."""

import numpy as np
import pytest
from logs import bounds_of, chosen_only, policy_config, rounds, write_csv
from scipy.special import softmax

import esbounds
from esbounds import InputError
from esbounds.data.split import split_for
from esbounds.offpolicy import Log, evaluate, learn, load_log
from esbounds.offpolicy.learning.setup import prepare

NAMES = ("red", "dark red", "arm 1")  # not in sorted order
FULL = rounds(400)
BEST = FULL["context"].argmax(axis=1)
NUMBERED = {k: FULL[k] for k in ("reward", "action", "context")}
NUMBERED["propensity"] = chosen_only(FULL)["propensity"]
NAMED = NUMBERED | {"action": np.array(NAMES, object)[FULL["action"]]}
CONFIG = policy_config({"data.split_seed": 1, "prior.epochs": 2, "train.epochs": 1})


def assert_same(log, **arrays):
    assert bounds_of(evaluate(log)) == pytest.approx(bounds_of(evaluate(Log(**arrays))))


def by_name(stem, table):
    return {f"{stem}_{name.replace(' ', '_')}": table[:, a] for a, name in enumerate(NAMES)}


def test_a_deterministic_target_is_matched_by_name(tmp_path):
    arrays = NAMED | {"target_action": np.array(NAMES)[BEST]}
    np.savez(tmp_path / "log.npz", **arrays | {"action": NAMED["action"].astype("S")})
    (tmp_path / "t.txt").write_text("\n".join(arrays["target_action"]))
    for log in (
        Log(**arrays),
        load_log(tmp_path / "log.npz"),
        load_log(write_csv(tmp_path / "log.csv", arrays)),
        load_log(write_csv(tmp_path / "bare.csv", NAMED), target_action=tmp_path / "t.txt"),
        load_log(write_csv(tmp_path / "n.csv", arrays | NUMBERED), action_names=NAMES),
    ):
        assert_same(log, **NUMBERED, target_action=BEST)


def test_tables_of_probabilities_are_matched_by_their_headers(tmp_path):
    uniform = np.full((400, 3), 1 / 3)
    columns = NAMED | by_name("behaviour", FULL["behaviour"]) | by_name("target", FULL["target"])
    columns |= by_name("target_new", uniform) | {"target_group": ["a"] * 400}
    path = write_csv(tmp_path / "log.csv", columns)
    targets = {"target": FULL["target"], "new": uniform}
    assert_same(load_log(path), **FULL | {"target": targets})
    assert_same(load_log(path, action_names=NAMES), **FULL | {"target": targets})
    with pytest.raises(InputError, match="in that order with --action-names"):
        load_log(path, target={"other": FULL["target"]})
    del columns["target_red"]
    with pytest.raises(InputError, match="no target column for 'red'"):
        load_log(write_csv(path, columns))


def test_declared_names_order_the_columns_and_can_be_ids(tmp_path):
    assert_same(Log(**FULL | {"action": NAMED["action"]}, action_names=NAMES), **FULL)
    ids = FULL | {"action": np.array([205, 1, 0])[FULL["action"]]}
    assert_same(load_log(ids, action_names=[205, 1, 0]), **FULL)


def test_a_log_of_chosen_probabilities_does_not_read_its_names(tmp_path):
    chosen = chosen_only(FULL)
    columns = chosen | {"action": ["", "red", "Red", "NA"] * 100, "target_red": chosen["reward"]}
    assert_same(load_log(write_csv(tmp_path / "log.csv", columns)), **chosen)


def test_a_targets_action_that_was_never_logged_has_no_weight(caplog):
    log = Log(reward=[1, 1], action=["a", "b"], propensity=[0.5, 0.5], target_action=["a", "B"])
    assert log._targets["target"].chosen.tolist() == [1, 0]
    assert "takes 'B', which the log never does" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action": ["a", None]}, "row 1: action is '', which means that it is missing"),
        ({"action": ["a", "NA"]}, "row 1: action is 'NA'"),
        ({"target_action": ["a", np.nan]}, "row 1: target_action is 'nan'"),
        ({"target_action": [0, 1]}, "never takes an action of target_action"),
        ({"action": [0, 1], "target_action": ["a", "b"]}, "the log numbers them"),
        ({"action_names": "a,c"}, "row 1: action is 'b', and the actions are 'a', 'c'"),
        ({"action_names": "a,b,c", "target": [0.5, 0.5]}, "2 actions, but 3 are named"),
        ({"action_names": "a,b", "action": [0, 2]}, "row 1: action is 2, out of range"),
        ({"action_names": "a,b,a"}, "each once"),
        ({"action_names": {"a", "b"}}, "must list"),
    ],
)
def test_names_that_do_not_fit_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Log(**{"reward": [1, 1], "action": ["a", "b"], "propensity": [0.5, 0.5]} | changes)


def with_a_stranger():
    """A log in which only certifying rows have an action that sorts first, and pays."""
    rows = split_for(np.arange(400), CONFIG).certification[:60]
    arrays = {name: values.copy() for name, values in NAMED.items()}
    arrays["action"][rows], arrays["reward"][rows] = "aardvark", 1
    return arrays, rows


def test_where_a_priors_actions_come_from():
    def labels(settings=None, arrays=NAMED, **options):
        config = CONFIG.with_values(settings or {})
        return prepare(Log(**arrays, **options), config, stored=False).data.labels

    stranger, data_free = with_a_stranger()[0], {"prior.fraction": 0}
    assert labels() == labels(arrays=stranger) == tuple(sorted(NAMES))
    assert labels(data_free | {"data.classes": 4}, stranger) == ("aardvark", *sorted(NAMES))
    assert labels(data_free, action_names=[*NAMES, "new"]) == (*NAMES, "new")
    assert labels(arrays=NUMBERED) is None
    for settings in (data_free, {"data.classes": 4}):
        with pytest.raises(InputError, match="--action-names"):
            labels(settings)


def test_an_action_that_the_prior_never_saw_earns_the_policy_nothing(tmp_path, caplog):
    arrays, rows = with_a_stranger()
    run = learn(load_log(write_csv(tmp_path / "log.csv", arrays)), CONFIG, out=tmp_path / "run")
    assert "'aardvark', so the policy never takes it" in caplog.text
    run = esbounds.load_run(run.path)
    assert run.labels == tuple(sorted(NAMES))
    found = esbounds.certify(run, draws=25, methods="log-smoothing", seed=0)
    # The posterior is narrow, so its mean's policy is near enough.
    head, scaling = run.posterior.part("head").in_float64()[0], run.scaling
    logits = (arrays["context"] - scaling.shift) / scaling.divisor @ head["kernel"] + head["bias"]
    policy = softmax(logits, axis=1)
    chosen = np.sum(policy * (arrays["action"][:, None] == np.array(run.labels)), axis=1)
    weighted = chosen * arrays["reward"] / arrays["propensity"]
    assert not weighted[rows].any()
    assert found[0].empirical == pytest.approx(weighted[run.unseen_rows()].mean(), abs=0.01)
    assert found.selection.logger.empirical == pytest.approx(arrays["reward"].mean())
    arrays["action"][arrays["action"] == "red"] = "rose"
    with pytest.raises(InputError, match="names of actions"):
        esbounds.certify(run, Log(**arrays))
