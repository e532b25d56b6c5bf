"""What was measured and declared, and the certificates that follow from that alone."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import ConfigDict, Field

from esbounds.bounds import grids
from esbounds.bounds.method import LossKind, Method
from esbounds.bounds.methods import METHODS
from esbounds.bounds.numerics import Side
from esbounds.claims.certificate import OUTWARD, Certificate, Record, book
from esbounds.claims.evidence import Clip, Evidence, Inputs, NonNegative, Positive, required
from esbounds.claims.rows import Row

_Count = Annotated[int, Field(ge=1)]
_Y_GRID_RATIO = 4.0
_FEWEST_FOR_BERNSTEIN = 100


def monte_carlo_rule(draws: int) -> Literal["kl", "bernstein"]:
    """By the count alone, never the values. On few draws, Bernstein's term in 1/N is too wide."""
    return "kl" if draws < _FEWEST_FOR_BERNSTEIN else "bernstein"


class Moments(Record):
    """Over the draws, of one value for each."""

    model_config = ConfigDict(extra="forbid", strict=True)

    mean: NonNegative
    mean_square: NonNegative


class BlockInputs(Record):
    """A certificate's `inputs`. The moments are of the loss scaled to [0, 1], or clipped."""

    model_config = ConfigDict(extra="forbid", strict=True)

    loss_range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    second_moment: Positive | None = None
    sample_second_moment: NonNegative | None = None  # unclipped; no bound reads it
    clipped_at: Positive | None = None
    priors_tried: _Count
    block_size: _Count
    block_losses: Moments  # of each block's mean loss
    block_squares: Moments  # of each block's mean squared loss
    monte_carlo: Literal["kl", "bernstein"]


@dataclass(frozen=True)
class _BlockEvidence(Evidence):
    """A block's mean is one value, so the Monte-Carlo margins read the blocks' variances."""

    blocks: BlockInputs

    @property
    def kind(self) -> LossKind:
        return kind_of(self.blocks.second_moment)

    def mean_bound(self, delta: float, side: Side) -> float:
        of = self.blocks.block_losses
        return self._monte_carlo(of.mean, of.mean_square, self.ceiling, delta, side)

    def square_at_most(self, delta: float) -> float:
        of = self.blocks.block_squares
        return self._monte_carlo(of.mean, of.mean_square, self.ceiling**2, delta, "upper")


def kind_of(second_moment: float | None) -> LossKind:
    return "bounded" if second_moment is None else "declared"


def methods_for(second_moment: float | None) -> list[Method]:
    return [method for method in METHODS if kind_of(second_moment) in method.losses]


class Claim(NamedTuple):
    n: int
    kl: float
    draws: int
    inputs: BlockInputs

    @property
    def trivial_bound(self) -> float:
        """What the declaration gives with no data. A bound that is no lower is vacuous."""
        ends = self.inputs.loss_range
        return ends[1] if ends else self._evidence.chance

    def certificate(self, method: Method, delta: float, margin: float = OUTWARD) -> Certificate:
        row = Row(method, self._evidence)
        spent = book(delta, row.shares)
        result = row.evaluate(spent)
        low, high = self.inputs.loss_range or (0.0, 1.0)
        empirical, sample_risk, bound = (
            low + (high - low) * value
            for value in (row.evidence.empirical, result.sample_risk, result.bound * (1 + margin))
        )
        bound = math.nextafter(bound, math.inf)  # adding `low` rounds at its size, not the width's
        if self.inputs.loss_range:
            bound = min(high, bound)
        return Certificate(
            id=row.id,
            method=method.name,
            form=method.form,
            predictor=row.evidence.predictor,
            weights_hash=row.evidence.weights_hash,
            loss=row.evidence.loss,
            bound=bound,
            side="upper",
            status="conditional",
            vacuous=bound >= self.trivial_bound,
            assumptions=self._assumptions,
            delta=delta,
            delta_spent=spent,
            n=self.n,
            kl=self.kl,
            draws=self.draws,
            empirical=empirical,
            monte_carlo_slack=sample_risk - empirical,
            complexity=bound - sample_risk,
            inputs=self.inputs.model_dump(exclude_none=True),
        )

    @property
    def _evidence(self) -> _BlockEvidence:
        own, clip, ys = self.inputs, None, grids.y_grid(self.n, _Y_GRID_RATIO)
        if own.second_moment is not None:
            value = required(own.clipped_at, "inputs.clipped_at")
            clip, ys = Clip(value=value, grid=list(grids.WIDE_CLIPS)), grids.WIDE_YS
        inputs = Inputs(
            priors_tried=own.priors_tried,
            mean_square=own.block_squares.mean,
            mean_fourth=own.block_squares.mean_square,
            monte_carlo=own.monte_carlo,
            y_grid=list(ys),
            lambda_grid=list(grids.lambda_grid(self.n)),
            clip=clip,
            second_moment=own.second_moment,
        )
        return _BlockEvidence(
            predictor="stochastic",
            weights_hash="",
            loss="custom",
            n=self.n,
            kl=self.kl,
            draws=self.draws,
            empirical=own.block_losses.mean,
            inputs=inputs,
            blocks=own,
        )

    @property
    def _assumptions(self) -> list[str]:
        own = self.inputs
        fixed = f"is one of {own.priors_tried} that were" if own.priors_tried > 1 else "was"
        limit = (
            f"lies in {own.loss_range} for every example and weight draw that can occur"
            if own.loss_range
            else "is never negative, and its square has a mean of at most "
            f"{own.second_moment!r} over new examples and this posterior's weights"
        )
        return [
            "The examples are independent draws from the distribution that the risk is about.",
            f"Declared: the very posterior that the weights were drawn from has a KL of at most "
            f"{self.kl!r} from its prior. That prior, with every number that affects a loss and "
            f"is not in the KL, {fixed} fixed without these {self.n} examples.",
            f"Declared: the weight draws ({self.draws}, as labelled) are independent, and took no "
            "part in training or choosing the posterior. Their number and their examples were "
            "fixed before drawing, no loss was dropped, and each depends only on its own example "
            "and draw.",
            f"Declared: the loss was fixed without these examples and {limit}.",
        ]
