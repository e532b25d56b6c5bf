"""Claims on a prior or its mean, by a test on the examples that it never saw."""

import math
from collections.abc import Mapping

from esbounds.bounds import means
from esbounds.bounds.method import Deltas
from esbounds.claims.certificate import Certificate, required
from esbounds.claims.claim import UNKNOWN, Result
from esbounds.claims.networks import SampledClaim
from esbounds.claims.sampled_loss import SampledLoss
from esbounds.errors import InputError
from esbounds.loss_names import BINARY

_IN_BLOCKS = {"monte-carlo-mean": 0.5, "hold-out": 0.5}


class HoldOutClaim(SampledClaim):
    """Each example's mean loss over its own draws is an i.i.d. trial, with no Monte-Carlo event.

    Only draws in blocks have one. The clip comes from the prior alone, so its grid is free.
    """

    method = ("hold-out", None)

    @classmethod
    def parse(cls, certificate: Certificate) -> "HoldOutClaim | None":
        if certificate.predictor not in ("prior", "prior-mean"):
            return None
        sample = SampledLoss.of(certificate)
        if (certificate.method, certificate.form) != cls.method or not cls.covers(sample):
            raise InputError(UNKNOWN)
        return cls(sample)

    @staticmethod
    def covers(sample: SampledLoss) -> bool:
        if sample.measurement.predictor == "prior-mean":
            is_counted = sample.measurement.loss in BINARY and sample.kind == "bounded"
            return is_counted or bool(sample.limit and sample.inputs.hold_out)
        return sample.kind in ("bounded", "enveloped")

    @property
    def shares(self) -> Mapping[str, float]:
        return _IN_BLOCKS if self.sample.inputs.block_size else super().shares

    def evaluate(self, deltas: Deltas) -> Result:
        sample, inputs, delta = self.sample, self.sample.inputs, deltas["hold-out"]
        n, risk = sample.measurement.n, sample.measurement.empirical
        if self._rule == "clopper-pearson":
            return Result(risk, means.clopper_pearson(round(risk * n), n, delta))
        if self._rule == "betting":
            bound = means.constant_bet(*self._bet, n, delta)
        else:
            risk *= 1 + sample.margin.sum_error
            if inputs.block_size:
                sampling = deltas["monte-carlo-mean"]
                risk = sample.clip * sample.margin.bound(sample.moments["mean"], sampling, "upper")
            bound = means.hoeffding_kl(min(1.0, risk / sample.clip), n, delta)
        return Result(risk, sample.clip * bound + sample.tails[0])

    def check(self) -> None:
        super().check()
        measured, inputs = self.sample.measurement, self.sample.inputs
        if inputs.hold_out and (inputs.block_size or inputs.sum_error):
            raise InputError(f"{inputs.hold_out} needs each example's own losses")
        if self._rule == "clopper-pearson":
            draws = measured.n if measured.predictor == "prior" else None
            if measured.loss not in BINARY or measured.draws != draws:
                raise InputError("clopper-pearson needs one outcome of 0 or 1 for each example")
        elif self._rule == "betting":
            check_bet(*self._bet, measured.empirical / self.sample.clip)

    @property
    def _rule(self) -> str:
        is_fixed = self.sample.measurement.predictor == "prior-mean"
        return self.sample.inputs.hold_out or ("clopper-pearson" if is_fixed else "kl")

    @property
    def _bet(self) -> tuple[float, float]:
        inputs = self.sample.inputs
        return required(inputs.mean_log, "inputs.mean_log"), required(inputs.stake, "inputs.stake")


def check_bet(mean_log: float, stake: float, mean: float) -> None:
    # −ln(1 − ηv) is convex: its mean is above its value at the mean, and under its chord.
    least, most = -math.log1p(-stake * mean), -math.log1p(-stake) * mean
    if not least * (1 - 1e-9) <= mean_log <= most * (1 + 1e-9):
        raise InputError("mean_log is not that of any losses with this mean")
