"""What `verify` checks of an entry about a policy's value."""

import math
from fractions import Fraction

from esbounds.claims.certificate import OUTWARD, Certificate, lacks_assumptions
from esbounds.claims.policies.bounds import (
    OF_FIXED_POLICIES,
    OF_POSTERIORS,
    Claim,
    SequentialBetting,
)
from esbounds.claims.policies.claim import PORTIONS, Role, Setting, Statement, beats
from esbounds.claims.results import Certification, Estimates, Evaluation, Selection
from esbounds.documents import parse_record
from esbounds.loss_names import REWARD

_SAME = ("id", "side", "status", "n", "draws")
_OF_THE_LOG = ("reward_range", "from_costs", "adaptive")


def policy_fault(c: Certificate) -> str | None:
    setting = parse_record(Setting, c.inputs, "inputs")
    kinds: tuple[type[Claim], ...] = OF_POSTERIORS if c.draws else OF_FIXED_POLICIES
    if setting.adaptive:
        kinds = (SequentialBetting,)
    known = [k for k in kinds if (k.method, k.form) == (c.method, c.form)]
    if not known or c.predictor not in known[0].predictors:
        return "no known method has this name, form, predictor and loss"
    claim = parse_record(known[0], c.inputs, "inputs")
    statement = Statement(c.predictor, c.weights_hash, setting, c.delta, _role(c))
    due = statement.certificate(claim, margin=0.0)
    for key in _SAME:
        if getattr(c, key) != getattr(due, key):
            return f"its {key} should be {getattr(due, key)!r}"
    if c.delta_spent != due.delta_spent:
        return f"its delta_spent should be {due.delta_spent}"
    if (c.bound - due.bound) * (1 if c.side == "lower" else -1) > 0:
        return f"the {c.side} bound {c.bound} is tighter than {due.bound}, which its inputs give"
    units = setting.units
    if not (c.vacuous or units.low < c.bound < units.high):
        return "it holds for any policy, and is not marked vacuous"
    rounding = 10 * OUTWARD * max(abs(units.low), abs(units.high), abs(c.empirical))
    parts = c.empirical + c.monte_carlo_slack + c.complexity
    for key in ("kl", "empirical", "monte_carlo_slack"):
        own, right = getattr(c, key), getattr(due, key)
        if own != right and not (
            None not in (own, right) and math.isclose(own, right, abs_tol=rounding)
        ):
            return f"its {key} should be {right}"
    if not min(c.bound, due.bound) - rounding <= parts <= max(c.bound, due.bound) + rounding:
        return "empirical, monte_carlo_slack and complexity do not add up to the bound"
    return lacks_assumptions(c, due.assumptions)


def policy_contradiction(saved: Certification | Evaluation) -> str | None:
    """Among entries that each hold on their own."""
    selection = saved.selection
    everything = [*saved, *(selection.certificates if selection else [])]
    if any(c.loss != REWARD for c in everything):
        return "whether they are about a policy"
    policies = [c for c in everything if c.predictor != "logger"]
    for key in _OF_THE_LOG:
        if len({str(c.inputs[key]) for c in everything}) > 1:
            return key
    facts: dict[str, set[object]] = {
        "delta": {c.delta for c in everything},
        "n": {c.n for c in policies},
    }
    facts |= {
        "kl": {c.kl for c in policies if c.kl is not None},
        "tries": {c.inputs["tries"] for c in policies},
        "adaptive_search": {c.inputs.get("adaptive_search") for c in policies},
    }
    if differing := [name for name, values in facts.items() if len(values) > 1]:
        return differing[0]
    hashes = {(c.predictor, c.inputs["policy"], c.weights_hash) for c in policies}
    if isinstance(saved, Certification):
        run = saved.run
        hashes |= {("policy", "policy", run.posterior_hash), ("prior", "prior", run.prior_hash)}
        if any((c.predictor == "policy") != bool(c.draws) for c in policies):
            return "which of them are about the posterior"
        if selection and all(c.inputs != selection.policy.inputs for c in saved):
            return "the measurements of the selected policy"
    elif differing_part := _log_contradiction(saved, everything):
        return differing_part
    if len(hashes) > len({own[:2] for own in hashes}):
        return "a policy's weights_hash"
    if policies and sum(own[0] == "policy" for own in hashes) > policies[0].inputs["tries"]:
        return "the number of policies, which is above tries"
    return _selection_contradiction(selection) if selection else None


