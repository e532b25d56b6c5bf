"""Outlines as one HTML page, with no script and nothing to fetch."""

import base64
from decimal import Decimal
from importlib import metadata
from typing import Any

import jinja2
from markupsafe import Markup

from esbounds.certificates import remarks
from esbounds.certificates.entries import PARTS
from esbounds.common.text import printable
from esbounds.report.document import groups as comparison
from esbounds.report.document import plots
from esbounds.report.document.comparison import Comparison
from esbounds.report.document.drawing import PART_COLOURS, extent_of
from esbounds.report.document.figures import as_svg
from esbounds.report.document.groups import Group, setting_text
from esbounds.report.outline import Outline
from esbounds.report.tables import cell_text


def of_runs(outlines: list[Outline], groups: list[Group]) -> bytes:
    return _page(outlines, groups, None)


def of_comparison(compared: Comparison) -> bytes:
    return _page([run for row in compared.rows for run in row.runs], [], compared)


def _page(outlines: list[Outline], groups: list[Group], compared: Comparison | None) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("esbounds.report.document"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"image": _image, "setting": setting_text}
    environment.globals |= {
        "comparison": comparison,
        "plots": plots,
        "remarks": remarks,
        "extent_of": extent_of,
        "parts": PARTS,
    }
    entries = [entry for outline in outlines for entry in outline.entries]
    page = environment.get_template("page.html").render(
        outlines=outlines,
        groups=groups,
        compared=compared,
        glossary=remarks.glossary(entries),
        unchecked=dict.fromkeys(s for entry in entries for s in remarks.unchecked(entry)),
        colours=PART_COLOURS,
        version=metadata.version("esbounds"),
    )
    return page.encode()


def _shown(value: Any) -> Any:
    if value is None or isinstance(value, Decimal):
        return cell_text(value)
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _image(plot: plots.Plot) -> Markup:
    """A figure as a data URL, where its SVG can neither run nor share ids with the page."""
    return Markup("data:image/svg+xml;base64,{}").format(base64.b64encode(as_svg(plot)).decode())
