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
    help="PAC-Bayes risk certificates for neural networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(offpolicy.app, name="offpolicy")

_SOURCES = (
    "digits, diabetes, mnist, fashion-mnist, tfds:NAME, a folder of IDX files, an .npz, "
    "or a table: text, a workbook, Parquet, ARFF or LIBSVM."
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
    out: Annotated[Path | None, Option(metavar="RUN", help="Keep the run in this folder.")] = None,
    overwrite: options.Overwrite = False,
    show_all: options.All = False,
) -> None:
    """Train, save, reload and certify a small network on bundled digits."""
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
        bool, Option("--no-header", help="The table has none: its columns are 1, 2, ...")
    ] = False,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="A second table, for a test error.")
    ] = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    model: options.Model = None,
    backbone: options.Backbone = None,
    objective: Annotated[
        str | None,
        Option(metavar="NAME", help="efron-stein (default), betting, pac-bayes-kl, catoni, ..."),
    ] = None,
    prior_fraction: options.PriorFraction = None,
    prior_epochs: options.PriorEpochs = None,
    prior_from: Annotated[
        Path | None, Option(metavar="RUN", help="Reuse this run's prior and split.")
    ] = None,
    prior_weights: Annotated[
        Path | None, Option(metavar="CHECKPOINT", help="The prior's mean; needs --declare.")
    ] = None,
    start_weights: Annotated[
        Path | None, Option(metavar="CHECKPOINT", help="Where the posterior starts.")
    ] = None,
    leave_out: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Checkpoint arrays that the model lacks.")
    ] = None,
    declare: Annotated[
        str | None,
        Option(metavar="WHAT", help="Given weights are unseen (of this data), or initial."),
    ] = None,
    epochs: options.Epochs = None,
    seed: options.TrainingSeed = None,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    tensorboard: options.Tensorboard = None,
) -> None:
    """Train a stochastic network against a bound, and save it as a run."""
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
    run: Annotated[Path, Argument(metavar="RUN", help="A folder that train wrote.")],
    data: options.Data = None,
    delta: Annotated[float | None, Option(help="Each bound's probability of failure.")] = None,
    draws: Annotated[int | None, Option(help="Independent weight draws, in all.")] = None,
    seed: Annotated[int | None, Option(help="Of the weight draws.")] = None,
    block_size: Annotated[
        int | None, Option(help="Examples that share a draw: 1 is tightest, more can be faster.")
    ] = None,
    quadrature: Annotated[
        bool | None, Option(help="Integrate a Gaussian last layer's error rate, with no draws.")
    ] = None,
    priors_tried: Annotated[
        int | None, Option(help="How many priors you compared by their certificates.")
    ] = None,
    adaptive_search: Annotated[
        bool,
        Option(
            "--adaptive-search",
            help="Earlier bounds guided that choice, and --priors-tried counts all within reach.",
        ),
    ] = False,
    posteriors_tried: Annotated[
        int | None, Option(help="How many posteriors' single draws you have evaluated.")
    ] = None,
    methods: Annotated[
        str | None, Option(metavar="NAMES", help="all, or names such as catoni,best.")
    ] = None,
    two_sided: Annotated[bool, Option("--two-sided", help="Add intervals.")] = False,
    loss: Annotated[
        str | None,
        Option(metavar="NAME", help="Also certify hinge or absolute; see the next two."),
    ] = None,
    second_moment: Annotated[
        float | None, Option(help="Declare a bound on the mean of that loss's square.")
    ] = None,
    loss_bound: Annotated[
        float | None, Option(help="Or certify that loss cut off at this value.")
    ] = None,
    tolerance: Annotated[
        float | None, Option(help="For a regression, bound how often it is further off than this.")
    ] = None,
    repeats: Annotated[
        str | None,
        Option(metavar="independent", help="Declare that equal rows are separate draws."),
    ] = None,
    model: options.OwnCode = None,
    backbone: options.MovedBackbone = None,
    show_all: options.All = False,
    as_json: options.AsJson = False,
) -> None:
    """Certify a saved run. Options left out come from the run's config."""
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
    file: Annotated[Path, Argument(metavar="CERTIFICATES.json", help="From a command's --json.")],
) -> None:
    """Recompute each saved bound from its recorded inputs, and check its delta."""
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
