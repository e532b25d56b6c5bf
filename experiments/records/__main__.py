"""Train and certify the records in docs/records.md through the command line, and time each.

    python -m experiments.records [NAME ...]

The runs go to checkpoints/NAME, which must not hold one yet, and the figures to results/NAME.json.
A name that ends in -seed-N is the same config with another seed. Linux only.
"""

from pathlib import Path

from experiments.runs import Commands, train_and_certify


def record(config: str, data: str, seed: int = 0) -> tuple[str, Commands]:
    """A run's name and commands. The one seed serves both training and certifying."""
    name, seeded = f"{config}-seed-{seed}" if seed else config, ["--seed", str(seed)]
    return name, Commands(f"{config}.toml", data, train=seeded, certify=seeded)


DATA = ("mnist", "fashion-mnist")
RUNS = dict(
    [
        *(record(f"data-free-{data}", data, seed) for data in DATA for seed in (0, 1, 2)),
        *(record(f"learnt-{data}", data) for data in DATA),
        record("learnt-fashion-mnist-long", "fashion-mnist"),
    ]
)

if __name__ == "__main__":
    train_and_certify(RUNS, Path(__file__).parent, __doc__)
