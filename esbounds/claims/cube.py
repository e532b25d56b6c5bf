"""The margin bound with a uniform prior on the cube, at the best γ of a declared grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from esbounds.bounds import derandomized
from esbounds.claims.claim import tightest
from esbounds.claims.deterministic import Cube, DeterministicClaim, PrintedCube, TightCube
from esbounds.claims.measured import Measured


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
) -> list[DeterministicClaim]:
    """The tight claim, and the printed one where it applies.

    `weights` are from `cube_weights`, in float64, and `margins` are theirs.
    """
    size = np.abs(weights).max() or 1.0
    weights, ordered = weights / size, np.sort(margins / size)
    # A margin that rounding could have lifted over γ still counts as a loss.
    counts = np.searchsorted(ordered, np.array(gammas) * (1 + 1e-12), side="right")
    two_class = weights.ndim == 1
    half_widths = [derandomized.cube_half_width(g, l1_bound, two_class=two_class) for g in gammas]
    kls = [derandomized.cube_kl(weights, half_width) for half_width in half_widths]
    shared: dict[str, Any] = {
        "input_range": input_range,
        "gamma_grid": list(gammas),
        "margin_losses": (counts / len(ordered)).tolist(),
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
