"""A report's tables in GitHub's Markdown."""

import re
from collections.abc import Iterable

from esbounds.report.document.blocks import Block, Heading, outline
from esbounds.report.document.groups import Group
from esbounds.report.document.tables import cell_text
from esbounds.report.sources import Source
from esbounds.report.text import printable

# Inline markup, then what starts a bare link or an emoji.
_INLINE = re.compile(r"[\\`*_\[\]<>|&~$#@^{}]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_LIST_OR_RULE = re.compile(r"^(\d*)([-+=.)])")


def as_markdown(sources: list[Source], groups: list[Group]) -> bytes:
    return ("\n\n".join(map(_block, outline(sources, groups))) + "\n").encode()


def _block(block: Block) -> str:
    if isinstance(block, str):
        return _LIST_OR_RULE.sub(r"\1\\\2", _escaped(block.strip()))
    if isinstance(block, Heading):
        return f"{'#' * (block.level + 1)} {_escaped(block.text)}"
    columns = block.columns
    rule = "|".join("---:" if column in block.numeric_columns else "---" for column in columns)
    rows = (_row(cell_text(record[column]) for column in columns) for record in block.records)
    return "\n".join([_row(columns), f"|{rule}|", *rows])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    return _INLINE.sub(r"\\\g<0>", printable(text))
