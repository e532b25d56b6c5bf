"""Train and certify the records in docs/results.md through the command line, and time each.

    python -m experiments.records [TABLE or NAME ...]

The runs go to checkpoints/NAME, and the figures to results/NAME.json. Run it again to resume.
A name that ends in -seed-N is the same config with another seed. Linux only.
"""

from pathlib import Path

from experiments.runs import Commands, train_and_certify


def record(
    config: str, data: str, *flags: str, seed: int = 0, certify_seed: int | None = None
) -> tuple[str, Commands]:
    """A run's name and commands. By default the one seed serves both training and certifying."""
    name = f"{config}-seed-{seed}" if seed else config
    certify = ["--seed", str(seed if certify_seed is None else certify_seed)]
    return name, Commands(f"{config}.toml", data, [*flags, "--seed", str(seed)], certify)


DATA = ("mnist", "fashion-mnist")
TABLES = {
    "whole": [
        # Fresh draws, since a certificate from seed 0 led to the posterior's settings.
        record("whole-data-free-mnist", "mnist", certify_seed=1),
        *(record(f"whole-data-free-{data}", data) for data in ("fashion-mnist", "cifar-10")),
        *(record(f"whole-learnt-{data}", data) for data in DATA),
        record("learnt-cifar-10-cpu", "cifar-10"),
    ],
    "baseline": [
        record(f"{recipe}-{network}", "mnist")
        for network in ("mlp", "cnn")
        for recipe in ("baseline", "our-recipe")
    ],
    "last-layer": [
        *(record(f"data-free-{data}", data, seed=seed) for data in DATA for seed in (0, 1, 2)),
        *(record(f"learnt-{data}", data) for data in DATA),
        record("learnt-fashion-mnist-long", "fashion-mnist"),
    ],
    "pretrained": [
        record("transfer-cifar-10", "cifar-10", "--declare=unseen"),
        record("transfer-ag-news", "ag-news.csv", "--declare=unseen", "--target=label"),
    ],
}

if __name__ == "__main__":
    tables = {title: dict(runs) for title, runs in TABLES.items()}
    train_and_certify(tables, Path(__file__).parent, __doc__)
