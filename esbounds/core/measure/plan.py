"""Cutting a pass into chunks that fit the device's memory, and launches of many chunks each.

A pass is a table. A line is an example and its columns are its draws; or, in blocks, a line is a
draw and its columns are its examples.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from esbounds.common.devices.layout import Layout, budget_of

_MOST_CHUNKS = 128  # in a launch, which cannot be interrupted
_MOST_CELLS = 2**17  # in a chunk, on each device
# A CPU is fastest on a chunk that fits its cache, but needs enough cells to share the weights.
_CPU_CACHE, _FEWEST_CPU_EXAMPLES, _FEWEST_CPU_DRAWS = 2**23, 256, 1024
_FEWEST_LINES = 32  # that a chunk keeps, before its columns take the room


class Chunking(NamedTuple):
    """A launch computes down × across chunks, each of height × width cells of the table."""

    down: int
    across: int
    height: int
    width: int

    @property
    def lines(self) -> int:
        return self.down * self.height

    @property
    def columns(self) -> int:
        return self.across * self.width


class Cost(NamedTuple):
    """The memory for one line of a chunk, in bytes."""

    temporaries: int
    outputs: int


def chunking_for(
    lines: int,
    columns: int,
    cost_at: Callable[[int], Cost],
    layout: Layout,
    *,
    most_examples: float,
    in_blocks: bool,
) -> Chunking:
    """`cost_at` takes a chunk's width. A launch reads at most `most_examples`, if it can."""
    budget, wanted = budget_of(layout), _MOST_CELLS
    if layout.platform == "cpu":
        trial = min(columns, _FEWEST_CPU_DRAWS)  # an example's draws share much of their cost
        fewest = _FEWEST_CPU_EXAMPLES if columns == 1 else _FEWEST_CPU_DRAWS
        wanted = max(fewest, min(wanted, _CPU_CACHE * trial // cost_at(trial).temporaries))
    width = _even_parts(columns, wanted if in_blocks else wanted // _FEWEST_LINES)
    while (cost := cost_at(width)).temporaries > budget.chunk and width > 1:
        width = _even_parts(columns, width // 2)
    room = min(wanted // width, budget.chunk // cost.temporaries, budget.launch // cost.outputs)
    if in_blocks and columns > 1 and layout.platform == "cpu":
        room = 1  # each line is a batch already, and has weights of its own
    most_lines = most_examples / (columns if in_blocks else 1)
    shares = math.ceil(lines / layout.size)
    share = _even_parts(shares, min(room, most_lines / layout.size))
    chunks = min(_MOST_CHUNKS, budget.launch // (share * cost.outputs))
    across = _even_parts(math.ceil(columns / width), chunks)
    height = share * layout.size
    down = _even_parts(math.ceil(lines / height), min(chunks // across, most_lines / height))
    return Chunking(down, across, height, width)


def _even_parts(total: int, most: float) -> int:
    """The size of the fewest equal parts, of at most `most` and at least 1, that cover `total`."""
    return math.ceil(total / math.ceil(total / max(1, int(min(most, total)))))
