"""Figures as SVG for the page, and as the pages of a PDF."""

import io

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from esbounds.errors import InputError
from esbounds.report.document import plots
from esbounds.report.document.comparison import Comparison
from esbounds.report.document.drawing import house_style, legible
from esbounds.report.document.groups import Group, named_warnings
from esbounds.report.document.plots import Plot
from esbounds.report.outline import Outline

# In inches. The page's figures are narrow, so that they can be read on a phone.
_SVG_WIDTH, _PDF_WIDTH, _MARGIN = 4.3, 5.5, 0.1
_TITLE_LINE, _CAPTION_LINE = 0.19, 0.125


def as_svg(plot: Plot) -> bytes:
    with house_style(), io.BytesIO() as file:
        figure = Figure((_SVG_WIDTH, plot.height), layout="constrained")
        plot.draw(figure.add_subplot())
        figure.savefig(file, format="svg", metadata={"Date": None})
        return file.getvalue()


def of_comparison(comparison: Comparison) -> bytes:
    notes = [comparison.caption, *comparison.notes]
    return _pdf([(plot.title, plot, notes) for plot in plots.setting_plots(comparison)])


def of_runs(outlines: list[Outline], groups: list[Group]) -> bytes:
    shared = (
        [note for group in groups for note in group.notes] if groups else named_warnings(outlines)
    )
    pages = [(plot.title, plot, shared) for plot in plots.comparison_plots(outlines, groups)]
    for own in outlines:
        kinds = (plots.parts_plots, plots.y_plots, plots.gamma_plots, plots.training_plots)
        notes = [*own.warnings, f"{'; '.join(own.facts)}."]
        pages += [(f"{own.name}: {p.title}", p, notes) for kind in kinds for p in kind(own)]
    if not pages:
        raise InputError("there is nothing to draw yet; finish training, then run esbounds certify")
    return _pdf(pages)


def _pdf(pages: list[tuple[str, Plot, list[str]]]) -> bytes:
    with house_style(), io.BytesIO() as file:
        with PdfPages(file, metadata={"CreationDate": None}) as pdf:
            for title, plot, notes in pages:
                pdf.savefig(_page(title, plot, [plot.explanation, *plot.notes, *notes]))
        return file.getvalue()


def _page(title: str, plot: Plot, notes: list[str]) -> Figure:
    """A figure with its title and its caveats, since a page may be used alone."""
    title, caption = legible(title, 58), "\n".join(legible(note, 98) for note in notes)
    top = 2 * _MARGIN + _TITLE_LINE * len(title.splitlines())
    bottom = 2 * _MARGIN + _CAPTION_LINE * len(caption.splitlines())
    height = top + plot.height + bottom
    figure = Figure((_PDF_WIDTH, height))
    left, edge = _MARGIN / _PDF_WIDTH, _MARGIN / height
    area = (left, bottom / height, 1 - 2 * left, plot.height / height)
    figure.set_layout_engine("constrained", rect=area)
    plot.draw(figure.add_subplot())
    figure.text(left, 1 - edge, title, va="top", fontsize=10, fontweight="bold")
    figure.text(left, edge, caption, va="bottom", fontsize=7)
    return figure
