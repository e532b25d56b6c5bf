"""Train and certify the runs in docs/results.md through the command line, and time each.

    python experiments/headline.py [NAME ...]

The runs go to checkpoints/NAME, and the figures to experiments/results/NAME.json. Linux only.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CNN = ["--model", "cnn", "--prior-epochs", "10"]
RUNS = {
    "mlp-mnist": ("mnist", "margin-mnist.toml"),
    "mlp-fashion-mnist": ("fashion-mnist", "margin-fashion-mnist.toml"),
    "corollary-1-mnist": ("mnist", "corollary-1-mnist.toml"),
    "smooth-zero-one-mnist": ("mnist", "smooth-zero-one-mnist.toml"),
    "margin-data-free-mnist": ("mnist", "margin-data-free-mnist.toml"),
    "margin-cube-footwear": ("fashion-mnist", "margin-cube-footwear.toml"),
    "diabetes": ("diabetes", "diabetes.toml"),
    "cnn-mnist": ("mnist", "margin-mnist.toml", *CNN),
}


def timed(*arguments: str) -> tuple[bytes, dict[str, float]]:
    started = time.monotonic()
    command = [sys.executable, "-m", "esbounds", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"esbounds {arguments[0]} failed")
    seconds, gigabytes = time.monotonic() - started, usage.ru_maxrss * 1024 / 1e9
    return output, {"seconds": round(seconds, 1), "peak_gigabytes": round(gigabytes, 2)}


def measure(name: str) -> None:
    run = str(HERE.parent / "checkpoints" / name)
    data, config, *flags = RUNS[name]
    options = "--data", data, "--config", str(HERE / config), *flags
    _, training = timed("train", *options, "--out", run)
    output, certifying = timed("certify", run, "--methods", "all", "--json")
    cost = {"cores": len(os.sched_getaffinity(0)), "train": training, "certify": certifying}
    result = HERE / "results" / f"{name}.json"
    result.parent.mkdir(exist_ok=True)
    result.write_text(json.dumps({"cost": cost, **json.loads(output)}, indent=2) + "\n")
    print(name, cost)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - RUNS.keys():
        sys.exit(f"unknown runs {sorted(unknown)}; choose from {list(RUNS)}")
    for chosen in sys.argv[1:] or RUNS:
        measure(chosen)
