"""Claims on the risk of one fixed set of weights: by its margins, or as a single draw."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.special import ndtr

from esbounds.bounds import classical, derandomized
from esbounds.bounds.method import Deltas, Form
from esbounds.certificates.assumptions import Assumption, declared, standing
from esbounds.certificates.certificate import (
    Certificate,
    Count,
    Grid,
    Inputs,
    NonNegative,
    Positive,
    Share,
    required,
)
from esbounds.certificates.claim import UNKNOWN, Claim, Result, tightest
from esbounds.certificates.consistency import check_loss, check_moments
from esbounds.certificates.measured import Measured, recorded
from esbounds.errors import InputError


class DeterministicBound(Inputs, ABC):
    """A theorem on fixed weights, with all that it needs besides their error on the sample."""

    method: ClassVar[str]
    form: ClassVar[Form | None] = None
    predictors: ClassVar[tuple[str, ...]] = ("margin-head",)

    @property
    @abstractmethod
    def kl(self) -> float | None: ...

    @abstractmethod
    def value(self, network: Measured, delta: float) -> float:
        """The bound. Raises an `InputError` for inputs that contradict each other."""

    @property
    def assumptions(self) -> list[Assumption]:
        """The theorem's own assumptions, besides those on the prior and the loss."""
        return [standing("The last layer's inputs are part of the prior.")]

    @property
    def facts(self) -> dict[str, object]:
        return {}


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
        return {key: getattr(self, key) for key in shared}

    def _at_gamma(self, values: list[float]) -> float:
        if self.gamma not in self.gamma_grid or len(values) != len(self.gamma_grid):
            raise InputError("gamma is not in its grid, or a list does not match that grid")
        return values[self.gamma_grid.index(self.gamma)]

    def _margin_loss(self, network: Measured) -> float:
        if (loss := self._at_gamma(self.margin_losses)) < network.mean:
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

    def value(self, network: Measured, delta: float) -> float:
        if network.predictor.provenance.classes != 2 or self.gamma > 4 * self.dim:
            raise InputError("the printed form needs two classes and gamma at most 4·dim")
        risk, delta = self._margin_loss(network), delta / len(self.gamma_grid)
        return derandomized.printed_cube(risk, self.dim, self.gamma, network.predictor.n, delta)


class TightCube(Cube):
    """PAC-Bayes-kl on the margin loss, with the KL of a box around the weights."""

    form = "tight"

    l1_bound: Annotated[float, Field(ge=1)]
    kls: list[NonNegative]  # at each γ

    @property
    def kl(self) -> float:
        return self._at_gamma(self.kls)

    def value(self, network: Measured, delta: float) -> float:
        classes = required(network.predictor.provenance.classes, "inputs.classes")
        half_width = derandomized.cube_half_width(self.gamma, self.l1_bound, two_class=classes == 2)
        weights = self.dim * (1 if classes == 2 else classes)
        if self.kl < -weights * math.log(half_width) * (1 - 1e-9):
            raise InputError("kl is under what any weights give at this gamma")
        risk, delta = self._margin_loss(network), delta / len(self.gamma_grid)
        return classical.pac_bayes_kl(risk, self.kl, network.predictor.n, delta)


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

    def value(self, network: Measured, delta: float) -> float:
        if self.sigma not in self.sigma_grid or self.shift not in self.shift_grid:
            raise InputError("sigma or shift is not in its grid")
        pass_rate = float(ndtr(self.shift))
        if self.surrogate_risk < network.mean * pass_rate * (1 - 1e-9):
            raise InputError("surrogate_risk is under what the errors alone give")
        delta /= len(self.sigma_grid) * len(self.shift_grid)
        return derandomized.gaussian_head(
            self.surrogate_risk, self.kl, pass_rate, network.predictor.n, delta
        )


class SingleDraw(DeterministicBound):
    """One draw from the posterior, with its log density ratio in place of the KL."""

    method = "single-draw"
    predictors = ("single-draw",)

    log_density_ratio: float
    posteriors_tried: Count

    @property
    def kl(self) -> None:
        return None

    def value(self, network: Measured, delta: float) -> float:
        delta /= self.posteriors_tried
        top = network.loss.ceiling
        ratio = self.log_density_ratio + network.predictor.provenance.nats
        return top * derandomized.single_draw(network.mean / top, ratio, network.predictor.n, delta)

    @property
    def assumptions(self) -> list[Assumption]:
        if (tried := self.posteriors_tried) == 1:
            return [standing("No other posterior's draw was evaluated on these examples.")]
        return [
            standing(f"The draws of at most {tried} posteriors were evaluated on these examples.")
        ]

    @property
    def facts(self) -> dict[str, object]:
        return {"posteriors_tried": self.posteriors_tried}


