"""What the certificates of a policy rule out about the estimates and selection beside them."""

import math
from fractions import Fraction

from esbounds.bounds.refutation import moments_refute_mean, refutes_sum
from esbounds.certificates.certificate import OUTWARD, Certificate
from esbounds.certificates.results import Certification, Estimates, LogSummary, Selection

_REFUTED = "the propensities, which the mean weight of {!r} refutes"


def policy_contradiction(saved: Certification) -> str | None:
    """The name of anything on which a policy's certificates and estimates disagree."""
    selection, everything = saved.selection, saved.every_certificate
    policies = [c for c in everything if c.predictor != "logger"]
    if saved.log is None:
        if any((c.predictor == "policy") != bool(c.draws) for c in policies):
            return "which of them are about the posterior"
        if selection and all(c.inputs != selection.policy.inputs for c in saved):
            return "the measurements of the selected policy"
    elif differing_part := _log_contradiction(saved, saved.log):
        return differing_part
    names = {c.inputs["policy"] for c in policies if c.predictor == "policy"}
    if policies and len(names) > policies[0].inputs["priors_tried"]:
        return "the number of policies, which is above priors_tried"
    return _selection_contradiction(selection) if selection else None


def _log_contradiction(saved: Certification, log: LogSummary) -> str | None:
    for c in saved.every_certificate:
        name, (low, high) = c.inputs["policy"], c.inputs["reward_range"]
        rounding = 10 * OUTWARD * max(abs(low), abs(high), abs(c.empirical))
        if c.n != log.rows or c.draws:
            return "the log's rows"
        if c.predictor == "logger" and abs(c.empirical - log.mean_reward) > rounding:
            return "the logger's mean reward"
        if c.predictor == "policy-mixture" and not _is_of_mixture(c, saved, rounding):
            return "the estimate of the mixture"
        if c.predictor != "policy":
            continue
        if name not in saved.estimates or len(saved.estimates) > c.inputs["priors_tried"]:
            return "which policies there are"
        if not _has_estimates(c, saved.estimates[name]):
            return f"the estimate of {name!r}"
        if moments := c.inputs.get("weight_second_moments"):
            total = c.n * saved.estimates[name].mean_weight
            if refutes_sum(total, c.inputs["weight_means"], moments):
                return _REFUTED.format(name)
    for name, own in saved.estimates.items():
        n, mean = log.rows, own.mean_weight
        if moments_refute_mean(mean, n * mean**2 / (own.effective_sample_size or 1), 1.0, n):
            return _REFUTED.format(name)
    return None


def _has_estimates(c: Certificate, own: Estimates) -> bool:
    """Whether the entry's measurements are those that the policy's `estimates` imply."""
    low, high = c.inputs["reward_range"]
    weight = own.mean_weight
    value = (own.importance_sampling - low) / (high - low)  # the mean of W·R, and then of W(1 − R)
    sums = {"lower": value, "upper": weight - value}
    divisor = {"efron-stein": max(weight, 1.0), "theorem-7": weight or 1.0}.get(c.method, 1.0)
    weighted = (own.weighted_importance_sampling - low) / (high - low)
    in_rewards = c.inputs.get("reward_estimate")
    pairs = [
        (c.inputs["estimate"] * divisor, sums[c.side]),
        (value if in_rewards is None else in_rewards * divisor, value),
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


def _is_of_mixture(c: Certificate, saved: Certification, rounding: float) -> bool:
    if c.inputs["policies"] != list(saved.estimates):
        return False
    pairs = zip(c.inputs["probabilities"], saved.estimates.values(), strict=False)
    return abs(c.empirical - sum(q * e.weighted_importance_sampling for q, e in pairs)) <= rounding


def _selection_contradiction(s: Selection) -> str | None:
    if not s.policy.id.endswith("/selected") or (s.logger and s.logger.predictor != "logger"):
        return "which of them the selection compares"
    spent = sum(map(Fraction, s.policy.delta_spent.values())) * s.policy.inputs["priors_tried"]
    if (
        spent + sum(map(Fraction, s.logger.delta_spent.values() if s.logger else []))
        > s.policy.delta
    ):
        return "the selection's delta"
    if s.winner != s.policy.inputs["policy"]:
        return "the winner"
    return None if s == Selection.between(s.policy, s.logger) else "beats_logger"
