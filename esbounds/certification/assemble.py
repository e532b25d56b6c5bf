"""From a method and its evidence to a `Certificate`."""

import math

import numpy as np

from esbounds.certificate import Certificate, book
from esbounds.certification.evidence import CROSS_ENTROPY, Evidence
from esbounds.certification.methods import Deltas, Method, Result
from esbounds.errors import InputError

# Covers float64 rounding in the sums and the formula, and lets `verify` agree on other machines.
_OUTWARD = 1 + 1e-10


def certificate_from(method: Method, evidence: Evidence, delta: float) -> Certificate:
    spent = book(delta, method.shares_on(evidence.loss))
    result = evaluate(method, evidence, spent)
    bound = _capped(result.bound * _OUTWARD, evidence)
    return Certificate(
        id=certificate_id(method, evidence.loss),
        method=method.name,
        form=method.form,
        predictor=evidence.predictor,
        weights_hash=evidence.weights_hash,
        loss=evidence.loss,
        bound=bound,
        side="upper",
        status=method.status,
        vacuous=bound >= evidence.chance,
        assumptions=_assumptions(method, evidence),
        delta=delta,
        delta_spent=spent,
        n=evidence.n,
        kl=evidence.kl,
        draws=evidence.draws,
        empirical=evidence.empirical,
        monte_carlo_slack=result.sample_risk - evidence.empirical,
        complexity=bound - result.sample_risk,
        inputs=evidence.inputs.model_dump(exclude_none=True),
    )


def evaluate(method: Method, evidence: Evidence, spent: Deltas) -> Result:
    """Every event pays the union over the priors that were tried."""
    deltas = {event: share / evidence.inputs.priors_tried for event, share in spent.items()}
    if min(deltas.values()) < 1e-300:
        raise InputError("a share of delta is too small for float64")
    with np.errstate(all="ignore"):
        sample_risk, bound = map(float, method.compute(evidence, deltas))
    if not math.isfinite(bound):
        raise InputError(f"the {method.name} bound on the {evidence.loss} loss is not finite")
    return Result(sample_risk, _capped(bound, evidence))


def certificate_id(method: Method, loss: str) -> str:
    return "/".join(filter(None, (method.predictor, loss, method.name, method.form)))


def _capped(bound: float, evidence: Evidence) -> float:
    return bound if evidence.loss == CROSS_ENTROPY else min(1.0, bound)


def _assumptions(method: Method, evidence: Evidence) -> list[str]:
    tried = evidence.inputs.priors_tried
    sentences = [
        "The examples are independent draws from the distribution that the risk is about, "
        f"whose labels are 0 to {evidence.inputs.classes - 1}.",
        f"The prior is one of {tried} that were fixed without the certification examples."
        if tried > 1
        else "The prior was fixed without the certification examples.",
    ]
    if method.status == "estimate":
        sentences.append(
            "Sampled means stand in for true ones, the population's second moment among them, "
            "so this value guarantees nothing."
        )
    return sentences
