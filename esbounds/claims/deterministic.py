"""Claims on the risk of one fixed set of weights: by its margins, or as a single draw."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import Field
from scipy.special import ndtr

from esbounds.bounds import classical, derandomized
from esbounds.bounds.method import Deltas, Form
from esbounds.claims.assumptions import Assumption, declared, standing
from esbounds.claims.certificate import (
    Certificate,
    Count,
    Grid,
    NonNegative,
    Positive,
    Share,
    required,
)
from esbounds.claims.claim import UNKNOWN, Claim, Measurement, Result
from esbounds.claims.limits import LimitInputs
from esbounds.claims.results import Certificates, Certification
from esbounds.documents import parse_record
from esbounds.errors import InputError
from esbounds.loss_names import ABSOLUTE, BINARY, OUTSIDE_TOLERANCE, SQUARED, ZERO_ONE


class DeterministicBound(LimitInputs, ABC):
    """What one theorem needs of a network, besides its error rate on the sample."""

    method: ClassVar[str]
    form: ClassVar[Form | None] = None
    predictors: ClassVar[tuple[str, ...]] = ("margin-head",)
    losses: ClassVar[tuple[str, ...]] = (ZERO_ONE,)

    @property
    @abstractmethod
    def kl(self) -> float | None: ...

    @abstractmethod
    def value(self, network: Measurement, delta: float) -> float:
        """The bound. Raises an `InputError` for inputs that contradict each other."""

    @property
    def assumptions(self) -> list[Assumption]:
        """Its assumptions beyond the prior's."""
        if self.adaptive_search:
            return [standing("The last layer's inputs are part of the prior.")]
        return [standing("The last layer's inputs were fixed without the certification examples.")]

    @property
    def facts(self) -> dict[str, object]:
        return self.prior_facts(uses_kl=False)


class Cube(DeterministicBound):
    """A uniform prior on the cube. The weights were divided by their largest size, margins too."""

    method = "margin-cube"
    predictors = ("margin-head", "linear")

    gamma: Positive
    gamma_grid: Grid
    margin_losses: list[Share]  # at each γ
    dim: Count  # features, with the constant
    input_range: list[float] | None = None  # where it is declared, and not enforced

    @property
    def assumptions(self) -> list[Assumption]:
        if self.input_range is None:
            return super().assumptions
        within = declared(f"every input of that distribution lies in {self.input_range}.")
        return [*super().assumptions, within]

    @property
    def facts(self) -> dict[str, object]:
        shared = ("dim", "gamma_grid", "margin_losses", "input_range")
        return super().facts | {key: getattr(self, key) for key in shared}

    def _at_gamma(self, values: list[float]) -> float:
        if self.gamma not in self.gamma_grid or len(values) != len(self.gamma_grid):
            raise InputError("gamma is not in its grid, or a list does not match that grid")
        return values[self.gamma_grid.index(self.gamma)]

    def _margin_loss(self, network: Measurement) -> float:
        if (loss := self._at_gamma(self.margin_losses)) < network.empirical:
            raise InputError("a margin loss is under the error rate")
        by_gamma = [
            loss for _, loss in sorted(zip(self.gamma_grid, self.margin_losses, strict=True))
        ]
        if by_gamma != sorted(by_gamma):
            raise InputError("margin_losses must not fall as gamma grows")
        return loss


class PrintedCube(Cube):
    """Dekel's Theorem 3."""

    form = "printed"

    @property
    def kl(self) -> float:
        return derandomized.printed_cube_kl(self.dim, self.gamma)

    def value(self, network: Measurement, delta: float) -> float:
        if self.classes != 2 or self.gamma > 4 * self.dim:
            raise InputError("the printed form needs two classes and gamma at most 4·dim")
        risk, delta = self._margin_loss(network), delta / len(self.gamma_grid)
        return derandomized.printed_cube(risk, self.dim, self.gamma, network.n, delta)


class TightCube(Cube):
    """PAC-Bayes-kl on the margin loss, with the KL of a box around the weights."""

    form = "tight"

    l1_bound: Annotated[float, Field(ge=1)]
    kls: list[NonNegative]  # at each γ

    @property
    def kl(self) -> float:
        return self._at_gamma(self.kls)

    def value(self, network: Measurement, delta: float) -> float:
        classes = required(self.classes, "inputs.classes")
        half_width = derandomized.cube_half_width(self.gamma, self.l1_bound, two_class=classes == 2)
        weights = self.dim * (1 if classes == 2 else classes)
        if self.kl < -weights * math.log(half_width) * (1 - 1e-9):
            raise InputError("kl is under what any weights give at this gamma")
        risk, delta = self._margin_loss(network), delta / len(self.gamma_grid)
        return classical.pac_bayes_kl(risk, self.kl, network.n, delta)


