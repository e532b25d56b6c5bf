"""`certify_losses`: from losses that were measured elsewhere to conditional certificates."""

import os
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from esbounds.bounds.checked import arguments as check
from esbounds.bounds.clips import declared_clip
from esbounds.bounds.method import Method
from esbounds.bounds.methods import METHODS
from esbounds.bounds.refutation import refutes_mean
from esbounds.claims.assumptions import refuted_moment
from esbounds.claims.blocks import BlockClaim, BlockInputs, kind_of, monte_carlo_rule
from esbounds.claims.claim import Claim, issue
from esbounds.claims.monte_carlo import Moments, further_statistics
from esbounds.claims.own_bound import split_methods
from esbounds.claims.results import LossCertification, LossSummary
from esbounds.config.tables import CertifyConfig
from esbounds.errors import InputError
from esbounds.external.blocks import blocks_of
from esbounds.external.fixed_model import counted_claim, moment_claim, ranged_claim
from esbounds.external.sample import KEEP_THE_ROW, Sample, sample_from
from esbounds.files import public_name
from esbounds.targets import TargetRange

_LARGEST_LOSS = 1e100  # the sum of the squares must stay finite


def certify_losses(
    losses: ArrayLike | str | os.PathLike[str],
    *,
    kl: float | None = None,
    draw: ArrayLike | None = None,
    example: ArrayLike | None = None,
    loss_range: tuple[float, float] | None = None,
    second_moment: float | None = None,
    zero_one: bool = False,
    delta: float = 0.05,
    priors_tried: int = 1,
    methods: str | Method | Sequence[str | Method] | None = None,
) -> LossCertification:
    """Bound a predictor's risk from per-example losses that any framework measured.

    Losses that share a weight draw count as one value. Every draw must serve equally many
    examples, and every example must appear equally often. Each certificate holds with probability
    1 − δ on its own, and is `conditional`: the KL, the labels and the loss's limit are declared.

    With no `kl` and no `draw`, the model is deterministic and has one loss for each example. It
    gets a hold-out bound, so it must never have seen these examples.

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
        delta: the probability of failure that each certificate is allowed.
        priors_tried: how many priors, or deterministic models, were compared by their certificates.
        methods: the names of the methods to show, or "all", and any `Method` of your own.

    >>> errors = np.random.default_rng(0).random((2000, 500)) < 0.1  # examples × draws
    >>> found = certify_losses(errors, draw=np.arange(500), kl=5.0, loss_range=(0, 1))
    >>> c = found["stochastic/custom/pac-bayes-kl"]
    >>> c.draws, round(c.bound, 2), c.status
    (500, 0.17, 'conditional')
    >>> round(certify_losses(np.arange(1000) < 30, zero_one=True)[0].bound, 4)
    0.0405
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
    kl = None if kl is None else check.non_negative("kl", kl)
    delta = check.divisible_delta(delta)
    priors_tried = check.whole("priors_tried", priors_tried, 1)
    if second_moment is None:
        low, high = TargetRange.checked(loss_range, "loss_range")
    else:
        second_moment = check.magnitude("second_moment", second_moment)
        low, high = 0.0, _LARGEST_LOSS
    chosen = [] if kl is None else _chosen(methods, second_moment)
    sample = sample_from(losses, example, draw, has_draws=kl is not None)
    _check_within(sample, low, high, is_range=second_moment is None)
    claims: Sequence[Claim]
    if kl is not None:
        claims = _block_claims(sample, chosen, kl, (low, high), second_moment, priors_tried)
    elif methods not in (None, "all", "hold-out", ["hold-out"], ("hold-out",)):
        raise InputError(f"with no kl, the only method is hold-out, and not {methods!r}")
    elif zero_one:
        claims = [counted_claim(sample, priors_tried)]
    elif second_moment is None:
        claims = [ranged_claim(sample, priors_tried, low, high, delta)]
    else:
        measured = _second_moment(sample.loss, second_moment, len(sample.loss))
        claims = [moment_claim(sample, priors_tried, second_moment, measured)]
    return LossCertification(
        version=metadata.version("esbounds"),
        losses=LossSummary(source=public_name(sample.source), count=len(sample.loss)),
        certificates=[issue(claim, delta) for claim in claims],
    )


def _block_claims(
    sample: Sample,
    methods: list[Method],
    kl: float,
    ends: tuple[float, float],
    second_moment: float | None,
    priors_tried: int,
) -> list[BlockClaim]:
    """Each method's claim on a stochastic predictor."""
    blocks, (low, high) = blocks_of(sample), ends
    n, draws = len(sample.example.names), len(blocks)
    limit: dict[str, Any]
    if second_moment is None:
        values, limit = (blocks - low) / (high - low), {"loss_range": [low, high]}
    else:
        with np.errstate(over="ignore"):  # an absurd KL is refused below
            clip = declared_clip(second_moment, kl=kl, n=n, draws=draws)
        values = np.minimum(blocks, clip)
        own = _second_moment(blocks, second_moment, n, kl=kl, draws=draws)
        limit = {"clipped_at": clip, "sample_second_moment": own}
    unit = values / limit.get("clipped_at", 1.0)
    inputs = BlockInputs(
        second_moment=second_moment,
        priors_tried=priors_tried,
        block_size=blocks.shape[1],
        block_losses=_moments(values.mean(axis=1)),
        block_squares=_moments(np.square(values).mean(axis=1)),
        monte_carlo=monte_carlo_rule(draws),
        **limit,
    )

    def claim(method: Method) -> BlockClaim:
        further = further_statistics(method).items()
        statistics = {name: _moments(function(unit).mean(axis=1)) for name, function in further}
        takes_fourth = "fourth" in method.statistics.keys() - statistics.keys()
        fourths = _moments((unit**4).mean(axis=1)) if takes_fourth else None
        own = inputs.model_copy(update={"statistics": statistics or None, "block_fourths": fourths})
        return BlockClaim(method, n, kl, draws, own)

    return [claim(method) for method in methods]


