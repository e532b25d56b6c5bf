"""A certification as text for the terminal."""

import itertools

from rich.table import Table

from esbounds.claims.certificate import Certificate
from esbounds.claims.results import Certification
from esbounds.loss_names import REWARD
from esbounds.report.layout import rendered, wrap
from esbounds.report.notes import notes, places_of
from esbounds.report.policies import format_policy_certification
from esbounds.report.text import printable, rounded_down, rounded_up

_LOSSES = {
    "cross-entropy": "cross-entropy, unclipped",
    "zero-one": "0-1 loss (error rate)",
    "bounded-cross-entropy": "bounded cross-entropy",
    "squared": "squared error, unclipped",
}


def format_certification(certification: Certification) -> str:
    if certification[0].loss == REWARD:
        return format_policy_certification(certification)
    parts = [_heading(certification), _table(certification), *map(wrap, notes(certification))]
    return "\n\n".join(parts)


def _heading(certification: Certification) -> str:
    first, run = certification[0], certification.run
    facts = [f"n = {first.n:,} examples unseen by the prior", f"delta = {first.delta}"]
    if sampled := next((c for c in certification if c.predictor == "stochastic"), None):
        facts += [f"KL = {sampled.kl:,.2f}", f"{sampled.draws:,} weight draws"]
    if chosen := next((c.inputs for c in certification if "prior_scale" in c.inputs), None):
        facts.append(f"prior scale {chosen['prior_scale']:g} of {len(chosen['prior_scale_grid'])}")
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
        table.add_row(_LOSSES.get(loss, f"{printable(loss)} loss"))
        for c in certificates:
            places, outward = places_of(c), rounded_up if c.side == "upper" else rounded_down
            parts = (f"{v:.{places}f}" for v in (c.empirical, c.monte_carlo_slack, c.complexity))
            status = f"{c.status}, vacuous" if c.vacuous else c.status
            table.add_row(f"  {_label(c)}", *parts, f"{outward(c.bound, places):f}", status)
    return rendered(table)


def _label(c: Certificate) -> str:
    if c.method == "best":
        return f"best of {len(c.inputs['best_of'])}"
    form = c.form if c.status != "estimate" else None
    end = f"{c.side} end" if c.id.endswith(f"/interval-{c.side}") else None
    whose = None if c.predictor in ("stochastic", c.method) else c.predictor
    return ", ".join(filter(None, (c.method, form, end, whose)))
