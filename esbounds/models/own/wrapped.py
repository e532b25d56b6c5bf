"""A user's network as a `Architecture`. Weights that it shares or uses again are drawn for real."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.envelope import Envelope
from esbounds.core.gaussian import FIXED, Gaussian, Params
from esbounds.core.head import bound_norm
from esbounds.core.undrawn import Sampler, Undrawn
from esbounds.errors import InputError
from esbounds.models.architecture import Architecture
from esbounds.models.layers import dense_outputs, sample_dense
from esbounds.models.network import ball_l1_bound
from esbounds.models.own.adapters import Adapter
from esbounds.models.own.inspection import callback_of
from esbounds.models.own.leaves import Values
from esbounds.models.tasks import Classification, Task

_EXACT_INTEGERS = 2**24


@dataclass(frozen=True, eq=False)
class WrappedModel(Architecture):
    """A user's network. Its parameters are `body`, their arrays by name, and any `head` of ours."""

    adapter: Adapter
    task: Task
    stochastic: tuple[str, ...]
    radius: float | None  # None without a head of ours
    width: int  # of the body's output
    input_type: str
    samples_outputs: bool = True

    @property
    def has_envelope(self) -> bool:
        return self.radius is not None

    @property
    def has_one_logit(self) -> bool:
        """Whether its one output z is the log-odds of class 1, and so stands for logits (0, z)."""
        is_binary = isinstance(self.task, Classification) and self.task.classes == 2
        return is_binary and self.width == 1 and not self.has_envelope

    def init(self, key: jax.Array) -> Params:
        if not self.has_envelope:
            return {"body": self.adapter.values}
        shape = self.width, self.task.outputs
        kernel = jax.nn.initializers.lecun_normal()(jax.random.fold_in(key, 1), shape, jnp.float32)
        head = {"kernel": kernel, "bias": jnp.zeros(shape[1], jnp.float32)}
        return {"body": self.adapter.values, "head": head}

    def scales(self, params: Params, scale: float) -> Params:
        scales = super().scales(params, scale)
        fixed = params["body"].keys() - set(self.stochastic)
        return scales | {"body": scales["body"] | dict.fromkeys(fixed, FIXED)}

    @property
    def statistics(self) -> Params | None:
        if not self.adapter.statistics:
            return None
        body = {name: name in self.adapter.statistics for name in self.adapter.values}
        return {"body": body, "head": False} if self.has_envelope else {"body": body}

    def apply(self, params: Params, x: jax.Array) -> jax.Array:
        h = self.features(params, x)
        if not self.has_envelope:
            return self._as_outputs(h)
        return h @ params["head"]["kernel"] + params["head"]["bias"]

    def features(self, params: Params, x: jax.Array) -> jax.Array:
        return jax.vmap(self._alone, in_axes=(None, 0))(params["body"], x)

    @property
    def l1_bound(self) -> float:
        assert self.radius is not None
        return ball_l1_bound(self.radius, self.width)

    def envelope(self, weights: Gaussian) -> Envelope | None:
        return None if self.radius is None else self._head_envelope(weights, self.radius)

    def draw(self, weights: Gaussian, key: jax.Array) -> Params:
        body_key, head_key = jax.random.split(key)
        drawn = {"body": weights.mean["body"] | self._drawn(weights, body_key)}
        if self.has_envelope:
            drawn["head"] = weights.part("head").sample(head_key)
        return drawn

    def normals_per_draw(self, weights: Gaussian, x: Any) -> int:
        sampler, arguments = Sampler(), (weights, x, jax.random.key(0))
        jax.eval_shape(lambda *given: sampler.drawn(self._body(sampler, *given)), *arguments)
        return sampler.normals

    def gaussian_outputs(self, weights: Gaussian, x: jax.Array) -> tuple[Any, Any] | None:
        sampler = Sampler()
        h = self._body(sampler, weights, x, jax.random.key(0))
        if sampler.normals:
            return None
        if isinstance(h, Undrawn):
            return self._as_outputs(h.mean), self._as_outputs(h.deviation)
        return dense_outputs(weights.part("head"), h) if self.has_envelope else None

    def sample_draws(
        self, weights: Gaussian, x: jax.Array, weight_keys: jax.Array, output_keys: jax.Array
    ) -> jax.Array:
        """The outputs of examples × draws. A layer that is used once has its output sampled."""

        def one(x: jax.Array, weight_key: jax.Array, output_key: jax.Array) -> jax.Array:
            sampler = Sampler()
            h = sampler.drawn(self._body(sampler, weights, x, weight_key))
            return self._through_head(weights, h, output_key)

        return jax.vmap(jax.vmap(one, in_axes=(None, 0, 0)))(x, weight_keys, output_keys)

    def sample(
        self, weights: Gaussian, x: jax.Array, weight_key: jax.Array, output_key: jax.Array
    ) -> jax.Array:
        body = jax.lax.stop_gradient(weights.mean["body"]) | self._drawn(weights, weight_key)
        return self._through_head(weights, self._alone(body, x), output_key)

    def training_pass(
        self, weights: Gaussian, x: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array | float]:
        keys, body = jax.random.split(key, 3), weights.mean["body"]
        old = {name: body[name] for name in self.adapter.statistics}
        values = body | self._drawn(weights, keys[0]) | jax.lax.stop_gradient(old)
        outputs, new = self.adapter.train(values, self.typed(x), keys[1])
        through = jax.vmap(self._through_head, in_axes=(None, 0, 0))
        outputs = through(weights, self._flat(outputs, len(x)), jax.random.split(keys[2], len(x)))
        gaps = [old[name] - jax.lax.stop_gradient(value) for name, value in sorted(new.items())]
        return outputs, sum(jnp.sum(gap**2) / 2 for gap in gaps)

    def check_inputs(self, x: np.ndarray) -> None:
        """Refuses whole numbers that may have been rounded on their way, which is in float32."""
        if self.input_type == "int32" and max(x.max(), -float(x.min())) >= _EXACT_INTEGERS:
            raise InputError(
                f"the model takes integers, and the inputs reach {_EXACT_INTEGERS:,}, from where "
                "float32 rounds them to other ones; number them from 0, or hash them first"
            )

    def callback(self, input_shape: tuple[int, ...]) -> str | None:
        return callback_of(self.adapter, self.typed(jnp.zeros((1, *input_shape))))

    def _drawn(self, weights: Gaussian, key: jax.Array) -> Values:
        mean, scale = ({n: tree[n] for n in self.stochastic} for tree in weights.part("body"))
        return Gaussian(mean, scale).sample(key) if mean else {}

    def _body(self, sampler: Sampler, weights: Gaussian, x: jax.Array, key: jax.Array) -> Any:
        """One example's features, which may be `Undrawn`."""
        (means, scales), names = weights.part("body"), sorted(self.stochastic)
        undrawn = {
            name: Undrawn(means[name], jnp.broadcast_to(scales[name], means[name].shape), own)
            for name, own in zip(names, jax.random.split(key, len(names)), strict=True)
        }
        return sampler.call(self._alone, means | undrawn, x)

    def _alone(self, body: Values, x: jax.Array) -> jax.Array:
        """One example's features. In a batch of one, nothing can pass between examples."""
        return self._flat(self.adapter.apply(body, self.typed(x[None])), 1).reshape(-1)

    def _through_head(self, weights: Gaussian, h: jax.Array, key: jax.Array) -> jax.Array:
        """The outputs for features h. Our head is used once, so its output can be sampled."""
        if not self.has_envelope:
            return self._as_outputs(h)
        return sample_dense(weights.part("head"), h, key)

    def _as_outputs(self, h: jax.Array) -> jax.Array:
        """The outputs of a network that has no head of ours."""
        return jnp.concatenate([jnp.zeros_like(h), h], axis=-1) if self.has_one_logit else h

    def typed(self, x: jax.Array) -> jax.Array:
        return x.astype(self.input_type)

    def _flat(self, outputs: Any, batch: int) -> jax.Array:
        flat = jnp.reshape(outputs, (batch, self.width)).astype(jnp.float32)
        return flat if self.radius is None else bound_norm(flat, self.radius)
