"""Claims on a network's sampled losses, and the PAC-Bayes ones on its posterior."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from esbounds.bounds import classical, derandomized
from esbounds.bounds.method import MEAN, Deltas, Form, Method
from esbounds.bounds.methods import METHODS, BestOf, as_candidate, best_of, method_named
from esbounds.bounds.numerics import Side
from esbounds.bounds.refutation import moments_refute_mean
from esbounds.claims.assumptions import Assumption, refuted_moment
from esbounds.claims.certificate import Certificate, required
from esbounds.claims.claim import UNKNOWN, Claim, Measurement, Result
from esbounds.claims.monte_carlo import Moments, SampledBound
from esbounds.claims.own_bound import RecordedBound, name_of
from esbounds.claims.refutation import check_choices, check_envelope, check_moments, loss_conflict
from esbounds.claims.results import Certification
from esbounds.claims.sampled_loss import OF_THE_POSTERIOR, SampledLoss, measured_as
from esbounds.errors import InputError
from esbounds.loss_names import BINARY, ZERO_ONE

_OF_THE_METHOD = {"lambda_grid", "best_of", "statistics", "own_method"}


def _majority_vote(mean: float, kl: float, n: int, delta: float) -> float:
    return derandomized.majority_vote(classical.pac_bayes_kl(mean, kl, n, delta))


MAJORITY_VOTE = Method("majority-vote", MEAN, method_named("pac-bayes-kl").shares, _majority_vote)


@dataclass(frozen=True)
class SampledClaim(Claim):
    """What the claims on one sampled loss have in common."""

    listings = (Certification,)

    sample: SampledLoss

    @property
    def measurement(self) -> Measurement:
        return self.sample.measurement

    @property
    def inputs(self) -> dict[str, Any]:
        return self.sample.inputs.model_dump(exclude=_OF_THE_METHOD, exclude_none=True)

    @property
    def assumptions(self) -> list[Assumption]:
        return self.sample.assumptions

    @property
    def priors(self) -> int:
        return self.sample.inputs.choices

    @property
    def chance(self) -> float:
        return self.sample.chance

    @property
    def ceiling(self) -> float:
        return self.sample.ceiling

    def check(self) -> None:
        check_moments(self.sample)
        check_choices(self.sample)
        check_envelope(self.sample)

    def check_declarations(self) -> None:
        own, measured = self.sample.inputs, self.measurement
        sizes = measured.n, measured.kl or 0.0, measured.draws
        most = own.second_moment
        if most and moments_refute_mean(own.mean_square, own.mean_fourth, most, *sizes):
            raise refuted_moment(most, own.sample_second_moment)

    def facts(self, certificate: Certificate) -> dict[str, object]:
        measured, inputs = self.sample.measurement, self.sample.inputs
        who = measured_as(measured.predictor)
        # A declared moment has a clip of its own, and so its own measurements.
        whose = measured.predictor if self.sample.limit else who
        # Clopper-Pearson counts only each example's first draw.
        draws = f"{who}'s draws" + ", counted" * (inputs.hold_out == "clopper-pearson")
        loss = f"{whose}'s {measured.loss}" + ", declared" * (inputs.second_moment is not None)
        shared = certificate.inputs.keys() - {"statistics", "own_method"}
        return {
            **super().facts(certificate),
            **inputs.prior_facts(uses_kl=who == "stochastic"),
            "n": measured.n,
            f"{who}'s weights_hash": measured.weights_hash,
            f"{who}'s kl": measured.kl,
            **({draws: (measured.draws, inputs.block_size)} if measured.draws else {}),
            **{f"{key} of {loss}": certificate.inputs[key] for key in sorted(shared)},
            loss: measured.empirical,
        }

    @classmethod
    def contradiction(cls, listing: Any, claims: Sequence[Claim]) -> str | None:
        samples = (c.sample for c in claims if isinstance(c, SampledClaim) and c.measurement.draws)
        once = {(s.measurement.predictor, s.measurement.loss, s.kind): s for s in samples}
        return loss_conflict(once.values())


@dataclass(frozen=True)
class PosteriorClaim(SampledClaim):
    """A method's bound on the risk of the stochastic network, or of a predictor made from it."""

    theorem: Method
    end: Side | None = None  # of an interval
    statistics: Mapping[str, Moments] = field(default_factory=dict)  # beyond the two moments

    @classmethod
    def parse(cls, certificate: Certificate) -> "PosteriorClaim | None":
        if certificate.predictor not in OF_THE_POSTERIOR:
            return None
        sample = SampledLoss.of(certificate)
        inputs, statistics = sample.inputs, sample.inputs.statistics or {}
        known = methods_for(sample, inputs.best_of or ())
        if inputs.own_method and certificate.predictor != "majority-vote":
            known = [RecordedBound.of(certificate.method, statistics, inputs.own_method)]
        ends: list[Side | None] = [None, "lower", "upper"]
        claims = [
            cls(sample, theorem, end, statistics)
            for theorem in known
            for end in (ends if theorem.two_sided else ends[:1])
            if sample.kind in theorem.losses
        ]
        same = [
            claim
            for claim in claims
            if claim.method == (certificate.method, certificate.form)
            and claim.inputs.get("best_of") == inputs.best_of
        ]
        if not same:
            raise InputError(UNKNOWN)
        return min(same, key=lambda claim: claim.id != certificate.id)

    @property
    def method(self) -> tuple[str, Form | None]:
        return name_of(self.theorem), self.theorem.form

    @property
    def side(self) -> Side:
        return self.end or "upper"

    @property
    def id(self) -> str:
        return super().id + (f"/interval-{self.end}" if self.end else "")

    @property
    def inputs(self) -> dict[str, Any]:
        inputs = super().inputs | self._bound.inputs
        if self.theorem.takes("lambdas"):
            inputs["lambda_grid"] = required(self.sample.inputs.lambda_grid, "inputs.lambda_grid")
        if isinstance(self.theorem, BestOf):
            inputs["best_of"] = [as_candidate(member) for member in self.theorem.members]
        return inputs

    @property
    def assumptions(self) -> list[Assumption]:
        return [*self.sample.assumptions, *self._bound.assumptions]

    @property
    def shares(self) -> dict[str, float]:
        return self._bound.shares

    def evaluate(self, deltas: Deltas) -> Result:
        return self._bound.evaluate(deltas)

    def check(self) -> None:
        super().check()
        self._bound.check()

    def facts(self, certificate: Certificate) -> dict[str, object]:
        interval = f"the delta of {super().id}'s interval"
        ledger = {interval: (certificate.delta, certificate.delta_spent)} if self.end else {}
        return super().facts(certificate) | ledger

    @property
    def _bound(self) -> SampledBound:
        sample, measured = self.sample, self.sample.measurement
        return SampledBound(
            self.theorem,
            sample.terms,
            measured.empirical,
            sample.moments,
            self.statistics,
            sample.margin,
            is_binary=measured.loss in BINARY,
            end=self.end,
            monte_carlo_share=sample.inputs.monte_carlo_share,
        )


def methods_for(sample: SampledLoss, candidates: Collection[str]) -> list[Method]:
    """The built-in methods that apply to it, and then the best of the `candidates` among those."""
    if sample.measurement.predictor == "majority-vote":
        return [MAJORITY_VOTE] if sample.measurement.loss == ZERO_ONE else []
    known = [method for method in METHODS if sample.kind in method.losses]
    usable = {as_candidate(method) for method in known if not method.is_estimate}
    members = [method_named(name) for name in dict.fromkeys(candidates) if name in usable]
    if sample.limit or sample.inputs.tolerance:  # the older forms would add only looser lines
        known = [method for method in known if method.form in (None, "sharp")]
    return [*known, best_of(members)] if members else known
