"""Claims on losses that another framework measured, in blocks that each share a weight draw."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from esbounds.bounds import efron_stein, grids
from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.bounds.method import Deltas, Form, LossKind, Method, Terms
from esbounds.bounds.methods import METHODS
from esbounds.bounds.refutation import moments_refute_mean
from esbounds.claims.assumptions import (
    Assumption,
    declared,
    fixed_among,
    independent_examples,
    refuted_moment,
)
from esbounds.claims.certificate import Certificate, Count, Inputs, NonNegative, Positive, required
from esbounds.claims.claim import Claim, Measurement, Result
from esbounds.claims.monte_carlo import Margin, Moments, SampledBound
from esbounds.claims.own_bound import OwnBoundInputs, RecordedBound, name_of
from esbounds.claims.results import LossCertification
from esbounds.claims.units import Units
from esbounds.documents import parse_record
from esbounds.errors import InputError

Rule = Literal["kl", "bernstein"]

_Y_GRID_RATIO = 4.0
_FEWEST_FOR_BERNSTEIN = 100
_OF_THE_METHOD = {"statistics", "own_method", "block_fourths"}


def monte_carlo_rule(draws: int) -> Rule:
    """The margin to use, by the count alone. On few draws, Bernstein's term in 1/N is too wide."""
    return "kl" if draws < _FEWEST_FOR_BERNSTEIN else "bernstein"


def kind_of(second_moment: float | None) -> LossKind:
    return "bounded" if second_moment is None else "declared"


class BlockInputs(Inputs):
    """What was declared, and the blocks' moments: of the loss scaled to [0, 1], or clipped."""

    loss_range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    second_moment: Positive | None = None
    sample_second_moment: NonNegative | None = None  # unclipped; no bound reads it
    clipped_at: Positive | None = None
    priors_tried: Count
    block_size: Count
    block_losses: Moments  # of each block's mean loss
    block_squares: Moments  # of each block's mean squared loss
    block_fourths: Moments | None = None  # the same of its fourth power, over that of any clip
    monte_carlo: Rule
    statistics: dict[str, Moments] | None = None  # of each block's mean of a method's own
    own_method: OwnBoundInputs | None = None


