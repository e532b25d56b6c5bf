"""Train and certify the runs in docs/results.md through the command line, and time each.

    python experiments/headline.py [NAME ...]

The runs go to checkpoints/NAME, and the figures to experiments/results/NAME.json. Linux only.
"""

import sys
from pathlib import Path

from machine import train_and_certify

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

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - RUNS.keys():
        sys.exit(f"unknown runs {sorted(unknown)}; choose from {list(RUNS)}")
    for name in sys.argv[1:] or RUNS:
        data, config, *flags = RUNS[name]
        training = ["--data", data, "--config", HERE / config, *flags]
        train_and_certify(name, training, ["--methods", "all"])
