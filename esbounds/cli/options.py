"""The options that several commands share, and how they become a config."""

import itertools
import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperGroup

import esbounds
from esbounds.errors import InputError

Out = Annotated[Path, Option(metavar="RUN", help="The folder for the run.")]
ConfigFile = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One setting, such as model.hidden=[100]."),
]
Target = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A table's column to predict. Repeat it for several quantities."),
]
Group = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Rows that share this, such as a patient, are one example."),
]
PriorFraction = Annotated[
    float | None, Option(help="The prior's share of the data: 0.5 by default, 0 for none.")
]
PriorEpochs = Annotated[int | None, Option(help="Epochs of training the prior.")]
Epochs = Annotated[int | None, Option(help="Epochs of training the posterior.")]
TrainingSeed = Annotated[int | None, Option(help="Of training. The split has its own.")]
Resume = Annotated[bool, Option("--resume", help="Continue an interrupted run.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the run that is in --out.")]
OverwriteFile = Annotated[
    bool, Option("--overwrite", help="Replace --out even if esbounds did not write it.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, not a table.")]
All = Annotated[bool, Option("--all", help="Compute every bound, and not only the main ones.")]
Data = Annotated[
    str | None,
    Option(metavar="SOURCE", help="Where the run's data or log is now, if it has moved."),
]
Model = Annotated[
    str | None, Option(metavar="NAME", help="mlp (default), cnn, linear, or FILE.py:NAME.")
]
OwnCode = Annotated[
    str | None, Option(metavar="FILE.py:NAME", help="Import this, for a run of your own model.")
]
Backbone = Annotated[
    str | None,
    Option(metavar="NAME", help="A frozen Hugging Face model, or its folder; needs --declare."),
]
MovedBackbone = Annotated[
    str | None, Option(metavar="NAME", help="Where the run's backbone is now, if it has moved.")
]
Tensorboard = Annotated[
    Path | None, Option(metavar="DIR", help="Log each epoch's metrics here, for TensorBoard.")
]

_KEYS = {
    "backbone": "data.backbone",
    "model": "model.name",
    "objective": "train.objective",
    "prior_fraction": "prior.fraction",
    "prior_epochs": "prior.epochs",
    "epochs": "train.epochs",
    "seed": "train.seed",
    "target": "data.target",
    "group": "data.group",
    "test": "data.test",
    "no_header": "data.no_header",
    "actions": "data.classes",
}


class Commands(TyperGroup):
    """A group whose commands refuse an option twice, where Click would keep only the last."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        _, command, rest = found = super().resolve_command(ctx, args)
        given = [word.partition("=")[0] for word in itertools.takewhile("--".__ne__, rest)]
        for option in command.params if command else ():
            takes_one = not (option.multiple or getattr(option, "is_flag", True))
            if takes_one and sum(map(given.count, option.opts)) > 1:
                raise InputError(f"{option.opts[0]} takes one value, and is given more than once")
        return found


def config_from(
    file: Path | None, assignments: list[str] | None, **flags: Any
) -> "esbounds.Config":
    """The config that the options give. Flags override `--set`, which overrides the file."""
    values: dict[str, Any] = {}
    for key, value in map(_parse_assignment, assignments or []):
        if values.setdefault(key, value) != value:
            raise InputError(
                f'--set gives {key} twice; give it once, with a list such as ["a", "b"] if it '
                "takes several values"
            )
    values |= {_KEYS[flag]: value for flag, value in flags.items() if value is not None}
    return (esbounds.Config.from_toml(file) if file else esbounds.Config()).with_values(values)


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as train.epochs=3, not {assignment!r}")
    return key, parse_value(text)


def parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:  # a bare word, which the shell has stripped of its quotes
        return text
