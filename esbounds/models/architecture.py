"""`Architecture`: what a run needs of a network, beyond what measuring does."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from esbounds.bounds.envelope import Envelope
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.head import head_of
from esbounds.core.model import Model
from esbounds.models.tasks import Task


class Architecture(Model):
    """A model that a run can train and store: it has a task, first weights and a last layer."""

    task: Task

    @property
    def has_envelope(self) -> bool:
        """Whether it ends in a Gaussian `head` on bounded features, as margin bounds need too."""
        return True

    def is_small(self, examples: float) -> bool:
        """Whether taking so many examples through it costs less than compiling that well."""
        return False

    @abstractmethod
    def init(self, key: jax.Array) -> Params: ...

    def scales(self, params: Params, scale: float) -> Params:
        """A prior's scales. An array that is not stochastic gets one 0, whatever its shape."""
        return jax.tree.map(lambda leaf: np.full(leaf.shape, np.float32(scale), leaf.dtype), params)

    def shapes(self) -> Gaussian:
        """Weights that have only shapes and types."""
        means = jax.eval_shape(lambda: self.init(jax.random.key(0)))
        return Gaussian(means, jax.eval_shape(lambda like: self.scales(like, 1.0), means))

    @property
    def statistics(self) -> Params | None:
        """For each array, whether it is a batch statistic. None if there are none."""
        return None

    @property
    def bands(self) -> dict[str, np.ndarray]:
        """For a kernel that reads bands of frequencies, by name, the number of each row's band."""
        return {}

    def kernel_inputs(self, params: Params, x: jax.Array) -> dict[str, jax.Array]:
        """For each kernel that can be rotated, by name, the vectors that a batch gives it."""
        return {}

    @property
    def head_alone(self) -> "Architecture | None":
        """The same model from `features` on, if they are fixed and worth computing only once."""
        return None

    @abstractmethod
    def features(self, params: Params, x: jax.Array) -> jax.Array:
        """The inputs h of the last layer, which is `params["head"]`, for a batch."""

    @property
    @abstractmethod
    def l1_bound(self) -> float:
        """B ≥ ‖h‖₁ + 1, at every possible input."""

    @abstractmethod
    def envelope(self, weights: Gaussian) -> Envelope | None:
        """The tail of the task's unbounded loss, at every possible input."""

    def sample_batch(self, weights: Gaussian, x: jax.Array, key: jax.Array) -> jax.Array:
        """A batch's sampled outputs, for training. Its examples may share a draw of a kernel."""
        return over_batch(self.sample, weights, x, key)

    def training_pass(
        self, weights: Gaussian, x: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array | float]:
        """A batch's outputs in training mode, and a penalty that updates the batch statistics.

        The penalty's gradient is each statistic less its new value. Only the prior is trained so,
        since this mode may mix the examples.
        """
        return self.sample_batch(weights, x, key), 0.0

    def _head_envelope(self, weights: Gaussian, radius: float) -> Envelope:
        return self.task.envelope(head_of(weights, radius))


def over_batch(sample: Callable[..., Any], weights: Gaussian, x: jax.Array, key: jax.Array) -> Any:
    """Maps a function like `Model.sample` over a batch that shares one key for its weights."""
    weight_key, output_key = jax.random.split(key)
    each = jax.vmap(sample, in_axes=(None, 0, None, 0))
    return each(weights, x, weight_key, jax.random.split(output_key, len(x)))
