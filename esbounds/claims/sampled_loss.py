"""One loss of one network, as its weight draws measured it, and what is known of its range."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from esbounds.bounds import efron_stein
from esbounds.bounds.envelope import CrossEntropyEnvelope, Envelope, SquaredEnvelope
from esbounds.bounds.method import LossKind, Terms
from esbounds.claims.assumptions import Assumption, declared
from esbounds.claims.certificate import (
    Certificate,
    Count,
    Grid,
    NonNegative,
    Positive,
    Probability,
    Record,
    Share,
    required,
)
from esbounds.claims.claim import UNKNOWN, Measurement
from esbounds.claims.limits import LimitInputs
from esbounds.claims.monte_carlo import Margin, Moments, Rule
from esbounds.claims.own_bound import OwnBoundInputs
from esbounds.documents import parse_record
from esbounds.errors import InputError
from esbounds.loss_names import (
    ABSOLUTE,
    BINARY,
    CLIPPED,
    CROSS_ENTROPY,
    FOR_TRAINING,
    KINDS,
    OUTSIDE_TOLERANCE,
    SQUARED,
    ZERO_ONE,
)

OF_THE_POSTERIOR = ("stochastic", "smoothed", "clipped", "majority-vote")


def monte_carlo_rule(loss: str, *, has_draws: bool, in_blocks: bool) -> Rule:
    """The margin to use. kl suits a Bernoulli; other losses vary far less than their range.

    Blocks are few and vary little, so the term in 1/N decides, and betting's is the smallest.
    """
    if in_blocks:
        return "betting"
    if loss not in BINARY:
        return "bernstein"
    return "kl" if has_draws else "quadrature"


def measured_as(predictor: str) -> str:
    """The predictor whose draws measured it."""
    return "stochastic" if predictor in OF_THE_POSTERIOR else predictor


class Clip(Record):
    """Where an unbounded loss was clipped for measuring, and any envelope of what lies above."""

    value: Positive
    grid: list[Positive]
    mean_gap: NonNegative | None = None
    spread: Positive | None = None


class SampledInputs(LimitInputs):
    """A sampled loss's higher moments and its grids, in the user's units."""

    mean_square: NonNegative
    mean_fourth: NonNegative
    monte_carlo: Rule
    monte_carlo_share: Probability | None = None  # of δ, if the config set it
    y_grid: Grid
    sum_error: Annotated[float, Field(gt=0, le=1e-3)] | None = None  # of float32 partial sums
    quadrature_width: Share | None = None  # from `empirical` down to a sure lower bound
    block_size: Count | None = None  # the examples that share each draw
    block_mean_square: NonNegative | None = None  # of each block's mean loss
    block_mean_fourth: NonNegative | None = None  # the same, of each block's mean squared loss
    hold_out: Literal["betting", "clopper-pearson"] | None = None
    stake: Probability | None = None  # the hold-out's η
    mean_log: NonNegative | None = None  # of −ln(1 − ηv), for each example's mean v of min(ℓ, b)/b
    p_min: Probability | None = None
    clip: Clip | None = None
    loss_bound: Positive | None = None
    second_moment: Positive | None = None
    sample_second_moment: NonNegative | None = None  # unclipped; no bound reads it
    lambda_grid: Grid | None = None
    best_of: Annotated[list[str], Field(min_length=1)] | None = None
    statistics: dict[str, Moments] | None = None
    own_method: OwnBoundInputs | None = None


@dataclass(frozen=True)
class SampledLoss:
    """The moments of min(ℓ, b) over the examples and the weight draws."""

    measurement: Measurement
    inputs: SampledInputs

    @classmethod
    def of(cls, certificate: Certificate) -> "SampledLoss":
        if certificate.loss in FOR_TRAINING:
            raise InputError(UNKNOWN)
        inputs = parse_record(SampledInputs, certificate.inputs, "inputs")
        return cls(Measurement.of(certificate), inputs)

    @property
    def kind(self) -> LossKind | None:
        loss = self.measurement.loss
        if self.inputs.loss_bound is not None:  # a clip with no tail above it
            return "enveloped" if loss.endswith(CLIPPED) else None
        if self.limit:
            return "enveloped"
        return KINDS.get(loss) if self.inputs.second_moment is None else "declared"

    @property
    def limit(self) -> float | None:
        """The most that the loss of a smoothed or clipped predictor can be."""
        return self.inputs.limit(self.measurement.predictor, self.measurement.loss)

    @property
    def assumptions(self) -> list[Assumption]:
        loss, inputs, limits = self.measurement.loss, self.inputs, []
        if inputs.second_moment is not None:
            limits.append(
                f"the {loss} loss was fixed without the certification examples and is never "
                "negative, and its square has a mean of at most "
                f"{inputs.second_moment!r} over new examples and this posterior's weights."
            )
        elif inputs.loss_bound is not None:
            limits.append(
                f"the {loss} loss, which is cut off at {inputs.loss_bound!r}, and that bound "
                "were fixed without the certification examples, and it is never negative."
            )
        own = [*map(declared, limits)] or inputs.limit_assumptions(self.measurement.predictor, loss)
        return [*inputs.prior_assumptions, *own]

    @property
    def unit(self) -> float:
        """The scale that the config's grids are multiplied by for this loss."""
        if self.kind == "enveloped" and self.measurement.loss in (SQUARED, ABSOLUTE):
            return self.inputs.of_the_middle(self.measurement.loss)
        return self.inputs.loss_bound or 1.0

    @property
    def clip(self) -> float:
        """b: the measured values lie in [0, b]."""
        return 1.0 if self.kind == "bounded" else self.limit or self._clip.value

    @property
    def ceiling(self) -> float:
        """The most that the loss itself can be."""
        return 1.0 if self.kind == "bounded" else self.limit or self.inputs.loss_bound or math.inf

    @property
    def tails(self) -> tuple[float, float]:
        """τ₁(b) and τ₂(b): the most that the clip hides of the mean loss, and of its square."""
        if self.clip == self.ceiling:
            return 0.0, 0.0
        if (moment := self.inputs.second_moment) is not None:
            return efron_stein.declared_tail(moment, self.clip), moment
        return self.envelope.tails(self.clip)

    @property
    def envelope(self) -> Envelope:
        mean_gap = required(self._clip.mean_gap, "inputs.clip.mean_gap")
        spread = required(self._clip.spread, "inputs.clip.spread")
        if self.measurement.loss == SQUARED:
            return SquaredEnvelope(mean_gap, spread)
        return CrossEntropyEnvelope(self._classes, mean_gap, spread)

    @property
    def chance(self) -> float:
        """The bound that holds with no data at all."""
        loss = self.measurement.loss
        if self.inputs.second_moment is not None:
            return math.sqrt(self.inputs.second_moment)  # by Jensen's inequality
        if self.inputs.loss_bound is not None:
            return self.inputs.loss_bound
        if loss in (SQUARED, ABSOLUTE):
            return self.inputs.of_the_middle(loss)
        if loss == OUTSIDE_TOLERANCE:
            return 1.0
        if loss == ZERO_ONE:
            return 1 - 1 / self._classes
        if loss == CROSS_ENTROPY:
            return math.log(self._classes)
        p_min = required(self.inputs.p_min, "inputs.p_min")
        return min(1.0, math.log(self._classes) / -math.log(p_min))

    @property
    def moments(self) -> dict[str, Moments]:
        """The moments of the statistics in `POWERS`, which are of min(ℓ, b)/b."""
        mean, square = max(0.0, self.measurement.empirical), self.inputs.mean_square
        second, fourth = square, self.inputs.mean_fourth
        if self.inputs.block_size:  # a block's mean is one value
            second = required(self.inputs.block_mean_square, "inputs.block_mean_square")
            fourth = required(self.inputs.block_mean_fourth, "inputs.block_mean_fourth")
        highest = self.inputs.mean_fourth / self.clip**4
        return {
            "fourth": Moments(mean=highest, mean_square=highest),  # as wide as it can be
            "mean": Moments(mean=mean, mean_square=second).over(self.clip),
            "square": Moments(mean=square, mean_square=fourth).over(self.clip**2),
        }

    @property
    def margin(self) -> Margin:
        inputs = self.inputs
        if inputs.monte_carlo == "quadrature":
            return Margin("quadrature", width=inputs.quadrature_width or 1.0)
        draws = required(self.measurement.draws, "draws")
        return Margin(inputs.monte_carlo, draws, inputs.sum_error or 0.0)

    @property
    def terms(self) -> Terms:
        tail, tail_square = self.tails
        return Terms(
            kl=required(self.measurement.kl, "kl"),
            n=self.measurement.n,
            ys=self.inputs.y_grid,
            lambdas=self.inputs.lambda_grid or (),
            clip=self.clip,
            clip_choices=1 if self.kind == "bounded" or self.limit else len(self._clip.grid),
            tail=tail,
            tail_square=tail_square,
            second_moment=self.inputs.second_moment,
        )

    @property
    def _clip(self) -> Clip:
        return required(self.inputs.clip, "inputs.clip")

    @property
    def _classes(self) -> int:
        return required(self.inputs.classes, "inputs.classes")
