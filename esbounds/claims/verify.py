"""`verify`: recompute saved certificates from their recorded inputs, with no network or data."""

import json
import math
import os
from fractions import Fraction

from esbounds.bounds import grids
from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.claims.assemble import assumptions
from esbounds.claims.block_check import losses_contradiction, losses_fault
from esbounds.claims.certificate import Certificate, lacks_assumptions
from esbounds.claims.evidence import Evidence, Inputs, measured_as, monte_carlo_rule
from esbounds.claims.margin_check import DETERMINISTIC_METHODS, deterministic_fault
from esbounds.claims.policies.contradictions import policy_contradiction, policy_fault
from esbounds.claims.refutation import envelope_fault, loss_contradiction
from esbounds.claims.results import FORMAT, Certification, Evaluation, LossCertification
from esbounds.claims.rows import Row, rows_for
from esbounds.documents import parse_record, read_versioned_json
from esbounds.errors import VerificationFailed
from esbounds.files import user_path
from esbounds.loss_names import REWARD, SMOOTH_ZERO_ONE, SQUARED, ZERO_ONE

_ROUNDING = 1e-9
_NOT_MOMENTS = "empirical, mean_square and mean_fourth cannot be moments of one loss"
_OF_THE_RUN = (
    "classes",
    "positive_classes",
    "target_range",
    "priors_tried",
    "adaptive_search",
    "prior_declared",
    "own_model",
)


def verify(path: str | os.PathLike[str]) -> Certification | Evaluation | LossCertification:
    """Check the JSON of `certify`, `certify_losses` or `offpolicy.evaluate`, and return it.

    This checks the arithmetic, the δ ledger, and that the recorded numbers can hold together.
    It takes the measurements, the declarations and the counts of tries on trust.

    Raises:
        VerificationFailed: naming each certificate that does not follow from its inputs.
        InputError: if the file cannot be read as certificates.
    """
    path = user_path(path)
    document = read_versioned_json(path, FORMAT)
    saved: Certification | Evaluation | LossCertification
    fault_of = _fault
    if "losses" in document:
        saved, fault_of = parse_record(LossCertification, document, path), losses_fault
    elif "log" in document:
        saved = parse_record(Evaluation, document, path)
    else:
        saved = parse_record(Certification, document, path)
    selection = getattr(saved, "selection", None)
    entries = [*saved, *(selection.certificates if selection else [])]
    ids = [certificate.id for certificate in entries]
    faults = [
        f"{json.dumps(c.id)}: {fault}"
        for c in entries
        if (fault := "it is listed twice" if ids.count(c.id) > 1 else fault_of(c))
    ]
    if faults:
        heading = f"{len(faults)} of {len(entries)} entries in {path} do not hold:"
        raise VerificationFailed("\n  ".join([heading, *faults]))
    if contradiction := _contradiction(saved):
        raise VerificationFailed(f"the entries in {path} disagree on {contradiction}")
    return saved


def _contradiction(saved: Certification | Evaluation | LossCertification) -> str | None:
    """One certification has one sample, and one measurement of each predictor."""
    if isinstance(saved, LossCertification):
        return losses_contradiction(saved)
    if isinstance(saved, Evaluation) or saved.selection or any(c.loss == REWARD for c in saved):
        return policy_contradiction(saved)
    stated: dict[str, object] = {
        "stochastic's weights_hash": saved.run.posterior_hash,
        "prior's weights_hash": saved.run.prior_hash,
        "posteriors_tried": saved.posteriors_tried,
    }
    for c in saved:
        for name, value in _facts(c).items():
            if stated.setdefault(name, value) != value:
                return name
    sampled = {(c.predictor, c.loss, "second_moment" in c.inputs): c for c in saved if c.draws}
    try:
        return loss_contradiction(map(_evidence_of, sampled.values()))
    except ArithmeticError as error:
        return f"the sizes of their losses ({error})"


