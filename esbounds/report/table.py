"""A certification as text for the terminal."""

import itertools
import textwrap

from rich.console import Console
from rich.table import Table

from esbounds.certificate import Certificate, Certification
from esbounds.report.text import confidence, printable, rounded_up

_PAGE_WIDTH = 80
_LOSSES = {
    "cross-entropy": "cross-entropy, unclipped",
    "zero-one": "0-1 loss (error rate)",
    "bounded-cross-entropy": "bounded cross-entropy",
}
_PREDICTORS = {
    "stochastic": "the stochastic network (which draws fresh weights for each prediction)",
    "prior": "the prior (which draws fresh weights for each prediction)",
    "prior-mean": "the network at the prior's mean",
}


def format_certification(certification: Certification) -> str:
    parts = [_heading(certification), _table(certification), *map(wrap, _notes(certification))]
    return "\n\n".join(parts)


def wrap(paragraph: str) -> str:
    return textwrap.fill(paragraph, _PAGE_WIDTH, break_on_hyphens=False)


def _heading(certification: Certification) -> str:
    first, run = certification[0], certification.run
    facts = [f"n = {first.n:,} examples unseen by the prior", f"delta = {first.delta}"]
    if first.kl is not None:
        facts += [f"KL = {first.kl:,.2f}", f"{first.draws:,} weight draws"]
    if (tried := first.inputs["priors_tried"]) > 1:
        facts.append(f"{tried} priors tried")
    stopped = ", last good checkpoint" if run.training == "diverged" else ""
    title = f"Run {printable(run.name)}{stopped}: certification {certification.number}"
    return f"{title}\n{wrap(', '.join(facts))}"


def _table(certification: Certification) -> str:
    table = Table(box=None, pad_edge=False)
    table.add_column("loss and method")
    for title in ("empirical", "Monte Carlo", "complexity", "bound"):
        table.add_column(title, justify="right")
    table.add_column("status")
    for loss, certificates in itertools.groupby(certification, lambda c: c.loss):
        table.add_row(_LOSSES[loss])
        for c in certificates:
            parts = (f"{value:.4f}" for value in (c.empirical, c.monte_carlo_slack, c.complexity))
            status = f"{c.status}, vacuous" if c.vacuous else c.status
            table.add_row(f"  {_label(c)}", *parts, str(rounded_up(c.bound)), status)
    # Far wider than the table, so that no digit is ever cut to fit a window.
    console = Console(width=2000, color_system=None, markup=False, emoji=False)
    with console.capture() as capture:
        console.print(table)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _label(c: Certificate) -> str:
    if c.predictor != "stochastic":
        return f"{c.method}, {c.predictor}"
    return f"{c.method}, {c.form}" if c.form and c.status != "estimate" else c.method


def _notes(certification: Certification) -> list[str]:
    notes = []
    if errors := certification.test_errors:
        notes.append(
            f"Test error on {certification.test_examples:,} examples (measured, not guaranteed): "
            f"{errors['stochastic']:.4f} for the stochastic network, "
            f"{errors['mean']:.4f} for its mean weights."
        )
    if headline := _headline(certification):
        notes.append(_guarantee(headline))
    caveats = [
        "Each certified row holds at that confidence on its own; the least of them need not."
    ]
    if any(c.status == "estimate" for c in certification):
        caveats.append("An estimate guarantees nothing.")
    if any(c.vacuous for c in certification):
        caveats.append("A vacuous bound is no better than guessing.")
    if certification.number > 1:
        caveats.append(
            f"This run has been certified {certification.number} times, "
            "and the best of several tries is not a certificate."
        )
    return [*notes, " ".join(caveats)] if headline else [*notes, " ".join(caveats[1:])]


def _headline(certification: Certification) -> Certificate | None:
    """Picked by name and never by value, which would be an unpaid choice."""
    return min(
        (c for c in certification if c.status == "certified"),
        key=lambda c: (
            c.predictor != "stochastic",
            c.loss != "zero-one",
            c.method != "pac-bayes-kl",
        ),
        default=None,
    )


def _guarantee(c: Certificate) -> str:
    if c.loss == "zero-one":
        claim = f"has an expected error rate of at most {rounded_up(c.bound) * 100:.2f}% on"
    else:
        claim = f"has an expected {c.loss} of at most {rounded_up(c.bound)} on"
    return (
        f"Guarantee: with {confidence(c.delta)} confidence, {_PREDICTORS[c.predictor]} {claim} "
        "new examples from the same distribution" + (", which is vacuous." if c.vacuous else ".")
    )
