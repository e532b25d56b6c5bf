"""The `offpolicy evaluate` command, and `verify` on what it prints."""

import json
import re
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from logs import bounds_of, chosen_only, rounds, write_csv
from support import FIXTURES

import esbounds
from esbounds.offpolicy import Log, certify_mixture, evaluate

FULL = rounds(2000)
TARGETS = {"good": FULL["target"], "uniform": [1 / 3] * 3}


@pytest.fixture
def log_file(tmp_path):
    np.savez(tmp_path / "log.npz", **FULL)
    return tmp_path / "log.npz"


def test_the_table_rounds_outward_and_leads_with_betting(cli, log_file):
    status, out, err = cli("offpolicy", "evaluate", log_file, "--two-sided", "--delta", "0.1")
    assert (status, err) == (0, "")
    lines = re.findall(r"^  target: .*  (lower|upper) +(\S+)", out, re.MULTILINE)
    found = evaluate(Log(**FULL), delta=0.1, two_sided=True)
    for (side, printed), c in zip(lines, [*found, found.selection.policy], strict=True):
        inward = (Decimal(c.bound) - Decimal(printed)) * (1 if side == "lower" else -1)
        assert side == c.side and 0 <= inward < Decimal("1e-4")
    said = " ".join(out.split())
    claim = f"by betting, the policy has an expected reward of at least {lines[0][1]}."
    assert f"with 90% confidence, {claim}" in said
    assert "The policy is certified to beat the logger" in said


def test_the_json_has_the_estimates_and_verifies(cli, log_file, tmp_path):
    out = cli("offpolicy", "evaluate", log_file, "--json").out
    chosen = chosen_only(FULL)
    w, r = chosen["target_propensity"] / chosen["propensity"], FULL["reward"]
    assert json.loads(out)["estimates"]["target"] == pytest.approx(
        {
            "importance_sampling": np.mean(w * r),
            "weighted_importance_sampling": np.average(r, weights=w),
            "effective_sample_size": w.sum() ** 2 / (w @ w),
            "mean_weight": w.mean(),
            "largest_weight": w.max(),
            "unsupported_mass": 0,
        }
    )
    (tmp_path / "saved.json").write_text(out)
    assert cli("verify", tmp_path / "saved.json").status == 0
    assert bounds_of(esbounds.verify(tmp_path / "saved.json")) == bounds_of(evaluate(Log(**FULL)))


def test_the_flags_reach_the_reader(cli, tmp_path):
    chosen = chosen_only(FULL)
    columns = {"eur": 10 * FULL["reward"] - 4, "p": chosen["propensity"], "action": FULL["action"]}
    np.save(tmp_path / "a.npy", FULL["target"])
    np.savetxt(tmp_path / "b.txt", chosen["propensity"])
    out = cli(
        *("offpolicy", "evaluate", write_csv(tmp_path / "log.csv", columns), "--json"),
        *("--column", "reward=eur", "--column", "propensity=p", "--reward-range", "-4", "6"),
        *("--target", f"new={tmp_path / 'a.npy'}", "--target-propensity", tmp_path / "b.txt"),
    ).out
    document = json.loads(out)
    unit = evaluate(Log(**chosen), policies_tried=2)[0].bound
    own = {c["id"]: c["bound"] for c in document["certificates"]}
    assert own["policy:new/reward/betting"] == pytest.approx(10 * unit - 4)
    assert document["selection"]["winner"] == "new"


def test_the_actions_names_give_the_order_of_a_targets_columns(cli, tmp_path):
    log = {"action": ["red", "blue"] * 10, "reward": [1, 0] * 10, "propensity": [0.5] * 20}
    (tmp_path / "t.txt").write_text("0.9 0.1\n")
    command = "offpolicy", "evaluate", write_csv(tmp_path / "log.csv", log), "--json"
    command += "--target", tmp_path / "t.txt"
    assert "--action-names" in cli(*command).err
    for names, value in [("red,blue", 0.9), ("blue, red", 0.1)]:
        found = json.loads(cli(*command, "--action-names", names).out)["estimates"]["target"]
        assert found["importance_sampling"] == pytest.approx(value)


