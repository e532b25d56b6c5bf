"""The `certify-losses` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import esbounds
from esbounds.cli import options


def certify_losses(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="An .npz, CSV or Parquet file with three arrays or columns: each loss, the "
            "example that it is of, and the draw of the weights that gave it.",
        ),
    ],
    kl: Annotated[
        float | None,
        Option(
            help="KL(posterior || prior) in nats, summed over all weights. Leave it out for a "
            "deterministic model, whose FILE needs only the loss."
        ),
    ] = None,
    loss_range: Annotated[
        tuple[float, float] | None,
        Option(
            metavar="LOW HIGH",
            help="Declare a range that the loss can never leave, on any example.",
        ),
    ] = None,
    second_moment: Annotated[
        float | None,
        Option(
            help="In place of a range, declare a bound on the mean square of a non-negative "
            "loss, over new examples."
        ),
    ] = None,
    zero_one: Annotated[
        bool,
        Option(
            "--zero-one",
            help="In place of a range, declare that a deterministic model's loss is always 0 or 1.",
        ),
    ] = False,
    code_bits: Annotated[
        int | None,
        Option(
            help="The length in bits of the file that a deterministic model was decoded from. "
            "With this, the model may have been trained on these examples."
        ),
    ] = None,
    delta: Annotated[float, Option(help="The probability that each bound fails.")] = 0.05,
    priors_tried: Annotated[
        int,
        Option(
            help="How many priors, or deterministic models, you compared by their bounds. It "
            "divides delta, so 10 turns 0.05 into 0.005."
        ),
    ] = 1,
    methods: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="The bounds to compute: all, or a list such as catoni,theorem-5. Default: the "
            "main bounds that suit the loss.",
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Certify losses that another framework measured.

    It needs a file of losses, and one of --loss-range, --second-moment and --zero-one. For a
    stochastic network, give --kl too; its prior must never have seen these examples. A
    deterministic model must never have seen them, unless you give --code-bits.

    The bounds are conditional on what you give. To check them later with verify, save them with
    --json.
    """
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
