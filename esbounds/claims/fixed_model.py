"""Claims on a deterministic model, from its losses on examples that it never saw."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from esbounds.bounds import means
from esbounds.bounds.method import Deltas
from esbounds.bounds.refutation import moments_refute_mean
from esbounds.claims.assumptions import (
    Assumption,
    declared,
    fixed_among,
    independent_examples,
    refuted_moment,
)
from esbounds.claims.certificate import (
    Certificate,
    Count,
    Inputs,
    NonNegative,
    Positive,
    Probability,
    Share,
)
from esbounds.claims.claim import Claim, Measurement, Result
from esbounds.claims.hold_out import check_bet
from esbounds.claims.results import LossCertification
from esbounds.claims.units import Units
from esbounds.documents import parse_record
from esbounds.errors import InputError
from esbounds.loss_names import ZERO_ONE

PREDICTOR = "deterministic"


class Errors(Inputs):
    """A loss that is declared to be 0 or 1."""

    hold_out: Literal["clopper-pearson"] = "clopper-pearson"
    priors_tried: Count
    errors: Annotated[int, Field(ge=0)]


class Bet(Inputs):
    """A loss in a declared range, scaled to [0, 1]."""

    hold_out: Literal["betting"] = "betting"
    priors_tried: Count
    loss_range: Annotated[list[float], Field(min_length=2, max_length=2)]
    mean: Share
    stake: Probability
    mean_log: NonNegative  # of −ln(1 − stake·loss)


class Moment(Inputs):
    """A loss that is never negative, with a declared second moment."""

    hold_out: Literal["second-moment"] = "second-moment"
    priors_tried: Count
    second_moment: Positive
    sample_second_moment: NonNegative  # no bound reads it
    mean: NonNegative


_RULES: dict[str, type[Errors | Bet | Moment]] = {
    "clopper-pearson": Errors,
    "betting": Bet,
    "second-moment": Moment,
}


@dataclass(frozen=True)
class FixedModelClaim(Claim):
    """The examples' losses are i.i.d., so their mean needs no KL and no Monte-Carlo event."""

    listings = (LossCertification,)
    method = ("hold-out", None)

    n: int
    losses: Errors | Bet | Moment

    @classmethod
    def parse(cls, certificate: Certificate) -> "FixedModelClaim | None":
        if certificate.predictor != PREDICTOR:
            return None
        if not (rule := _RULES.get(str(certificate.inputs.get("hold_out")))):
            raise InputError(f"inputs.hold_out must be one of {', '.join(_RULES)}")
        losses: Any = parse_record(rule, certificate.inputs, "inputs")
        return cls(certificate.n, losses)

    @property
    def measurement(self) -> Measurement:
        if isinstance(self.losses, Errors):
            return Measurement(PREDICTOR, "", ZERO_ONE, self.n, self.losses.errors / self.n)
        return Measurement(PREDICTOR, "", "custom", self.n, self.losses.mean)

    @property
    def inputs(self) -> dict[str, Any]:
        return self.losses.model_dump()

    @property
    def assumptions(self) -> list[Assumption]:
        match self.losses:
            case Bet(loss_range=ends):
                limit = f"lies in {ends} for every example that can occur"
            case Moment(second_moment=moment):
                limit = (
                    "is never negative, and its square has a mean of at most "
                    f"{moment!r} over new examples"
                )
            case _:
                limit = "is 0 or 1 for every example that can occur"
        return [
            independent_examples(),
            declared(
                f"the model, with every number that affects a loss, {fixed_among(self.priors)} "
                f"without these {self.n} examples. They took no part in training it, tuning it or "
                "stopping it."
            ),
            declared(
                "the number of examples was fixed beforehand, each has one loss, none was dropped, "
                "and each loss depends only on its own example."
            ),
            declared(f"the loss was fixed without these examples and {limit}."),
        ]

    @property
    def priors(self) -> int:
        return self.losses.priors_tried

    @property
    def units(self) -> Units:
        ends = self.losses.loss_range if isinstance(self.losses, Bet) else None
        return Units.declared(ends, "inputs.loss_range")

    @property
    def ceiling(self) -> float:
        return math.inf if isinstance(self.losses, Moment) else 1.0

    @property
    def chance(self) -> float:
        return math.sqrt(self.losses.second_moment) if isinstance(self.losses, Moment) else 1.0

    def evaluate(self, deltas: Deltas) -> Result:
        own, n, delta = self.losses, self.n, deltas["hold-out"]
        if isinstance(own, Errors):
            bound = means.clopper_pearson(min(own.errors, n), n, delta)
        elif isinstance(own, Bet):
            bound = means.constant_bet(own.mean_log, own.stake, n, delta)
        else:
            bound = means.non_negative(own.mean, own.second_moment, n, delta)
        return Result(self.measurement.empirical, bound)

    def check(self) -> None:
        own = self.losses
        if isinstance(own, Errors) and own.errors > self.n:
            raise InputError("there are more errors than examples")
        if isinstance(own, Bet):
            check_bet(own.mean_log, own.stake, own.mean)
        if isinstance(own, Moment) and own.mean**2 > own.sample_second_moment * (1 + 1e-9) + 1e-290:
            raise InputError("mean and sample_second_moment cannot be moments of one loss")

    def check_declarations(self) -> None:
        if isinstance(own := self.losses, Moment) and moments_refute_mean(
            own.mean, own.sample_second_moment, math.sqrt(own.second_moment), self.n
        ):
            raise refuted_moment(own.second_moment, own.sample_second_moment)

    def facts(self, certificate: Certificate) -> dict[str, object]:
        return {"inputs": self.inputs, "delta": certificate.delta, LossCertification.COUNT: self.n}
