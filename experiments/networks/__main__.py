"""Train and certify the runs in docs/results.md through the command line, and time each.

    python -m experiments.networks [NAME ...]

The runs go to checkpoints/NAME, and the figures to results/NAME.json. Linux only.
"""

from pathlib import Path

from experiments.runs import Commands, train_and_certify


def every_method(config: str, data: str) -> Commands:
    return Commands(config, data, train=[], certify=["--methods", "all"])


RUNS = {
    "mlp-mnist": every_method("margin-mnist.toml", "mnist"),
    "mlp-fashion-mnist": every_method("margin-fashion-mnist.toml", "fashion-mnist"),
    "corollary-1-mnist": every_method("corollary-1-mnist.toml", "mnist"),
    "margin-data-free-mnist": every_method("margin-data-free-mnist.toml", "mnist"),
    "margin-cube-footwear": every_method("margin-cube-footwear.toml", "fashion-mnist"),
    **{
        f"{kind}-{data}": every_method(f"{kind}-{data}.toml", data)
        for kind in ("cross-entropy", "smoothed")
        for data in ("mnist", "fashion-mnist")
    },
    "diabetes": every_method("diabetes.toml", "diabetes"),
}

if __name__ == "__main__":
    train_and_certify({"all": RUNS}, Path(__file__).parent, __doc__)
