"""`certify_losses`: from losses that were measured elsewhere to conditional certificates."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from esbounds.bounds.checked import arguments as check
from esbounds.bounds.method import Method
from esbounds.bounds.refutation import refutes_mean
from esbounds.certificates.assumptions import refuted_moment
from esbounds.certificates.claim import Claim, issue
from esbounds.certificates.hold_out import HoldOutClaim
from esbounds.certificates.loss import CUSTOM, ZERO_ONE, Loss, declared_loss
from esbounds.certificates.measured import Predictor
from esbounds.certificates.posterior import chosen_methods, posterior_claims
from esbounds.certificates.provenance import Provenance
from esbounds.certificates.results import Certification, LossSummary
from esbounds.certificates.tally import LARGEST_LOSS, Tally, held_out
from esbounds.common.files import public_name
from esbounds.errors import InputError
from esbounds.workflows.external.sample import (
    KEEP_THE_ROW,
    Sample,
    blocks_of,
    one_for_each,
    sample_from,
)


def certify_losses(
    losses: ArrayLike | str | os.PathLike[str],
    *,
    kl: float | None = None,
    draw: ArrayLike | None = None,
    example: ArrayLike | None = None,
    loss_range: tuple[float, float] | None = None,
    second_moment: float | None = None,
    zero_one: bool = False,
    code_bits: int | None = None,
    delta: float = 0.05,
    priors_tried: int = 1,
    methods: str | Method | Sequence[str | Method] | None = None,
) -> Certification:
    """Bound a predictor's risk from per-example losses that any framework measured.

    Losses that share a weight draw count as one value. Every draw must serve equally many
    examples, and every example must appear equally often. Each certificate holds with probability
    1 − δ on its own, and is `conditional`: the KL, the labels and the loss's limit are declared.

    With no `kl` and no `draw`, the model is deterministic and has one loss for each example. It
    gets a hold-out bound, so it must never have seen these examples. With `code_bits` it
    gets Occam's bound instead, and may have been trained on all of them.

    Args:
        losses: a vector, a matrix with a row for each example, or the path of an `.npz`, CSV or
            Parquet file that holds `loss`, `example` and `draw`.
        kl: KL(Q‖P) in nats, summed over all weights, for a prior that never saw these examples.
        draw: which weight draw produced each loss, as whole numbers or text. For a matrix whose
            every column shares one draw, one label for each column will do.
        example: for a vector, which example each loss is of.
        loss_range: the (low, high) that no loss can leave.
        second_moment: instead, for a loss that is never negative, a bound on the mean of its
            square over new examples and the posterior's weights.
        zero_one: instead, for a deterministic model, that the loss can only be 0 or 1.
        code_bits: for a deterministic model, the length in bits of the file that it was decoded
            from. That file holds every number that was fitted on these examples.
        delta: the probability of failure that each certificate is allowed.
        priors_tried: how many priors, or deterministic models, were compared by their certificates.
        methods: the names of the methods to compute, or "all", and any `Method` of your own.

    >>> errors = np.random.default_rng(0).random((2000, 500)) < 0.1  # examples × draws
    >>> found = certify_losses(errors, draw=np.arange(500), kl=5.0, loss_range=(0, 1))
    >>> c = found["stochastic/custom/pac-bayes-kl"]
    >>> c.draws, round(c.bound, 2), c.status
    (500, 0.15, 'conditional')
    >>> round(certify_losses(np.arange(1000) < 30, zero_one=True)[0].bound, 4)
    0.0405
    >>> round(certify_losses(np.arange(50_000) < 19_900, zero_one=True, code_bits=4814)[0].bound, 2)
    0.58
    """
    if zero_one:
        if any(given is not None for given in (kl, loss_range, second_moment)):
            raise InputError(
                "zero_one (--zero-one) is for a deterministic model, in place of a range or a "
                "moment. With a kl, declare loss_range (--loss-range 0 1)"
            )
        loss_range = 0, 1
    if (loss_range is None) == (second_moment is None):
        raise InputError(
            "declare one of loss_range (--loss-range LOW HIGH), which no loss can leave, and "
            "second_moment (--second-moment M), a bound on the loss's mean square over new examples"
            + ". Or zero_one (--zero-one), for a deterministic model's errors"
            * (kl is None)
        )
    if code_bits is not None and kl is not None:
        raise InputError("code_bits (--code-bits) is for a deterministic model, in place of a kl")
    kl = None if kl is None else check.non_negative("kl", kl)
    delta = check.divisible_delta(delta)
    provenance = Provenance(
        priors_tried=check.whole("priors_tried", priors_tried, 1),
        prior_declared="outside-model" if kl is None else "outside",
        code_bits=None if code_bits is None else check.whole("code_bits", code_bits, 1),
    )
    loss = declared_loss(CUSTOM, loss_range=loss_range, second_moment=second_moment)
    loss = loss.but(name=ZERO_ONE, binary=True) if zero_one else loss
    only = "hold-out" if code_bits is None else "occam"
    if kl is None and methods not in (None, "all", only, [only], (only,)):
        raise InputError(f"with no kl, the only method is {only}, and not {methods!r}")
    chosen = [] if kl is None else chosen_methods(loss, methods)
    sample = sample_from(losses, example, draw, has_draws=kl is not None)
    _check_values(sample, loss)

    n = len(sample.example.names)
    claims: Sequence[Claim]
    if kl is None:
        values, predictor = one_for_each(sample), Predictor("deterministic", "", n, kl, provenance)
        _check_second_moment(values, loss, n, provenance.code_nats)
        claims = [HoldOutClaim(held_out(predictor, loss, values, delta, is_drawn=False))]
    else:
        blocks, predictor = blocks_of(sample), Predictor("stochastic", "", n, kl, provenance)
        _check_second_moment(blocks, loss, n, kl, len(blocks))
        tally = Tally(loss.clipped_for(kl=kl, n=n, draws=len(blocks)), chosen, blocks.shape[1])
        tally.add(blocks)
        claims = posterior_claims(tally.measured(predictor), chosen)
    return Certification(
        losses=LossSummary(source=public_name(sample.source), count=len(sample.loss)),
        certificates=[issue(claim, delta) for claim in claims],
    )


def _check_values(sample: Sample, declared: Loss) -> None:
    low, high = declared.loss_range or (0.0, LARGEST_LOSS)
    within, is_range = (low <= sample.loss) & (sample.loss <= high), bool(declared.loss_range)
    if declared.binary and within.all():
        within = (sample.loss == 0) | (sample.loss == 1)
    if within.all():
        return
    at = int(within.argmin())
    loss = float(sample.loss[at])
    if declared.binary and low < loss < high:
        problem = "is neither 0 nor 1; declare a loss_range (--loss-range) instead"
    elif is_range and np.isfinite(loss):
        problem = f"is outside the declared range {[low, high]}; declare one that no loss can leave"
    elif np.isfinite(loss) and loss < 0:
        problem = "is negative, which a second moment does not cover; certify max(loss, 0)"
    else:
        problem = "is not a usable number; correct the evaluation and run it again"
    raise InputError(f"{sample.place(at)}: the loss {loss!r} {problem}. {KEEP_THE_ROW}")


def _check_second_moment(
    losses: np.ndarray, loss: Loss, n: int, kl: float = 0.0, draws: int | None = None
) -> None:
    """Refuses a declared one that the losses refute. They show more than their moments do."""
    most, squares = loss.second_moment, np.square(losses)
    if most and refutes_mean(squares, most, n, kl=kl, draws=draws):
        raise refuted_moment(most, squares.mean())