def test_the_logger_itself_is_not_certified_to_beat_the_logger(cli, tmp_path):
    name = "target_[red]\x1b[2J"
    np.savez(
        tmp_path / "log.npz", **{k: FULL[k] for k in list(FULL)[:3]}, **{name: FULL["behaviour"]}
    )
    out = cli("offpolicy", "evaluate", tmp_path / "log.npz").out
    assert "not certified to beat" in " ".join(out.split())
    assert "[red]\\x1b[2J" in out and "\x1b" not in out


def test_an_adaptive_logger_gets_betting_alone_in_the_logs_order(cli, log_file):
    document = json.loads(cli("offpolicy", "evaluate", log_file, "--adaptive", "--json").out)
    assert [(c["method"], c["status"]) for c in document["certificates"]] == [
        ("betting", "conditional")
    ]
    assert document["selection"]["logger"] is None
    assert set(document["omitted"]) == {"log-smoothing", "efron-stein", "theorem-7"}
    (saved := log_file.with_name("saved.json")).write_text(json.dumps(document))
    assert cli("verify", saved).status == 0
    document["certificates"][0]["inputs"]["log_wealth"] -= 0.01
    saved.write_text(json.dumps(document))
    assert "refutes nothing" in cli("verify", saved).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--delta", "0"], "delta"),
        (["--methods", "bets"], "'betting'"),
        (["--methods", "theorem-7", "--adaptive"], "declared adaptive"),
        (["--policies-tried", "0"], "policies_tried"),
        (["--column", "reward"], "ROLE=NAME"),
        (["--target", "missing.npy"], "has a target named"),
        (["--target", "b=missing.npy"], "not a file"),
        (["--reward-range", "0", "0.5"], "reward is 1.0, outside [0.0, 0.5]"),
    ],
)
def test_bad_input_exits_with_one_message(cli, log_file, flags, message):
    status, out, err = cli("offpolicy", "evaluate", log_file, *flags)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_evaluating_does_not_load_jax(log_file):
    code = "import sys, esbounds.cli as c\ntry: c.main()\nfinally: assert 'jax' not in sys.modules"
    command = [sys.executable, "-c", code, "offpolicy", "evaluate", log_file]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture(scope="module")
def saved():
    log = Log(**FULL | {"target": TARGETS, "reward": FULL["reward"] - 5}, reward_range=(-5, -4))
    return evaluate(log, two_sided=True).to_json()


def entry(document, method):
    return next(c for c in document["certificates"] if c["method"] == method)


def nudge(record, key, by):
    record[key] += by