def _facts(c: Certificate) -> dict[str, object]:
    """What an entry says that another entry could contradict."""
    who = measured_as(c.predictor)
    # A declared moment has a clip of its own, and so its own measurements.
    loss = f"{who}'s {c.loss}" + (", declared" * ("second_moment" in c.inputs))
    facts: dict[str, object] = {"n": c.n} | {key: c.inputs.get(key) for key in _OF_THE_RUN}
    facts |= {f"{who}'s weights_hash": c.weights_hash}
    if who in ("stochastic", "single-draw"):
        facts["the prior's scale"] = c.inputs.get("prior_scale"), c.inputs.get("prior_scale_grid")
    if c.method not in DETERMINISTIC_METHODS:
        facts |= {f"{who}'s kl": c.kl, f"{who}'s draws": c.draws}
        facts |= {f"{key} of {loss}": value for key, value in c.inputs.items()}
    if c.method == "margin-cube":
        facts |= {key: c.inputs[key] for key in ("dim", "gamma_grid", "margin_losses")}
    if c.method == "single-draw":
        facts["posteriors_tried"] = c.inputs["posteriors_tried"]
    if "/interval-" in c.id:
        facts[f"the delta of {c.id.rpartition('/')[0]}'s interval"] = c.delta, c.delta_spent
    return facts | {loss: c.empirical}


def _fault(c: Certificate) -> str | None:
    try:
        if c.loss == REWARD:
            return policy_fault(c)
        if c.empirical < 0:
            return "empirical is negative"
        if c.method in DETERMINISTIC_METHODS:
            return deterministic_fault(c)
        evidence = _evidence_of(c)
        if (row := _row_of(c, evidence)) is None:
            return "no known method has this name, form, predictor and loss"
        return (
            _label_fault(c, row)
            or _ledger_fault(c, row)
            or _measurement_fault(evidence)
            or _bound_fault(c, row)
            or _choice_fault(evidence)
            or envelope_fault(evidence)
            or lacks_assumptions(c, assumptions(row))
        )
    except (ValueError, ArithmeticError) as error:
        return f"it cannot be recomputed: {error}"


def _evidence_of(c: Certificate) -> Evidence:
    inputs = parse_record(Inputs, c.inputs, "inputs")
    return Evidence(c.predictor, c.weights_hash, c.loss, c.n, c.kl, c.draws, c.empirical, inputs)


def _row_of(c: Certificate, evidence: Evidence) -> Row | None:
    if c.loss == SMOOTH_ZERO_ONE:  # it is only trained on
        return None
    members = evidence.inputs.best_of or []
    rows = rows_for(evidence, [c.method], candidates=members, two_sided=True)
    rows = [row for row in rows if row.method.form == c.form and list(row.members) == members]
    return min(rows, key=lambda row: row.id != c.id, default=None)


def _label_fault(c: Certificate, row: Row) -> str | None:
    for key, value in {"id": row.id, "status": row.status, "side": row.side}.items():
        if getattr(c, key) != value:
            return f"its {key} should be {value!r}"
    return None


def _ledger_fault(c: Certificate, row: Row) -> str | None:
    events = sorted(row.shares)
    if sorted(c.delta_spent) != events:
        return f"delta_spent must book exactly the events {events}"
    total = sum(map(Fraction, c.delta_spent.values()))
    if total > Fraction(c.delta):
        return f"the shares in delta_spent sum to {float(total)}, more than delta = {c.delta}"
    for event, share in row.shares.items():
        if c.delta_spent[event] > share * c.delta * (1 + _ROUNDING):
            return f"delta_spent gives {event} more than its fixed share, {share:g} of delta"
    return None


