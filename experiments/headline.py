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
LEARNT = ["--prior-fraction", "0.5"]
RUNS = {
    "mlp-mnist": ["--data", "mnist", "--model", "mlp", *LEARNT],
    "mlp-fashion-mnist": ["--data", "fashion-mnist", "--model", "mlp", *LEARNT],
    "corollary-1-mnist": ["--data", "mnist", "--config", str(HERE / "corollary-1-mnist.toml")],
    "smooth-zero-one-mnist": [
        "--data",
        "mnist",
        "--config",
        str(HERE / "smooth-zero-one-mnist.toml"),
    ],
    "diabetes": ["--data", "diabetes", "--config", str(HERE / "diabetes.toml")],
    "cnn-mnist": ["--data", "mnist", "--model", "cnn", *LEARNT, "--prior-epochs", "10"],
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
    _, training = timed("train", *RUNS[name], "--out", run)
    output, certifying = timed("certify", run, "--delta", "0.035", "--methods", "all", "--json")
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
