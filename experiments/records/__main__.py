"""Train and certify the records in docs/results.md through the command line, and time each.

    python experiments/records.py [NAME ...]

The runs go to checkpoints/NAME, which must not hold one yet, and the figures to
experiments/results/NAME.json. A name that ends in -seed-N is the same config with another seed.
"""

import sys
from pathlib import Path

from machine import train_and_certify

HERE = Path(__file__).resolve().parent
SEEDS = {"data-free": (0, 1, 2), "learnt": (0,)}
RUNS = {
    f"{prior}-{data}" + (f"-seed-{seed}" if seed else ""): (f"{prior}-{data}.toml", data, str(seed))
    for prior, seeds in SEEDS.items()
    for data in ("mnist", "fashion-mnist")
    for seed in seeds
}
RUNS["learnt-fashion-mnist-long"] = "learnt-fashion-mnist-long.toml", "fashion-mnist", "0"

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - RUNS.keys():
        sys.exit(f"unknown runs {sorted(unknown)}; choose from {list(RUNS)}")
    for name in sys.argv[1:] or RUNS:
        config, data, seed = RUNS[name]
        training = ["--config", HERE / config, "--data", data, "--seed", seed]
        train_and_certify(name, training, ["--seed", seed])
