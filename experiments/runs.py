"""Training and certifying named runs through the command line, with the cost of each."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from experiments.files import CHECKPOINTS, write_json
from experiments.machine import hardware, timed


class Commands(NamedTuple):
    """The arguments of one run's `train` and `certify`."""

    config: str
    data: str
    train: Sequence[str]
    certify: Sequence[str]


def train_and_certify(runs: dict[str, Commands], folder: Path, description: str) -> None:
    """Makes the runs that the command line names, or else all, from the configs in `folder`.

    A run goes to checkpoints/NAME, and its costs and certificates to `folder`/results/NAME.json.
    """
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(runs))
    names = parser.parse_args().names
    if unknown := set(names) - runs.keys():
        parser.error(f"unknown runs {sorted(unknown)}; choose from {list(runs)}")
    for name in names or runs:
        commands, run = runs[name], CHECKPOINTS / name
        given = "--config", folder / commands.config, "--data", commands.data, "--out", run
        cost = hardware() | {"train": timed("train", *given, *commands.train)[1]}
        output, cost["certify"] = timed("certify", run, *commands.certify, "--json")
        write_json(folder / "results" / f"{name}.json", {"cost": cost, **json.loads(output)})
        print(name, cost)
