"""Claims on the exact Gibbs posterior over a finite class, q(h) ∝ exp(−γ·L̂(h))."""

import functools
import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from esbounds.bounds import binary_kl, classical, derandomized
from esbounds.bounds.method import Deltas
from esbounds.certificates.assumptions import (
    Assumption,
    fixed_among,
    independent_examples,
    standing,
)
from esbounds.certificates.certificate import Certificate, Count, Inputs, NonNegative, Share
from esbounds.certificates.claim import UNKNOWN, Claim, Result
from esbounds.certificates.loss import ZERO_ONE, Loss
from esbounds.certificates.measured import Measured, Predictor
from esbounds.certificates.provenance import Provenance
from esbounds.common.documents import parse_record
from esbounds.errors import InputError

THEOREMS = ("theorem-8", "pac-bayes-kl")
_PREDICTOR = "gibbs-posterior"
# A sample risk is off by under 1e-14, which γ magnifies in the exponent. Theorem 8 is about the
# exact posterior, so it pays for that twice: in Q[L̂], and in the stored probabilities' Q[L].
_DRIFT_PER_GAMMA = 1e-13


class _GibbsInputs(Inputs):
    gamma: NonNegative
    gamma_grid: list[NonNegative]
    hypotheses: Count
    priors_tried: Count
    probabilities: list[Share]


@dataclass(frozen=True, eq=False)
class GibbsClaim(Claim):
    """Dekel's Theorem 8, or PAC-Bayes-kl with a uniform prior, at one γ of a declared grid."""

    theorem: str
    loss: str
    n: int
    empirical: float
    gamma: float
    gamma_grid: list[float]
    probabilities: np.ndarray
    priors_tried: int

    @classmethod
    def parse(cls, certificate: Certificate) -> "GibbsClaim | None":
        c = certificate
        if c.predictor != _PREDICTOR:
            return None
        if c.method not in THEOREMS or c.loss not in (ZERO_ONE, "bounded"):
            raise InputError(UNKNOWN)
        own = parse_record(_GibbsInputs, c.inputs, "inputs")
        if len(q := np.array(own.probabilities)) != own.hypotheses:
            raise InputError("probabilities must hold one value for each of the hypotheses")
        return cls(
            c.method, c.loss, c.n, c.empirical, own.gamma, own.gamma_grid, q, own.priors_tried
        )

    @property
    def method(self) -> tuple[str, None]:
        return self.theorem, None

    @property
    def measured(self) -> Measured:
        identity = hashlib.sha256(self.probabilities.astype("<f8").tobytes()).hexdigest()
        kl = None if self.theorem == "theorem-8" else self._kl  # Theorem 8's prior is never known
        predictor = Predictor(
            _PREDICTOR, identity, self.n, kl, Provenance(priors_tried=self.priors_tried)
        )
        return Measured(predictor, Loss(name=self.loss, trivial=1.0), self.empirical)

    @property
    def inputs(self) -> dict[str, Any]:
        return {
            "gamma": self.gamma,
            "gamma_grid": self.gamma_grid,
            "hypotheses": len(self.probabilities),
            "priors_tried": self.priors_tried,
            "probabilities": self.probabilities.tolist(),
        }

    @property
    def assumptions(self) -> list[Assumption]:
        fixed = fixed_among(self.priors_tried)
        chosen = [f"The class of hypotheses, with its loss in [0, 1], {fixed}"]
        if self.theorem == "theorem-8":
            chosen.append("The grid of gamma was fixed")
        return [
            independent_examples(),
            *(standing(f"{what} without the certification examples.") for what in chosen),
        ]

    def evaluate(self, deltas: Deltas) -> Result:
        risk, delta = self.empirical, deltas[self.theorem]
        if self.theorem == "pac-bayes-kl":  # it holds for all Q at once, so the grid is free
            return Result(risk, classical.pac_bayes_kl(risk, self._kl, self.n, delta))
        budget = derandomized.gibbs_budget(self.gamma, self.n, delta / len(self.gamma_grid))
        drift = 1 + _DRIFT_PER_GAMMA * self.gamma
        return Result(risk, binary_kl.upper_inverse(risk, budget) * drift)

    def check(self) -> None:
        q = self.probabilities
        if self.n < classical.FEWEST_EXAMPLES or not 0 <= self.empirical <= 1:
            raise InputError(f"n is under {classical.FEWEST_EXAMPLES}, or empirical leaves [0, 1]")
        if self.gamma not in self.gamma_grid:
            raise InputError("gamma is not in its grid")
        if abs(math.fsum(q) - 1) > 1e-12:
            raise InputError("probabilities must sum to 1")
        # ln(max q/q(h)) is γ times h's excess over the least sample risk, which is at least 0.
        if -xlogy(q, q / q.max()).sum() > self.gamma * (self.empirical + 1e-12) + 1e-12:
            raise InputError("empirical is under what these probabilities imply at this gamma")

    def facts(self, certificate: Certificate) -> dict[str, object]:
        return {
            **super().facts(certificate),
            "the predictor": _PREDICTOR,
            "n": self.n,
            "the loss": self.loss,
            "gamma_grid": self.gamma_grid,
            "hypotheses": len(self.probabilities),
            "priors_tried": self.priors_tried,
        }

    @functools.cached_property
    def _kl(self) -> float:
        q = self.probabilities
        return max(0.0, float(xlogy(q, q * len(q)).sum()))
