"""A linear last layer on features of bounded norm, which gives an unbounded loss an envelope."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import jax.numpy as jnp

from esbounds.bounds.checked import arguments as check
from esbounds.bounds.envelope import CrossEntropyEnvelope, Envelope, Head, SquaredEnvelope
from esbounds.common.ranges import TargetRange
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.rotation import is_rotated
from esbounds.errors import InputError


@dataclass(frozen=True, eq=False)
class BoundedHead:
    """A model `apply(params, x)` whose cross-entropy or squared error Corollary 1 can bound.

    It scales each example's features to a norm under `radius`, and applies a linear layer. Its
    parameters are `{"body": ..., "head": {"kernel": ..., "bias": ...}}`. Give it to `pac_bayes` as
    `head`, and to `import_posterior` as `apply`.

    Args:
        features: `features(params["body"], x)` gives a batch's features.
        radius: the bound on their norm.
        target_range: for a regression, the (low, high) that no target can leave. The layer has one
            output, of which −1 predicts low and 1 predicts high.

    >>> apply = BoundedHead(lambda body, x: jax.nn.relu(x @ body))
    >>> head = {"kernel": jnp.zeros((16, 10)), "bias": jnp.zeros(10)}
    >>> apply({"body": jnp.ones((5, 16)), "head": head}, jnp.ones((3, 5))).shape
    (3, 10)
    """

    features: Callable[[Params, jax.Array], jax.Array]
    radius: float = 4.0
    _: KW_ONLY
    target_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not callable(self.features):
            raise InputError(f"features must be a function of (params, x), not {self.features!r}")
        object.__setattr__(self, "radius", check.positive("radius", self.radius))
        if self.target_range is not None:
            object.__setattr__(self, "target_range", tuple(TargetRange.checked(self.target_range)))

    def __call__(self, params: Params, x: jax.Array) -> jax.Array:
        """A batch's logits, or its predictions."""
        self.check(params)
        h = bound_norm(jnp.reshape(self.features(params["body"], x), (len(x), -1)), self.radius)
        outputs = h @ params["head"]["kernel"] + params["head"]["bias"]
        if self.target_range is None:
            return outputs
        targets = TargetRange(*self.target_range)
        return targets.middle + targets.half * outputs[:, 0]

    # The members from here on serve the rest of esbounds, and may change.

    @property
    def unit(self) -> float:
        """The factor that turns the envelope's losses into the user's units."""
        return TargetRange(*self.target_range).half ** 2 if self.target_range else 1.0

    def envelope(self, weights: Gaussian) -> Envelope:
        """The tail of the cross-entropy, or of the squared error of targets in [−1, 1]."""
        head = head_of(weights, self.radius)
        if self.target_range:
            return SquaredEnvelope.of(head, largest_target=1.0)
        return CrossEntropyEnvelope.of(head)

    def check(self, params: Any) -> None:
        """Refuses parameters of another layout."""
        head = params["head"] if _has_keys(params, "body", "head") else None
        if head is None or not _has_keys(head, "kernel", "bias"):
            raise InputError(
                "a BoundedHead's parameters are "
                '{"body": ..., "head": {"kernel": ..., "bias": ...}}'
            )
        kernel, bias = jnp.shape(head["kernel"]), jnp.shape(head["bias"])
        if len(kernel) != 2 or bias != kernel[1:]:
            raise InputError(
                "head.kernel must be features × outputs, and head.bias one number for each output, "
                f"not {kernel} and {bias}"
            )
        if (bias == (1,)) != bool(self.target_range):
            raise InputError(
                "a BoundedHead has one output and a target_range, or an output for each class and "
                f"none; this one has {bias[0]} and target_range={self.target_range}"
            )


def head_of(weights: Gaussian, radius: float) -> Head:
    """The last layer, as the envelopes take it."""
    mean, scale = weights.part("head")
    kernel_scale = scale["kernel"].widest() if is_rotated(scale["kernel"]) else scale["kernel"]
    return Head(mean["kernel"], kernel_scale, mean["bias"], scale["bias"], radius)


def bound_norm(h: jax.Array, radius: float) -> jax.Array:
    """h, scaled to ‖h‖₂ < radius. The envelope rests on this: nothing may rescale it."""
    square = jnp.sum(h**2, axis=-1, keepdims=True)
    # An overflow must surface as a NaN loss, not pass for a vector of zeros.
    return h * jnp.where(jnp.isfinite(square), radius * jax.lax.rsqrt(square + 1e-6), jnp.nan)


def _has_keys(tree: Any, *keys: str) -> bool:
    return isinstance(tree, Mapping) and set(tree) == set(keys)
