"""The `sweep` command."""

import logging
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import esbounds
from esbounds.cli import options
from esbounds.cli.runs import built_in_or_own
from esbounds.common.files import user_path
from esbounds.common.text import printable
from esbounds.errors import InputError

_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'[^']*'|.""", re.DOTALL)  # quoted text, or a character


def sweep(
    data: Annotated[
        str, Option(metavar="SOURCE", help="The examples, in any form that train reads.")
    ],
    out: Annotated[
        Path, Option(metavar="FOLDER", help="The folder to save the runs and the table in.")
    ],
    config: options.ConfigFile = None,
    grid: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=V,V",
            help="A setting and the values to try, such as prior.scale=0.01,0.03. Repeat it to "
            "try every combination of several settings.",
        ),
    ] = None,
    seeds: Annotated[
        int, Option(help="How many training seeds to try for each combination of settings.")
    ] = 1,
    assignments: options.Assignments = None,
    target: options.Target = None,
    group: options.Group = None,
    test: options.TestFile = None,
    model: options.Model = None,
    backbone: options.Backbone = None,
    declare: Annotated[
        str | None,
        Option(
            metavar="unseen",
            help="Declare that the backbone, or the weights that your own model comes with, "
            "never saw this data. The bounds are conditional on it.",
        ),
    ] = None,
    tensorboard: options.Tensorboard = None,
) -> None:
    """Train and certify a grid of settings and seeds.

    It divides delta among the priors that it compares, so the best run is still a certificate. Four
    priors get 0.0125 each of 0.05. It needs --data, --out, and --grid or --seeds.

    To resume, run the same command again. Adding values later makes the bounds conditional, so give
    the whole grid at the start. Next, quote the winner, or run 'esbounds report FOLDER'.
    """
    from esbounds.data.sources import read_source
    from esbounds.data.summary import summarise
    from esbounds.runs.manifest import read_manifest

    axes = _parse_grid(grid or [])
    built_in, own = built_in_or_own(model)
    settings = options.config_from(
        config,
        assignments,
        target=target,
        group=group,
        test=test,
        model=built_in,
        backbone=backbone,
    )
    _warn_only_once()
    given: dict[str, Any] = {
        "seeds": seeds,
        "model": own,
        "declare": declare,
        "tensorboard": tensorboard,
    }
    examples = read_source(data, settings.data)
    won = esbounds.sweep(examples, settings, out=out, grid=axes, **given).run
    assert won is not None
    record = read_manifest(user_path(out) / "runs" / won.name).data
    for line in summarise(examples, record.columns, record.classes):
        print(printable(line))
    folder = printable(str(out))
    print(f"\nSaved the runs, winner.json and the list above (table.md, .csv, .tex) in {folder}.")
    print(f"For a paper's table of means over seeds, run: esbounds report {folder} --out paper.tex")


def _parse_grid(axes: list[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for axis in axes:
        key, _, text = (part.strip() for part in axis.partition("="))
        values = _split(text)
        if not (key and all(values)):
            raise InputError(f"--grid takes KEY=V,V, such as prior.scale=0.01,0.03, not {axis!r}")
        if key in grid:
            raise InputError(f"--grid names {key} twice; give all its values in one")
        grid[key] = [options.parse_value(value) for value in values]
    return grid


def _split(text: str) -> list[str]:
    """The parts between the commas that are outside brackets and quotes."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token == "[") - (token == "]")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _warn_only_once() -> None:
    """Drops repeated warnings, since every row gives the same ones about the data."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(seen)
        seen.add(record.getMessage())
        return len(seen) > count

    for handler in logging.getLogger("esbounds").handlers:
        handler.addFilter(is_new)
