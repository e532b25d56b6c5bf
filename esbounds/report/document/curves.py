"""A bound as a function of y or of γ, recomputed from its certificate's inputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from esbounds.bounds import efron_stein, grids
from esbounds.certificates.certificate import Certificate
from esbounds.certificates.claim import Claim, evaluate
from esbounds.certificates.deterministic import Cube, DeterministicClaim
from esbounds.certificates.kinds import claim_of
from esbounds.certificates.policies.bounds import ClippedNormaliser, PosteriorClippedNormaliser
from esbounds.certificates.policies.claim import PolicyClaim
from esbounds.certificates.posterior import PosteriorClaim

_BEYOND_THE_GRID = 30.0
_POINTS_PER_DECADE = 6
_Formula = tuple[Sequence[float], Callable[[float], float]]  # the declared values, and the bound


class Curve(NamedTuple):
    paid: dict[float, float]  # at the declared values, which share δ and so all hold together
    unpaid: dict[float, float]  # the same formula anywhere, which guarantees nothing
    chosen: float


def against_y(c: Certificate) -> Curve | None:
    """An Efron-Stein bound at each y, if it has one."""
    claim = claim_of(c)
    if isinstance(claim, PolicyClaim):
        return _curve(c, _policy_formula(c, claim), between=True)
    if isinstance(claim, PosteriorClaim) and c.form and c.status != "estimate" and not claim.end:
        return _curve(c, _risk_formula(c, claim), between=True)
    return None


def against_gamma(c: Certificate) -> Curve | None:
    """A cube's margin bound at each declared γ, which is where its margin losses were measured."""
    claim = claim_of(c)
    if not (isinstance(claim, DeterministicClaim) and isinstance(cube := claim.bound, Cube)):
        return None

    def bound_at(gamma: float) -> float:
        return _bound(c, replace(claim, bound=cube.model_copy(update={"gamma": gamma})))

    largest = math.inf if c.form == "tight" else 4 * cube.dim
    grid = [gamma for gamma in cube.gamma_grid if gamma <= largest]
    return _curve(c, (grid, bound_at), between=False)


def _curve(c: Certificate, formula: _Formula | None, *, between: bool) -> Curve | None:
    """The curve, if it varies and passes through the certificate."""
    if formula is None:
        return None
    grid, bound_at = formula
    try:
        paid = {value: bound_at(value) for value in sorted(grid)}
        unpaid = {value: bound_at(value) for value in _around(grid)} if between else {}
    except (ValueError, ArithmeticError):
        return None
    if between and len(set(unpaid.values())) == 1:
        return None
    chosen = (min if c.side == "upper" else max)(paid, key=paid.__getitem__)
    agrees = math.isclose(paid[chosen], c.bound, rel_tol=1e-6, abs_tol=1e-6 * abs(c.empirical))
    return Curve(paid, unpaid, chosen) if agrees else None


def _around(grid: Sequence[float]) -> list[float]:
    low, high = min(grid) / _BEYOND_THE_GRID, max(grid) * _BEYOND_THE_GRID
    count = math.ceil(_POINTS_PER_DECADE * math.log10(high / low))
    return sorted({*np.geomspace(low, high, count).tolist(), *grid})


def _risk_formula(c: Certificate, claim: PosteriorClaim) -> _Formula:
    # A grid of the same size, so that each y pays the same share of δ.
    return claim.ys, lambda y: _bound(c, replace(claim, ys=[y] * len(claim.ys)))


def _policy_formula(c: Certificate, claim: PolicyClaim) -> _Formula | None:
    bound, spent = claim.bound, c.delta_spent
    if isinstance(bound, ClippedNormaliser):
        return [bound.y], lambda y: _bound(
            c, replace(claim, bound=bound.model_copy(update={"y": y}))
        )
    if not isinstance(bound, PosteriorClippedNormaliser):
        return None
    grid, proxy = grids.y_grid(bound.rows, bound.y_grid_ratio), bound.proxy_at_most(spent)

    def bound_at(y: float) -> float:
        radius = efron_stein.grid_radius(proxy, bound.kl, spent["radius"], [y] * len(grid), "tight")
        return claim.units.of(max(0.0, bound.estimate_below(spent) - float(radius)))

    return grid, bound_at


def _bound(c: Certificate, moved: Claim) -> float:
    """A changed claim's bound, on the certificate's own ledger."""
    return moved.units.of(evaluate(moved, c.delta_spent).bound)
