"""New rows give the contexts that the same rows gave in the policy's log."""

import numpy as np
import pytest
from logs import policy_config, rounds, write_csv
from support import FIXTURES

import esbounds
from esbounds import InputError
from esbounds.offpolicy import action_probabilities, load_contexts, load_log
from esbounds.offpolicy.learning.setup import prepare

N = 40
OUTCOMES = {"action": np.arange(N) % 2, "won": np.arange(N) % 3 == 0, "propensity": [0.5] * N}
CONTEXTS = {
    "x2": np.arange(N) / 8,
    "x10": np.arange(N) % 5,
    "zone": ["7", "north", "south", "west"] * 10,
    "position": np.arange(N) % 2 + 1,
}
COLUMNS = {"reward": "won", "context": "x*,zone"}


def untrained(log, folder):
    config = policy_config({"data.repeats": "independent", "data.split_seed": 1})
    prepare(log, config, stored=False).write(folder / "run")
    return esbounds.load_run(folder / "run")


@pytest.fixture(scope="module")
def of_table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    path = write_csv(folder / "log.csv", OUTCOMES | CONTEXTS)
    log = load_log(path, columns=COLUMNS, hashed_features=16)
    return untrained(log, folder), log._context


def test_a_tables_columns_are_found_by_name_and_keep_their_kind(of_table, tmp_path):
    run, x = of_table
    assert np.array_equal(load_contexts(run, run.data_record.source), x)
    # Every zone here looks like a number, and x3 matches the pattern.
    new = {"x3": [9] * 10} | {k.upper(): v[::4] for k, v in reversed(CONTEXTS.items())}
    assert np.array_equal(load_contexts(run, write_csv(tmp_path / "new.csv", new)), x[::4])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x2": None, "zone": None}, "(?s)no column 'x2'.*no column 'zone'"),
        ({"position": None}, "has no column 'position'"),
        ({"x10": ["few"] * N}, "line 2, column 'x10'"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(of_table, tmp_path, changes, message):
    new = {name: values for name, values in (CONTEXTS | changes).items() if values is not None}
    with pytest.raises(InputError, match=message):
        load_contexts(of_table[0], write_csv(tmp_path / "new.csv", new))


def test_contexts_have_gaps_dates_and_amounts_as_any_table_does(tmp_path):
    ages = ["" if i % 5 == 0 else str(20 + i * i % 31) for i in range(N)]
    contexts = {"age": ages, "day": ["1970-01-03", "1970-02-01"] * 20, "fee": ["$5"] * N}
    path = write_csv(tmp_path / "log.csv", OUTCOMES | contexts)
    run = untrained(load_log(path, columns={"reward": "won", "context": "age,day,fee"}), tmp_path)
    median = np.median([int(ages[i]) for i in run.split.prior if ages[i]])
    x = load_contexts(run, path)
    assert run.data_record.inputs(x)[:2].tolist() == [[median, 1, 2, 5], [21, 0, 31, 5]]
    assert action_probabilities(run, x, draws=2, predictor="prior").shape == (N, 2)


def test_only_the_priors_rounds_say_which_contexts_are_words(of_table, tmp_path):
    seen = set(of_table[0].split.prior.tolist())
    zone = ["7" if i in seen else f"zone {'abc'[i % 3]}" for i in range(N)]
    path = write_csv(tmp_path / "log.csv", OUTCOMES | CONTEXTS | {"zone": zone})
    with pytest.raises(InputError, match="'zone', the prior's rows hold another kind"):
        untrained(load_log(path, columns=COLUMNS), tmp_path)


def test_arrays_keep_their_own_name(tmp_path):
    x = np.arange(2 * N).reshape(N, 2)
    log = load_log(OUTCOMES | {"x": x}, columns={"reward": "won", "context": "x"})
    run = untrained(log, tmp_path)
    np.savez(tmp_path / "new.npz", x=x[:3], position=[0, 1, 2])
    assert np.array_equal(load_contexts(run, tmp_path / "new.npz"), x[:3])
    with pytest.raises(InputError, match=r"shape n × \(2,\)"):
        load_contexts(run, {"x": np.eye(3)})


@pytest.mark.parametrize(
    ("text", "other", "message"),
    [
        ("{}| a b:2\n{}|n c\n", "shared | a\n| p\n", "line 1: this is the --cb_adf form"),
        (
            "shared | a\n{}| p\n| q\n\n| p\n{}| r\n\n",
            "1:0:0.5 | a\n1:0:0.5 | b\n",
            "line 2: .*second label",
        ),
    ],
)
def test_vowpal_wabbit_lines_need_no_labels(tmp_path, text, other, message):
    (path := tmp_path / "log.vw").write_text(text.format("1:0:0.5 ", "2:1:0.5 ") * 20)
    log = load_log(path, cost_range=(0, 1), hashed_features=16)
    run, new = untrained(log, tmp_path), tmp_path / "new.txt"
    assert np.array_equal(load_contexts(run, path), log._context)
    new.write_text(text.format("", "tag"))
    assert np.array_equal(load_contexts(run, new), log._context[:2])
    new.write_text(other)
    with pytest.raises(InputError, match=message):
        load_contexts(run, new)
    with pytest.raises(InputError, match="learnt from Vowpal Wabbit lines"):
        load_contexts(run, write_csv(tmp_path / "new.csv", {"context": ["a", "b"]}))


def test_a_run_that_recorded_no_layout_reads_contexts_by_their_names(tmp_path):
    run, x = esbounds.load_run(FIXTURES / "policy-format-1"), rounds(20)["context"]
    new = {f"context_{k}": x[:, k] for k in (2, 0, 1)}
    assert np.array_equal(load_contexts(run, write_csv(tmp_path / "new.csv", new)), x)
