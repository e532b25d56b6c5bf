"""Vowpal Wabbit's forms give the arrays' own result, or an error with the line."""

import numpy as np
import pytest
from logs import bounds_of, chosen_only, rounds
from sklearn.feature_extraction import FeatureHasher

from esbounds import InputError
from esbounds.offpolicy import Log, evaluate, load_log

FULL = rounds(200)
ACTION, PROPENSITY = FULL["action"], chosen_only(FULL)["propensity"]
BEST = FULL["context"].argmax(axis=1)
ROWS = list(zip(BEST, ACTION, 1 - FULL["reward"], PROPENSITY, strict=True))


def read(tmp_path, text, name="log.vw", **options):
    (tmp_path / name).write_text(text)
    return load_log(tmp_path / name, cost_range=(0, 1), **options)


def assert_as_arrays(log, **target):
    arrays = Log(
        reward=FULL["reward"] - 1,
        reward_range=(-1, 0),
        action=ACTION,
        propensity=PROPENSITY,
        **target,
    )
    assert bounds_of(evaluate(log)) == pytest.approx(bounds_of(evaluate(arrays)))


def multiline(shared=True):
    blocks = []
    for best, action, cost, p in ROWS:
        lines = [f"{f'0:{cost}:{p} ' * int(a == action)}|item id={a}\n" for a in range(3)]
        blocks.append(f"shared |user u{best}\n" * shared + "".join(lines))
    return "\n".join(blocks)


@pytest.mark.parametrize("name", ["log.vw", "log.txt"])
@pytest.mark.parametrize("shared", [True, False])
def test_a_multiline_rounds_action_is_the_place_of_its_label(tmp_path, name, shared):
    log = read(tmp_path, multiline(shared), name, target=FULL["target"])
    assert_as_arrays(log, target=FULL["target"])


def test_several_costs_give_the_one_with_a_probability(tmp_path):
    def label(action, cost, p):
        return " ".join(f"{a + 1}:{cost}:{p}" if a == action else f"{a + 1}:0.5" for a in range(3))

    text = "".join(f"{label(*row[1:])} 4:1:0 5 'tag | f\n" for row in ROWS)
    assert_as_arrays(read(tmp_path, text, "log.txt", target_action=BEST + 1), target_action=BEST)


def test_the_eval_form_has_its_target_unless_another_is_given(tmp_path):
    text = "".join(f"{b + 1} {a + 1}:{c}:{p} 17| f\n" for b, a, c, p in ROWS)
    assert_as_arrays(read(tmp_path, text), target_action=BEST)
    assert_as_arrays(read(tmp_path, text, target=FULL["target"]), target=FULL["target"])


@pytest.mark.parametrize(
    ("text", "target", "loss"),
    [
        ("2 1:0:0.5 | f\n2 2:1:0.5 | g\n", None, 1.0),
        ("1:0:0.5 2:1 | f\n1:0 2:1:0.5 | g\n", "0:0.5,1:0.5\n\n0:0.5,1:0.5\n", 0.5),
        (
            "shared | a\n| p\n7:1:0.25 | q\n\n0:1:0.5 tag| p\n| q\n| r\n",
            "0:0.5,1:0.5\n\n0:0.333333,1:0.333333,2:0.333333 tag\n",
            1.333333,
        ),
    ],
)
def test_the_mean_weighted_cost_is_vowpal_wabbits_average_loss(tmp_path, text, target, loss):
    """The predictions and the losses are those that version 9.11 printed for these logs."""
    if target:
        (tmp_path / "predicted").write_text(target)
    log = read(tmp_path, text, target=target and tmp_path / "predicted")
    weights = log._targets["target"].chosen / log._propensity
    assert np.mean(weights * (1 - log._reward)) == pytest.approx(loss, abs=1e-5)


