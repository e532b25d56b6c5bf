"""Bounds on policies' values as text for the terminal."""

import itertools
from pathlib import Path

from rich.table import Table

from esbounds.claims.certificate import Certificate
from esbounds.claims.kinds import conditions
from esbounds.claims.results import Certification, Evaluation, Selection
from esbounds.report.layout import rendered, wrap
from esbounds.report.notes import omitted_rows, repeated_certification
from esbounds.report.text import confidence, places_for, printable, rounded_down, rounded_up

_LEARNT = "the policy (which draws fresh weights for each decision)"


def format_evaluation(evaluation: Evaluation) -> str:
    first, log = evaluation[0], evaluation.log
    name = f"Log {printable(Path(log.source).name)}" if log.source else "Log"
    facts = [f"n = {log.rows:,} rows", f"delta = {first.delta}"]
    facts.append(f"the logger's mean reward {log.mean_reward:.{_places(first)}f}")
    if (tries := first.inputs["tries"]) > 1:
        facts.append(f"{tries} policies share delta")
    heading = wrap(f"{name}: {', '.join(facts)}")
    return "\n\n".join([heading, _estimates(evaluation), _bounds(evaluation), *_notes(evaluation)])


def format_policy_certification(certification: Certification) -> str:
    first, run = certification[0], certification.run
    facts = [f"n = {first.n:,} rows unseen by the prior", f"delta = {first.delta}"]
    if first.kl is not None:
        facts.append(f"KL = {first.kl:,.2f}")
    facts += [f"{c.draws:,} weight draws for {c.method}" for c in certification if c.draws]
    if (tries := first.inputs["tries"]) > 1:
        facts.append(f"{tries} priors tried")
    stopped = ", last good checkpoint" if run.training == "diverged" else ""
    title = f"Run {printable(run.name)}{stopped}: certification {certification.number}"
    heading = f"{title}\n{wrap(', '.join(facts))}"
    return "\n\n".join([heading, _bounds(certification), *_notes(certification)])


def _estimates(evaluation: Evaluation) -> str:
    table, places = Table(box=None, pad_edge=False), _places(evaluation[0])
    table.add_column("estimates")
    for title in ("IS", "WIS", "effective rows", "mean weight", "largest"):
        table.add_column(title, justify="right")
    for name, e in evaluation.estimates.items():
        values = (
            f"{v:.{places}f}" for v in (e.importance_sampling, e.weighted_importance_sampling)
        )
        weights = (
            f"{e.effective_sample_size:,.0f}",
            f"{e.mean_weight:.4g}",
            f"{e.largest_weight:.4g}",
        )
        table.add_row(printable(name), *values, *weights)
    return rendered(table)


def _bounds(found: Evaluation | Certification) -> str:
    sampled = any(c.draws for c in found)
    table = Table(box=None, pad_edge=False)
    table.add_column("policy and method")
    for title in ("estimate", *["Monte Carlo"] * sampled, "side", "bound"):
        table.add_column(title, justify="right")
    table.add_column("status")
    for name, certificates in itertools.groupby(found, lambda c: c.inputs["policy"]):
        table.add_row(printable(name))
        for c in certificates:
            parts = (f"{v:.{_places(c)}f}" for v in (c.empirical, *[c.monte_carlo_slack] * sampled))
            status = f"{c.status}, vacuous" if c.vacuous else c.status
            table.add_row(f"  {c.method}", *parts, c.side, _outward(c), status)
    return rendered(table)


def _notes(found: Evaluation | Certification) -> list[str]:
    caveats = ["Each method holds at that confidence on its own; the best of them need not."]
    if isinstance(found, Evaluation):
        caveats.append("No target may have been fitted or tuned on this log.")
    elif repeated := repeated_certification(found):
        caveats.append(repeated)
    if any(c.side == "upper" for c in found):
        caveats.append("The two ends of an interval hold together.")
    if any(c.vacuous for c in found):
        caveats.append("A vacuous bound holds for every policy.")
    paragraphs = [
        _guarantee(found),
        _comparison(
            found.selection, found[0].inputs["tries"] > 1 and isinstance(found, Evaluation)
        ),
        *conditions(found),
        printable(omitted_rows(found.omitted)),
        " ".join(caveats),
    ]
    return [wrap(paragraph) for paragraph in paragraphs if paragraph]


def _guarantee(found: Evaluation | Certification) -> str:
    """The method is picked by name, and never by its value."""
    chosen = found.selection.policy if found.selection else found[0]
    own = [
        c
        for c in found
        if (c.method, c.inputs["policy"]) == (chosen.method, chosen.inputs["policy"])
    ]
    first, ends = own[0], [_outward(c) for c in own]
    who = _LEARNT if first.draws else f"the {first.predictor}"
    if isinstance(found, Evaluation) and ":" in first.id:
        who = f"the policy {printable(first.inputs['policy'])}"
    claim = f"of at least {ends[0]}" if len(ends) == 1 else f"from {ends[0]} to {ends[1]}"
    if first.inputs["from_costs"]:
        costs = [end.removeprefix("-") if end.startswith("-") else f"-{end}" for end in ends]
        claim += f" (a cost of at most {costs[0]})"
    given = ", given what is declared below" if first.status == "conditional" else ""
    return (
        f"Guarantee{given}: with {confidence(first.delta)} confidence, by {first.method}, {who} "
        f"has an expected reward {claim}."
    )


def _comparison(selection: Selection | None, among_several: bool) -> str:
    if selection is None:
        return ""
    opening = f"{printable(selection.winner)} has the best lower bound. " if among_several else ""
    if selection.logger is None:
        return f"{opening}A logger that adapts has no one value to compare it with."
    given = ", given what is declared" * (selection.policy.status == "conditional")
    return (
        f"{opening}It is {'' if selection.beats_logger else 'not '}certified to beat the logger"
        f"{given}: "
        f"with delta shared between them, its value is at least {_outward(selection.policy)} and "
        f"the logger's is at most {_outward(selection.logger)}."
    )


def _places(c: Certificate) -> int:
    low, high = c.inputs["reward_range"]
    small = 0 < c.empirical - low < (high - low) / 100  # as rates of clicks are
    return places_for((high - low) * (0.009 if small else 0.9))


def _outward(c: Certificate) -> str:
    return f"{(rounded_down if c.side == 'lower' else rounded_up)(c.bound, _places(c)):f}"
