"""How many bytes of each device's memory the examples and the passes over them may take."""

import os
from typing import NamedTuple

from pydantic import ByteSize, TypeAdapter, ValidationError

from esbounds.devices.layout import Layout
from esbounds.errors import InputError

SETTING = "ESBOUNDS_DEVICE_MEMORY"
_UNSTATED = 4 * 2**30  # a CPU states none, and shares its memory with the host's copy of the data
_LARGEST_CHUNK = 2**31  # more would keep no device any busier


class Budget(NamedTuple):
    examples: int  # those that stay on the device, or one streamed block
    chunk: int  # the temporaries of one chunk of a pass
    launch: int  # the outputs of one launch


def budget_of(layout: Layout) -> Budget:
    """Fixed shares of the device's memory. The rest is for the weights, and for training them."""
    memory = _setting() or layout.memory or _UNSTATED
    return Budget(memory // 4, min(memory // 8, _LARGEST_CHUNK), memory // 128)


def _setting() -> int | None:
    if not (given := os.environ.get(SETTING)):
        return None
    try:
        size = int(TypeAdapter(ByteSize).validate_python(given))
    except ValidationError:
        size = 0
    if size < 1000:  # a bare 16 is more likely meant as gigabytes
        raise InputError(f"{SETTING} must be a size such as 16GB or 500MB, not {given!r}")
    return size