class GaussianHead(DeterministicBound):
    """A Gaussian prior on the last layer, at one σ and g of declared grids."""

    method = "margin-gaussian"

    sigma: Positive
    shift: float
    sigma_grid: list[Positive]
    shift_grid: list[float]
    squared_distance: NonNegative  # ‖W − W₀‖²
    surrogate_risk: Share

    @property
    def kl(self) -> float:
        return self.squared_distance / (2 * self.sigma**2)

    def value(self, network: Measurement, delta: float) -> float:
        if self.sigma not in self.sigma_grid or self.shift not in self.shift_grid:
            raise InputError("sigma or shift is not in its grid")
        pass_rate = float(ndtr(self.shift))
        if self.surrogate_risk < network.empirical * pass_rate * (1 - 1e-9):
            raise InputError("surrogate_risk is under what the errors alone give")
        delta /= len(self.sigma_grid) * len(self.shift_grid)
        return derandomized.gaussian_head(self.surrogate_risk, self.kl, pass_rate, network.n, delta)


class SingleDraw(DeterministicBound):
    """One draw from the posterior, with its log density ratio in place of the KL."""

    method = "single-draw"
    predictors = ("single-draw",)
    losses = (*BINARY, SQUARED, ABSOLUTE)

    log_density_ratio: float
    posteriors_tried: Count

    @property
    def kl(self) -> None:
        return None

    def value(self, network: Measurement, delta: float) -> float:
        delta /= self.posteriors_tried
        top, ratio = self.limit(network.predictor, network.loss) or 1.0, self.log_density_ratio
        return top * derandomized.single_draw(network.empirical / top, ratio, network.n, delta)

    @property
    def assumptions(self) -> list[Assumption]:
        if (tried := self.posteriors_tried) == 1:
            return [standing("No other posterior's draw was evaluated on these examples.")]
        return [
            standing(f"The draws of at most {tried} posteriors were evaluated on these examples.")
        ]

    @property
    def facts(self) -> dict[str, object]:
        return self.prior_facts(uses_kl=True) | {"posteriors_tried": self.posteriors_tried}


_BOUNDS: tuple[type[DeterministicBound], ...] = (PrintedCube, TightCube, GaussianHead, SingleDraw)


@dataclass(frozen=True)
class DeterministicClaim(Claim):
    """One of those bounds, on one network."""

    listings = (Certification, Certificates)

    network: Measurement
    bound: DeterministicBound

    @classmethod
    def parse(cls, certificate: Certificate) -> "DeterministicClaim | None":
        c = certificate
        for kind in _BOUNDS:
            if (kind.method, kind.form) == (c.method, c.form):
                if c.predictor not in kind.predictors or c.loss not in kind.losses:
                    raise InputError(UNKNOWN)
                if c.predictor == "linear":  # nothing enforces its inputs' range
                    required(c.inputs.get("input_range"), "inputs.input_range")
                return cls(Measurement.of(c), parse_record(kind, c.inputs, "inputs"))
        return None

    @property
    def method(self) -> tuple[str, Form | None]:
        return self.bound.method, self.bound.form

    @property
    def measurement(self) -> Measurement:
        return self.network._replace(kl=self.bound.kl, draws=None)

    @property
    def inputs(self) -> dict[str, Any]:
        return self.bound.model_dump(exclude_none=True)

    @property
    def assumptions(self) -> list[Assumption]:
        of_the_loss = self.bound.limit_assumptions(self.network.predictor, self.network.loss)
        return [*self.bound.prior_assumptions, *self.bound.assumptions, *of_the_loss]

    @property
    def priors(self) -> int:
        return self.bound.choices

    @property
    def chance(self) -> float:
        if (loss := self.network.loss) == ZERO_ONE:
            return 1 - 1 / required(self.bound.classes, "inputs.classes")
        return 1.0 if loss == OUTSIDE_TOLERANCE else self.bound.of_the_middle(loss)

    @property
    def ceiling(self) -> float:
        return self.bound.limit(self.network.predictor, self.network.loss) or 1.0

    def evaluate(self, deltas: Deltas) -> Result:
        value = self.bound.value(self.network, deltas[self.bound.method])
        return Result(self.network.empirical, value)

    def check(self) -> None:
        n, errors = self.network.n, self.network.empirical * self.network.n
        if n < classical.FEWEST_EXAMPLES:
            raise InputError(f"n is under {classical.FEWEST_EXAMPLES}")
        self.bound.check_limits(self.network.predictor, self.network.loss)
        if not 0 <= errors <= n * self.ceiling:
            raise InputError("empirical is outside the loss's range")
        if self.network.loss in BINARY and abs(errors - round(errors)) > 1e-6:
            raise InputError("empirical is not a whole number of errors out of n")

    def facts(self, certificate: Certificate) -> dict[str, object]:
        network = self.network
        return {
            **super().facts(certificate),
            **self.bound.facts,
            "n": network.n,
            f"{network.predictor}'s weights_hash": network.weights_hash,
            f"{network.predictor}'s {network.loss}": network.empirical,
        }
