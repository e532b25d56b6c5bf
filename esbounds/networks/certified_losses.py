"""Which losses of which predictors a run is certified on. No loss has been measured yet."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from esbounds.bounds import grids
from esbounds.bounds.clips import enveloped_clip
from esbounds.bounds.envelope import SquaredEnvelope
from esbounds.bounds.method import LossKind
from esbounds.bounds.numerics import round_up
from esbounds.claims.sampled_loss import Clip
from esbounds.config import Config
from esbounds.config.tables import CertifyConfig
from esbounds.core import losses
from esbounds.core.gaussian import Gaussian
from esbounds.loss_names import (
    ABSOLUTE,
    BOUNDED_CROSS_ENTROPY,
    CROSS_ENTROPY,
    OUTSIDE_TOLERANCE,
    SMOOTHED_CROSS_ENTROPY,
    SQUARED,
    ZERO_ONE,
)
from esbounds.measure.moments import Quantity
from esbounds.models.model import Model
from esbounds.tasks import Regression, on_outputs


class CertifiedLoss(NamedTuple):
    name: str
    quantity: Quantity  # in the user's units
    kind: LossKind = "bounded"
    inputs: Mapping[str, Any] = MappingProxyType({})  # of its certificates
    unit: float = 1.0  # its usual size, which places the grid of y
    predictor: str | None = None  # if the network's outputs are smoothed or clipped
    is_exact: bool = False  # it takes the data's own targets, in float64


def error_rate() -> CertifiedLoss:
    return CertifiedLoss(ZERO_ONE, Quantity(losses.zero_one, clip=1.0))


def bounded_cross_entropy(p_min: float) -> CertifiedLoss:
    quantity = Quantity(losses.cross_entropy, unit=1 / -math.log(p_min), clip=1.0)
    return CertifiedLoss(BOUNDED_CROSS_ENTROPY, quantity, inputs={"p_min": p_min})


def enveloped(
    model: Model, weights: Gaussian, settings: CertifyConfig, kl: float, n: int
) -> CertifiedLoss:
    """The unbounded loss, clipped where the weights' envelope says that little is left."""
    name, function, unit = model.task.loss
    head = Gaussian(*({"head": tree} for tree in weights.part("head").in_float64()))
    envelope, grid = model.envelope(head), settings.clip_grid
    assert envelope is not None
    shape = float(envelope.mean_gap), float(envelope.spread)
    if isinstance(envelope, SquaredEnvelope):
        shape = round_up(shape[0] * math.sqrt(unit)), round_up(shape[1] * math.sqrt(unit))
    clip = Clip(
        value=enveloped_clip(envelope, grid, kl=kl, n=n) * unit,
        grid=[value * unit for value in grid],
        mean_gap=shape[0],
        spread=shape[1],
    )
    quantity = Quantity(function, unit=unit, clip=clip.value)
    return CertifiedLoss(name, quantity, "enveloped", {"clip": clip}, unit)


def smoothed(
    classes: int, config: Config, grid: Sequence[float], kl: float, n: int
) -> CertifiedLoss:
    """The cross-entropy of (1 − α)·p + α/K, at the α of the grid that suits this KL."""
    alpha = min(grid, key=lambda value: abs(math.log(value / grids.usual_smoothing(kl, n))))
    inputs = {
        "smoothing": alpha,
        "smoothing_grid": list(grid),
        "trained_for": config.train.loss == SMOOTHED_CROSS_ENTROPY or None,
    }
    quantity = Quantity(losses.Smoothed(alpha), clip=math.log(classes / alpha))
    return CertifiedLoss(CROSS_ENTROPY, quantity, "enveloped", inputs, predictor="smoothed")


def clipped(task: Regression) -> list[CertifiedLoss]:
    """The squared and absolute errors of the prediction, clipped to the declared range."""
    (low, high), half = task.targets, task.targets.half

    def of(name: str, power: int) -> CertifiedLoss:
        function = on_outputs(task, lambda guess, y: abs(guess.clip(low, high) - y) ** power)
        quantity = Quantity(function, clip=2**power * half**power)
        return CertifiedLoss(name, quantity, "enveloped", {}, half**power, "clipped", True)

    return [of(SQUARED, 2), of(ABSOLUTE, 1)] if task.is_declared else []


def outside_tolerance(task: Regression, grid: Sequence[float]) -> list[CertifiedLoss]:
    """For each t of the grid, whether the prediction is further than t from the target."""
    distance = on_outputs(task, losses.absolute)
    return [
        CertifiedLoss(
            OUTSIDE_TOLERANCE,
            Quantity(distance, clip=1.0, threshold=tolerance),
            inputs={"tolerance": tolerance, "tolerance_grid": list(grid)},
            is_exact=True,
        )
        for tolerance in grid
    ]
