"""The `predict` and `export` commands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import esbounds
from esbounds.cli import options
from esbounds.cli.runs import data_for, imported_model, print_labels
from esbounds.common.files import user_path
from esbounds.common.outputs import check_output, write_output
from esbounds.common.text import printable
from esbounds.errors import InputError

if TYPE_CHECKING:
    from esbounds.runs.predictions.predictor import LoadedPredictor

_OTHERS = "smoothed, clipped, majority-vote, margin-head, single-draw, prior or prior-mean"


def predict(
    source: Annotated[
        Path,
        Argument(metavar="RUN_OR_EXPORT", help="A run's folder, or a folder that export wrote."),
    ],
    data: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="The new inputs, of the kind that the run was trained on. They need no target.",
        ),
    ],
    predictor: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"Which predictor to run: stochastic, {_OTHERS}. 'mean' runs the posterior's "
            "mean, which has no certificate. Default: stochastic, or clipped for a "
            "regression with a range, or an export's own.",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        Option(
            help="Make the weight draws repeatable, for debugging. No certificate covers "
            "seeded draws. By default they are fresh."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the CSV to this file. Default: the standard output."),
    ] = None,
    overwrite: options.OverwriteFile = False,
    model: options.OwnCode = None,
    backbone: options.MovedBackbone = None,
) -> None:
    """Run a certified predictor on new inputs.

    It needs a run or an export, and writes a row of CSV for each input. It also says, on standard
    error, which certificate covers the predictions, so certify a run first.
    """
    from esbounds.runs.predictions.predict import as_csv, notice

    if out:
        _check_loses_nothing(user_path(out), source, data)
        check_output(user_path(out), overwrite=overwrite)
    chosen = _predictor_in(source, predictor, imported_model(model), backbone)
    text = as_csv(chosen, chosen(data, seed))
    print(notice(chosen, seed), file=sys.stderr)
    if out:
        write_output(user_path(out), text.encode())
    else:
        sys.stdout.write(text)


def export(
    run: Annotated[
        Path,
        Argument(
            metavar="RUN", help="The run's folder, from train, import-posterior or offpolicy learn."
        ),
    ],
    out: Annotated[
        Path, Option(metavar="FOLDER", help="A new or empty folder to write the network in.")
    ],
    predictor: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"Which predictor to write: stochastic, {_OTHERS}. Default: for a classifier "
            "with a bounded head, the deterministic network that usually has the lowest "
            "bound; otherwise, the one that predict uses.",
        ),
    ] = None,
    data: options.Data = None,
    model: options.OwnCode = None,
    backbone: options.MovedBackbone = None,
) -> None:
    """Write a predictor and its certificates to a folder.

    The weights are saved as an Orbax checkpoint. If the run has no current certificate for the
    predictor, it is certified first. Next, use the folder with 'esbounds predict', or with
    esbounds.load_network in Python.
    """
    from esbounds.report.terminal import format_result
    from esbounds.workflows.export import tightest

    loaded = esbounds.load_run(run, model=imported_model(model), backbone=backbone)
    certification = esbounds.export(loaded, out, data_for(loaded, data), predictor=predictor)
    name = certification[-1].predictor if predictor != "smoothed" else predictor
    print(format_result(certification, is_latest=False))
    print(f"\nSaved {name} in {printable(str(out))}.")
    print_labels(loaded)
    if predictor is None and (comparison := tightest(loaded, name)):
        print(comparison)


def _predictor_in(
    folder: Path, name: str | None, model: Any, backbone: str | None
) -> "LoadedPredictor":
    from esbounds.runs.exports import DESCRIPTION, exported_predictor
    from esbounds.runs.predictions.predict import certified_predictor

    if not (user_path(folder) / DESCRIPTION).exists():
        return certified_predictor(esbounds.load_run(folder, model=model, backbone=backbone), name)
    found = exported_predictor(folder, model, backbone)
    if name not in (None, found.name):
        raise InputError(f"{folder} holds {found.name} alone; for {name}, predict from its run")
    return found


def _check_loses_nothing(out: Path, folder: Path, data: str) -> None:
    if out.exists() and any(
        out.resolve().is_relative_to(user_path(p).resolve()) for p in (folder, data)
    ):
        raise InputError(f"--out {out} would overwrite what is being read; give another file")
