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


def train_and_certify(
    tables: dict[str, dict[str, Commands]], folder: Path, description: str
) -> None:
    """Makes the tables or runs that the command line names, or else all, from `folder`'s configs.

    A run goes to checkpoints/NAME, and its costs and certificates to `folder`/results/NAME.json.
    An interrupted one is resumed, and one whose result is already there is left alone.
    """
    runs = {name: commands for table in tables.values() for name, commands in table.items()}
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*tables, *runs]))
    asked = parser.parse_args().names or runs
    names = [name for word in asked for name in tables.get(word, [word])]
    if unknown := set(names) - runs.keys():
        parser.error(f"unknown runs {sorted(unknown)}; choose from {[*tables, *runs]}")
    for name in names:
        commands, run, result = runs[name], CHECKPOINTS / name, folder / "results" / f"{name}.json"
        if _is_recorded(run, result):
            continue
        given = "--config", folder / commands.config, "--data", commands.data, "--out", run
        cost = hardware() | {"resumed": run.exists()}
        cost["train"] = timed("train", *given, *commands.train, "--resume")[1]
        output, cost["certify"] = timed("certify", run, *commands.certify, "--json")
        write_json(result, {"cost": cost, **json.loads(output)})
        print(name, cost)


def _is_recorded(run: Path, result: Path) -> bool:
    def certificates(file: Path) -> list[dict]:
        return json.loads(file.read_text("utf-8"))["certificates"]

    own = map(certificates, run.glob("certifications/*.json"))
    return result.exists() and certificates(result) in own
