"""What a bound is computed from. `certify` measures it, and `verify` reads it back."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from esbounds.bounds import means
from esbounds.bounds.envelope import CrossEntropyEnvelope
from esbounds.certificate import Probability, Record
from esbounds.errors import InputError

ZERO_ONE = "zero-one"
CROSS_ENTROPY = "cross-entropy"
BOUNDED_CROSS_ENTROPY = "bounded-cross-entropy"

_NonNegative = Annotated[float, Field(ge=0)]
_Positive = Annotated[float, Field(gt=0)]


def monte_carlo_rule(loss: str) -> Literal["kl", "bernstein"]:
    """kl suits a Bernoulli; a cross-entropy varies far less than its range would allow."""
    return "kl" if loss == ZERO_ONE else "bernstein"


class Clip(Record):
    """Where the cross-entropy was clipped for measuring, and the envelope of what lies above."""

    value: _Positive
    grid: list[_Positive]
    mean_gap: _NonNegative
    spread: _Positive


class Inputs(Record):
    """A certificate's `inputs`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    classes: Annotated[int, Field(ge=2)]
    priors_tried: Annotated[int, Field(ge=1)]
    mean_square: _NonNegative
    mean_fourth: _NonNegative
    monte_carlo: Literal["kl", "bernstein"]
    y_grid: Annotated[list[_Positive], Field(min_length=1)]
    p_min: Probability | None = None
    clip: Clip | None = None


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
    def ceiling(self) -> float:
        """The measured values lie in [0, ceiling]."""
        if self.loss != CROSS_ENTROPY:
            return 1.0
        return self._clip.value

    @property
    def clip_choices(self) -> int:
        return len(self._clip.grid) if self.loss == CROSS_ENTROPY else 1

    @property
    def tails(self) -> tuple[float, float]:
        """At most what the ceiling hides of the mean loss, and of the mean squared loss."""
        if self.loss != CROSS_ENTROPY:
            return 0.0, 0.0
        clip = self._clip
        return CrossEntropyEnvelope(self.inputs.classes, clip.mean_gap, clip.spread).tails(
            clip.value
        )

    @property
    def chance(self) -> float:
        """The risk of guessing uniformly. A bound that is no lower is vacuous."""
        classes = self.inputs.classes
        if self.loss == ZERO_ONE:
            return 1 - 1 / classes
        if self.loss == CROSS_ENTROPY:
            return math.log(classes)
        if self.inputs.p_min is None:
            raise InputError("inputs.p_min is missing")
        return min(1.0, math.log(classes) / -math.log(self.inputs.p_min))

    def mean_at_most(self, delta: float) -> float:
        """A₁ ≥ Q[mean loss], with probability 1 − δ over the weight draws."""
        return self._monte_carlo(self.empirical, self.inputs.mean_square, self.ceiling, delta)

    def square_at_most(self, delta: float) -> float:
        """A₂ ≥ Q[mean squared loss]. The squares' range is the ceiling squared."""
        inputs = self.inputs
        return self._monte_carlo(inputs.mean_square, inputs.mean_fourth, self.ceiling**2, delta)

    def _monte_carlo(self, mean: float, mean_square: float, top: float, delta: float) -> float:
        if self.draws is None:
            raise InputError("draws is missing")
        mean = min(1.0, mean / top)
        if self.inputs.monte_carlo == "kl":
            return top * means.hoeffding_kl(mean, self.draws, delta)
        return top * means.empirical_bernstein(mean, mean_square / top**2, self.draws, delta)

    @property
    def _clip(self) -> Clip:
        if self.inputs.clip is None:
            raise InputError("inputs.clip is missing")
        return self.inputs.clip
