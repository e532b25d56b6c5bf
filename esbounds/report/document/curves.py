"""A bound as a function of y or of γ, recomputed from its certificate's inputs."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel

from esbounds.bounds import efron_stein, grids
from esbounds.claims.certificate import Certificate
from esbounds.claims.evidence import Evidence, Inputs
from esbounds.claims.margins import Network, PrintedCubeClaim, TightCubeClaim
from esbounds.claims.policies.bounds import ClippedNormaliser, PosteriorClippedNormaliser
from esbounds.claims.policies.claim import Setting
from esbounds.claims.rows import rows_for
from esbounds.loss_names import REWARD

_BEYOND_THE_GRID = 30.0
_POINTS_PER_DECADE = 6
_Schema = TypeVar("_Schema", bound=BaseModel)
_Formula = tuple[Sequence[float], Callable[[float], float]]  # the declared values, and the bound


class Curve(NamedTuple):
    paid: dict[float, float]  # at the declared values, which share δ and so all hold together
    unpaid: dict[float, float]  # the same formula anywhere, which guarantees nothing
    chosen: float


def against_y(c: Certificate) -> Curve | None:
    if c.status == "estimate" or not c.method.startswith(("efron-stein", "theorem-5")):
        return None
    return _curve(c, _policy_formula if c.loss == REWARD else _risk_formula, between=True)


def against_gamma(c: Certificate) -> Curve | None:
    """Margin losses were measured at the declared values alone."""
    return _curve(c, _cube_formula, between=False) if c.method == "margin-cube" else None


def _curve(
    c: Certificate, formula: Callable[[Certificate], _Formula | None], *, between: bool
) -> Curve | None:
    """None unless it passes through the certificate, as it may not for a row that is new to us."""
    try:
        if (found := formula(c)) is None:
            return None
        grid, bound_at = found
        paid = {value: bound_at(value) for value in sorted(grid)}
        unpaid = {value: bound_at(value) for value in _around(grid)} if between else {}
        chosen = (min if c.side == "upper" else max)(paid, key=paid.__getitem__)
    except (ValueError, ArithmeticError, LookupError):
        return None
    if between and len(set(unpaid.values())) == 1:
        return None
    agrees = math.isclose(paid[chosen], c.bound, rel_tol=1e-6, abs_tol=1e-6 * abs(c.empirical))
    return Curve(paid, unpaid, chosen) if agrees else None


def _around(grid: Sequence[float]) -> list[float]:
    low, high = min(grid) / _BEYOND_THE_GRID, max(grid) * _BEYOND_THE_GRID
    count = math.ceil(_POINTS_PER_DECADE * math.log10(high / low))
    return sorted({*np.geomspace(low, high, count).tolist(), *grid})


def _risk_formula(c: Certificate) -> _Formula | None:
    inputs = _known(Inputs, c)
    evidence = Evidence(
        c.predictor, c.weights_hash, c.loss, c.n, c.kl, c.draws, c.empirical, inputs
    )
    rows = rows_for(evidence, [c.method], candidates=(), two_sided=False)
    if (row := next((row for row in rows if row.id == c.id), None)) is None:
        return None

    def bound_at(y: float) -> float:
        # A grid of the same size, so that this y pays the same share of δ.
        at_y = inputs.model_copy(update={"y_grid": [y] * len(inputs.y_grid)})
        moved = row._replace(evidence=dataclasses.replace(evidence, inputs=at_y))
        return moved.evaluate(c.delta_spent).bound

    return inputs.y_grid, bound_at


def _policy_formula(c: Certificate) -> _Formula:
    units, spent = _known(Setting, c).units, c.delta_spent
    if c.draws is None:
        fixed = _known(ClippedNormaliser, c)
        return [fixed.y], lambda y: units.end(
            fixed.model_copy(update={"y": y}).lower(spent), c.side
        )
    claim = _known(PosteriorClippedNormaliser, c)
    grid = grids.y_grid(claim.rows, claim.y_grid_ratio)
    proxy = claim.proxy_at_most(spent)

    def bound_at(y: float) -> float:
        radius = efron_stein.grid_radius(proxy, claim.kl, spent["radius"], [y] * len(grid), "tight")
        return units.end(max(0.0, claim.estimate_below(spent) - float(radius)), c.side)

    return grid, bound_at


def _cube_formula(c: Certificate) -> _Formula:
    claim = _known(TightCubeClaim, c) if c.form == "tight" else _known(PrintedCubeClaim, c)
    network = Network(c.predictor, c.weights_hash, c.n, c.empirical)

    def bound_at(gamma: float) -> float:
        return claim.model_copy(update={"gamma": gamma}).bound(network, c.delta_spent[c.method])

    largest = math.inf if c.form == "tight" else 4 * claim.dim
    return [gamma for gamma in claim.gamma_grid if gamma <= largest], bound_at


def _known(schema: type[_Schema], c: Certificate) -> _Schema:
    return schema.model_validate({k: v for k, v in c.inputs.items() if k in schema.model_fields})
