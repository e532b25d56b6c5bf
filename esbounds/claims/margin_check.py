"""What `verify` checks of a deterministic network's entry."""

import math
from fractions import Fraction

from esbounds.claims.certificate import Certificate, lacks_assumptions
from esbounds.claims.margins import CLAIMS, Network
from esbounds.documents import parse_record
from esbounds.loss_names import ZERO_ONE

DETERMINISTIC_METHODS = {claim.method for claim in CLAIMS}


def deterministic_fault(c: Certificate) -> str | None:
    known = [k for k in CLAIMS if (k.method, k.form) == (c.method, c.form)]
    if not known or c.predictor not in known[0].predictors or c.loss != ZERO_ONE:
        return "no known method has this name, form, predictor and loss"
    claim = parse_record(known[0], c.inputs, "inputs")
    due = {
        "id": claim.id_for(c.predictor),
        "status": "conditional" if c.predictor == "linear" else claim.status,
        "side": "upper",
        "draws": None,
        "monte_carlo_slack": 0,
    }
    for key, value in due.items():
        if getattr(c, key) != value:
            return f"its {key} should be {value!r}"
    if list(c.delta_spent) != [c.method] or Fraction(c.delta_spent[c.method]) > Fraction(c.delta):
        return f"delta_spent must book exactly the event {c.method}, at no more than delta"
    if c.empirical > 1 or abs(c.empirical * c.n - round(c.empirical * c.n)) > 1e-6:
        return "empirical is not a whole number of errors out of n"
    network = Network(c.predictor, c.weights_hash, c.n, c.empirical)
    if c.bound < (bound := claim.bound(network, c.delta_spent[c.method])):
        return f"the bound {c.bound} is under {bound}, which its inputs give"
    if (c.kl is None) != (claim.kl is None) or not math.isclose(c.kl or 0, claim.kl or 0):
        return f"its kl should be {claim.kl}"
    if c.bound >= claim.chance and not c.vacuous:
        return "it is no better than chance, and is not marked vacuous"
    if not bound - 1e-9 <= c.empirical + c.complexity <= c.bound + 1e-9:
        return "empirical and complexity do not add up to the bound"
    return lacks_assumptions(c, claim.assumptions)
