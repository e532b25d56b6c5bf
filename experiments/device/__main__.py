"""Check and time the devices that JAX finds, on made-up images, with no network.

    python -m experiments.device [--quick] [--out FILE]

It runs check-device, one data-free record's config, and the benchmark with a user's own CNN. The
figures go to results/DEVICE.json, from which `python -m experiments.tables` fills docs/results.md.
"""

import argparse
import json
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from experiments.files import ROOT, write_json
from experiments.machine import hardware, timed
from experiments.speed.benchmark import ERROR_RATE, FULL, QUICK, Benchmark

RESULTS = Path(__file__).parent / "results"
RECORD = ROOT / "experiments" / "records" / "data-free-mnist.toml"
# On a TPU a command cannot run once this process has started JAX, so the commands come first.
PARTS = ("commands", "compilations", "mlp", "cnn", "own_cnn", "epoch")


def stripes(count: int, side: int) -> dict[str, np.ndarray]:
    """Noisy grey stripes, whose label is one of ten directions."""
    rng = np.random.default_rng(0)
    y, phases = rng.integers(10, size=count), rng.uniform(0, 2 * np.pi, (count, 1, 1))
    angles, (down, across) = (y + rng.normal(0, 0.2, count)) * np.pi / 10, np.indices((side, side))
    along = np.multiply.outer(np.cos(angles), across) + np.multiply.outer(np.sin(angles), down)
    x = 128 + 50 * np.sin(along + phases) + rng.normal(0, 30, along.shape)
    return {"x": x.clip(0, 255).astype(np.uint8), "y": y}


def record(data: Path, run: Path, is_quick: bool) -> dict[str, Any]:
    shorter = ["--epochs=1", "--set=train.posterior=factorized"] * is_quick
    given = "--config", RECORD, "--data", data, "--out", run, "--set=data.classes=10", *shorter
    training = timed("train", *given)[1]
    output, certifying = timed("certify", run, "--json", *["--draws=1000"] * is_quick)
    (row,) = (c for c in json.loads(output)["certificates"] if c["id"] == ERROR_RATE)
    return {"bound": row["bound"], "n": row["n"], "train": training, "certify": certifying}


def main(arguments: list[str] | None = None) -> int:
    """Returns 1 if the device fails its check. The other figures are written all the same."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--out", type=Path, help="the JSON file; results/DEVICE.json")
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS, metavar="PART")
    options, started = parser.parse_args(arguments), time.monotonic()
    if (options.quick or options.only != PARTS) and not options.out:
        parser.error("--quick and --only need --out, since they are no result")

    check = json.loads(timed("check-device", "--json", statuses=(0, 1))[0])
    figures = {"device": check["device"], "hardware": hardware(), "check": check}
    out = options.out or RESULTS / (re.sub(r"\W+", "-", check["device"]).lower() + ".json")
    out.parent.mkdir(exist_ok=True)

    def note(part: str, found: Any) -> None:  # so that a later failure loses nothing
        figures.update({part: found, "seconds": round(time.monotonic() - started)})
        write_json(out, figures)
        print(part, json.dumps(found), flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.savez(
            data := folder / "stripes.npz", **stripes(*(400, 8) if options.quick else (60_000, 28))
        )
        note("record", record(data, folder / "record", options.quick))
        benchmark = Benchmark(str(data), QUICK if options.quick else FULL, folder)
        for part in (part for part in PARTS if part in options.only):
            note(part, getattr(benchmark, part)())
    print(f"{check['device']} {'passed' if check['passed'] else 'FAILED'} its check. See {out}.")
    return int(not check["passed"])


if __name__ == "__main__":
    sys.exit(main())
