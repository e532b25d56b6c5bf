"""All that differs between classification, regression and policies, for a network."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.envelope import CrossEntropyEnvelope, Head, SquaredEnvelope
from esbounds.certificates.loss import CROSS_ENTROPY, SQUARED, UNCLIPPED, Loss, error_rate
from esbounds.common.ranges import TargetRange
from esbounds.core import losses
from esbounds.core.losses import LossFunction
from esbounds.errors import InputError

_KNEE = 0.1
_FURTHEST = 1e15  # so that training can square any target. No certificate reads these.


@dataclass(frozen=True)
class Classification:
    classes: int
    positive: tuple[int, ...] | None = None  # the data's labels that become class 1 of two
    numbers: tuple[int, ...] | None = None  # each class's value in the data, unless it is its own

    y_shape = ()

    @property
    def outputs(self) -> int:
        return self.classes

    @property
    def loss(self) -> Loss:
        """The unbounded loss that the envelope covers."""
        trivial = math.log(self.classes)
        return Loss(name=CROSS_ENTROPY, of=losses.cross_entropy, limit=UNCLIPPED, trivial=trivial)

    def fit(self, outputs: jax.Array, y: jax.Array) -> jax.Array:
        """What the prior minimises."""
        return losses.cross_entropy(outputs, y)

    @property
    def error(self) -> Loss:
        """What validation and test sets report."""
        return error_rate(self.classes).but(of=losses.zero_one)

    @property
    def named_losses(self) -> dict[str, LossFunction]:
        """The losses that `certify` knows by name. They take what a user's own loss takes."""
        return {CROSS_ENTROPY: losses.cross_entropy, "hinge": losses.hinge}

    def envelope(self, head: Head) -> CrossEntropyEnvelope:
        return CrossEntropyEnvelope.of(head)

    def for_network(self, y: np.ndarray) -> np.ndarray:
        if self.numbers:  # No row of another label is read, so any class will do for it.
            order = np.argsort(self.numbers).astype(np.int32)
            y = np.asarray(order[np.searchsorted(self.numbers, y, sorter=order) % len(order)])
        return y if self.positive is None else np.isin(y, self.positive).astype(np.int32)

    def for_loss(self, y: np.ndarray) -> np.ndarray:
        return self.for_network(y)

    def prediction(self, outputs: jax.Array) -> jax.Array:
        return outputs


@dataclass(frozen=True)
class Regression:
    targets: TargetRange
    is_declared: bool = True  # else `targets` only sets the scale, and any target can leave it
    several: tuple[TargetRange, ...] = ()  # one for each target, of which `targets` is the widest

    @property
    def outputs(self) -> int:
        return len(self.several) or 1

    @property
    def y_shape(self) -> tuple[int, ...]:
        return (self.outputs,) if self.several else ()

    @property
    def _units(self) -> Any:
        """The user's value where an output is 0, and what an output of 1 adds to it."""
        if self.several:
            return np.array([(own.middle, own.half) for own in self.several]).T
        return self.targets.middle, self.targets.half

    @property
    def half(self) -> float:
        """Half the width of `targets`, in the network's units."""
        return 1.0

    def fit(self, outputs: jax.Array, y: jax.Array) -> jax.Array:
        """What the prior minimises. With no range the tails may be heavy, so it grows linearly."""
        square, knee = (outputs.reshape(self.y_shape) - y) ** 2, (_KNEE * self.half) ** 2
        each = square if self.is_declared else 2 * knee * (jnp.sqrt(1 + square / knee) - 1)
        return losses.over_targets(each)

    def _squared_in_one_unit(self, outputs: jax.Array, y: jax.Array) -> jax.Array:
        """The squared error of targets with scales of their own, in the widest one's units."""
        shares = self._units[1] / self.targets.half
        return losses.squared(outputs * shares, y * shares)

    @property
    def loss(self) -> Loss:
        """The squared error. Predicting the middle of the range gives its trivial value."""
        unit = self.targets.half**2
        return Loss(
            name=SQUARED,
            of=self._squared_in_one_unit if len(set(self.several)) > 1 else losses.squared,
            scale=unit,
            limit=UNCLIPPED,
            trivial=unit,
            unit=unit,
            targets_within=list(self.targets),
        )

    @property
    def error(self) -> Loss:
        return self.loss

    @property
    def named_losses(self) -> dict[str, LossFunction]:
        return {SQUARED: losses.squared, "absolute": losses.absolute}

    def envelope(self, head: Head) -> SquaredEnvelope:
        return SquaredEnvelope.of(head, largest_target=1.0)

    def for_network(self, y: np.ndarray) -> np.ndarray:
        middle, half = self._units
        scaled = (y.astype(np.float64) - middle) / half
        return scaled.clip(-_FURTHEST, _FURTHEST).astype(np.float32)

    def for_loss(self, y: np.ndarray) -> np.ndarray:
        """The targets for a user's loss. They are unrounded, since it may have a threshold."""
        return y.astype(np.float64)

    def prediction(self, outputs: jax.Array) -> jax.Array:
        """The values in the user's units, for one example's outputs or for a batch's."""
        middle, half = self._units
        return middle + half * self._values(outputs)

    def _values(self, outputs: jax.Array) -> jax.Array:
        return (outputs if self.several else outputs[..., 0]).astype(float)


@dataclass(frozen=True)
class UnscaledRegression(Regression):
    """A regression whose network predicts in the user's units, which rescaling would round."""

    @property
    def loss(self) -> Loss:
        return super().loss.but(of=losses.squared, scale=1.0)

    @property
    def half(self) -> float:
        return self.targets.half

    def for_network(self, y: np.ndarray) -> np.ndarray:
        return (y if self.is_declared else y.clip(-_FURTHEST, _FURTHEST)).astype(np.float32)

    def prediction(self, outputs: jax.Array) -> jax.Array:
        return self._values(outputs)


@dataclass(frozen=True)
class Policy(Classification):
    """Choosing an action. The classes are actions, and their probabilities the logits' softmax."""


Task = Classification | Regression


def loss_name(function: LossFunction) -> str:
    return f"custom:{getattr(function, '__name__', type(function).__name__)}"


def on_outputs(task: Task, function: LossFunction) -> LossFunction:
    """A user's loss of a prediction, as a loss of the network's outputs."""

    # A new function for each call, since a cached program would outlive a change to its globals.
    def of_example(outputs: jax.Array, y: jax.Array) -> jax.Array:
        value = jnp.asarray(function(task.prediction(outputs), y))
        if value.shape != () or jnp.iscomplexobj(value):
            raise TypeError(f"it returns {jax.typeof(value)}")
        # A loss that hides a NaN output, as a comparison would, must not pass for a small one.
        return jnp.where(jnp.isfinite(outputs).all(), value.astype(float), jnp.nan)

    outputs, y = np.zeros(task.outputs, np.float32), task.for_loss(np.zeros(task.y_shape, np.int32))
    try:
        with jax.enable_x64(y.dtype == np.float64):  # as it will be measured
            jax.eval_shape(of_example, outputs, y)
    except (TypeError, ValueError, IndexError) as error:  # JAX's tracing errors among them
        cause = str(error).partition("\n")[0]
        raise InputError(
            "loss must be a function from one example's prediction and target to one real "
            f"number, written with jax.numpy: {cause}"
        ) from error
    return of_example
