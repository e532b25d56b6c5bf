"""A report as one HTML page, with no script and nothing to fetch."""

import base64
from decimal import Decimal
from importlib import metadata
from typing import Any

import jinja2
from markupsafe import Markup

from esbounds.report import entries, remarks
from esbounds.report.document import plots, tables
from esbounds.report.document.drawing import PART_COLOURS
from esbounds.report.document.figures import as_svg
from esbounds.report.document.groups import Group, setting_text
from esbounds.report.sources import Source
from esbounds.report.text import confidence, printable


def as_html(sources: list[Source], groups: list[Group]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("esbounds.report.document"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"image": _image, "confidence": confidence, "setting": setting_text}
    environment.globals |= {
        "entries": entries,
        "plots": plots,
        "remarks": remarks,
        "tables": tables,
    }
    page = environment.get_template("page.html").render(
        sources=sources,
        groups=groups,
        everything=[entry for source in sources for entry in entries.entries_of(source)],
        colours=PART_COLOURS,
        version=metadata.version("esbounds"),
    )
    return page.encode()


def _shown(value: Any) -> Any:
    if value is None or isinstance(value, Decimal):
        return tables.cell_text(value)
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _image(plot: plots.Plot) -> Markup:
    """As an image, an SVG can neither run nor share its ids and styles with the page."""
    return Markup("data:image/svg+xml;base64,{}").format(base64.b64encode(as_svg(plot)).decode())
