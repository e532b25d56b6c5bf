"""The `offpolicy` commands."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

from esbounds.cli import options
from esbounds.common.text import printable
from esbounds.errors import InputError

app = typer.Typer(
    cls=options.Commands,
    help="Bound a policy's value from logged actions and rewards.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

LogFile = Annotated[
    Path, Argument(metavar="LOG", help="An .npz, a CSV or Parquet table, or Vowpal Wabbit lines.")
]
ColumnNames = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME", help="Such as reward=sales, or 'context=age,x*'."),
]
RewardRange = Annotated[
    tuple[float, float] | None, Option(metavar="LOW HIGH", help="If rewards can leave 0 to 1.")
]
CostRange = Annotated[
    tuple[float, float] | None, Option(metavar="LOW HIGH", help="For a log of costs.")
]
ActionNames = Annotated[
    str | None,
    Option(metavar="A,B,...", help="All the actions, in the order of any tables of probabilities."),
]
Uniform = Annotated[
    int | None, Option(metavar="K", help="The logger chose uniformly among K actions.")
]
DecimalMark = Annotated[
    str | None, Option(metavar="MARK", help="A point or a comma, for a column that reads 1,234.")
]
_TARGET_FILE = "[NAME=]FILE"


@app.command()
def evaluate(
    log: LogFile,
    target: Annotated[
        list[str] | None,
        Option(metavar=_TARGET_FILE, help="A policy's probabilities of every action."),
    ] = None,
    target_propensity: Annotated[
        list[str] | None,
        Option(metavar=_TARGET_FILE, help="A policy's probabilities of the logged actions."),
    ] = None,
    target_action: Annotated[
        list[str] | None, Option(metavar=_TARGET_FILE, help="A deterministic policy's actions.")
    ] = None,
    always: Annotated[
        list[str] | None, Option(metavar="ACTION", help="A policy that always takes this action.")
    ] = None,
    action_names: ActionNames = None,
    uniform: Uniform = None,
    column: ColumnNames = None,
    decimal_mark: DecimalMark = None,
    reward_range: RewardRange = None,
    cost_range: CostRange = None,
    delta: Annotated[float, Option(help="Each method's probability of failure.")] = 0.05,
    methods: Annotated[
        str | None,
        Option(metavar="NAMES", help="Of betting, log-smoothing, efron-stein and theorem-7."),
    ] = None,
    two_sided: Annotated[
        bool, Option("--two-sided", help="Give upper bounds too, with delta split.")
    ] = False,
    adaptive: Annotated[
        bool, Option("--adaptive", help="The logger adapted, and the rows are in time order.")
    ] = False,
    policies_tried: Annotated[
        int | None, Option(help="How many policies you evaluate on this log in all.")
    ] = None,
    repeats: Annotated[
        str | None,
        Option(metavar="WHAT", help="Equal rows, or a list's slots: independent, or drop."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Bound the value of fixed policies, select the best, and compare it with the logger."""
    from esbounds import offpolicy
    from esbounds.data.logs.log import UNNAMED
    from esbounds.report.terminal import format_result

    loaded = offpolicy.load_log(
        log,
        columns=_pairs("--column", column),
        reward_range=reward_range,
        cost_range=cost_range,
        action_names=action_names,
        uniform=uniform,
        decimal_mark=cast(Any, decimal_mark),
        target=_pairs("--target", target, UNNAMED),
        target_propensity=_pairs("--target-propensity", target_propensity, UNNAMED),
        target_action=_pairs("--target-action", target_action, UNNAMED),
        always=always or (),
    )
    evaluation = offpolicy.evaluate(
        loaded,
        delta=delta,
        methods=methods,
        two_sided=two_sided,
        adaptive=adaptive,
        policies_tried=policies_tried,
        repeats=cast(Any, repeats),
    )
    print(evaluation.to_json().rstrip() if as_json else format_result(evaluation))


@app.command()
def learn(
    log: LogFile,
    out: options.Out,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    model: Annotated[str | None, Option(metavar="NAME", help="linear (default) or mlp.")] = None,
    objective: Annotated[
        str | None,
        Option(metavar="NAME", help="efron-stein (default, if the log allows) or log-smoothing."),
    ] = None,
    prior_fraction: options.PriorFraction = None,
    prior_epochs: options.PriorEpochs = None,
    epochs: options.Epochs = None,
    seed: options.TrainingSeed = None,
    actions: Annotated[int | None, Option(metavar="K", help="How many there are.")] = None,
    action_names: ActionNames = None,
    uniform: Uniform = None,
    column: ColumnNames = None,
    decimal_mark: DecimalMark = None,
    reward_range: RewardRange = None,
    cost_range: CostRange = None,
    hashed_features: Annotated[
        int, Option(help="The columns that named features are hashed into.")
    ] = 256,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a stochastic policy against a lower bound on its value, and save it as a run."""
    from esbounds import offpolicy
    from esbounds.data.logs.actions import some
    from esbounds.report.progress import progress_display

    settings = options.config_from(
        config,
        assignments,
        model=model,
        objective=objective,
        prior_fraction=prior_fraction,
        prior_epochs=prior_epochs,
        epochs=epochs,
        seed=seed,
        actions=actions,
    )
    loaded = offpolicy.load_log(
        log,
        columns=_pairs("--column", column),
        reward_range=reward_range,
        cost_range=cost_range,
        action_names=action_names,
        uniform=uniform,
        decimal_mark=cast(Any, decimal_mark),
        hashed_features=hashed_features,
    )
    with progress_display() as show:
        run = offpolicy.learn(
            loaded, settings, out=out, resume=resume, overwrite=overwrite, on_progress=show
        )
    if run.labels:
        print(printable(f"The actions are, in order, {some(run.labels, 20)}."))
    print(f"Saved the run in {printable(str(out))}. Certify it with esbounds certify.")


def _pairs(flag: str, given: list[str] | None, unnamed: str | None = None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given or []:
        name, equals, value = text.partition("=")
        if unnamed and (not equals or Path(text).is_file()):
            name, value = unnamed, text
        elif not equals:
            raise InputError(f"{flag} takes ROLE=NAME, such as reward=sales, not {text!r}")
        if name in pairs:
            raise InputError(f"{flag} gives {name!r} twice; give each its own name, before a =")
        pairs[name] = value
    return pairs
