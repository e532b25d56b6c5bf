"""`Measured`: one loss of one predictor on the sample. A bound reads nothing else."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import Field

from esbounds.bounds.method import reach
from esbounds.certificates.assumptions import Assumption
from esbounds.certificates.certificate import (
    Certificate,
    Count,
    Inputs,
    NonNegative,
    Probability,
    Share,
    required,
)
from esbounds.certificates.loss import Loss
from esbounds.certificates.monte_carlo import Margin, Moments, Rule
from esbounds.certificates.provenance import Provenance
from esbounds.common.documents import parse_record

_Part = TypeVar("_Part", bound=Inputs)


class Summary(Inputs):
    """The higher moments of the measured values v = min(ℓ, b), and how they were measured."""

    mean: Share | None = None  # of a loss with a declared range, as it is scaled to [0, 1]
    mean_square: NonNegative | None = None
    mean_cube: NonNegative | None = None
    mean_fourth: NonNegative | None = None
    sample_second_moment: NonNegative | None = None  # unclipped; no bound reads it
    monte_carlo: Rule | None = None
    sum_error: Annotated[float, Field(gt=0, le=1e-3)] | None = None  # of float32 partial sums
    quadrature_width: Share | None = None  # from the mean down to a sure lower bound

    block_size: Count | None = None  # the examples that share each draw
    block_mean_square: NonNegative | None = None  # of each block's mean v
    block_mean_fourth: NonNegative | None = None  # the same, of each block's mean v²
    block_mean_eighth: NonNegative | None = None  # the same, of each block's mean (v/b)⁴

    hold_out: Literal["betting", "clopper-pearson", "second-moment"] | None = None
    stake: Probability | None = None  # the hold-out's η
    mean_log: NonNegative | None = None  # of −ln(1 − η·v/b), where v is an example's mean


class Predictor(NamedTuple):
    """Whose losses are measured, and on what."""

    name: str
    weights_hash: str
    n: int  # the examples, none of which the prior saw
    kl: float | None = None
    provenance: Provenance = Provenance(priors_tried=1)


class Measured(NamedTuple):
    """A predictor's mean loss on the sample, with the higher moments that the bounds need."""

    predictor: Predictor
    loss: Loss
    mean: float
    draws: int | None = None  # the independent weight draws
    summary: Summary = Summary()
    statistics: Mapping[str, Mapping[str, Moments]] = {}  # a user's, by its method's name

    @classmethod
    def of(cls, c: Certificate) -> "Measured":
        """The measurement that a certificate records."""
        loss, summary = recorded(Loss, c, name=c.loss), recorded(Summary, c)
        mean = required(summary.mean, "inputs.mean") if loss.loss_range else c.empirical
        predictor = Predictor(c.predictor, c.weights_hash, c.n, c.kl, recorded(Provenance, c))
        return cls(predictor, loss, mean, c.draws, summary)

    def named(self, predictor: str) -> "Measured":
        """This measurement, under the name of a predictor that is made from the same weights."""
        return self._replace(predictor=self.predictor._replace(name=predictor))

    @property
    def inputs(self) -> dict[str, Any]:
        parts = self.predictor.provenance, self.loss, self.summary
        return {k: v for part in parts for k, v in part.model_dump(exclude_none=True).items()}

    @property
    def assumptions(self) -> list[Assumption]:
        provenance = self.predictor.provenance
        return [*provenance.assumptions, *self.loss.assumptions(provenance.group)]

    @property
    def choices(self) -> int:
        """How many priors and losses it was chosen from. Every event pays for them all."""
        return self.predictor.provenance.priors * self.loss.choices

    @property
    def moments(self) -> dict[str, Moments]:
        """The moments of the statistics in `POWERS`, which are of v/b."""
        own, top = self.summary, self.loss.top
        square = required(own.mean_square, "inputs.mean_square")
        fourth = required(own.mean_fourth, "inputs.mean_fourth")
        highest = fourth / top**4
        squares = square, fourth, highest  # the last is as large as it can be
        if own.block_size:  # a block's mean is one value
            squares = (
                required(own.block_mean_square, "inputs.block_mean_square"),
                required(own.block_mean_fourth, "inputs.block_mean_fourth"),
                highest if own.block_mean_eighth is None else own.block_mean_eighth,
            )
        return {
            "mean": Moments(mean=max(0.0, self.mean), mean_square=squares[0]).over(top),
            "square": Moments(mean=square, mean_square=squares[1]).over(top**2),
            "fourth": Moments(mean=highest, mean_square=squares[2]),
        }

    def moments_about(self, centre: float) -> dict[str, Moments]:
        """The `moments`, with the square and the fourth power taken of (v − c)/max(c, b − c).

        The raw powers cancel, so the most that their rounding can hide is added.
        """
        if centre == 0:
            return self.moments
        own, top, found = self.summary, self.loss.top, self.moments
        mean, square, fourth = (moments.mean for moments in found.values())
        # The cube lowers the result, so the least that it can be stands in for a missing one.
        cube = square**2 / (mean or 1.0) if own.mean_cube is None else own.mean_cube / top**3
        raw, c = (1.0, mean, square, cube, fourth), centre / top
        error = 1.001 * (own.sum_error or 0.0) + 1e-12

        def about(power: int, allowance: float) -> float:
            terms = [math.comb(power, k) * (-c) ** (power - k) * raw[k] for k in range(power + 1)]
            total = math.fsum(terms) + allowance * math.fsum(map(abs, terms))
            return min(1.0, max(0.0, total / reach(c) ** power))

        # Six times the error keeps the variance, too, at least that of the true sums. A block's
        # mean has no larger a mean square than its members.
        second, highest = about(2, error), about(4, 6 * error)
        return found | {
            "square": Moments(mean=second, mean_square=highest),
            "fourth": Moments(mean=highest, mean_square=highest),
        }

    @property
    def margin(self) -> Margin:
        own = self.summary
        if (rule := required(own.monte_carlo, "inputs.monte_carlo")) == "quadrature":
            return Margin(rule, width=own.quadrature_width or 1.0)
        return Margin(rule, required(self.draws, "draws"), own.sum_error or 0.0)


def recorded(part: type[_Part], certificate: Certificate, **more: Any) -> _Part:
    """The keys of a certificate's `inputs` that belong to one record."""
    keys = {key for key, field in part.model_fields.items() if not field.exclude}
    own = {key: value for key, value in certificate.inputs.items() if key in keys}
    return parse_record(part, own | more, "inputs")
