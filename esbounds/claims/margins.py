"""Each deterministic method's `inputs`, and the bound that follows from them alone."""

import math
from abc import ABC, abstractmethod
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field
from scipy.special import ndtr

from esbounds.bounds import classical, derandomized
from esbounds.bounds.method import Form
from esbounds.claims.assemble import standing_assumptions
from esbounds.claims.certificate import OUTWARD, Certificate, Status, book
from esbounds.claims.evidence import CommonInputs, NonNegative, Positive, required
from esbounds.errors import InputError
from esbounds.loss_names import ZERO_ONE

_Share = Annotated[float, Field(ge=0, le=1)]
_Count = Annotated[int, Field(ge=1)]


class Network(NamedTuple):
    """What was measured of one deterministic network."""

    predictor: str
    weights_hash: str
    n: int
    error_rate: float


class Claim(CommonInputs, ABC):
    method: ClassVar[str]
    form: ClassVar[Form | None] = None
    predictors: ClassVar[tuple[str, ...]] = ("margin-head",)

    @property
    @abstractmethod
    def kl(self) -> float | None: ...

    @abstractmethod
    def _bound(self, network: Network, delta: float) -> float:
        """Raises an `InputError` for inputs that contradict each other."""

    def bound(self, network: Network, delta: float) -> float:
        if network.n < classical.FEWEST_EXAMPLES:
            raise InputError(f"n is under {classical.FEWEST_EXAMPLES}")
        return min(1.0, float(self._bound(network, delta / self.priors)))

    @property
    def declarations(self) -> list[str]:
        return []

    @property
    def assumptions(self) -> list[str]:
        return [*standing_assumptions(self), *self._own_assumptions(), *self.declarations]

    @property
    def status(self) -> Status:
        return "conditional" if self.declarations or self.has_declared_prior else "certified"

    @property
    def chance(self) -> float:
        return 1 - 1 / required(self.classes, "inputs.classes")

    def id_for(self, predictor: str) -> str:
        return "/".join(filter(None, (predictor, ZERO_ONE, self.method, self.form)))

    def certificate(self, network: Network, delta: float) -> Certificate:
        spent = book(delta, {self.method: 1.0})
        bound = min(1.0, self.bound(network, spent[self.method]) * (1 + OUTWARD))
        return Certificate(
            id=self.id_for(network.predictor),
            method=self.method,
            form=self.form,
            predictor=network.predictor,
            weights_hash=network.weights_hash,
            loss=ZERO_ONE,
            bound=bound,
            side="upper",
            status=self.status,
            vacuous=bound >= self.chance,
            assumptions=self.assumptions,
            delta=delta,
            delta_spent=spent,
            n=network.n,
            kl=self.kl,
            draws=None,
            empirical=network.error_rate,
            monte_carlo_slack=0.0,
            complexity=bound - network.error_rate,
            inputs=self.model_dump(exclude_none=True),
        )

    def _own_assumptions(self) -> list[str]:
        if self.adaptive_search:
            return ["The last layer's inputs are part of the prior."]
        return ["The last layer's inputs were fixed without the certification examples."]


class CubeClaim(Claim):
    """The weights were divided by their largest size, and the margins with them."""

    method = "margin-cube"
    predictors = ("margin-head", "linear")

    gamma: Positive
    gamma_grid: Annotated[list[Positive], Field(min_length=1)]
    margin_losses: list[_Share]  # at each γ
    dim: _Count  # features, with the constant
    input_range: list[float] | None = None  # where it is declared, and not enforced

    @property
    def declarations(self) -> list[str]:
        if self.input_range is None:
            return []
        return [f"Declared: every input of that distribution lies in {self.input_range}."]

    def _at_gamma(self, values: list[float]) -> float:
        if self.gamma not in self.gamma_grid or len(values) != len(self.gamma_grid):
            raise InputError("gamma is not in its grid, or a list does not match that grid")
        return values[self.gamma_grid.index(self.gamma)]

    def _margin_loss(self, network: Network) -> float:
        if (loss := self._at_gamma(self.margin_losses)) < network.error_rate:
            raise InputError("a margin loss is under the error rate")
        by_gamma = [
            loss for _, loss in sorted(zip(self.gamma_grid, self.margin_losses, strict=True))
        ]
        if by_gamma != sorted(by_gamma):
            raise InputError("margin_losses must not fall as gamma grows")
        return loss


class PrintedCubeClaim(CubeClaim):
    form = "printed"

    @property
    def kl(self) -> float:
        return derandomized.printed_cube_kl(self.dim, self.gamma)

    def _bound(self, network: Network, delta: float) -> float:
        if self.classes != 2 or self.gamma > 4 * self.dim:
            raise InputError("the printed form needs two classes and gamma at most 4·dim")
        risk, delta = self._margin_loss(network), delta / len(self.gamma_grid)
        return derandomized.printed_cube(risk, self.dim, self.gamma, network.n, delta)


class TightCubeClaim(CubeClaim):
    form = "tight"

    l1_bound: Annotated[float, Field(ge=1)]
    kls: list[NonNegative]  # at each γ

    @property
    def kl(self) -> float:
        return self._at_gamma(self.kls)

    def _bound(self, network: Network, delta: float) -> float:
        classes = required(self.classes, "inputs.classes")
        half_width = derandomized.cube_half_width(self.gamma, self.l1_bound, two_class=classes == 2)
        weights = self.dim * (1 if classes == 2 else classes)
        if self.kl < -weights * math.log(half_width) * (1 - 1e-9):
            raise InputError("kl is under what any weights give at this gamma")
        risk, delta = self._margin_loss(network), delta / len(self.gamma_grid)
        return classical.pac_bayes_kl(risk, self.kl, network.n, delta)


class GaussianClaim(Claim):
    method = "margin-gaussian"

    sigma: Positive
    shift: float
    sigma_grid: list[Positive]
    shift_grid: list[float]
    squared_distance: NonNegative  # ‖W − W₀‖²
    surrogate_risk: _Share

    @property
    def kl(self) -> float:
        return self.squared_distance / (2 * self.sigma**2)

    def _bound(self, network: Network, delta: float) -> float:
        if self.sigma not in self.sigma_grid or self.shift not in self.shift_grid:
            raise InputError("sigma or shift is not in its grid")
        pass_rate = float(ndtr(self.shift))
        if self.surrogate_risk < network.error_rate * pass_rate * (1 - 1e-9):
            raise InputError("surrogate_risk is under what the errors alone give")
        delta /= len(self.sigma_grid) * len(self.shift_grid)
        return derandomized.gaussian_head(self.surrogate_risk, self.kl, pass_rate, network.n, delta)


class DrawClaim(Claim):
    method = "single-draw"
    predictors = ("single-draw",)

    log_density_ratio: float
    posteriors_tried: _Count

    @property
    def kl(self) -> None:
        return None

    def _bound(self, network: Network, delta: float) -> float:
        delta /= self.posteriors_tried
        return derandomized.single_draw(
            network.error_rate, self.log_density_ratio, network.n, delta
        )

    def _own_assumptions(self) -> list[str]:
        tried = self.posteriors_tried
        if tried == 1:
            return ["No other posterior's draw was evaluated on these examples."]
        return [f"The draws of at most {tried} posteriors were evaluated on these examples."]


CLAIMS: tuple[type[Claim], ...] = (PrintedCubeClaim, TightCubeClaim, GaussianClaim, DrawClaim)
