"""The commands. Each imports what it needs when it runs, so that --help does not wait for JAX."""

import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

import esbounds
from esbounds.cli import (
    check_device,
    import_posterior,
    losses,
    offpolicy,
    options,
    predictions,
    report,
    sweep,
)
from esbounds.cli.runs import built_in_or_own, data_for, imported_model, print_labels
from esbounds.common.files import user_path
from esbounds.common.text import printable

app = typer.Typer(
    cls=options.Commands,
    help="PAC-Bayes risk certificates for neural networks. A certificate is a bound on "
    "a network's expected loss on new examples, which holds with probability 1 - "
    "delta. Start with 'esbounds demo'. On your own data, run train, then "
    "certify, and then predict, export or report.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(offpolicy.app, name="offpolicy")

_SOURCES = (
    "The examples. Give a built-in set (digits, diabetes, mnist, fashion-mnist or "
    "cifar-10), tfds:NAME, a folder of IDX files, an .npz of x and y, or a table "
    "(CSV or other text, a workbook, Parquet, ARFF or LIBSVM)."
)
_DEMO_CONFIG = Path(__file__).with_name("demo.toml")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"esbounds {metadata.version('esbounds')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    out: Annotated[
        Path | None,
        Option(
            metavar="RUN", help="Keep the run in this folder. By default it is deleted afterwards."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    show_all: options.All = False,
) -> None:
    """Train and certify a small network, as a first try.

    It uses the 8x8 digits that come with scikit-learn, so it needs no data or download. It trains a
    run, saves it, loads it again and prints its certificates. Next, run train on your own data.
    """
    from esbounds.report.terminal import format_result

    print("Training a stochastic network on 8x8 handwritten digits.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch) / "digits"
        config = esbounds.Config.from_toml(_DEMO_CONFIG)
        _train("digits", config, keep_progress=show_all, out=folder, overwrite=overwrite)
        certification = esbounds.certify(
            esbounds.load_run(folder), methods="all" if show_all else None
        )
    print(format_result(certification))


@app.command()
def train(
    data: Annotated[str, Option(metavar="SOURCE", help=_SOURCES)],
    out: options.Out,
    target: options.Target = None,
    group: options.Group = None,
    no_header: Annotated[
        bool,
        Option(
            "--no-header",
            help="The table has no header row. Its columns are then named 1, 2 and so on.",
        ),
    ] = False,
    test: options.TestFile = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    model: options.Model = None,
    backbone: options.Backbone = None,
    objective: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The bound that the posterior is trained to minimise, such as efron-stein, "
            "betting, pac-bayes-kl or catoni. Default: efron-stein where the model and "
            "the loss allow it, and otherwise pac-bayes-kl.",
        ),
    ] = None,
    prior_fraction: options.PriorFraction = None,
    prior_epochs: options.PriorEpochs = None,
    prior_from: Annotated[
        Path | None,
        Option(
            metavar="RUN",
            help="Reuse the prior, split, scaling and model of this run on the same data, and "
            "train only a new posterior.",
        ),
    ] = None,
    prior_weights: Annotated[
        Path | None,
        Option(
            metavar="CHECKPOINT",
            help="Saved weights to use as the prior's mean. It needs --declare.",
        ),
    ] = None,
    start_weights: Annotated[
        Path | None,
        Option(
            metavar="CHECKPOINT",
            help="Trained weights for the posterior to start from. Give the random weights "
            "that they were trained from as --prior-weights, with --declare initial.",
        ),
    ] = None,
    leave_out: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="Arrays of the checkpoint to skip because the model does not have them, such "
            "as 'Dense_1,aux*'.",
        ),
    ] = None,
    declare: Annotated[
        str | None,
        Option(
            metavar="WHAT",
            help="What you declare of the prior's weights or the backbone. 'unseen' says that "
            "they were trained and chosen without this data. 'initial' says that the "
            "weights are a random initialisation. The bounds are conditional on your "
            "word.",
        ),
    ] = None,
    epochs: options.Epochs = None,
    seed: options.TrainingSeed = None,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    tensorboard: options.Tensorboard = None,
) -> None:
    """Train a stochastic network, and save it as a run.

    It splits the examples at random, and trains a prior on one part. It then trains a Gaussian
    posterior over the weights, by minimising a bound on the other part.

    It needs --data and --out, and --target for a table. The bound that it shows while training is
    not a certificate: for that, run 'esbounds certify RUN' next.
    """
    built_in, own = built_in_or_own(model)
    settings = options.config_from(
        config,
        assignments,
        target=target,
        group=group,
        no_header=no_header or None,
        test=test,
        model=built_in,
        backbone=backbone,
        objective=objective,
        prior_fraction=prior_fraction,
        prior_epochs=prior_epochs,
        epochs=epochs,
        seed=seed,
    )
    run = _train(
        data,
        settings,
        tensorboard=tensorboard,
        out=out,
        model=own,
        prior_weights=prior_weights,
        start_weights=start_weights,
        leave_out=leave_out or (),
        declare=declare,
        prior_from=prior_from,
        resume=resume,
        overwrite=overwrite,
    )
    print_labels(run)
    how = f"esbounds certify --model {model}" if own else "esbounds certify"
    print(printable(f"Saved the run in {out}. Certify it with {how}."))


