"""Certificates for the exact Gibbs posterior over a finite class."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from esbounds.bounds import classical
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.numerics import geometric_grid
from esbounds.certificates.certificate import Certificate
from esbounds.certificates.claim import issue, tightest
from esbounds.certificates.gibbs import THEOREMS, GibbsClaim
from esbounds.certificates.loss import ZERO_ONE
from esbounds.certificates.results import Certification
from esbounds.errors import InputError

_LOSSES_PER_BLOCK = 2**18


class GibbsCertificates(NamedTuple):
    """What `certify_gibbs` found. Each is about its own posterior, and holds at its own δ."""

    theorem_8: Certificate
    pac_bayes_kl: Certificate

    def to_json(self) -> str:
        """The text of a file for `verify` and `write_report`."""
        return Certification(certificates=list(self)).to_json()


def certify_gibbs(
    losses: Any,
    *,
    gammas: Iterable[float] | None = None,
    delta: float = 0.05,
    priors_tried: int = 1,
) -> GibbsCertificates:
    """Two bounds on the risk Q[L] of a Gibbs posterior, q(h) ∝ exp(−γ·L̂(h)).

    Each takes the γ of the grid that is best for it. With G values, and Λ = ln((n + 1)·G/δ)::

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
    loss = ZERO_ONE if matrix.dtype == bool else "bounded"

    def claim(theorem: str, gamma: float) -> GibbsClaim:
        weights = np.exp(-gamma * (risks - risks.min()))
        q = weights / weights.sum()
        empirical = min(1.0, float((q * risks).sum()))
        return GibbsClaim(theorem, loss, n, empirical, gamma, list(grid), q, tried)

    best = (tightest((claim(theorem, gamma) for gamma in grid), delta) for theorem in THEOREMS)
    return GibbsCertificates(*(issue(found, delta) for found in best))


def _default_gammas(n: int) -> tuple[float, ...]:
    """The grid of γ: from √n/16, where Theorem 8 is nearly free, to 16n, where errors cost e¹⁶."""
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
    """Each row's mean. Blocks keep the copies small and contiguous, so NumPy sums pairwise."""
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
