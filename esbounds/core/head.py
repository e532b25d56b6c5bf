"""A linear last layer on features of bounded norm, which gives an unbounded loss an envelope."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Literal

from esbounds.bounds.checked import arguments as check
from esbounds.bounds.envelope import CrossEntropyEnvelope, Envelope, Head, SquaredEnvelope
from esbounds.common.devices.programs import inner_programs
from esbounds.common.ranges import TargetRange
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.rotation import is_rotated
from esbounds.errors import InputError

_CALLS = ("jit", "pjit", "closed_call", "checkpoint", "remat2")
_TIED = (
    "the BoundedHead is tied to other weights, such as an embedding, or its outputs can feed back "
    "into its features, so its envelope does not hold. Give it the weights in params['head'] as "
    "they are, use those nowhere else, and call it outside any loop. Or clip the loss with "
    "loss_bound, in place of head"
)


@dataclass(frozen=True, eq=False)
class BoundedHead:
    """A model `apply(params, x)` whose cross-entropy or squared error Corollary 1 can bound.

    It scales each example's features to a norm under `radius`, and applies a linear layer. Its
    parameters are `{"body": ..., "head": {"kernel": ..., "bias": ...}}`. Give it to `pac_bayes` as
    `head`, and to `import_posterior` as `apply`.

    Args:
        features: `features(params["body"], x)` gives a batch's features. If their last axis has an
            entry for each row of the kernel, the head works at every position along the other axes,
            as in a sequence. Otherwise each example's features are flattened.
        radius: the bound on their norm.
        target_range: for a regression, the (low, high) that no target can leave. The layer has an
            output for each target, of which −1 predicts low and 1 predicts high.

    >>> apply = BoundedHead(lambda body, x: jax.nn.relu(x @ body))
    >>> head = {"kernel": jnp.zeros((16, 10)), "bias": jnp.zeros(10)}
    >>> apply({"body": jnp.ones((5, 16)), "head": head}, jnp.ones((3, 5))).shape
    (3, 10)
    >>> apply({"body": jnp.ones((5, 16)), "head": head}, jnp.ones((3, 128, 5))).shape
    (3, 128, 10)
    """

    features: Callable[[Params, Any], jax.Array]
    radius: float = 4.0
    _: KW_ONLY
    target_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not callable(self.features):
            raise InputError(f"features must be a function of (params, x), not {self.features!r}")
        object.__setattr__(self, "radius", check.positive("radius", self.radius))
        if self.target_range is not None:
            object.__setattr__(self, "target_range", tuple(TargetRange.checked(self.target_range)))

    def __call__(self, params: Params, x: Any) -> jax.Array:
        """A batch's logits, or its predictions. A single target's have no last axis."""
        self.check(params)
        h, kernel = jnp.asarray(self.features(params["body"], x)), params["head"]["kernel"]
        if h.shape[1:][-1:] != (len(kernel),):
            if math.prod(h.shape[1:]) != len(kernel):
                raise InputError(
                    f"head.kernel takes {len(kernel)} features, and a batch's have shape {h.shape}"
                )
            h = h.reshape(len(h), -1)
        outputs = _bounded_head_layer(bound_norm(h, self.radius), kernel, params["head"]["bias"])
        if self.target_range is None:
            return outputs
        targets = TargetRange(*self.target_range)
        return targets.middle + targets.half * (
            outputs[..., 0] if kernel.shape[1] == 1 else outputs
        )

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
        if bias == (1,) and not self.target_range:
            raise InputError(
                "a BoundedHead needs an output for each class, or else a target_range; this one "
                "has one output and no target_range"
            )


@jax.jit  # so that `count_untied_calls` can find it in a traced program
def _bounded_head_layer(h: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    return h @ kernel + bias


def count_untied_calls(loss: Callable[[Params, Any], Any], params: Params, batch: Any) -> int:
    """How often the loss calls a head. Refuses a call that the head's envelope does not cover.

    The envelope needs the layer's weights to be the head's own, and independent of its input.
    """
    calls = 0

    def of_layer(kernel: jax.Array, bias: jax.Array) -> Any:
        layer = type(params["head"])({"kernel": kernel, "bias": bias})
        return loss(type(params)({**params, "head": layer}), batch)

    def follow(program: Any, given: list[str]) -> list[str]:
        """What each result is: "kernel", "bias", "mixed" if it depends on those, or else ""."""
        nonlocal calls
        program = getattr(program, "jaxpr", program)
        origins = dict(zip(program.invars, given, strict=True))

        def of(atoms: Any) -> list[str]:
            return ["" if isinstance(a, Literal) else origins.get(a, "") for a in atoms]

        for step in program.eqns:
            name, read = step.primitive.name, of(step.invars)
            inner, mixed = list(inner_programs(step)), "mixed" * any(read)
            results = read if name == "convert_element_type" else [mixed] * len(step.outvars)
            if step.params.get("name") == "_bounded_head_layer":
                calls += 1
                if read != ["", "kernel", "bias"]:
                    raise InputError(_TIED)
            elif name in _CALLS:
                results = follow(inner[0], read)
            else:  # a loop may hand any result to any input
                for body in inner:
                    follow(body, [mixed] * len(body.invars))
            origins.update(zip(step.outvars, results, strict=True))
        return of(program.outvars)

    layer = params["head"]
    follow(jax.make_jaxpr(of_layer)(layer["kernel"], layer["bias"]).jaxpr, ["kernel", "bias"])
    return calls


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