def _measurement_fault(e: Evidence) -> str | None:
    """Inputs that no measurement could have given, or that the theorems do not cover."""
    if e.n < FEWEST_EXAMPLES:
        return f"n is under {FEWEST_EXAMPLES}"
    if (e.inputs.classes is None) == (e.inputs.target_range is None):
        return "inputs must hold either classes or target_range"
    if (most := e.inputs.loss_bound) and (e.inputs.second_moment or e.ceiling != most):
        return "a loss with a loss_bound is clipped just there, and has no second_moment"
    if e.loss == SQUARED and e.inputs.classes:
        return "inputs.target_range is missing"
    gap = e.inputs.clip.mean_gap if e.inputs.clip else None
    if e.loss == SQUARED and gap is not None and gap**2 < e.unit * (1 - _ROUNDING):
        return "the envelope's mean_gap is under half the target range"
    if e.predictor in ("stochastic", "majority-vote") and e.kl is None:
        return "kl is missing"
    if e.predictor != "prior-mean" and (e.draws is None or e.draws % e.n):
        return "draws is not a whole number for each of the n examples"
    errors = e.empirical * (e.n if e.predictor == "prior-mean" else e.draws or 0)
    if e.loss == ZERO_ONE and not math.isclose(errors, round(errors), rel_tol=1e-12, abs_tol=1e-6):
        return "empirical is not a whole number of errors out of n, or out of the draws"
    mean, square, fourth = e.empirical, e.inputs.mean_square, e.inputs.mean_fourth
    for low, high, top in ((mean, square, e.ceiling), (square, fourth, e.ceiling**2)):
        least = low if e.loss == ZERO_ONE else low**2
        if not least * (1 - _ROUNDING) <= high <= low * top * (1 + _ROUNDING):
            return _NOT_MOMENTS
    if square * (1 - _ROUNDING) > mean ** (2 / 3) * fourth ** (1 / 3) + 1e-100:  # by Hölder
        return _NOT_MOMENTS
    if (whole := e.inputs.sample_second_moment) is not None and whole < square * (1 - _ROUNDING):
        return "sample_second_moment is under the clipped loss's own mean_square"
    return None


def _bound_fault(c: Certificate, row: Row) -> str | None:
    result = row.evaluate(c.delta_spent)
    if c.side == "upper" and c.bound < result.bound:
        return f"the bound {c.bound} is under {result.bound}, which its inputs give"
    if c.side == "lower" and c.bound > result.bound:
        return f"the lower bound {c.bound} is over {result.bound}, which its inputs give"
    if row.is_vacuous(c.bound) and not c.vacuous:
        return "it is no better than chance, and is not marked vacuous"
    slack = result.sample_risk - c.empirical
    if not math.isclose(c.monte_carlo_slack, slack, rel_tol=1e-6, abs_tol=_ROUNDING * c.empirical):
        return f"its monte_carlo_slack should be {slack}"
    parts = c.empirical + c.monte_carlo_slack + c.complexity
    low, high = sorted((result.bound, c.bound))
    rounding = _ROUNDING * max(high, c.empirical)
    if not low - rounding <= parts <= high + rounding:
        return "empirical, monte_carlo_slack and complexity do not add up to the bound"
    return None


def _choice_fault(e: Evidence) -> str | None:
    """Choices that have to be made before the examples are read, as far as a file shows them."""
    if e.inputs.monte_carlo != monte_carlo_rule(e.loss):
        return f"monte_carlo should be {monte_carlo_rule(e.loss)!r} for this loss"
    if e.kind != "bounded" and e.inputs.clip and e.ceiling not in e.inputs.clip.grid:
        return "the clip is not in its grid"
    if e.kind == "declared" and e.inputs.clip:
        fixed = (tuple(e.inputs.clip.grid), tuple(e.inputs.y_grid))
        if fixed != (grids.WIDE_CLIPS, grids.WIDE_YS):
            return "a declared moment's grids of b and y are not the fixed ones"
        return None
    ys = [y / e.unit**2 for y in e.inputs.y_grid]
    ratio = ys[1] / ys[0] if len(ys) > 1 else 2.0 * e.n
    due = grids.y_grid(e.n, ratio) if ratio > 1.01 else ()
    if len(due) != len(ys) or not all(map(math.isclose, due, ys)):
        return "y_grid is not a whole geometric grid from 1/n² to 1/n"
    return None
