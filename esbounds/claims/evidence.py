"""What a bound is computed from. `certify` measures it, and `verify` reads it back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from pydantic import ConfigDict, Field

from esbounds.bounds import efron_stein, means
from esbounds.bounds.envelope import CrossEntropyEnvelope, Envelope, SquaredEnvelope
from esbounds.bounds.method import LossKind
from esbounds.bounds.numerics import Side
from esbounds.claims.certificate import Declaration, Probability, Record
from esbounds.errors import InputError
from esbounds.loss_names import CLIPPED, CROSS_ENTROPY, KINDS, SQUARED, ZERO_ONE
from esbounds.targets import TargetRange

NonNegative = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
_Grid = Annotated[list[Positive], Field(min_length=1)]
_Value = TypeVar("_Value")


def monte_carlo_rule(loss: str) -> Literal["kl", "bernstein"]:
    """kl suits a Bernoulli; the other losses vary far less than their range would allow."""
    return "kl" if loss == ZERO_ONE else "bernstein"


def measured_as(predictor: str) -> str:
    """The predictor whose draws measured it. The vote's bound reads the stochastic network's."""
    return "stochastic" if predictor == "majority-vote" else predictor


class Clip(Record):
    """Where an unbounded loss was clipped for measuring, and any envelope of what lies above."""

    value: Positive
    grid: list[Positive]
    mean_gap: NonNegative | None = None
    spread: Positive | None = None


class CommonInputs(Record):
    """What every certificate's `inputs` say of its task and its prior."""

    model_config = ConfigDict(extra="forbid", strict=True)

    classes: Annotated[int, Field(ge=2)] | None = None
    positive_classes: list[int] | None = None
    target_range: list[float] | None = None
    priors_tried: Annotated[int, Field(ge=1)]
    adaptive_search: Literal[True] | None = None
    prior_scale: Positive | None = None
    prior_scale_grid: _Grid | None = None
    prior_declared: Declaration | None = None
    own_model: Literal[True] | None = None

    @property
    def priors(self) -> int:
        """How many the prior was chosen from. Every event pays the union over them."""
        grid: Sequence[float | None] = self.prior_scale_grid or [None]
        if self.prior_scale not in grid:
            raise InputError("prior_scale is not in prior_scale_grid")
        return self.priors_tried * len(grid)

    @property
    def has_declared_prior(self) -> bool:
        return bool(self.prior_declared or self.adaptive_search)


class Inputs(CommonInputs):
    """A sampled certificate's `inputs`, in the user's units."""

    mean_square: NonNegative
    mean_fourth: NonNegative
    monte_carlo: Literal["kl", "bernstein"]
    y_grid: _Grid
    p_min: Probability | None = None
    clip: Clip | None = None
    loss_bound: Positive | None = None
    second_moment: Positive | None = None
    sample_second_moment: NonNegative | None = None  # unclipped; no bound reads it
    lambda_grid: _Grid | None = None
    best_of: Annotated[list[str], Field(min_length=1)] | None = None


@dataclass(frozen=True)
class Evidence:
    """One predictor's measurements on one loss."""

    predictor: str
    weights_hash: str
    loss: str
    n: int
    kl: float | None
    draws: int | None
    empirical: float
    inputs: Inputs

    @property
    def kind(self) -> LossKind | None:
        if self.inputs.loss_bound is not None:  # a clip with no tail above it
            return "enveloped" if self.loss.endswith(CLIPPED) else None
        return KINDS.get(self.loss) if self.inputs.second_moment is None else "declared"

    @property
    def is_conditional(self) -> bool:
        declared = self.inputs.has_declared_prior or self.inputs.loss_bound
        return bool(declared) or self.kind == "declared" or self.loss == SQUARED

    @property
    def unit(self) -> float:
        """The scale that the config's grids are multiplied by for this loss."""
        if self.kind == "enveloped" and self.loss == SQUARED:
            ends = required(self.inputs.target_range, "inputs.target_range")
            return TargetRange.checked(ends).half ** 2
        return self.inputs.loss_bound or 1.0

    @property
    def ceiling(self) -> float:
        """The measured values lie in [0, ceiling]."""
        return 1.0 if self.kind == "bounded" else self._clip.value

    @property
    def clip_choices(self) -> int:
        return 1 if self.kind == "bounded" else len(self._clip.grid)

    @property
    def tails(self) -> tuple[float, float]:
        """At most what the ceiling hides of the mean loss, and of the mean squared loss."""
        if self.kind == "bounded" or self.ceiling == self.inputs.loss_bound:
            return 0.0, 0.0
        clip = self._clip
        if (declared := self.inputs.second_moment) is not None:
            return efron_stein.declared_tail(declared, clip.value), declared
        return self.envelope.tails(clip.value)

    @property
    def envelope(self) -> Envelope:
        mean_gap = required(self._clip.mean_gap, "inputs.clip.mean_gap")
        spread = required(self._clip.spread, "inputs.clip.spread")
        if self.loss == SQUARED:
            return SquaredEnvelope(mean_gap, spread)
        return CrossEntropyEnvelope(self._classes, mean_gap, spread)

    @property
    def chance(self) -> float:
        """What holds with no data at all. An upper bound that is no lower is vacuous."""
        if self.inputs.second_moment is not None:
            return math.sqrt(self.inputs.second_moment)  # by Jensen's inequality
        if self.inputs.loss_bound is not None:
            return self.inputs.loss_bound
        if self.loss == SQUARED:
            return self.unit  # of predicting the middle of the range
        if self.loss == ZERO_ONE:
            return 1 - 1 / self._classes
        if self.loss == CROSS_ENTROPY:
            return math.log(self._classes)
        p_min = required(self.inputs.p_min, "inputs.p_min")
        return min(1.0, math.log(self._classes) / -math.log(p_min))

    def mean_bound(self, delta: float, side: Side) -> float:
        """On Q[mean clipped loss], with probability 1 − δ over the weight draws."""
        return self._monte_carlo(self.empirical, self.inputs.mean_square, self.ceiling, delta, side)

    def square_at_most(self, delta: float) -> float:
        """A₂ ≥ Q[mean squared clipped loss]. The squares' range is the ceiling squared."""
        square, fourth = self.inputs.mean_square, self.inputs.mean_fourth
        return self._monte_carlo(square, fourth, self.ceiling**2, delta, "upper")

    def _monte_carlo(
        self, mean: float, mean_square: float, top: float, delta: float, side: Side
    ) -> float:
        draws, mean = required(self.draws, "draws"), min(1.0, mean / top)
        if self.inputs.monte_carlo == "kl":
            return top * means.hoeffding_kl(mean, draws, delta, side)
        return top * means.empirical_bernstein(mean, mean_square / top**2, draws, delta, side)

    @property
    def _clip(self) -> Clip:
        return required(self.inputs.clip, "inputs.clip")

    @property
    def _classes(self) -> int:
        return required(self.inputs.classes, "inputs.classes")


def required(value: _Value | None, name: str) -> _Value:
    if value is None:
        raise InputError(f"{name} is missing")
    return value
