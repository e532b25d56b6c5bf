"""Keeping compiled programs between commands. The library itself sets nothing of JAX's."""

import hashlib
import os
import platform
import warnings
from collections.abc import MutableMapping
from pathlib import Path

import platformdirs

_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_MOST_BYTES = 2**30
_CPU_LISTING = Path("/proc/cpuinfo")


def keep_compiled_programs(environment: MutableMapping[str, str]) -> None:
    """Turns on JAX's compilation cache, before JAX is imported. A user's own settings stand."""
    is_off = environment.get("JAX_ENABLE_COMPILATION_CACHE", "1").lower() in ("0", "false")
    if is_off or _FOLDER in environment:
        return
    # Only process 0 writes, and a GPU that compiles waits for the others, even if they had a hit.
    if environment.get("ESBOUNDS_DISTRIBUTED"):
        return
    folder = platformdirs.user_cache_path("esbounds") / "compiled" / _processor()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # what is in it gets run
    except OSError:
        return
    if os.access(folder, os.W_OK):
        environment[_FOLDER] = str(folder)
        # On a full disk JAX warns for each program, and then compiles it as usual.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        environment.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        environment.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_BYTES))


def _processor() -> str:
    """A name for this kind of processor. A cluster's hosts share a home, but not always that."""
    lines = _CPU_LISTING.read_text().splitlines() if _CPU_LISTING.exists() else []
    features = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return hashlib.sha256(f"{platform.machine()} {features} {cores}".encode()).hexdigest()[:12]
