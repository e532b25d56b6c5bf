"""The options that several commands share, and how they become a config."""

import itertools
import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperGroup

import esbounds
from esbounds.errors import InputError

Out = Annotated[Path, Option(metavar="RUN", help="The folder to save the run in.")]
ConfigFile = Annotated[
    Path | None,
    Option(
        metavar="FILE.toml",
        help="A TOML file of settings; docs/configuration.md lists them. --set overrides "
        "the file, and the other options override both.",
    ),
]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change one setting, such as 'model.hidden=[100]'. Repeat it for several.",
    ),
]
Target = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="The column of a table to predict. Repeat it for a regression with several targets.",
    ),
]
TestFile = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A second table with the same columns, on which a test error is measured.",
    ),
]
Group = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="Treat all rows with the same value in this column, such as a patient's id, "
        "as one example. By default each row is an example.",
    ),
]
PriorFraction = Annotated[
    float | None,
    Option(
        help="The share of the examples that the prior learns from; the rest are used to "
        "certify. 0 gives a data-free prior. Default: 0.5."
    ),
]
PriorEpochs = Annotated[
    int | None,
    Option(
        help="How many epochs the prior trains for. Default: 30, or more for a regression "
        "or a small log."
    ),
]
Epochs = Annotated[
    int | None,
    Option(
        help="How many epochs the posterior trains for. Default: 5, or 20 with a data-free "
        "prior. A policy gets at least 10, or 50 with a data-free prior."
    ),
]
TrainingSeed = Annotated[
    int | None,
    Option(
        help="The seed of the initial weights, the batches and the training noise. The "
        "split has its own seed, data.split_seed. Default: 0."
    ),
]
Resume = Annotated[
    bool,
    Option(
        "--resume",
        help="Continue the run in --out from its last checkpoint, or start it if there is none.",
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the run that is already in --out.")]
OverwriteFile = Annotated[
    bool, Option("--overwrite", help="Replace the file --out even if esbounds did not write it.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON, in place of a table.")]
All = Annotated[bool, Option("--all", help="Compute every bound, and not only the main ones.")]
Data = Annotated[
    str | None,
    Option(
        metavar="SOURCE",
        help="Where the run's data or log is now, if it has moved. Default: where training "
        "read it.",
    ),
]
Model = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The network: mlp, cnn, linear, or FILE.py:NAME for a model of your own. "
        "Default: mlp.",
    ),
]
OwnCode = Annotated[
    str | None,
    Option(
        metavar="FILE.py:NAME",
        help="The code of your own model, if the run uses one. A run stores no code, so "
        "give it again here.",
    ),
]
Backbone = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="A pretrained Hugging Face model, by name or folder, that turns images or "
        "text into features. It stays frozen, and needs --declare unseen.",
    ),
]
MovedBackbone = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Where the run's pretrained backbone is now, if it has moved. Default: where "
        "training loaded it from.",
    ),
]
Tensorboard = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Log each epoch's metrics in this folder, for TensorBoard. It needs the "
        "tensorboard extra.",
    ),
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
