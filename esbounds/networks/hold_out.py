"""The claims on a learnt prior and on its mean, which are simply tested."""

import numpy as np

from esbounds.bounds.means import best_bet
from esbounds.claims.hold_out import HoldOutClaim
from esbounds.claims.sampled_loss import SampledLoss
from esbounds.loss_names import BINARY
from esbounds.measure.moments import Moments, values_of
from esbounds.networks.certified_losses import CertifiedLoss
from esbounds.networks.measurement import Measurer, Predictor
from esbounds.noise import Purpose
from esbounds.runs.arrays import flatten, hash_arrays
from esbounds.runs.networks import weights_hash

_MOST_DRAWS_EACH = 4  # their mean has a quarter of the weights' share of the variance


def hold_out_claims(measurer: Measurer) -> list[HoldOutClaim]:
    mean = Predictor("prior-mean", weights_hash(measurer.prior.mean))
    fixed = measurer.fixed_losses(measurer.prior.mean)
    samples = [*_of_the_prior(measurer), *(_tested(measurer, mean, *found) for found in fixed)]
    return [HoldOutClaim(sample) for sample in samples]


def _of_the_prior(measurer: Measurer) -> list[SampledLoss]:
    prior, settings, n = measurer.prior, measurer.config.certify, len(measurer.examples)
    predictor = Predictor("prior", hash_arrays(flatten(prior)))
    wanted, in_blocks = measurer.plain_losses(prior, 0.0), measurer.block_size > 1
    if in_blocks or settings.hold_out != "betting" or not wanted:
        drawn = measurer.draws(prior, Purpose.HOLD_OUT, settings.draws if in_blocks else n)
        return [measured.sample for measured in measurer.measure(predictor, drawn, wanted)]
    drawn = measurer.draws(prior, Purpose.HOLD_OUT, min(settings.draws, _MOST_DRAWS_EACH * n))
    found = zip(wanted, values_of(drawn, [loss.quantity for loss in wanted]), strict=True)
    return [_tested(measurer, predictor, loss, values) for loss, values in found]


def _tested(
    measurer: Measurer, predictor: Predictor, loss: CertifiedLoss, values: np.ndarray
) -> SampledLoss:
    """From examples × draws: the errors in the first draws, or the best bet on the means."""
    if loss.name in BINARY:
        return measurer.sample(
            predictor, loss, Moments.of(values[:, 0]), hold_out="clopper-pearson"
        )
    config, each = measurer.config, np.minimum(values.mean(axis=1) / loss.quantity.clip, 1)
    mean_log, stake = best_bet(each, config.certify.delta / config.prior.priors_tried)
    bet = {"hold_out": "betting", "stake": stake, "mean_log": mean_log}
    return measurer.sample(predictor, loss, Moments.of(values), **bet)
