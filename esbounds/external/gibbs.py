"""Certificates for the exact Gibbs posterior over a finite class."""

import hashlib
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from esbounds.bounds import binary_kl, classical, derandomized
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.numerics import geometric_grid
from esbounds.claims.certificate import OUTWARD, Certificate, book
from esbounds.claims.results import Certificates
from esbounds.errors import InputError

# A sample risk is off by under 1e-14, which γ magnifies in the exponent. Theorem 8 is about the
# exact posterior, so it pays for that twice: in Q[L̂], and in the stored probabilities' Q[L].
_DRIFT_PER_GAMMA = 1e-13
_LOSSES_PER_BLOCK = 2**18


class GibbsCertificates(NamedTuple):
    """Each is about its own posterior, and holds at its own δ."""

    theorem_8: Certificate
    pac_bayes_kl: Certificate

    def to_json(self) -> str:
        """The text of a file for `verify` and `write_report`."""
        return Certificates(certificates=list(self)).to_json()


class _Posterior(NamedTuple):
    gamma: float
    empirical: float
    kl: float  # from the uniform prior


def certify_gibbs(
    losses: Any,
    *,
    gammas: Iterable[float] | None = None,
    delta: float = 0.05,
    priors_tried: int = 1,
) -> GibbsCertificates:
    """Two bounds on the risk Q[L] of a Gibbs posterior, q(h) ∝ exp(−γ·L̂(h)).

    Each takes the γ of the grid that is best for it. With G values, and Λ = ln((n + 1)·G/δ):

        theorem_8:     Q[L] ≤ kl⁺(Q[L̂], √2·γ·√Λ/n^(3/2) + γ²/(2n²) + Λ/n)
        pac_bayes_kl:  Q[L] ≤ kl⁺(Q[L̂], (KL(Q‖uniform) + ln(2√n/δ))/n)

    The second holds for all Q at once, so it does not pay for the grid. To report the smaller of
    the two, halve δ. Both need n ≥ 8 i.i.d. examples, and a class, a loss and a grid that were
    fixed without them. They are about a hypothesis drawn from `inputs["probabilities"]`, not about
    the likeliest one. `weights_hash` is the SHA-256 of those, as little-endian float64.
    Sources: Dekel, "Derandomizing PAC-Bayes bounds and distribution dependent priors", Theorem 8,
    whose √(2γ) is corrected to √2·γ; Maurer, "A Note on the PAC Bayesian Theorem".

    Args:
        losses: hypotheses × examples, in [0, 1]. Booleans are the 0-1 loss, True for an error.
        gammas: the grid. By default it doubles from √n/16 up to 16n.
        delta: the probability with which each certificate may fail.
        priors_tried: how many classes were compared on these examples. δ is divided by it.

    >>> errors = np.arange(1000) < np.array([[100], [110], [300]])
    >>> found = certify_gibbs(errors)
    >>> found.theorem_8.id
    'gibbs-posterior/zero-one/theorem-8'
    >>> round(found.theorem_8.bound, 3), round(found.pac_bayes_kl.bound, 3)
    (0.171, 0.143)
    """
    matrix = _matrix(losses)
    n = matrix.shape[1]
    grid = _default_gammas(n) if gammas is None else _declared(gammas)
    delta, tried = check.divisible_delta(delta), check.whole("priors_tried", priors_tried, 1)
    risks = _sample_risks(matrix)
    posteriors = [_posterior(risks, gamma) for gamma in grid]
    loss = "zero-one" if matrix.dtype == bool else "bounded"

    def theorem_8(q: _Posterior, share: float) -> float:
        budget = derandomized.gibbs_budget(q.gamma, n, share / len(grid))
        return binary_kl.upper_inverse(q.empirical, budget) * (1 + _DRIFT_PER_GAMMA * q.gamma)

    def pac_bayes_kl(q: _Posterior, share: float) -> float:
        return classical.pac_bayes_kl(q.empirical, q.kl, n, share)

    certificates = []
    for method, rule in [("theorem-8", theorem_8), ("pac-bayes-kl", pac_bayes_kl)]:
        spent = book(delta, {method: 1.0})
        least, best = min((rule(q, spent[method] / tried), q) for q in posteriors)
        bound, probabilities = min(1.0, least * (1 + OUTWARD)), _probabilities(risks, best.gamma)
        certificates.append(
            Certificate(
                id=f"gibbs-posterior/{loss}/{method}",
                method=method,
                form=None,
                predictor="gibbs-posterior",
                weights_hash=hashlib.sha256(probabilities.astype("<f8").tobytes()).hexdigest(),
                loss=loss,
                bound=bound,
                side="upper",
                status="certified",
                vacuous=bound >= 1,
                assumptions=_assumptions(tried, pays_for_grid=rule is theorem_8),
                delta=delta,
                delta_spent=spent,
                n=n,
                kl=None if rule is theorem_8 else best.kl,  # Theorem 8's prior is never known
                draws=None,
                empirical=best.empirical,
                monte_carlo_slack=0.0,
                complexity=bound - best.empirical,
                inputs={
                    "gamma": best.gamma,
                    "gamma_grid": list(grid),
                    "hypotheses": len(risks),
                    "priors_tried": tried,
                    "probabilities": probabilities.tolist(),
                },
            )
        )
    return GibbsCertificates(*certificates)


