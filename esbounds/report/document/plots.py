"""Which figures a report has, and what each one says of itself."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from esbounds.report import remarks
from esbounds.report.document import drawing
from esbounds.report.document.curves import Curve, against_gamma, against_y
from esbounds.report.document.groups import Group, Summary, summaries_of
from esbounds.report.entries import SELECTION, Entry, entries_of, headline_of, sections_of
from esbounds.report.sources import Source

OF_Y = (
    "Each dot is a declared value of y that δ paid for, and the ringed one is the certificate. "
    "The dashed line between and beyond them was not paid for, and guarantees nothing. Values "
    "that are far looser are left out."
)
OF_GAMMA = (
    "Each dot is a declared margin γ that δ paid for, and the ringed one is the certificate. A "
    "wider margin costs less KL, and counts more examples as errors."
)
OF_TRAINING = (
    "Means over training batches. The objective is the bound as training saw it, and is not a "
    "certificate."
)
OF_PARTS = (
    "Each bar is the mean on the certification examples (empirical), a margin for having sampled "
    "the weights (Monte Carlo) and the price of generalising (complexity). A lower bound takes "
    "the last two off the first."
)
OF_RUNS = "Each line is a run, and the best of them is not a certificate."
OF_GROUPS = "Each mark is a run, and a bar is their mean ± one sd, which is not a certificate."
_STAGES = {
    "prior": "The prior",
    "resample": "The prior's resamples",
    "posterior": "The posterior",
    "head": "The margin head",
}


class Plot(NamedTuple):
    title: str
    draw: Callable[[Axes], None]
    explanation: str
    notes: list[str]  # the caveats that must stay with it
    height: float = 3.3  # inches


def parts_plots(source: Source) -> list[Plot]:
    return [
        Plot(
            title,
            partial(drawing.parts, entries),
            OF_PARTS,
            [*remarks.section_notes(source, entries), remarks.ON_ITS_OWN],
            _height_for(len(entries)),
        )
        for title, entries in sections_of(source).items()
    ]


def y_plots(source: Source) -> list[Plot]:
    alike: dict[str, list[tuple[Entry, Curve]]] = {}
    for entry in entries_of(source):
        if entry.section != SELECTION and (curve := against_y(entry.certificate)):
            whose = "" if entry.whose in ("stochastic", "policy") else f" of {entry.whose}"
            alike.setdefault(f"{entry.section}{whose} against y", []).append((entry, curve))
    return [
        Plot(title, partial(drawing.against_y, own), OF_Y, _declared(own))
        for title, own in alike.items()
    ]


def gamma_plots(source: Source) -> list[Plot]:
    own = [(e, curve) for e in entries_of(source) if (curve := against_gamma(e.certificate))]
    draw = partial(drawing.against_gamma, own)
    return [Plot("Error rate against γ", draw, OF_GAMMA, _declared(own))] if own else []


def training_plots(source: Source) -> list[Plot]:
    return [
        Plot(
            _STAGES.get(stage, stage),
            partial(drawing.history, epochs, "resample" if stage == "resample" else "epoch"),
            OF_TRAINING,
            [],
        )
        for stage, epochs in source.history.items()
        if any(epochs)
    ]


def comparison_plots(sources: list[Source], groups: list[Group]) -> list[Plot]:
    """The headline rows, of each group or else of each run."""
    headlines = {e.certificate.id for source in sources if (e := headline_of(source))}
    alike: dict[str, list[Summary]] = {}
    for summary in summaries_of(groups or [Group("", source.name, [source]) for source in sources]):
        first = summary.first
        if first.certificate.id in headlines:
            title = f"{first.section}, {first.label}, δ = {first.certificate.delta}"
            alike.setdefault(title, []).append(summary)
    return [
        Plot(
            title,
            partial(drawing.comparison, own, bool(groups)),
            OF_GROUPS if groups else OF_RUNS,
            remarks.declarations_of(entry for summary in own for entry in summary.entries),
            _height_for(len(own), 0.55),
        )
        for title, own in alike.items()
        if groups or len(own) > 1
    ]


def _declared(curves: list[tuple[Entry, Curve]]) -> list[str]:
    return remarks.declarations_of(entry for entry, _ in curves)


def _height_for(rows: int, each: float = 0.36) -> float:
    return 1.1 + each * rows
