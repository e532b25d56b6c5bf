"""The `import-posterior` command."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import esbounds
from esbounds.cli import options
from esbounds.cli.runs import imported_model
from esbounds.common.text import printable
from esbounds.errors import InputError

_FORMATS = (
    "bayesian-torch, blackjax, numpyro, pacbb, pbb, posteriors, gaussian (mean.* and scale.*, the "
    "default), or patterns such as 'mean=*_mu,softplus=*_rho'."
)


def import_posterior(
    file: Annotated[
        Path, Argument(metavar="FILE", help="An .npz, safetensors (or shards), msgpack or Orbax.")
    ],
    model: Annotated[
        str, Option(metavar="FILE.py:NAME", help="Your apply(params, x), or a Flax module.")
    ],
    data: Annotated[str, Option(metavar="SOURCE", help="The examples, as for train.")],
    out: options.Out,
    declare: Annotated[
        str | None,
        Option(metavar="unseen", help="The prior and the model were fixed without this data."),
    ] = None,
    prior: Annotated[
        Path | None, Option(metavar="FILE", help="The prior, unless FILE holds it too.")
    ] = None,
    prior_scales: Annotated[
        str | None, Option(metavar="S,S,...", help="Instead, centred priors, which share delta.")
    ] = None,
    format: Annotated[str | None, Option(metavar="NAME", help=_FORMATS)] = None,
    fixed: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Arrays with no scale that never saw this data."),
    ] = None,
    leave_out: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Arrays that the model does not read.")
    ] = None,
    priors_tried: Annotated[
        int, Option(help="How many priors, or grids, you compared by their certificates.")
    ] = 1,
    target: options.Target = None,
    group: options.Group = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make a run of a Gaussian posterior that was trained and saved elsewhere."""
    from esbounds.data.sources import read_source
    from esbounds.data.tables.table import listed

    settings = options.config_from(config, assignments, target=target, group=group)
    declaration: Any = declare
    run = esbounds.import_posterior(
        imported_model(model),
        file,
        prior,
        read_source(data, settings.data),
        declare=declaration,
        out=out,
        priors_tried=priors_tried,
        overwrite=overwrite,
        prior_scales=None if prior_scales is None else _numbers(prior_scales),
        format=format,
        fixed=fixed or (),
        leave_out=leave_out or (),
        config=settings,
    )
    if columns := run.data_record.columns:
        print(printable(f"The inputs are {listed([column.name for column in columns])}."))
    if run.labels:
        print(printable(f"From 0, the classes are {listed(run.labels)}."))
    command = shlex.join(["esbounds", "certify", str(out), "--model", model])
    print(printable(f"Saved the run in {out}. Certify it with: {command}"))


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--prior-scales takes numbers, such as 0.1,0.3,1, not {text!r}") from None
