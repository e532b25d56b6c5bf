"""Every kind of claim goes through the one issuer and the one checker."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from released import RECOMPUTED, stored_certificates

import esbounds
from esbounds import VerificationFailed
from esbounds.certificates.assumptions import declared
from esbounds.certificates.claim import Claim, Result, issue
from esbounds.certificates.kinds import KINDS, claim_of
from esbounds.certificates.loss import error_rate
from esbounds.certificates.measured import Measured, Predictor
from esbounds.certificates.results import Certification

X = np.random.default_rng(0).choice([-1.0, 1.0], size=(2000, 3))
LINEAR = esbounds.certify_linear([5, 0, 1], X, X[:, 0])
GIBBS = esbounds.certify_gibbs(np.arange(1000) < np.array([[100], [110], [300]]), priors_tried=2)
FIXED = esbounds.certify_losses(np.arange(100) < 10, loss_range=(0, 2))
EVERY = [*LINEAR, *GIBBS, *FIXED, *(c for name in RECOMPUTED for c in stored_certificates(name))]


@pytest.fixture
def verify(tmp_path):
    def call(found, edit=lambda document: None):
        edit(document := json.loads(found.to_json()))
        (tmp_path / "c.json").write_text(json.dumps(document))
        return esbounds.verify(tmp_path / "c.json")

    return call


def first(**changes):
    return lambda document: document["certificates"][0].update(changes)


def inputs(**changes):
    return lambda document: document["certificates"][0]["inputs"].update(changes)


def test_every_kind_is_issued_again_from_its_own_certificate():
    assert {type(claim_of(c)) for c in EVERY} == set(KINDS)
    for c in EVERY:
        again = issue(claim_of(c), c.delta)
        assert (again.id, again.status, again.delta_spent) == (c.id, c.status, c.delta_spent)
        assert again.inputs == c.inputs
        assert again.bound == pytest.approx(c.bound, rel=1e-9), c.id


@pytest.mark.parametrize("found", [LINEAR, GIBBS], ids=["linear", "gibbs"])
def test_linear_and_gibbs_results_verify_until_a_bound_is_lowered(verify, found):
    assert list(verify(found)) == list(found)
    with pytest.raises(VerificationFailed, match="is under"):
        verify(found, first(bound=found[0].bound * (1 - 1e-8)))


@pytest.mark.parametrize(
    ("found", "edit", "message"),
    [
        (LINEAR, first(status="certified"), "should be 'conditional'"),
        (LINEAR, lambda d: d["certificates"][0]["inputs"].pop("input_range"), "input_range"),
        (GIBBS, inputs(probabilities=[0.2, 0.3, 0.5]), "weights_hash should be"),
        (GIBBS, inputs(hypotheses=2), "one value for each"),
        (GIBBS, inputs(gamma=1.0), "not in its grid"),
        (GIBBS, inputs(priors_tried=1), "disagree on priors_tried"),
        (GIBBS, first(empirical=0.0), "under what these probabilities imply"),
        (GIBBS, lambda d: d["certificates"][1].update(kl=0.0), "kl should be"),
        (GIBBS, lambda d: d.update(headline=[d["certificates"][0]["id"]]), "headline .* should be"),
    ],
)
def test_an_edited_linear_or_gibbs_result_fails(verify, found, edit, message):
    with pytest.raises(VerificationFailed, match=message):
        verify(found, edit)


@dataclass
class Hoeffding(Claim):
    measured: Measured
    method = "hoeffding", None
    assumptions = (declared("the rule is older than the examples."),)

    @classmethod
    def parse(cls, certificate):
        return cls(Measured.of(certificate)) if certificate.method == "hoeffding" else None

    def evaluate(self, deltas):
        risk, n = self.measured.mean, self.measured.predictor.n
        return Result(risk, risk + np.sqrt(-np.log(deltas["hoeffding"]) / (2 * n)))

    def check(self):
        pass


def test_a_new_kind_needs_only_its_class_and_its_line_of_the_table(verify, tmp_path, monkeypatch):
    monkeypatch.setattr("esbounds.certificates.kinds.KINDS", (Hoeffding, *KINDS))
    claim = Hoeffding(Measured(Predictor("rule", "", 200), error_rate(2), 0.1))
    found = Certification(certificates=[issue(claim, np.exp(-4))])
    with pytest.raises(VerificationFailed, match="is under"):
        verify(found, first(bound=0.199))
    assert verify(found)[0].status == "conditional"
    page = esbounds.write_report(tmp_path / "c.json", tmp_path / "page.md").read_text()
    assert "20.01%" in page and "the rule is older" in page


def test_some_of_a_files_certificates_verify_without_the_rest(verify):
    def keep_one(document):
        del document["certificates"][:-1]

    assert len(verify(stored_certificates("run-format-1"), keep_one)) == 1


def test_an_input_that_the_method_does_not_take_is_refused(verify):
    def add(document):
        hold_out = next(c for c in document["certificates"] if c["method"] == "hold-out")
        hold_out["inputs"]["best_of"] = ["catoni"]

    with pytest.raises(VerificationFailed, match="inputs hold best_of"):
        verify(stored_certificates("run-format-1"), add)


def test_a_status_does_not_come_from_the_words_of_a_sentence(verify):
    found = stored_certificates("run-format-1")
    remark = [*found[0].assumptions, "We have declared nothing."]
    assert verify(found, first(assumptions=remark))[0].status == "certified"
    with pytest.raises(VerificationFailed, match="status should be 'certified'"):
        verify(found, first(status="conditional", assumptions=[*remark, "Declared: nothing."]))
