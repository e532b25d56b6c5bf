"""Draws the README's figure from the committed run: python docs/figures/report.py"""

from pathlib import Path

from matplotlib.figure import Figure

from esbounds.report.document import plots
from esbounds.report.document.drawing import house_style
from esbounds.report.outline import outline_of
from esbounds.report.sources import read_sources

HERE = Path(__file__).resolve().parent

(digits,) = map(outline_of, read_sources([HERE.parent.parent / "checkpoints" / "digits"]))
by_title = {plot.title: plot for plot in plots.parts_plots(digits) + plots.y_plots(digits)}
layout = [["Error rate", "Cross-entropy"], ["Error rate", "Cross-entropy against y"]]
with house_style():
    figure = Figure((9.6, 6.4))
    figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.1)
    for title, axes in figure.subplot_mosaic(layout, height_ratios=[1.5, 1]).items():
        by_title[title].draw(axes)
        legend_rows = 3 if "against" in title else 1
        axes.set_title(title, loc="left", fontweight="bold", pad=8 + 12 * legend_rows)
    figure.savefig(HERE / "report.png", dpi=130, metadata={"Software": None})
