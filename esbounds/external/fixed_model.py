"""The hold-out claim on a deterministic model's losses."""

import numpy as np

from esbounds.bounds.means import best_bet
from esbounds.claims.fixed_model import Bet, Errors, FixedModelClaim, Moment
from esbounds.errors import InputError
from esbounds.external.sample import KEEP_THE_ROW, Sample


def counted_claim(sample: Sample, tried: int) -> FixedModelClaim:
    """For a loss that was declared to be 0 or 1. The sample alone cannot show that."""
    if (other := (sample.loss != 0) & (sample.loss != 1)).any():
        at = int(other.argmax())
        raise InputError(
            f"{sample.place(at)}: the loss {float(sample.loss[at])!r} is neither 0 nor 1; declare "
            f"a loss_range (--loss-range) instead. {KEEP_THE_ROW}"
        )
    return FixedModelClaim(
        _count(sample), Errors(priors_tried=tried, errors=int(sample.loss.sum()))
    )


def ranged_claim(
    sample: Sample, tried: int, low: float, high: float, delta: float
) -> FixedModelClaim:
    values = (sample.loss - low) / (high - low)
    mean_log, stake = best_bet(values, delta / tried)
    bet = Bet(
        priors_tried=tried,
        loss_range=[low, high],
        mean=float(values.mean()),
        stake=stake,
        mean_log=mean_log,
    )
    return FixedModelClaim(_count(sample), bet)


def moment_claim(sample: Sample, tried: int, declared: float, measured: float) -> FixedModelClaim:
    """For an unbounded loss, given its declared second moment and the sample's own."""
    moment = Moment(
        priors_tried=tried,
        second_moment=declared,
        sample_second_moment=measured,
        mean=float(sample.loss.mean()),
    )
    return FixedModelClaim(_count(sample), moment)


def _count(sample: Sample) -> int:
    """The number of examples. One that is counted twice is not two independent ones."""
    codes = sample.example.codes
    if (counts := np.bincount(codes)).max() > 1:
        at = int(np.flatnonzero(codes == counts.argmax())[1])
        raise InputError(
            f"{sample.place(at)}: example {sample.example.name(codes[at])} appears a second time; "
            "a deterministic model has one loss for each. Remove padding and copied rows, or for "
            "a stochastic model give kl (--kl) and draw"
        )
    return len(codes)
