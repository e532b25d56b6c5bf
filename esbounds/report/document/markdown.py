"""Outlines in GitHub's Markdown."""

import re
from collections.abc import Iterable

from esbounds.common.text import printable
from esbounds.report.document.blocks import Block, Heading, blocks_of
from esbounds.report.document.comparison import Comparison
from esbounds.report.document.groups import Group
from esbounds.report.outline import Outline
from esbounds.report.tables import cell_text

# Inline markup, then what starts a bare link or an emoji.
_INLINE = re.compile(r"[\\`*_\[\]<>|&~$#@^{}]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_LIST_OR_RULE = re.compile(r"^(\d*)([-+=.)])")


def of_runs(outlines: list[Outline], groups: list[Group]) -> bytes:
    return markdown_of(blocks_of(outlines, groups))


def of_comparison(comparison: Comparison) -> bytes:
    return markdown_of([comparison.caption, comparison.table, *comparison.notes])


def markdown_of(blocks: Iterable[Block]) -> bytes:
    return ("\n\n".join(map(_block, blocks)) + "\n").encode()


def _block(block: Block) -> str:
    if isinstance(block, str):
        return _LIST_OR_RULE.sub(r"\1\\\2", _escaped(block.strip()))
    if isinstance(block, Heading):
        return f"{'#' * (block.level + 1)} {_escaped(block.text)}"
    columns = block.columns
    rule = "|".join("---:" if column in block.numeric_columns else "---" for column in columns)
    lines = (_line(cell_text(line[column]) for column in columns) for line in block.lines)
    return "\n".join([_line(columns), f"|{rule}|", *lines])


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    return _INLINE.sub(r"\\\g<0>", printable(text))
