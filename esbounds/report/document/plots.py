"""Which figures a report has, and what each one says of itself."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from esbounds.certificates import remarks
from esbounds.certificates.entries import SELECTION, Entry
from esbounds.report.document import drawing
from esbounds.report.document.comparison import Comparison
from esbounds.report.document.curves import Curve, against_gamma, against_y
from esbounds.report.document.groups import Group, GroupMean, summaries_of
from esbounds.report.outline import Outline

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
OF_RUNS = "Each line is a run, and the best of them is not a certificate."
OF_GROUPS = "Each mark is a run, and a bar is their mean ± one sd, which is not a certificate."
OF_SETTINGS = "Each dot is one run. A bar is the mean ± one standard deviation over the seeds."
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


def parts_plots(outline: Outline) -> list[Plot]:
    """A figure of each section. Those of the headline carry its findings."""
    plots = []
    for title, entries, conditions, notes in outline.sections:
        caption = [*conditions, *notes, remarks.ON_ITS_OWN]
        if any(map(outline.leads_with, entries)):
            caption = [*dict.fromkeys([*outline.findings, *outline.headline_conditions, *caption])]
        draw = partial(drawing.parts, entries)
        plots.append(Plot(title, draw, remarks.OF_PARTS, caption, _height_for(len(entries))))
    return plots


def y_plots(outline: Outline) -> list[Plot]:
    alike: dict[str, list[tuple[Entry, Curve]]] = {}
    for entry in outline.entries:
        if entry.section != SELECTION and (curve := against_y(entry.certificate)):
            whose = "" if entry.whose in ("stochastic", "policy") else f" of {entry.whose}"
            alike.setdefault(f"{entry.section}{whose} against y", []).append((entry, curve))
    return [
        Plot(title, partial(drawing.against_y, own), OF_Y, _declared(own))
        for title, own in alike.items()
    ]


def gamma_plots(outline: Outline) -> list[Plot]:
    own = [(e, curve) for e in outline.entries if (curve := against_gamma(e.certificate))]
    draw = partial(drawing.against_gamma, own)
    return [Plot("Error rate against γ", draw, OF_GAMMA, _declared(own))] if own else []


def training_plots(outline: Outline) -> list[Plot]:
    return [
        Plot(
            _STAGES.get(stage, stage),
            partial(drawing.history, epochs, "resample" if stage == "resample" else "epoch"),
            OF_TRAINING,
            [],
        )
        for stage, epochs in outline.source.history.items()
        if any(epochs)
    ]


def comparison_plots(outlines: list[Outline], groups: list[Group]) -> list[Plot]:
    """A figure of each headline bound, of each group or else of each run."""
    headlines = {e.certificate.id for outline in outlines for e in outline.headline}
    alike: dict[str, list[GroupMean]] = {}
    for summary in summaries_of(groups or [Group("", own.name, [own]) for own in outlines]):
        first = summary.first
        if first.certificate.id in headlines:
            title = f"{first.section}, {first.label}, δ = {first.certificate.delta}"
            alike.setdefault(title, []).append(summary)
    return [
        Plot(
            title,
            partial(drawing.comparison, own, bool(groups)),
            OF_GROUPS if groups else OF_RUNS,
            remarks.conditions_of(entry for summary in own for entry in summary.entries),
            _height_for(len(own), 0.55),
        )
        for title, own in alike.items()
        if groups or len(own) > 1
    ]


def setting_plots(comparison: Comparison) -> list[Plot]:
    """A figure of each loss, with its bounds side by side in each setting."""
    plots = []
    for loss, own in comparison.by_loss.items():
        columns = [column for column in own if column.name != "tolerance"]  # it has other units
        rows = [row for row in comparison.rows if row.cells.keys() & columns]
        height = _height_for(len(rows), 0.17 * (len(columns) + 1.5))
        plots.append(Plot(loss, partial(drawing.settings, rows, columns), OF_SETTINGS, [], height))
    return plots


def _declared(curves: list[tuple[Entry, Curve]]) -> list[str]:
    return remarks.conditions_of(entry for entry, _ in curves)


def _height_for(lines: int, each: float = 0.36) -> float:
    return 1.1 + each * lines
