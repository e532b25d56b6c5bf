"""All the checks and the throughput of a device, with a verdict."""

import dataclasses
import time
from importlib import metadata
from typing import Any

from esbounds.cli.device_check.checks import all_checks
from esbounds.cli.device_check.problems import KEY, problem
from esbounds.common.devices.job import is_alone
from esbounds.common.devices.layout import job_layout
from esbounds.core.losses import cross_entropy
from esbounds.core.measure import forward
from esbounds.core.measure.measure import mean_loss
from esbounds.core.measure.passes import Pass
from esbounds.errors import InputError

_EXAMPLES, _FIRST_DRAWS = 256, 8
_SECONDS = 1.0  # that a timed pass must last


def check_device() -> dict[str, Any]:
    """What `check-device --json` prints."""
    if not is_alone():
        raise InputError("check-device takes one process; run it on one host's devices alone")
    checks = [dataclasses.asdict(check) | {"passed": check.passed} for check in all_checks()]
    return {
        "device": job_layout().description,
        "versions": {name: metadata.version(name) for name in ("esbounds", "jax", "jaxlib")},
        "checks": checks,
        "draws_per_second": {name: round(draws_per_second(name)) for name in ("MLP", "CNN")},
        "passed": all(check["passed"] for check in checks),
    }


def draws_per_second(name: str) -> float:
    """Of the default model, once it is compiled, in a pass that is long enough to time."""
    case, each = problem(name, examples=_EXAMPLES), _FIRST_DRAWS
    while True:
        timed = Pass(forward.own_draws, *case, each, KEY)
        mean_loss(timed, cross_entropy)
        started = time.perf_counter()
        mean_loss(timed, cross_entropy)
        if (seconds := time.perf_counter() - started) >= _SECONDS:
            return _EXAMPLES * each / seconds
        each = int(each * min(64, 2 * _SECONDS / seconds))
