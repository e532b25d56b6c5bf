"""The hold-out claim: a predictor that never saw the examples is simply tested on them."""

import math
from collections.abc import Mapping

from esbounds.bounds import means
from esbounds.bounds.method import Deltas
from esbounds.certificates.certificate import Certificate, required
from esbounds.certificates.claim import UNKNOWN, Result
from esbounds.certificates.measured import Measured
from esbounds.certificates.sampled import SampledClaim
from esbounds.errors import InputError

_PREDICTORS = ("prior", "prior-mean", "deterministic")
_IN_BLOCKS = {"monte-carlo-mean": 0.5, "hold-out": 0.5}


class HoldOutClaim(SampledClaim):
    """Each example's mean loss over its own draws is an i.i.d. trial, so there is no KL to pay.

    Only draws in blocks need a Monte-Carlo event. The clip comes from the prior alone, so its grid
    is free. Occam's bound is the same test of every model with a code of B bits, each at δ·2^−B.
    """

    @property
    def method(self) -> tuple[str, None]:
        return "occam" if self.measured.predictor.provenance.code_bits else "hold-out", None

    @classmethod
    def parse(cls, certificate: Certificate) -> "HoldOutClaim | None":
        if certificate.predictor not in _PREDICTORS:
            return None
        claim = cls(Measured.of(certificate))
        if (certificate.method, certificate.form) != claim.method:
            raise InputError(UNKNOWN)
        return claim

    @property
    def shares(self) -> Mapping[str, float]:
        return _IN_BLOCKS if self.measured.summary.block_size else super().shares

    def evaluate(self, deltas: Deltas) -> Result:
        measured, delta = self.measured, deltas[self.method[0]]
        nats = measured.predictor.provenance.code_nats
        n, loss, risk, own = measured.predictor.n, measured.loss, measured.mean, measured.summary
        if own.hold_out == "clopper-pearson":
            return Result(risk, means.clopper_pearson(min(round(risk * n), n), n, delta))
        if own.hold_out == "second-moment":
            moment = required(loss.second_moment, "inputs.second_moment")
            return Result(risk, means.non_negative(risk, moment, n, delta, nats))
        if own.hold_out == "betting":
            bound = means.constant_bet(*self._bet, n, delta, nats)
        else:
            risk *= 1 + measured.margin.sum_error
            if own.block_size:
                sampling = deltas["monte-carlo-mean"]
                risk = loss.top * measured.margin.bound(measured.moments["mean"], sampling, "upper")
            bound = means.hoeffding_kl(min(1.0, risk / loss.top), n, delta)
        return Result(risk, loss.top * bound + loss.tails[0])

    def check(self) -> None:
        super().check()
        predictor, loss, mean, draws, own, _ = self.measured
        is_drawn = predictor.name == "prior"
        if bool(draws) != is_drawn and own.monte_carlo != "quadrature":
            raise InputError("a prior's weights are drawn, and no fixed model's are")
        if (own.hold_out == "second-moment") != bool(loss.second_moment) or (
            loss.clip and (loss.second_moment or not is_drawn)
        ):
            raise InputError(UNKNOWN)
        if predictor.provenance.code_bits and not (
            own.hold_out and predictor.name == "deterministic"
        ):
            raise InputError(UNKNOWN)
        if predictor.kl is not None:
            raise InputError("a hold-out has no kl")
        if own.hold_out and (own.block_size or own.sum_error):
            raise InputError(f"{own.hold_out} needs each example's own losses")
        is_counted = loss.binary and predictor.provenance.allows_binomial
        if own.hold_out == "clopper-pearson" and not (is_counted and draws in (None, predictor.n)):
            raise InputError("clopper-pearson needs one outcome of 0 or 1 for each example")
        if own.hold_out == "betting":
            _check_bet(*self._bet, mean / loss.top)
        elif (own.stake, own.mean_log) != (None, None):
            raise InputError("only a betting hold-out has a stake and a mean_log")

    @property
    def _bet(self) -> tuple[float, float]:
        own = self.measured.summary
        return required(own.mean_log, "inputs.mean_log"), required(own.stake, "inputs.stake")


def _check_bet(mean_log: float, stake: float, mean: float) -> None:
    # −ln(1 − ηv) is convex: its mean is above its value at the mean, and under its chord.
    least, most = -math.log1p(-stake * mean), -math.log1p(-stake) * mean
    if not least * (1 - 1e-9) <= mean_log <= most * (1 + 1e-9):
        raise InputError("mean_log is not that of any losses with this mean")