@app.command()
def certify(
    run: Annotated[
        Path,
        Argument(
            metavar="RUN", help="The run's folder, from train, import-posterior or offpolicy learn."
        ),
    ],
    data: options.Data = None,
    delta: Annotated[
        float | None,
        Option(help="The probability that each bound fails. Default: the run's, normally 0.05."),
    ] = None,
    draws: Annotated[
        int | None,
        Option(
            help="How many times to draw the weights, in total. More draws take longer and "
            "give a slightly lower bound. Default: the run's, normally 1,000 for each "
            "certification example, up to 300,000."
        ),
    ] = None,
    seed: Annotated[
        int | None, Option(help="The seed of the weight draws. Default: the run's, normally 0.")
    ] = None,
    block_size: Annotated[
        int | None,
        Option(
            help="How many examples share each draw of the weights. 1 gives the lowest bound, "
            "and more can be faster. Default: 1, or up to 128 for a costly model of your "
            "own."
        ),
    ] = None,
    quadrature: Annotated[
        bool | None,
        Option(
            help="If only the last layer is stochastic, integrate its error rate in place of "
            "drawing weights. Default: the run's, normally on."
        ),
    ] = None,
    priors_tried: Annotated[
        int | None,
        Option(
            help="How many priors you compared by their bounds. It divides delta, so 10 turns "
            "0.05 into 0.005. The run remembers it. Default: the run's, normally 1."
        ),
    ] = None,
    adaptive_search: Annotated[
        bool,
        Option(
            "--adaptive-search",
            help="Declare that earlier bounds guided which priors you tried next. "
            "--priors-tried must then count every prior that you could have reached, and "
            "the bounds are conditional on that.",
        ),
    ] = False,
    posteriors_tried: Annotated[
        int | None,
        Option(
            help="How many posteriors' single draws you have evaluated on these examples. It "
            "divides delta for the single-draw bound alone. Default: the run's, normally "
            "1."
        ),
    ] = None,
    methods: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="The bounds to compute: all, or a list such as catoni,best. Default: the "
            "run's, normally the main bounds.",
        ),
    ] = None,
    two_sided: Annotated[
        bool,
        Option("--two-sided", help="Also give intervals, which bound the risk from both sides."),
    ] = False,
    loss: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Another loss to certify: hinge or cross-entropy for a classifier, and "
            "absolute or squared for a regression. It needs --second-moment or "
            "--loss-bound.",
        ),
    ] = None,
    second_moment: Annotated[
        float | None,
        Option(
            help="Declare a bound on the mean square of --loss, over new examples and the "
            "posterior's weights. That certificate is conditional on it."
        ),
    ] = None,
    loss_bound: Annotated[
        float | None,
        Option(help="Certify --loss cut off at this value, in place of declaring --second-moment."),
    ] = None,
    tolerance: Annotated[
        float | None,
        Option(
            help="For a regression, bound how often a prediction is further than this from its "
            "target. Default: the narrowest value of a grid that 90% are certified to be "
            "within."
        ),
    ] = None,
    repeats: Annotated[
        str | None,
        Option(
            metavar="independent",
            help="Declare that equal rows are separate draws, and not copies. The bounds are "
            "conditional on it.",
        ),
    ] = None,
    model: options.OwnCode = None,
    backbone: options.MovedBackbone = None,
    show_all: options.All = False,
    as_json: options.AsJson = False,
) -> None:
    """Compute the risk certificates of a saved run.

    It reads the run's data again, and measures the network on the examples that the prior never
    saw. It prints the bounds, and adds them to the run's folder. An option that you leave out comes
    from the run's config.

    Each bound may fail with probability delta. If you pick the smallest of several, those chances
    add up, so choose your bound and options before you look. Next, use predict, export or report.
    """
    from esbounds.report.terminal import format_result

    loaded = esbounds.load_run(run, model=imported_model(model), backbone=backbone)
    certification = esbounds.certify(
        loaded,
        data_for(loaded, data),
        delta=delta,
        draws=draws,
        seed=seed,
        block_size=block_size,
        quadrature=quadrature,
        priors_tried=priors_tried,
        adaptive_search=adaptive_search,
        posteriors_tried=posteriors_tried,
        methods=methods or ("all" if show_all else None),
        two_sided=two_sided or None,
        loss=loss,
        second_moment=second_moment,
        loss_bound=loss_bound,
        tolerance=tolerance,
        repeats=cast(Any, repeats),
    )
    print(certification.to_json().rstrip() if as_json else format_result(certification))