def _default_gammas(n: int) -> tuple[float, ...]:
    """At √n/16 Theorem 8 charges almost nothing; at 16n one more error divides a weight by e¹⁶."""
    least = math.sqrt(n) / 16
    return geometric_grid(least, 2, 1 + int(math.log2(16 * n / least)))


def _declared(gammas: Iterable[float]) -> tuple[float, ...]:
    values = check.each("gammas", gammas, lambda name, gamma: check.up_to(name, gamma, 1e60))
    return tuple(sorted(set(values)))


def _matrix(losses: Any) -> np.ndarray:
    matrix = check.real_array("losses", losses)
    if matrix.ndim != 2 or matrix.shape[1] < classical.FEWEST_EXAMPLES:
        raise InputError(
            "losses must have a row for each hypothesis and a column for each of at least "
            f"{classical.FEWEST_EXAMPLES} examples, not the shape {matrix.shape}"
        )
    return matrix


def _sample_risks(matrix: np.ndarray) -> np.ndarray:
    """In blocks, which keeps the copies small, and contiguous, so that NumPy sums pairwise."""
    hypotheses, n = matrix.shape
    if matrix.dtype == bool:
        return np.count_nonzero(matrix, axis=1) / n
    risks, rows = np.empty(hypotheses), max(1, _LOSSES_PER_BLOCK // n)
    for start in range(0, hypotheses, rows):
        block = matrix[start : start + rows]
        if not (valid := (block >= 0) & (block <= 1)).all():
            row, column = divmod(int(np.argmin(valid)), n)
            raise InputError(
                f"losses must be in [0, 1], but row {start + row}, column {column} "
                f"is {block[row, column]}"
            )
        risks[start : start + rows] = np.ascontiguousarray(block, np.float64).mean(axis=1)
    return risks


def _probabilities(risks: np.ndarray, gamma: float) -> np.ndarray:
    weights = np.exp(-gamma * (risks - risks.min()))
    return weights / weights.sum()


def _posterior(risks: np.ndarray, gamma: float) -> _Posterior:
    q = _probabilities(risks, gamma)
    empirical, kl = float((q * risks).sum()), float(xlogy(q, q * len(q)).sum())
    return _Posterior(gamma, min(1.0, empirical), max(0.0, kl))


def _assumptions(priors_tried: int, *, pays_for_grid: bool) -> list[str]:
    which = f"is one of {priors_tried} that were" if priors_tried > 1 else "was"
    sentences = [
        "The examples are independent draws from the distribution that the risk is about.",
        f"The class of hypotheses, with its loss in [0, 1], {which} fixed without the "
        "certification examples.",
    ]
    if pays_for_grid:
        sentences.append("The grid of gamma was fixed without the certification examples.")
    return sentences