_BOUNDS: tuple[type[DeterministicBound], ...] = (PrintedCube, TightCube, GaussianHead, SingleDraw)


@dataclass(frozen=True)
class DeterministicClaim(Claim):
    """A margin bound or a single draw's bound, on one network."""

    network: Measured
    bound: DeterministicBound

    @classmethod
    def parse(cls, certificate: Certificate) -> "DeterministicClaim | None":
        c = certificate
        for kind in _BOUNDS:
            if (kind.method, kind.form) == (c.method, c.form):
                network = Measured.of(c)
                is_error_rate = network.loss.binary and not network.loss.tolerance
                suits = not network.loss.clip if kind is SingleDraw else is_error_rate
                if c.predictor not in kind.predictors or not suits:
                    raise InputError(UNKNOWN)
                if c.predictor == "linear":  # nothing enforces its inputs' range
                    required(c.inputs.get("input_range"), "inputs.input_range")
                return cls(network, recorded(kind, c))
        return None

    @property
    def method(self) -> tuple[str, Form | None]:
        return self.bound.method, self.bound.form

    @property
    def measured(self) -> Measured:
        predictor = self.network.predictor._replace(kl=self.bound.kl)
        return Measured(predictor, self.network.loss, self.network.mean)

    @property
    def inputs(self) -> dict[str, Any]:
        return super().inputs | self.bound.model_dump(exclude_none=True)

    @property
    def assumptions(self) -> list[Assumption]:
        return [*super().assumptions, *self.bound.assumptions]

    def evaluate(self, deltas: Deltas) -> Result:
        return Result(self.network.mean, self.bound.value(self.network, deltas[self.bound.method]))

    def check(self) -> None:
        if self.network.predictor.n < classical.FEWEST_EXAMPLES:
            raise InputError(f"n is under {classical.FEWEST_EXAMPLES}")
        check_loss(self.measured)
        check_moments(self.measured)

    def facts(self, certificate: Certificate) -> dict[str, object]:
        name, weights_hash, n, _, provenance = self.network.predictor
        return {
            **super().facts(certificate),
            **provenance.facts(uses_kl=isinstance(self.bound, SingleDraw)),
            **self.bound.facts,
            "n": n,
            f"{name}'s weights_hash": weights_hash,
            f"{name}'s {self.network.loss.name}": self.network.mean,
        }


def cube_claims(
    network: Measured,
    weights: np.ndarray,
    margins: np.ndarray,
    *,
    gammas: Sequence[float],
    l1_bound: float,
    inputs_in_cube: bool,
    delta: float,
    input_range: list[float] | None = None,
    shares: np.ndarray | None = None,
) -> list[DeterministicClaim]:
    """The tight claim, and the printed one where it applies.

    `weights` are from `cube_weights`, in float64, and `margins` are theirs. `shares` weigh those.
    """
    size = np.abs(weights).max() or 1.0
    weights, margins = weights / size, margins / size
    # A margin that rounding could have lifted over γ still counts as a loss.
    losses = [float(np.average(margins <= g * (1 + 1e-12), weights=shares)) for g in gammas]
    two_class = weights.ndim == 1
    half_widths = [derandomized.cube_half_width(g, l1_bound, two_class=two_class) for g in gammas]
    kls = [derandomized.cube_kl(weights, half_width) for half_width in half_widths]
    shared: dict[str, Any] = {
        "input_range": input_range,
        "gamma_grid": list(gammas),
        "margin_losses": losses,
        "dim": len(weights),
    }
    forms: list[list[Cube]] = [
        [TightCube(gamma=gamma, l1_bound=l1_bound, kls=kls, **shared) for gamma in gammas]
    ]
    if two_class and inputs_in_cube:
        forms.append([PrintedCube(gamma=g, **shared) for g in gammas if g <= 4 * len(weights)])
    return [
        tightest([DeterministicClaim(network, b) for b in form], delta) for form in forms if form
    ]