@app.command()
def verify(
    file: Annotated[
        Path,
        Argument(
            metavar="CERTIFICATES.json",
            help="A file of certificates, from a command's --json, a run's certifications or "
            "an export.",
        ),
    ],
) -> None:
    """Check a saved file of certificates.

    It computes each bound again from the numbers that are recorded beside it, and checks how delta
    was divided. It needs neither the network nor the data, so it takes the measurements and the
    declarations on trust. To measure again, run certify.

    The exit status is 1 if a check fails.
    """
    result = esbounds.verify(file)
    for c in result:
        line = f"ok  {c.id} ({c.status})"
        if "own_method" in c.inputs:
            line = f"--  {c.id} ({c.status}): checked the ledger, but could not recompute the bound"
        print(printable(line))
    if own := sum("own_method" in c.inputs for c in result):
        print(
            f"{len(result) - own} of {len(result)} entries follow from their recorded inputs. "
            "The rest are the user's own bounds, whose formulas are not in the file."
        )
    else:
        print(f"All {len(result)} entries follow from their recorded inputs.")
    print("The measurements, the declarations and the counts of tries are taken on trust.")


app.command()(sweep.sweep)
app.command()(predictions.predict)
app.command()(predictions.export)
app.command()(import_posterior.import_posterior)
app.command()(losses.certify_losses)
app.command()(report.report)
app.command()(check_device.check_device)


def _train(
    source: str,
    config: "esbounds.Config",
    keep_progress: bool = True,
    tensorboard: Path | None = None,
    **given: Any,
) -> "esbounds.Run":
    from esbounds.data.summary import summarise
    from esbounds.report.progress import progress_display
    from esbounds.runs.folder import folder_to_resume
    from esbounds.training.networks.prepare import read_for_training

    earlier = None
    if given.get("prior_from"):
        earlier = user_path(given["prior_from"])
    elif given.get("resume"):
        earlier = folder_to_resume(user_path(given["out"]))
    data = read_for_training(source, config, earlier)
    with progress_display(lasting=keep_progress, tensorboard=tensorboard) as show:
        run = esbounds.train(data, config, on_progress=show, **given)
    for line in summarise(data, run.data_record.columns, run.data_record.classes):
        print(printable(line))
    return run
