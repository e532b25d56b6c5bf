"""Timing whole commands, and naming the hardware that they ran on. Memory is for Linux only."""

import os
import platform
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import Any


def hardware() -> dict[str, Any]:
    processor, listing = platform.processor(), Path("/proc/cpuinfo")
    if listing.exists():
        lines = (line.partition(":") for line in listing.read_text().splitlines())
        facts = {name.strip(): value.strip() for name, _, value in lines}
        if "model name" in facts:
            processor = "{model name}, family {cpu family}, model {model}".format_map(facts)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    versions = {"python": platform.python_version(), "jax": metadata.version("jax")}
    return {"processor": processor, "cores": cores, **versions}


def timed(
    *arguments: str | Path,
    program: tuple[str, str] = ("-m", "esbounds"),
    statuses: tuple[int, ...] = (0,),
) -> tuple[bytes, dict[str, float]]:
    """Runs `esbounds`, or another program, in a process of its own. Returns its output and cost."""
    started = time.monotonic()
    # With this process's search path and no other, it imports the same copy of esbounds.
    command = [sys.executable, "-P", *program, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in statuses:
        sys.exit(f"{program[1]} {arguments[0]} failed")
    seconds, gigabytes = time.monotonic() - started, usage.ru_maxrss * 1024 / 1e9
    cpu = usage.ru_utime + usage.ru_stime
    cost = {"seconds": seconds, "cpu_seconds": cpu, "peak_gigabytes": gigabytes}
    return output, {key: round(value, 2) for key, value in cost.items()}
