"""Train and certify the records in docs/results.md through the command line, and time each.

    python -m experiments.records [TABLE or NAME ...]

The runs go to checkpoints/NAME, and the figures to results/NAME.json. Run it again to resume.
A name may end in one of `VARIANTS`, which changes its config's settings. Linux only.
"""

from pathlib import Path

from experiments.runs import Commands, train_and_certify

FACTORIZED = "--set=train.posterior=factorized"
ONE_SCALE = FACTORIZED, "--set=prior.scale_groups=network"
# Each takes one more idea away from a data-free record.
VARIANTS = {
    "factorized": [FACTORIZED],
    "one-scale": [*ONE_SCALE],
    "gradients": [*ONE_SCALE, "--set=model.features=gradient-spectrum", "--set=model.cell=3"],
}


def record(config: str, data: str, *flags: str, variant: str = "") -> tuple[str, Commands]:
    """A run's name and commands."""
    name, changes = (f"{config}-{variant}", VARIANTS[variant]) if variant else (config, [])
    return name, Commands(f"{config}.toml", data, [*flags, *changes], [])


DATA = ("mnist", "fashion-mnist")
ALL_DATA = (*DATA, "cifar-10")
TABLES = {
    "whole": [
        *(record(f"whole-data-free-{data}", data) for data in ALL_DATA),
        *(record(f"whole-learnt-{data}", data) for data in DATA),
        record("learnt-cifar-10-cpu", "cifar-10"),
    ],
    "baseline": [
        record(f"{recipe}-{network}", "mnist")
        for network in ("mlp", "cnn")
        for recipe in ("baseline", "our-recipe")
    ],
    "last-layer": [
        *(record(f"data-free-{data}", data) for data in ALL_DATA),
        *(record(f"learnt-{data}", data) for data in DATA),
        record("learnt-fashion-mnist-long", "fashion-mnist"),
    ],
    "ideas": [
        *(record(f"data-free-{d}", d, variant=v) for d in ALL_DATA for v in VARIANTS),
        *(record(f"whole-data-free-{d}", d, variant="factorized") for d in ALL_DATA),
    ],
    "pretrained": [
        record("transfer-cifar-10", "cifar-10", "--declare=unseen"),
        record("transfer-ag-news", "ag-news.csv", "--declare=unseen", "--target=label"),
    ],
}

if __name__ == "__main__":
    tables = {title: dict(runs) for title, runs in TABLES.items()}
    train_and_certify(tables, Path(__file__).parent, __doc__)
