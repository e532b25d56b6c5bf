"""The manual's code blocks.

`test_pages.py` runs each page's `python` and `sh` blocks in order, in a copy of the folder that the
tutorial left. A comment on the line before a block changes that:

    <!-- file: NAME -->      the block is saved as NAME
    <!-- output -->          the block before printed this; a line `...` stands for any others
    <!-- demo output -->     the demo printed this
    <!-- not run: REASON -->
"""

import re
from typing import NamedTuple

from support import ROOT

_BLOCK = re.compile(r"(?:^<!-- ([^\n]*) -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    mark: str
    language: str
    text: str


def blocks(page):
    return [Block(*found) for found in _BLOCK.findall((ROOT / page).read_text("utf-8"))]
