"""The `certify-losses` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import esbounds
from esbounds.cli import options


def certify_losses(
    file: Annotated[
        Path,
        Argument(metavar="FILE", help="An .npz, CSV or Parquet file of loss, example and draw."),
    ],
    kl: Annotated[
        float | None,
        Option(
            help="KL(posterior || prior) in nats, summed over all weights. Leave it out for a "
            "deterministic model that never saw these examples, whose FILE needs only loss."
        ),
    ] = None,
    loss_range: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="What no loss can leave.")
    ] = None,
    second_moment: Annotated[
        float | None, Option(help="Instead, a bound on the loss's mean square on new examples.")
    ] = None,
    zero_one: Annotated[
        bool, Option("--zero-one", help="Instead, a deterministic model's loss is only 0 or 1.")
    ] = False,
    code_bits: Annotated[
        int | None,
        Option(help="The length of a compressed model, which may have seen these examples."),
    ] = None,
    delta: Annotated[float, Option(help="Each bound's probability of failure.")] = 0.05,
    priors_tried: Annotated[
        int, Option(help="How many priors, or models, you compared by their certificates.")
    ] = 1,
    methods: Annotated[
        str | None, Option(metavar="NAMES", help="all, or names such as catoni,theorem-5.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Certify per-example losses that another framework measured."""
    from esbounds.report.terminal import format_result

    certification = esbounds.certify_losses(
        file,
        kl=kl,
        loss_range=loss_range,
        second_moment=second_moment,
        zero_one=zero_one,
        code_bits=code_bits,
        delta=delta,
        priors_tried=priors_tried,
        methods=methods,
    )
    print(certification.to_json().rstrip() if as_json else format_result(certification))