@dataclass(frozen=True)
class BlockClaim(Claim):
    """A method's bound, where a block's mean is one value for the Monte-Carlo margins."""

    listings = (LossCertification,)

    theorem: Method
    n: int
    kl: float
    draws: int
    blocks: BlockInputs

    @classmethod
    def parse(cls, certificate: Certificate) -> "BlockClaim | None":
        c = certificate
        if c.loss != "custom":
            return None
        own = parse_record(BlockInputs, c.inputs, "inputs")
        of_a_moment = own.second_moment, own.sample_second_moment, own.clipped_at
        if any((value is None) == (own.loss_range is None) for value in of_a_moment):
            raise InputError(
                "inputs must hold loss_range, or second_moment, sample_second_moment and clipped_at"
            )
        known: tuple[Method, ...] = METHODS
        if own.own_method:
            known = (RecordedBound.of(c.method, own.statistics or (), own.own_method),)
        for m in known:
            if (name_of(m), m.form) == (c.method, c.form) and kind_of(
                own.second_moment
            ) in m.losses:
                return cls(m, c.n, required(c.kl, "kl"), required(c.draws, "draws"), own)
        raise InputError("no known method has this name and form, for what was declared")

    @property
    def method(self) -> tuple[str, Form | None]:
        return name_of(self.theorem), self.theorem.form

    @property
    def measurement(self) -> Measurement:
        mean = self.blocks.block_losses.mean
        return Measurement("stochastic", "", "custom", self.n, mean, self.kl, self.draws)

    @property
    def inputs(self) -> dict[str, Any]:
        return self.blocks.model_dump(exclude_none=True)

    @property
    def assumptions(self) -> list[Assumption]:
        own = self.blocks
        limit = (
            f"lies in {own.loss_range} for every example and weight draw that can occur"
            if own.loss_range
            else "is never negative, and its square has a mean of at most "
            f"{own.second_moment!r} over new examples and this posterior's weights"
        )
        return [
            independent_examples(),
            declared(
                "the very posterior that the weights were drawn from has a KL of at most "
                f"{self.kl!r} from its prior. That prior, with every number that affects a loss "
                f"and is not in the KL, {fixed_among(self.priors)} without these {self.n} examples."
            ),
            declared(
                f"the weight draws ({self.draws}, as labelled) are independent, and took no part "
                "in training or choosing the posterior. Their number and their examples were fixed "
                "before drawing, no loss was dropped, and each depends only on its own example and "
                "draw."
            ),
            declared(f"the loss was fixed without these examples and {limit}."),
            *self._bound.assumptions,
        ]

    @property
    def priors(self) -> int:
        return self.blocks.priors_tried

    @property
    def units(self) -> Units:
        return Units.declared(self.blocks.loss_range, "inputs.loss_range")

    @property
    def ceiling(self) -> float:
        return 1.0 if self.blocks.loss_range else math.inf

    @property
    def chance(self) -> float:
        return math.sqrt(self.blocks.second_moment or 1.0)  # by Jensen's inequality

    @property
    def shares(self) -> dict[str, float]:
        return self._bound.shares

    def evaluate(self, deltas: Deltas) -> Result:
        return self._bound.evaluate(deltas)

    def check(self) -> None:
        own, n, draws = self.blocks, self.n, self.draws
        if own.clipped_at not in (None, *grids.WIDE_CLIPS):
            raise InputError("the clip is not in its grid")
        if n < FEWEST_EXAMPLES:
            raise InputError(f"n is under {FEWEST_EXAMPLES}")
        if own.block_size > n or draws * own.block_size % n:
            raise InputError("draws blocks of block_size are not whole passes over the n examples")
        if own.monte_carlo != (rule := monte_carlo_rule(draws)):
            raise InputError(f"monte_carlo should be {rule!r} for this many draws")
        losses, squares, top = own.block_losses, own.block_squares, own.clipped_at or 1.0
        ordered = [
            (losses.mean**2, losses.mean_square),
            (losses.mean_square, squares.mean),
            (squares.mean, top * losses.mean),
            (squares.mean, own.block_size * losses.mean_square),
            (squares.mean**2, squares.mean_square),
            (squares.mean_square, top**2 * losses.mean_square),
        ]
        if fourths := own.block_fourths:
            square = squares.mean / top**2
            ordered += [(square**2, fourths.mean), (fourths.mean, square)]
            ordered += [(fourths.mean**2, fourths.mean_square), (fourths.mean_square, fourths.mean)]
        if own.sample_second_moment is not None:
            ordered.append((squares.mean, own.sample_second_moment))
        if any(low > high * (1 + 1e-9) + 1e-290 for low, high in ordered):
            raise InputError("block_losses and block_squares cannot be moments of one loss")
        self._bound.check()

    def check_declarations(self) -> None:
        own, sizes = self.blocks, (self.n, self.kl, self.draws)
        if not (most := own.second_moment):
            return
        mean, square = own.block_losses.mean, own.block_squares.mean
        fourth = min(
            own.block_size * own.block_squares.mean_square, (own.clipped_at or 0) ** 2 * square
        )
        of_squares = moments_refute_mean(square, fourth, most, *sizes)
        if of_squares or moments_refute_mean(mean, square, math.sqrt(most), *sizes):
            raise refuted_moment(most, own.sample_second_moment)

    def facts(self, certificate: Certificate) -> dict[str, object]:
        return {
            **{key: getattr(certificate, key) for key in ("n", "kl", "draws", "delta")},
            "inputs": self.blocks.model_dump(exclude=_OF_THE_METHOD),
            LossCertification.COUNT: self.draws * self.blocks.block_size,
        }

    @property
    def _bound(self) -> SampledBound:
        own, n = self.blocks, self.n
        ys = (grids.Y_RATIO, grids.Y_END) if self.theorem.form == "sharp" else (_Y_GRID_RATIO,)
        terms = Terms(self.kl, n, grids.y_grid(n, *ys), grids.lambda_grid(n))
        if (moment := own.second_moment) and (clip := own.clipped_at):
            terms = terms._replace(
                ys=grids.WIDE_YS,
                clip=clip,
                clip_choices=len(grids.WIDE_CLIPS),
                tail=efron_stein.declared_tail(moment, clip),
                tail_square=moment,
                second_moment=moment,
            )
        moments = {
            "mean": own.block_losses.over(terms.clip),
            "square": own.block_squares.over(terms.clip**2),
        }
        moments |= {"fourth": own.block_fourths} if own.block_fourths else {}
        empirical, further = own.block_losses.mean, own.statistics or {}
        margin = Margin(own.monte_carlo, self.draws)
        return SampledBound(self.theorem, terms, empirical, moments, further, margin)
