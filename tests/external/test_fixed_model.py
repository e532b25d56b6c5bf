"""`certify_losses` on a deterministic model."""

import json
import re

import numpy as np
import pytest
from scipy import optimize, stats

import esbounds
from esbounds import InputError, VerificationFailed, certify_losses

ERRORS = np.arange(500) < 40
LIMITS = [{"zero_one": True}, {"loss_range": (-1, 3)}, {"second_moment": 0.5}]


def test_errors_get_the_binomial_bound_and_pay_for_each_model_tried():
    (c,) = certify_losses(ERRORS, zero_one=True, delta=0.06, priors_tried=3)
    due = stats.beta.ppf(0.98, 41, 460)
    assert due <= c.bound <= due + 1e-8
    assert (c.id, c.status) == ("deterministic/zero-one/hold-out", "conditional")
    assert (c.n, c.empirical, c.kl, c.draws) == (500, 0.08, None, None)


def test_a_range_gets_the_kl_bound_at_its_ends_and_less_between_them():
    def excess(p):
        return stats.entropy([0.08, 0.92], [p, 1 - p]) - np.log(20) / 500

    due = 4 * optimize.brentq(excess, 0.08, 0.5) - 1
    assert due <= certify_losses(4 * ERRORS - 1, loss_range=(-1, 3))[0].bound <= due + 1e-6
    assert -0.68 < certify_losses(np.full(500, -0.68), loss_range=(-1, 3))[0].bound < -0.65


def test_a_second_moment_adds_its_margin_to_the_whole_mean():
    (c,) = certify_losses(9.0 * ERRORS, second_moment=8)
    assert c.bound == pytest.approx(0.72 + np.sqrt(16 * np.log(20) / 500), rel=1e-9)


@pytest.mark.parametrize("limit", LIMITS, ids=str)
def test_it_fails_no_more_often_than_delta(limit):
    """The exact chance, over the numbers of errors, at a true risk of a half."""
    bounds = [certify_losses(np.arange(30) < k, **limit, delta=0.2)[0].bound for k in range(31)]
    assert 0 < stats.binom.pmf(np.arange(31), 30, 0.5) @ np.less(bounds, 0.5) <= 0.2


@pytest.mark.parametrize("limit", LIMITS, ids=str)
def test_it_verifies_and_no_edit_does(tmp_path, limit):
    path = tmp_path / "c.json"
    for losses in (np.zeros(1), np.ones(20), ERRORS):
        path.write_text((result := certify_losses(losses, **limit)).to_json())
        assert esbounds.verify(path) == result and result.headline == [result[0].id]
    c = result[0]
    inputs = [{"priors_tried": 2}, {"hold_out": "kl"}, {"mean": 0.5}, {"mean_log": 0.0}]
    edits = [{"bound": 0.99 * c.bound}, {"n": 5000}, {"status": "certified"}, {"kl": 0.0}]
    edits += [{"method": "catoni"}, {"assumptions": c.assumptions[:-1]}, {"empirical": 0.3}]
    for edit in [*edits, *({"inputs": c.inputs | own} for own in inputs)]:
        document = json.loads(result.to_json())
        document["certificates"][0] |= edit
        path.write_text(json.dumps(document))
        with pytest.raises(VerificationFailed):
            esbounds.verify(path)


def test_the_command_reads_a_column_or_an_array(cli, tmp_path):
    (tmp_path / "a.csv").write_text("loss\n" + "".join(f"{e:d}\n" for e in ERRORS))
    np.savez(tmp_path / "a.npz", loss=ERRORS[:, None], example=np.arange(500))
    for name in ("a.csv", "a.npz"):
        text = " ".join(cli("certify-losses", tmp_path / name, "--zero-one").out.split())
        assert "these losses has an expected error rate of at most 10.29%" in text
        assert "no part in training it" in text and "stochastic" not in text
    saved = cli("certify-losses", tmp_path / "a.csv", "--loss-range", 0, 1, "--json").out
    (tmp_path / "c.json").write_text(saved)
    assert cli("report", tmp_path / "c.json", "--out", tmp_path / "r.md").status == 0
    assert "deterministic: hold-out" in (tmp_path / "r.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("loss,example,draw\n0,0,0\n1,1,0\n", "give its kl (--kl)"),
        ("loss,example\n0,a\n1,b\n0,a\n", "line 4: example 'a' appears a second time"),
        ("loss\n0\n0.5\n", "line 3: the loss 0.5 is neither 0 nor 1"),
        ('loss\n0\n1\n""\n', "line 4 is blank"),
        ("loss\n\n0\n1\n", "line 2 is blank"),
        ("loss\n0\n\n1\n", "line 3 is blank"),
        ("loss\n0\nnan\n1\n", "Do not drop the row"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        certify_losses(tmp_path / "a.csv", zero_one=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"draw": np.arange(500)}, "give its kl"),
        ({"losses": np.zeros((10, 3))}, "one loss for each example"),
        ({"kl": 1.0}, "is for a deterministic model"),
        ({"zero_one": False}, "declare one of"),
        ({"methods": "catoni"}, "the only method is hold-out"),
    ],
)
def test_a_stochastic_models_arguments_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        certify_losses(**{"losses": ERRORS, "zero_one": True} | changes)