def _log_contradiction(saved: Evaluation, entries: list[Certificate]) -> str | None:
    contexts: dict[str, object] = {}
    for c in entries:
        name, (low, high) = c.inputs["policy"], c.inputs["reward_range"]
        rounding = 10 * OUTWARD * max(abs(low), abs(high), abs(c.empirical))
        if c.n != saved.log.rows or c.draws:
            return "the log's rows"
        if c.predictor == "logger" and abs(c.empirical - saved.log.mean_reward) > rounding:
            return "the logger's mean reward"
        if c.predictor == "policy-mixture" and not _is_of_mixture(c, saved, rounding):
            return "the estimate of the mixture"
        if c.predictor != "policy":
            continue
        if name not in saved.estimates or len(saved.estimates) > c.inputs["tries"]:
            return "which policies there are"
        if not _has_estimates(c, saved.estimates[name]):
            return f"the estimate of {name!r}"
        if (reads := c.inputs.get("contexts")) is not None and contexts.setdefault(
            name, reads
        ) != reads:
            return f"whether {name!r} reads contexts"
    return None


def _has_estimates(c: Certificate, own: Estimates) -> bool:
    """Whether the entry's measurements are those that the policy's `estimates` imply."""
    low, high = c.inputs["reward_range"]
    weight = own.mean_weight
    value = (own.importance_sampling - low) / (high - low)  # the mean of W·R, and then of W(1 − R)
    sums = {"lower": value, "upper": weight - value}
    divisor = {"efron-stein": max(weight, 1.0), "theorem-7": weight or 1.0}.get(c.method, 1.0)
    weighted = (own.weighted_importance_sampling - low) / (high - low)
    pairs = [
        (c.inputs["estimate"] * divisor, sums[c.side]),
        (c.inputs.get("reward_estimate", value / divisor) * divisor, value),
        (weighted * weight, value),
    ]
    if (c.method, c.side) == ("theorem-7", "lower"):  # a tiny mean weight would hide any gap above
        pairs.append((c.inputs["estimate"], weighted))
    rounding = 10 * OUTWARD * max(1.0, weight) * max(1.0, abs(low) / (high - low))
    has_squares = c.inputs.get("squared_weights", math.inf) + 1e-300 >= c.n * weight**2 * (1 - 1e-9)
    agree = all(abs(found - due) <= rounding for found, due in pairs)
    return has_squares and agree and _has_weights(c, own)


def _has_weights(c: Certificate, own: Estimates) -> bool:
    """Whether n weights can have these summaries, and win any wealth that is recorded."""
    largest, slack = own.largest_weight, 1 + 1e-9
    ordered = [(own.mean_weight, largest), (own.effective_sample_size, c.n)]
    if (m := c.inputs.get("refuted_value")) and largest:
        # No stake is above 1/(2m), and Y − m is at most Y·(1 − m/the largest weight).
        winnings = c.n * c.inputs["estimate"] * max(0.0, slack - m / largest)
        ordered.append((2 * m * c.inputs["log_wealth"], winnings))
    return all(low <= high * slack for low, high in ordered)


def _is_of_mixture(c: Certificate, saved: Evaluation, rounding: float) -> bool:
    if c.inputs["policies"] != list(saved.estimates):
        return False
    pairs = zip(c.inputs["probabilities"], saved.estimates.values(), strict=False)
    return abs(c.empirical - sum(q * e.weighted_importance_sampling for q, e in pairs)) <= rounding


def _selection_contradiction(s: Selection) -> str | None:
    if _role(s.policy) != "selected" or (s.logger and s.logger.predictor != "logger"):
        return "which of them the selection compares"
    spent = sum(map(Fraction, s.policy.delta_spent.values())) * s.policy.inputs["tries"]
    if (
        spent + sum(map(Fraction, s.logger.delta_spent.values() if s.logger else []))
        > s.policy.delta
    ):
        return "the selection's delta"
    if s.winner != s.policy.inputs["policy"]:
        return "the winner"
    return None if s.beats_logger == beats(s.policy, s.logger) else "beats_logger"


def _role(c: Certificate) -> Role:
    if c.predictor == "logger":
        return "compared"
    return next((role for role in PORTIONS if c.id.endswith(f"/{role}")), "alone")
