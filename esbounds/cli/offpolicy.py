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
    help="Bound a policy's value from logged actions and rewards. The value is the "
    "expected reward, and the logger is the policy that made the log. Use "
    "evaluate for policies that were fixed without the log, and learn to train "
    "one on it.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

LogFile = Annotated[
    Path,
    Argument(
        metavar="LOG",
        help="The log of actions, rewards and the logger's probabilities: an .npz, a CSV "
        "or Parquet table, or Vowpal Wabbit lines.",
    ),
]
ColumnNames = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        help="Say which column of the log has a role, such as reward=sales or "
        "'context=age,x*'. Repeat it for several. By default a column is named after "
        "its role.",
    ),
]
RewardRange = Annotated[
    tuple[float, float] | None,
    Option(
        metavar="LOW HIGH", help="Declare a range that no reward can ever leave. Default: 0 to 1."
    ),
]
CostRange = Annotated[
    tuple[float, float] | None,
    Option(
        metavar="LOW HIGH",
        help="For a log of costs in place of rewards, declare a range that no cost can ever leave.",
    ),
]
ActionNames = Annotated[
    str | None,
    Option(
        metavar="A,B,...",
        help="The names of all the actions, in the order that any table of probabilities has them.",
    ),
]
Uniform = Annotated[
    int | None,
    Option(
        metavar="K",
        help="Declare that the logger chose uniformly among K actions. The log then needs "
        "no probabilities.",
    ),
]
DecimalMark = Annotated[
    str | None,
    Option(
        metavar="MARK",
        help="The decimal mark, a point or a comma, for cells such as 1,234. By default it "
        "is read from the cells.",
    ),
]
_TARGET_FILE = "[NAME=]FILE"


@app.command()
def evaluate(
    log: LogFile,
    target: Annotated[
        list[str] | None,
        Option(
            metavar=_TARGET_FILE,
            help="A policy to evaluate, as a file of its probability of every action in each "
            "round. Repeat it, with names, for several.",
        ),
    ] = None,
    target_propensity: Annotated[
        list[str] | None,
        Option(
            metavar=_TARGET_FILE,
            help="A policy to evaluate, as a file of its probability of the logged action in "
            "each round.",
        ),
    ] = None,
    target_action: Annotated[
        list[str] | None,
        Option(
            metavar=_TARGET_FILE,
            help="A deterministic policy to evaluate, as a file of its action in each round.",
        ),
    ] = None,
    always: Annotated[
        list[str] | None,
        Option(metavar="ACTION", help="Evaluate the policy that always takes this action."),
    ] = None,
    action_names: ActionNames = None,
    uniform: Uniform = None,
    column: ColumnNames = None,
    decimal_mark: DecimalMark = None,
    reward_range: RewardRange = None,
    cost_range: CostRange = None,
    delta: Annotated[
        float,
        Option(
            help="The probability that each method fails. The policies share it, so five get "
            "0.01 each of 0.05."
        ),
    ] = 0.05,
    methods: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="The bounds to compute, from betting, log-smoothing, efron-stein and "
            "theorem-7. Default: all that the log allows.",
        ),
    ] = None,
    two_sided: Annotated[
        bool,
        Option(
            "--two-sided", help="Give upper bounds too. Each end of an interval gets half of delta."
        ),
    ] = False,
    adaptive: Annotated[
        bool,
        Option(
            "--adaptive",
            help="Declare that the logger changed with what it saw, that the rows are in time "
            "order, and that each policy's value is constant. Only betting is valid then.",
        ),
    ] = False,
    policies_tried: Annotated[
        int | None,
        Option(
            help="How many policies you evaluate on this log in total, counting other calls. "
            "It divides delta. Default: the number in this call."
        ),
    ] = None,
    repeats: Annotated[
        str | None,
        Option(
            metavar="WHAT",
            help="What to do if rows repeat, or the log has several positions of one list. "
            "'independent' declares that every row is a separate round. 'drop' keeps one "
            "of each copy, and only the first position. By default such a log is refused.",
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Bound the value of fixed policies, and pick the best.

    It bounds each policy's expected reward from below, and compares the best policy with the
    logger. The policies come from the log's target columns, or from the options below.

    They must have been fixed without this log. To fit a policy to the log, use 'esbounds offpolicy
    learn'.
    """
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
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="The policy's network: linear or mlp. Default: linear."),
    ] = None,
    objective: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The bound to train against: efron-stein or log-smoothing. Default: "
            "efron-stein if the log has the logger's probability of every action, and "
            "otherwise log-smoothing.",
        ),
    ] = None,
    prior_fraction: options.PriorFraction = None,
    prior_epochs: options.PriorEpochs = None,
    epochs: options.Epochs = None,
    seed: options.TrainingSeed = None,
    actions: Annotated[
        int | None,
        Option(metavar="K", help="The number of actions. By default it is read from the log."),
    ] = None,
    action_names: ActionNames = None,
    uniform: Uniform = None,
    column: ColumnNames = None,
    decimal_mark: DecimalMark = None,
    reward_range: RewardRange = None,
    cost_range: CostRange = None,
    hashed_features: Annotated[
        int,
        Option(help="How many inputs text contexts and Vowpal Wabbit's features are hashed into."),
    ] = 256,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a stochastic policy, and save it as a run.

    It trains a prior on one part of the log. It then trains a posterior on the rest, by maximising
    a lower bound on the policy's expected reward.

    The log needs contexts, actions, rewards and the logger's probabilities, and the logger must not
    have adapted. Next, run 'esbounds certify RUN'.
    """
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
