"""Counting what a fast device would wait for: launches, uploads and compilations."""

import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

Work = Callable[[], Any]

_COMPILED = "/jax/core/compile/backend_compile_duration"
_UPLOADED = re.compile(r"host-to-device transfer: aval=\w+\(([a-z]+\d*)\[([\d,]*)\]")


def launches(work: Work) -> int:
    """How many compiled programs it starts. Only a CPU's profile names them so."""
    with tempfile.TemporaryDirectory() as folder:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        with jax.profiler.trace(folder, profiler_options=options):
            work()
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    lines = (line for plane in profile.planes for line in plane.lines)
    return sum(event.name.endswith("ExecutePrepare") for line in lines for event in line.events)


def uploaded_bytes(work: Work) -> int:
    """By JAX's own log of transfers, which goes to the process's standard error."""
    usual = os.dup(2)
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 2)
        try:
            with jax.transfer_guard_host_to_device("log_explicit"):
                work()
        finally:
            os.dup2(usual, 2)
        log.seek(0)
        arrays = _UPLOADED.findall(log.read())
    sizes = ((kind, [int(size) for size in shape.split(",") if size]) for kind, shape in arrays)
    return sum(np.dtype(kind).itemsize * int(np.prod(shape)) for kind, shape in sizes)


def compilations(work: Work, afresh: bool = True) -> dict[str, float]:
    """Their count and seconds, by default from empty caches."""
    seconds = []

    def note(event: str, duration: float, **_: Any) -> None:
        seconds.extend([duration] * (event == _COMPILED))

    if afresh:
        jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        work()
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    return {"count": len(seconds), "seconds": sum(seconds)}
