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
    "How the file names its means and scales: bayesian-torch, blackjax, numpyro, "
    "pacbb, pbb, posteriors, gaussian (mean.* and scale.*), or patterns such as "
    "'mean=*_mu,softplus=*_rho'. Default: gaussian."
)


def import_posterior(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="The saved posterior: an .npz, safetensors (one file or shards), Flax's "
            "msgpack, or an Orbax folder.",
        ),
    ],
    model: Annotated[
        str,
        Option(
            metavar="FILE.py:NAME",
            help="The network, written in JAX: a function apply(params, x), or a Flax module.",
        ),
    ],
    data: Annotated[
        str,
        Option(
            metavar="SOURCE",
            help="The examples to certify on, in any form that train reads. The prior must not "
            "have seen any of them.",
        ),
    ],
    out: options.Out,
    declare: Annotated[
        str | None,
        Option(
            metavar="unseen",
            help="Declare that the prior and the model were fixed without this data. The "
            "import needs this, and every bound is conditional on it.",
        ),
    ] = None,
    prior: Annotated[
        Path | None,
        Option(metavar="FILE", help="A file that holds the prior. Default: the posterior's file."),
    ] = None,
    prior_scales: Annotated[
        str | None,
        Option(
            metavar="S,S,...",
            help="In place of a saved prior, use one with a mean of 0. Each array gets the "
            "standard deviation from this list that gives the least KL, and the bound "
            "pays for that choice. Fix the list before you look at the weights.",
        ),
    ] = None,
    format: Annotated[str | None, Option(metavar="NAME", help=_FORMATS)] = None,
    fixed: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="Arrays that have no scale, and that you declare were fixed without this "
            "data, such as 'backbone,bn*'.",
        ),
    ] = None,
    leave_out: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES", help="Arrays of the file to skip because the model does not read them."
        ),
    ] = None,
    priors_tried: Annotated[
        int,
        Option(
            help="How many priors, or lists of scales, you compared by their bounds. It "
            "divides delta, so 10 turns 0.05 into 0.005."
        ),
    ] = 1,
    target: options.Target = None,
    group: options.Group = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make a run of a posterior that was trained elsewhere.

    It needs the saved Gaussian posterior, the network as JAX code, the examples, a prior, and
    --declare unseen. Nothing is trained. Next, run 'esbounds certify RUN --model FILE.py:NAME'.
    """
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
