import json

import pytest

import esbounds
from esbounds import InputError, VerificationFailed

COROLLARY_1 = "stochastic/cross-entropy/efron-stein/tight"


@pytest.fixture
def verify_edited(certification, tmp_path):
    def call(edit, row=COROLLARY_1):
        document = json.loads(certification.to_json())
        edit(next(c for c in document["certificates"] if c["id"] == row))
        (tmp_path / "c.json").write_text(json.dumps(document))
        return esbounds.verify(tmp_path / "c.json")

    return call


def test_every_bound_fails_when_lowered_a_little(certification, verify_edited):
    for c in certification:
        with pytest.raises(VerificationFailed, match=f"1 of 35(?s:.*){c.id}.*is under"):
            verify_edited(lambda row: row.update(bound=row["bound"] * (1 - 1e-8)), c.id)


def test_a_bound_that_was_rounded_up_still_holds(verify_edited):
    assert verify_edited(lambda c: c.update(bound=99, vacuous=True))[COROLLARY_1].bound == 99


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.update(delta=0.049), "sum to .* more than delta"),
        (lambda c: c["delta_spent"].update(radius=0.05), "sum to .* more than delta"),
        (lambda c: c["delta_spent"].pop("second-moment"), "exactly the events"),
        (lambda c: c.update(kl=c["kl"] + 1), "is under"),
        (lambda c: c.update(n=c["n"] // 2), "is under"),
        (lambda c: c.update(draws=c["draws"] // 2), "is under"),
        (lambda c: c["inputs"].update(priors_tried=2), "is under"),
        (lambda c: c["inputs"]["clip"].update(mean_gap=50.0), "is under"),
        (lambda c: c["inputs"]["clip"].update(grid=[99.0] * 24), "not in its grid"),
        (lambda c: c["inputs"].update(mean_square=0.0), "cannot be moments"),
        (lambda c: c["inputs"].pop("clip"), "no known method"),
        (lambda c: c["inputs"].pop("y_grid"), "y_grid is missing"),
        (lambda c: c.update(kl=None), "kl is missing"),
        (lambda c: c.update(draws=c["draws"] + 1), "whole number"),
        (lambda c: c.update(side="lower"), "side"),
        (lambda c: c.update(loss="zero-one"), "id should be"),
        (lambda c: c.update(bound=99, vacuous=False), "not marked vacuous"),
        (lambda c: c.update(assumptions=[]), "assumptions"),
        (lambda c: c.update(monte_carlo_slack=0.0), "monte_carlo_slack should be"),
        (lambda c: c.update(complexity=0.0), "do not add up"),
        (lambda c: c.update(weights_hash="other"), "disagree on stochastic's weights_hash"),
        (lambda c: c.update(kl=0.0), "disagree on stochastic's kl"),
        (lambda c: c["inputs"].update(y_grid=c["inputs"]["y_grid"][1:]), "whole geometric grid"),
    ],
)
def test_an_entry_that_does_not_follow_fails(verify_edited, edit, message):
    with pytest.raises(VerificationFailed, match=message):
        verify_edited(edit)


def test_an_estimate_cannot_pass_as_certified(verify_edited):
    with pytest.raises(VerificationFailed, match="status should be 'estimate'"):
        verify_edited(
            lambda c: c.update(status="certified"),
            "stochastic/cross-entropy/efron-stein-plug-in/tight",
        )


@pytest.mark.parametrize(
    "change", [{"bound": float("nan")}, {"delta": 1.5}, {"kl": -1}, {"n": True}, {"bound": "0.1"}]
)
def test_an_impossible_value_is_named(verify_edited, change):
    with pytest.raises(InputError, match=f"certificates.0.{next(iter(change))}"):
        verify_edited(lambda c: c.update(change))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:500], "truncated"),
        (lambda text: "[]", "no .format"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "newer"),
        (lambda text: text.replace('"bound":', '"bound": 0, "bound":'), "appears twice"),
        (lambda text: json.dumps(json.loads(text) | {"certificates": []}), "at least 1 item"),
    ],
)
def test_a_bad_file_is_refused(certification, tmp_path, edit, message):
    (tmp_path / "c.json").write_text(edit(certification.to_json()))
    with pytest.raises(InputError, match=message):
        esbounds.verify(tmp_path / "c.json")


def test_a_file_that_powershell_wrote_is_read(certification, tmp_path):
    (tmp_path / "c.json").write_text(certification.to_json(), encoding="utf-16", newline="\r\n")
    assert esbounds.verify(tmp_path / "c.json") == certification
