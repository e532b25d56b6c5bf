"""The site that `make docs` builds, from the README down. It fetches nothing, even when read."""

import re
from typing import Any

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

import esbounds

project = html_title = "esbounds"
release = esbounds.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "experiments/README.md"]
exclude_patterns = [".*", "build", "checkpoints", "tests"]

myst_heading_anchors = 4  # spelt as GitHub spells them
myst_fence_as_directive = ["math"]
highlight_language = "none"
smartquotes = False  # it would turn a flag's -- into a dash

default_role = "literal"  # docstrings mark code as Markdown does
autodoc_typehints = "none"
autodoc_preserve_defaults = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_math_renderer = "mathml"
html_copy_source = html_show_copyright = False

# A public class's other members serve the rest of esbounds.
PUBLIC_MEMBERS = {
    *("kind", "status", "history", "labels", "predict"),  # of Run
    *("from_toml", "with_values"),  # of Config
    *("sample", "kl"),  # of Gaussian
}
# Only esbounds makes a result, so its constructor is left out.
RESULTS = ("Run", "Certificate", "Certification", "Concentration", "Evaluation")
SIGNATURES = dict.fromkeys(RESULTS, "") | {"Config": "(**tables)"}


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """Makes the sidebar from the README's table of pages, which reads the same without Sphinx."""
    if page != root_doc:
        return
    for row in source[0].partition("\n## Manual\n")[2].splitlines():
        if pages := re.findall(r"\]\((\S+)\.md\)", row):
            options = [":hidden:", f":caption: {row.split('|')[1].strip()}"]
            source[0] += "\n".join(["", "```{toctree}", *options, *pages, "```", ""])


def escape_bars(app: Sphinx, kind: str, name: str, thing: Any, _: Any, lines: list[str]) -> None:
    """In a docstring |x| is an absolute value, and not a substitution."""
    lines[:] = [line if line.startswith(" ") else line.replace("|", r"\|") for line in lines]


def is_internal(app: Sphinx, kind: str, name: str, thing: Any, skip: bool, _: Any) -> bool:
    public = {*esbounds.__all__, *esbounds.bounds.__all__, *esbounds.offpolicy.__all__}
    return name not in PUBLIC_MEMBERS and (skip or name not in public)


def public_signature(
    app: Sphinx, kind: str, name: str, thing: Any, _: Any, signature: str | None, returns: Any
) -> tuple[str, None] | None:
    if signature is None:
        return None
    signature = SIGNATURES.get(name.rpartition(".")[2], signature)
    return re.sub(r", _\w+=\w+", "", signature), None


def write_mathml(writer: HTML5Translator, node: nodes.Element) -> None:
    """Browsers set MathML themselves. LaTeX that cannot be converted fails the build."""
    writer.body.append(f'<div class="math">{tex2mathml(node.astext(), as_block=True)}</div>')
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-docstring", escape_bars)
    app.connect("autodoc-skip-member", is_internal)
    app.connect("autodoc-process-signature", public_signature)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
