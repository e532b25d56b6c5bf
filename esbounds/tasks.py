"""All that differs between classification and regression, for a network and its losses."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from esbounds import losses
from esbounds.bounds.envelope import CrossEntropyEnvelope, Head, SquaredEnvelope
from esbounds.loss_names import CROSS_ENTROPY, SQUARED, ZERO_ONE
from esbounds.losses import LossFunction
from esbounds.targets import TargetRange


class Loss(NamedTuple):
    name: str
    of_example: LossFunction
    unit: float = 1.0  # what its values are multiplied by, to be in the user's units


@dataclass(frozen=True)
class Classification:
    classes: int

    @property
    def outputs(self) -> int:
        return self.classes

    @property
    def loss(self) -> Loss:
        """The unbounded loss that the envelope covers."""
        return Loss(CROSS_ENTROPY, losses.cross_entropy)

    @property
    def error(self) -> Loss:
        """What validation and test sets report."""
        return Loss(ZERO_ONE, losses.zero_one)

    @property
    def other_losses(self) -> tuple[Loss, ...]:
        return (Loss("hinge", losses.hinge),)

    def envelope(self, head: Head) -> CrossEntropyEnvelope:
        return CrossEntropyEnvelope.of(head)

    def for_network(self, y: np.ndarray) -> np.ndarray:
        return y

    def for_user(self, outputs: jax.Array, y: jax.Array) -> tuple[Any, Any]:
        return outputs, y


@dataclass(frozen=True)
class Regression:
    targets: TargetRange

    outputs = 1

    @property
    def loss(self) -> Loss:
        return Loss(SQUARED, losses.squared, self.targets.half**2)

    @property
    def error(self) -> Loss:
        return self.loss

    @property
    def other_losses(self) -> tuple[Loss, ...]:
        return (Loss("absolute", losses.absolute, self.targets.half),)

    def envelope(self, head: Head) -> SquaredEnvelope:
        return SquaredEnvelope.of(head, largest_target=1.0)

    def for_network(self, y: np.ndarray) -> np.ndarray:
        return ((y.astype(np.float64) - self.targets.middle) / self.targets.half).astype(np.float32)

    def for_user(self, outputs: jax.Array, y: jax.Array) -> tuple[Any, Any]:
        middle, half = self.targets.middle, self.targets.half
        return middle + half * outputs[0], middle + half * y


Task = Classification | Regression


def task_for(classes: int | None, target_range: tuple[float, float] | None) -> Task:
    if target_range is not None:
        return Regression(TargetRange(*target_range))
    assert classes is not None
    return Classification(classes)
