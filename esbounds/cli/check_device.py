"""The `check-device` command."""

import json
import sys
from typing import Any

from esbounds.cli import options
from esbounds.errors import VerificationFailed


def check_device(as_json: options.AsJson = False) -> None:
    """Check that this device is accurate enough to certify.

    It computes losses and a small certificate on the device, compares them with NumPy in float64,
    and times the device. It needs no data, and takes about a minute.

    If the check fails, you can still train on the device, but certify with JAX_PLATFORMS=cpu.
    """
    from esbounds.cli.device_check import verdict

    print("Checking the device against float64 NumPy, for about a minute.", file=sys.stderr)
    found = verdict.check_device()
    print(json.dumps(found, indent=2) if as_json else _text(found))
    if failed := [check["name"] for check in found["checks"] if not check["passed"]]:
        raise VerificationFailed(f"the device differs from the reference in: {'; '.join(failed)}")


def _text(found: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in found["versions"].items())
    lines = [f"{found['device']}, with {versions}", "", f"{'':44}difference   allowed"]
    for check in found["checks"]:
        mark = "ok" if check["passed"] else "FAIL"
        lines.append("{:6}{name:38}{difference:10.1e}{allowed:10.1e}".format(mark, **check))
    speeds = (f"{speed:,} of the {name}" for name, speed in found["draws_per_second"].items())
    verdict = (
        "passed. The device agrees with the reference."
        if found["passed"]
        else "FAILED. Do not trust its certificates; certify with JAX_PLATFORMS=cpu."
    )
    return "\n".join([*lines, "", f"Draws a second: {', '.join(speeds)}.", f"Verdict: {verdict}"])