def test_predictions_are_read_by_action_and_not_by_rank(tmp_path):
    lines = (",".join(f"{a}:{row[a]}" for a in np.argsort(-row)) for row in FULL["target"])
    (path := tmp_path / "predicted").write_text("\n\n".join(lines))
    assert_as_arrays(read(tmp_path, multiline(), target=path), target=FULL["target"])
    path.write_text("0:0.5,1:0.5\n1:0.5,2:0.5\n")
    with pytest.raises(InputError, match=r"line 2: .*each action from 0"):
        read(tmp_path, multiline(), target=path)


def test_a_rounds_context_has_each_lines_place_and_nothing_of_the_label(tmp_path):
    text = "shared |u a:2\n0:1:0.5 t| p\n|n q\n\nshared |u a:2\n| p\n1:0:0.1 |n q\n"
    features = {"u^a": 2, "0|^p": 1, "1|n^q": 1}
    wanted = FeatureHasher(256).transform([features] * 2).toarray()
    assert np.array_equal(read(tmp_path, text)._context, wanted)


@pytest.mark.parametrize(
    ("block", "end"), [("0:0:0.5 | p\n| q\n\n", "first"), ("| p\n0:0:0.5 | q\n\n", "last")]
)
def test_lines_that_were_sorted_by_the_draw_name_no_actions(tmp_path, block, end):
    with pytest.raises(InputError, match=f"label on the {end} line of every round"):
        read(tmp_path, block * 40, target=[0.5, 0.5])
    with pytest.raises(InputError, match="put in order after the action"):
        read(tmp_path, block * 40)._needed_action("learning")
    chosen = evaluate(read(tmp_path, block * 40, target_propensity=[0.5] * 40))
    assert chosen.estimates["target"].mean_weight == 1
    assert len(read(tmp_path, block.replace("0.5", "0.99") * 40, target=[0.5, 0.5])) == 40


@pytest.mark.parametrize("target", [{"target_action": [1, 2]}, {"target": [0.5, 0.25, 0.25]}])
def test_a_target_cannot_take_a_line_that_is_not_there(tmp_path, target):
    with pytest.raises(InputError, match=r"line 6: .*its 2 are numbered from 0"):
        read(tmp_path, "0:1:0.5 | p\n| q\n| r\n\n| p\n0:1:0.5 | q\n", **target)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shared | s\n| a\n| b\n", "line 1: this round has no action:cost"),
        ("1:0:0.5 | a\n| b\n2:0:0.5 | c\n", "line 2: this round has no action:cost"),
        ("shared | s\n0:1:0.5 | a\n0:1:0.5 | b\n", "line 3: .*its second; end each round"),
        ("shared | s\n0:1:0.5 | a\nshared | s\n0:1:0.5 | a\n", "line 3: .*blank line before"),
        ("shared | s\n\n0:1:0.5 | a\n| b\n", "line 1: this round has no actions"),
        ("shared|s\n0:1:0.5 | a\n| b\n", "line 1: 'shared' touches the bar"),
        ("shared | s\n| a\n0:2:0.5 | b\n", "line 3: cost is 2.0"),
        ("ccb shared | s\nccb action | a\n", "line 1: .*--ccb_explore_adf"),
        ("x:0:0.5 | a\n1:0:0.5 | a\n1:0:0,5 | a\n", r"2 faults:\n.*line 1: .*\n.*line 3: "),
        ("1 1:0:0.5 | a\n2:0:0.5 | b\n", "no target.*--eval form, since line 2"),
        ("1 2 1:0:0.5 | a\n", "no target.*--eval form, since line 1"),
        ("2 1:0:0.5 | a\n1 2:0:0.5 | b\n", "no target.*list the other actions"),
    ],
)
def test_a_bad_round_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        evaluate(read(tmp_path, text))


@pytest.mark.parametrize("name", ["log.json", "log.dsjson", "log.vw", "log.txt", "log"])
def test_json_is_refused_as_json(tmp_path, name):
    line = '{"_label_cost":-1,"_label_probability":0.5,"_labelIndex":0,"c":{"_multi":[{},{}]}}\n'
    with pytest.raises(InputError, match="Vowpal Wabbit's JSON logs"):
        read(tmp_path, line * 2, name)
