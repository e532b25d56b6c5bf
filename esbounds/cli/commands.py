"""The commands. Each imports what it needs when it runs, so that --help does not wait for JAX."""

import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import esbounds
from esbounds.errors import InputError
from esbounds.report.text import printable

app = typer.Typer(
    help="PAC-Bayes risk certificates for neural networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_SOURCES = "digits, diabetes, mnist, fashion-mnist, tfds:NAME, a folder of IDX files, or an .npz."
_DEMO_CONFIG = Path(__file__).with_name("demo.toml")
Data = Annotated[
    str | None, Option(metavar="SOURCE", help="Where the run's data is now, if it has moved.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the run that is in --out.")]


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
    overwrite: Overwrite = False,
) -> None:
    """Train, save, reload and certify a small network on bundled digits."""
    from esbounds.report.comparison import explain
    from esbounds.report.table import format_certification

    print("Training a stochastic network on 8x8 handwritten digits.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch) / "digits"
        _train("digits", esbounds.Config.from_toml(_DEMO_CONFIG), out=folder, overwrite=overwrite)
        certification = esbounds.certify(esbounds.load_run(folder))
    print(f"\n{format_certification(certification)}\n\n{explain(certification)}")


@app.command()
def train(
    data: Annotated[str, Option(metavar="SOURCE", help=_SOURCES)],
    out: Annotated[Path, Option(metavar="RUN", help="The folder for the run.")],
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings.")] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="One setting, such as model.hidden=[100]."),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="mlp (default), cnn or linear.")
    ] = None,
    objective: Annotated[
        str | None,
        Option(metavar="NAME", help="efron-stein (default), theorem-5, pac-bayes-kl, catoni, ..."),
    ] = None,
    prior_fraction: Annotated[
        float | None, Option(help="The prior's share of the data: 0.5 by default, 0 for none.")
    ] = None,
    prior_epochs: Annotated[int | None, Option(help="Epochs of training the prior.")] = None,
    prior_from: Annotated[
        Path | None, Option(metavar="RUN", help="Reuse this run's prior and split.")
    ] = None,
    epochs: Annotated[int | None, Option(help="Epochs of training the posterior.")] = None,
    seed: Annotated[int | None, Option(help="Of training. The split has its own.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue an interrupted run.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a stochastic network against a bound, and save it as a run."""
    flags = {
        "model.name": model,
        "train.objective": objective,
        "prior.fraction": prior_fraction,
        "prior.epochs": prior_epochs,
        "train.epochs": epochs,
        "train.seed": seed,
    }
    values = dict(map(_parse_assignment, assignments or []))
    values |= {key: value for key, value in flags.items() if value is not None}
    settings = esbounds.Config.from_toml(config) if config else esbounds.Config()
    _train(
        data,
        settings.with_values(values),
        out=out,
        prior_from=prior_from,
        resume=resume,
        overwrite=overwrite,
    )
    print(f"Saved the run in {printable(str(out))}. Certify it with esbounds certify.")


@app.command()
def certify(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder that train wrote.")],
    data: Data = None,
    delta: Annotated[float | None, Option(help="Each row's probability of failure.")] = None,
    draws: Annotated[int | None, Option(help="Independent weight draws, in all.")] = None,
    seed: Annotated[int | None, Option(help="Of the weight draws.")] = None,
    priors_tried: Annotated[
        int | None, Option(help="How many priors you compared by their certificates.")
    ] = None,
    posteriors_tried: Annotated[
        int | None, Option(help="How many posteriors' single draws you have evaluated.")
    ] = None,
    methods: Annotated[
        str | None, Option(metavar="NAMES", help="all, or names such as catoni,best.")
    ] = None,
    two_sided: Annotated[bool, Option("--two-sided", help="Add intervals.")] = False,
    loss: Annotated[
        str | None,
        Option(metavar="NAME", help="Also certify hinge or absolute; needs --second-moment."),
    ] = None,
    second_moment: Annotated[
        float | None, Option(help="Declare a bound on the mean of that loss's square.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Certify a saved run. Options left out come from the run's config."""
    from esbounds.report.table import format_certification

    loaded = esbounds.load_run(run)
    certification = esbounds.certify(
        loaded,
        _data_for(loaded, data),
        delta=delta,
        draws=draws,
        seed=seed,
        priors_tried=priors_tried,
        posteriors_tried=posteriors_tried,
        methods=methods,
        two_sided=two_sided or None,
        loss=loss,
        second_moment=second_moment,
    )
    print(certification.to_json().rstrip() if as_json else format_certification(certification))


@app.command()
def verify(
    file: Annotated[Path, Argument(metavar="CERTIFICATES.json", help="From certify --json.")],
) -> None:
    """Recompute each saved bound from its recorded inputs, and check its delta."""
    certification = esbounds.verify(file)
    for certificate in certification:
        print(f"ok  {certificate.id} ({certificate.status})")
    print(f"All {len(certification)} entries follow from their recorded inputs.")


@app.command()
def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder that train wrote.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder for the network.")],
    predictor: Annotated[
        str, Option(metavar="NAME", help="margin-head, single-draw or prior-mean.")
    ] = "margin-head",
    data: Data = None,
) -> None:
    """Write a certified deterministic network as a Flax NNX checkpoint, with its certificates."""
    from esbounds.report.table import format_certification

    loaded = esbounds.load_run(run)
    certification = esbounds.export(loaded, out, _data_for(loaded, data), predictor=predictor)
    print(f"{format_certification(certification)}\n\nSaved {predictor} in {printable(str(out))}.")


def _data_for(run: "esbounds.Run", source: str | None) -> "esbounds.Dataset | None":
    if source is None:
        return None
    return esbounds.load_data(source, target_range=run.config.data.target_range)


def _train(source: str, config: "esbounds.Config", **options: Any) -> None:
    from esbounds.report.progress import progress_display
    from esbounds.runs.manifest import stored_target_range

    earlier = options.get("prior_from") or (options["out"] if options.get("resume") else None)
    target_range = config.data.target_range or (earlier and stored_target_range(earlier))
    data = esbounds.load_data(source, target_range=target_range)
    with progress_display() as show:
        esbounds.train(data, config, on_progress=show, **options)


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as train.epochs=3, not {assignment!r}")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:  # a bare word, which the shell has stripped of its quotes
        return key, text