EDITS = {
    "betting's bound": lambda d: nudge(entry(d, "betting"), "bound", 1e-6),
    "betting's wealth": lambda d: nudge(entry(d, "betting")["inputs"], "smoothed", -1e-6),
    "smoothing's bound": lambda d: nudge(entry(d, "log-smoothing"), "bound", 1e-6),
    "a larger proxy": lambda d: nudge(entry(d, "efron-stein")["inputs"], "variance_proxy", 1e-4),
    "theorem 7's bound": lambda d: nudge(entry(d, "theorem-7"), "bound", 1e-6),
    "an upper bound": lambda d: nudge(d["certificates"][1], "bound", -1e-6),
    "a larger share": lambda d: nudge(entry(d, "efron-stein")["delta_spent"], "radius", 1e-4),
    "no context event": lambda d: entry(d, "efron-stein")["delta_spent"].pop("contexts"),
    "no contexts": lambda d: entry(d, "efron-stein")["inputs"].update(contexts=False),
    "an unpaid policy": lambda d: entry(d, "betting")["inputs"].update(tries=1),
    "the status": lambda d: entry(d, "betting").update(status="certified"),
    "the declaration": lambda d: entry(d, "betting")["assumptions"].pop(),
    "an adaptive logger": lambda d: entry(d, "efron-stein")["inputs"].update(adaptive=True),
    "n": lambda d: nudge(entry(d, "betting"), "n", 1),
    "the log's rows": lambda d: nudge(d["log"], "rows", 1),
    "the log's mean": lambda d: nudge(d["log"], "mean_reward", 0.1),
    "an estimate": lambda d: nudge(d["estimates"]["good"], "importance_sampling", -0.1),
    "another policy": lambda d: d["estimates"].update(third=d["estimates"]["good"]),
    "no proxy": lambda d: entry(d, "efron-stein")["inputs"].update(variance_proxy=0.0),
    "the winner": lambda d: d["selection"].update(winner="uniform"),
    "the verdict": lambda d: d["selection"].update(beats_logger=False),
    "the logger's bound": lambda d: nudge(d["selection"]["logger"], "bound", -1e-6),
    "the selected entry": lambda d: d["selection"].update(policy=d["certificates"].pop(0)),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_verify_refuses_an_edit(saved, tmp_path, edit):
    path, document = tmp_path / "saved.json", json.loads(saved)
    path.write_text(saved)
    assert len(esbounds.verify(path)) == 20
    edit(document)
    path.write_text(json.dumps(document))
    with pytest.raises(esbounds.VerificationFailed):
        esbounds.verify(path)


def test_verify_reads_theorem_8(tmp_path):
    few = {name: values[:1000] for name, values in FULL.items()}
    found = certify_mixture(Log(**few | {"target": TARGETS | {"good": few["target"]}}), seed=0)
    (tmp_path / "saved.json").write_text(found.to_json())
    assert esbounds.verify(tmp_path / "saved.json")[0].bound == found[0].bound > 0


def test_targets_may_have_any_names(tmp_path):
    found = evaluate(Log(**FULL | {"target": dict.fromkeys(["target", "policy"], FULL["target"])}))
    (tmp_path / "saved.json").write_text(found.to_json())
    assert len(bounds_of(esbounds.verify(tmp_path / "saved.json"))) == 10


def test_a_stored_evaluation_still_verifies():
    found = esbounds.verify(FIXTURES / "evaluation-format-1.json")
    assert (len(found), found.selection.winner) == (16, "good")


def test_both_ends_of_an_interval_show_the_estimate_of_the_reward(cli, tmp_path):
    # The weights average 1.08, so one minus the estimate of 1 − R would be −0.07.
    log = {"reward": [1] + [0] * 19, "propensity": [0.5] * 20}
    file = write_csv(
        tmp_path / "log.csv", log | {"target_propensity": [0.1] + [0.9] * 11 + [0.1] * 8}
    )
    command = "offpolicy", "evaluate", file, "--two-sided", "--methods", "betting"
    lines = [line.split()[2:5] for line in cli(*command).out.splitlines() if " end  " in line]
    assert lines == [["lower", "end", "0.0100"], ["upper", "end", "0.0100"]]
    (tmp_path / "saved.json").write_text(cli(*command, "--json").out)
    saved = esbounds.verify(tmp_path / "saved.json")
    assert [c.empirical for c in saved] == pytest.approx([0.01, 0.01])


@pytest.mark.parametrize(
    ("propensity", "chosen", "warning"),
    [
        (1.0, [1, 0, 0, 0] * 2, "every propensity is 1, and the mean weight of the target is 0.25"),
        (0.5, [0.1, 0.5] * 200, "the mean weight of the target is 0.6, far under 1"),
        (0.5, [0.1, 0.9] * 200, None),
        (0.5, [0.1, 0.1, 0.1, 0.9], None),
        (1.0, [1] * 8, None),
    ],
)
def test_a_log_that_misses_its_target_gets_a_warning(cli, tmp_path, propensity, chosen, warning):
    log = {"reward": np.ones(len(chosen)), "propensity": np.full(len(chosen), propensity)}
    file = write_csv(tmp_path / "log.csv", log | {"target_propensity": chosen})
    status, _, err = cli("offpolicy", "evaluate", file)
    assert status == 0 and (warning in err if warning else not err)
