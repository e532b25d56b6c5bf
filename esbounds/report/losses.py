"""Certificates from losses that were measured elsewhere, as text for the terminal."""

from rich.table import Table

from esbounds.bounds.efron_stein import declared_tail
from esbounds.claims.certificate import Certificate
from esbounds.claims.kinds import conditions
from esbounds.claims.results import LossCertification
from esbounds.report.layout import rendered, wrap
from esbounds.report.text import confidence, places_for, rounded_up


def format_losses(certification: LossCertification) -> str:
    # Picked by name and never by value, which would be an unpaid choice.
    headline = min(certification, key=lambda c: c.method != "pac-bayes-kl")
    ends = headline.inputs.get("loss_range")
    places = places_for((ends[1] - ends[0]) / 10 if ends else headline.bound)
    notes = [
        _guarantee(headline, places),
        *conditions([headline]),
        _few_draws(headline),
        _caveats(certification),
    ]
    heading = wrap(_heading(headline, certification.losses.count))
    return "\n\n".join([heading, _table(certification, places), *map(wrap, filter(None, notes))])


def _heading(c: Certificate, count: int) -> str:
    size, tried = c.inputs["block_size"], c.inputs["priors_tried"]
    draws = f"{c.draws:,} independent weight draws" if c.draws != 1 else "1 weight draw"
    facts = [
        f"{count:,} losses from {draws}" + (f" of {size:,} examples each" if size > 1 else ""),
        f"n = {c.n:,} examples",
        f"delta = {c.delta}",
        f"KL = {c.kl:,.2f}",
    ]
    return ", ".join(facts + [f"{tried} priors tried"] * (tried > 1))


def _table(certification: LossCertification, places: int) -> str:
    table = Table("method", "empirical", "Monte Carlo", "complexity", "bound", "status", box=None)
    table.pad_edge = False
    for column in table.columns[1:-1]:
        column.justify = "right"
    for c in certification:
        table.add_row(
            ", ".join(filter(None, (c.method, c.form))),
            *(f"{part:z.{places}f}" for part in (c.empirical, c.monte_carlo_slack, c.complexity)),
            f"{rounded_up(c.bound, places):f}",
            c.status + ", vacuous" * c.vacuous,
        )
    return rendered(table)


def _guarantee(c: Certificate, places: int) -> str:
    return (
        f"Guarantee, given what is declared below: with {confidence(c.delta)} confidence, the "
        "predictor that draws fresh weights for each prediction has an expected loss of at most "
        f"{rounded_up(c.bound, places):f} on new examples from the same distribution"
        + (", which is vacuous." if c.vacuous else ".")
    )


def _few_draws(c: Certificate) -> str:
    # Few draws also force a low clip, whose tail is counted in the complexity.
    moment = c.inputs.get("second_moment")
    tail = declared_tail(moment, c.inputs["clipped_at"]) if moment else 0.0
    if c.monte_carlo_slack + tail <= max(0.0, c.complexity - tail):
        return ""
    cure = "make more passes over the examples"
    if c.inputs["block_size"] > 1:
        cure = "draw fresh weights for each smaller batch, or make more passes"
    return (
        f"Most of the gap above the empirical loss is due to the few weight draws ({c.draws:,}): "
        f"losses that share one count as one value. To tighten the bound, {cure}."
    )


def _caveats(certification: LossCertification) -> str:
    inputs, caveats = certification[0].inputs, []
    if len(certification) > 1:
        caveats.append("Each row holds at that confidence on its own; the least of them need not.")
    if "clipped_at" in inputs:
        caveats.append(f"The empirical loss is clipped at {inputs['clipped_at']:g}; no bound is.")
        if inputs["sample_second_moment"] > inputs["second_moment"]:
            caveats.append("The sample's own second moment is above the declared one.")
    if any(c.vacuous for c in certification):
        caveats.append("A vacuous bound follows from the declaration alone.")
    return " ".join(caveats)