def _chosen(methods: Any, second_moment: float | None) -> list[Method]:
    (names, own), kind = split_methods(methods), kind_of(second_moment)
    if unfit := [method.name for method in own if kind not in method.losses]:
        raise InputError(f"this loss is {kind}, and that is not among the losses of {unfit[0]}")
    known = [method for method in METHODS if kind in method.losses]
    if names is None:
        return [m for m in known if second_moment or m.name in CertifyConfig().methods]
    listed = [name.strip() for name in names.split(",")] if isinstance(names, str) else list(names)
    choices = [*dict.fromkeys(method.name for method in known), "all"]
    if not (listed or own) or any(name not in choices for name in listed):
        given = "a second moment" if second_moment else "a range"
        raise InputError(f"with {given}, methods must be among {', '.join(choices)}, not {names!r}")
    return [*(method for method in known if method.name in listed or "all" in listed), *own]


def _check_within(sample: Sample, low: float, high: float, *, is_range: bool) -> None:
    within = (low <= sample.loss) & (sample.loss <= high)
    if within.all():
        return
    at = int(within.argmin())
    loss = float(sample.loss[at])
    if is_range and np.isfinite(loss):
        problem = f"is outside the declared range {[low, high]}; declare one that no loss can leave"
    elif np.isfinite(loss) and loss < 0:
        problem = "is negative, which a second moment does not cover; certify max(loss, 0)"
    else:
        problem = "is not a usable number; correct the evaluation and run it again"
    raise InputError(f"{sample.place(at)}: the loss {loss!r} {problem}. {KEEP_THE_ROW}")


def _second_moment(losses: np.ndarray, declared: float, n: int, **sampling: Any) -> float:
    """The sample's own. Refuses a declared one that the losses refute."""
    squares = np.square(losses)
    if refutes_mean(squares, declared, n, **sampling):
        raise refuted_moment(declared, squares.mean())
    return float(squares.mean())


def _moments(values: np.ndarray) -> Moments:
    return Moments(mean=float(values.mean()), mean_square=float(np.square(values).mean()))
