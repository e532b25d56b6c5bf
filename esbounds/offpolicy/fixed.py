"""`evaluate`: bounds on the values of policies that were fixed without the log."""

from collections.abc import Sequence
from typing import Any

from esbounds.bounds.checked import arguments as check
from esbounds.certificates.certificate import Certificate
from esbounds.certificates.claim import issue
from esbounds.certificates.policies.claim import Estimand, PolicyClaim, PolicyInputs, Role
from esbounds.certificates.results import Certification
from esbounds.data.logs.log import Log
from esbounds.data.repeats import Repeats
from esbounds.errors import InputError
from esbounds.offpolicy.diagnostics import check_weights
from esbounds.offpolicy.evaluation import evaluation_of, selection_of
from esbounds.offpolicy.rounds import declared_repeats, sound_rounds
from esbounds.offpolicy.trials import MEASURES, NEED_TABLES, Measure, Trial

NEEDS_TABLES = (
    "it needs the probability of every action under the logger (behaviour) and the target, and "
    "not only of the logged one"
)


def evaluate(
    log: Log,
    *,
    delta: float = 0.05,
    methods: str | Sequence[str] | None = None,
    two_sided: bool = False,
    adaptive: bool = False,
    policies_tried: int | None = None,
    repeats: Repeats | None = None,
) -> Certification:
    """Bound the value of each of the log's targets from below, and select the best.

    One method's bounds hold together, for all the targets, with probability 1 − δ. The targets must
    have been fixed without this log. No weight is truncated, and unless the logger is
    adaptive the order of the rows changes nothing.

    Args:
        log: with at least one target.
        delta: the probability of failure.
        methods: some of `betting`, `log-smoothing`, `efron-stein` and `theorem-7`; by default all
            that the log allows. The first of them, in that order, selects the winner.
        two_sided: give intervals, with half of δ for each end.
        adaptive: declare that the logger changed with what it saw, and that the rows are in the
            order of time. Only betting is valid then.
        policies_tried: how many policies are evaluated on this log in all, in other calls too.
        repeats: for rows that repeat more than chance explains, or fill several positions.
            `"independent"` declares them separate rounds. `"drop"` keeps one of each copy, and
            only the first position.

    >>> action = [0, 1] * 500
    >>> log = Log(reward=action, action=action, behaviour=[0.5, 0.5], target=[0.1, 0.9])
    >>> found = evaluate(log)
    >>> round(found["policy/reward/betting"].bound, 2), found.selection.beats_logger
    (0.83, True)
    """
    names = target_names(log)
    delta, asked = check.divisible_delta(delta), _asked(methods)
    tries = len(names) if policies_tried is None else policies_tried
    tries = check.whole("policies_tried", tries, len(names))
    roles: list[Role] = ["interval-lower", "interval-upper"] if two_sided else ["alone"]
    declared = {"adaptive": bool(adaptive), "repeats": declared_repeats(log, repeats)}
    log = log._where(sound_rounds(log, repeats))

    def certify(trial: Trial, measure: Measure, roles: list[Role]) -> list[Certificate]:
        inputs = PolicyInputs.of(log._units, trial.name, tries, **declared)
        ends = [Estimand("policy", trial.weights_hash, inputs, role) for role in roles]
        lower, *upper = (measure(trial, end, delta) for end in ends)
        upper = [bound.model_copy(update={"reward_estimate": lower.estimate}) for bound in upper]
        return [issue(claim, delta) for claim in map(PolicyClaim, ends, [lower, *upper])]

    certificates: list[Certificate] = []
    estimates, omitted = {}, {}
    for name in names:
        trial = Trial(log, name)
        check_weights(trial, adaptive=adaptive)
        estimates[name] = trial.estimates()
        for method in asked:
            if reason := _obstacle(method, trial, adaptive):
                omitted[method if len(names) == 1 else f"{method} of {name}"] = reason
            else:
                certificates += (c for m in MEASURES[method] for c in certify(trial, m, roles))
    if not certificates:
        reasons = "; ".join(dict.fromkeys(omitted.values()))
        raise InputError(f"none of the methods ({', '.join(asked)}) applies: {reasons}")
    headline = next(m for m in asked if any(c.method == m for c in certificates))
    rivals = [c for c in certificates if (c.method, c.side) == (headline, "lower")]
    rivals = [c for c in rivals if c.form == rivals[0].form]
    winner = Trial(log, max(rivals, key=lambda c: c.bound).inputs["policy"])
    return evaluation_of(
        log,
        estimates=estimates,
        selection=selection_of(certify(winner, MEASURES[headline][0], ["selected"])[0], log),
        omitted=omitted,
        certificates=certificates,
    )


def checked_log(log: Any) -> Log:
    if not isinstance(log, Log):
        raise InputError(
            f"log must be a Log, not {type(log).__name__}; load_log reads a file or a dict"
        )
    return log


def target_names(log: Log) -> list[str]:
    if not checked_log(log)._targets:
        why = log._origin.absent.get("target")
        raise InputError(
            f"{log._origin.name} has no target policy to evaluate; give it target, "
            "target_propensity or target_action, or use --column target_propensity=NAME, or "
            "--target FILE" + (f". It {why}" if why else "")
        )
    return list(log._targets)


def _asked(methods: str | Sequence[str] | None) -> list[str]:
    if methods is None:
        return list(MEASURES)
    listed = [name.strip() for name in methods.split(",")] if isinstance(methods, str) else methods
    for name in listed if listed and isinstance(listed, list | tuple) else [listed]:
        check.one_of("each of methods", str(name), [*MEASURES, "all"])
    return [name for name in MEASURES if name in listed or "all" in listed]


def _obstacle(method: str, trial: Trial, adaptive: bool) -> str | None:
    if adaptive and method != "betting":
        return "it needs independent rows, and this logger is declared adaptive"
    return NEEDS_TABLES if method in NEED_TABLES and not trial.has_tables else None
