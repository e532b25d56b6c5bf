"""A user's `loss(params, batch)` as a `Model`, whose one output is an example's loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.common.devices.programs import in_full_accuracy
from esbounds.common.noise import Purpose, key_for
from esbounds.core.examples import Examples
from esbounds.core.gaussian import FIXED, Gaussian, Params
from esbounds.core.head import BoundedHead, count_untied_calls
from esbounds.core.measure import forward
from esbounds.core.measure.passes import Pass
from esbounds.core.model import Model, as_batch
from esbounds.core.pac_bayes import per_example
from esbounds.core.rotation import is_rotated
from esbounds.core.undrawn import Sampler
from esbounds.errors import InputError

_COMPARED = 64  # examples, in a batch and alone
_TOLERANCE = 0.03  # of the losses' size, which allows for bfloat16
_GAINS = [{"kernel": 0, "bias": 0}, *[{"kernel": 0, "bias": 8}, {"kernel": 8, "bias": 0}] * 4]

Arrays = dict[int, Any]  # a tree's arrays, by their places among its leaves


@dataclass(frozen=True, eq=False)
class LossModel(Model):
    """Each example is evaluated in a batch of its own, so nothing can pass between examples."""

    loss: Callable[[Params, Any], jax.Array]
    like: Params  # the prior's mean, which gives the tree's structure and all that is fixed
    stochastic: tuple[int, ...]
    samples_outputs: bool = True

    @classmethod
    def of(cls, loss: Callable[[Params, Any], jax.Array], prior: Gaussian) -> "LossModel":
        scales = enumerate(jax.tree.leaves(prior.scale))
        return cls(loss, prior.mean, tuple(place for place, scale in scales if np.any(scale)))

    def weights(self, given: Gaussian) -> Gaussian:
        """A Gaussian over the user's tree, as this model takes it."""
        fixed = {i: a for i, a in enumerate(jax.tree.leaves(self.like)) if _is_array(a)}
        leaves = (jax.tree.leaves(tree, is_rotated) for tree in given)
        means, scales = ({i: own[i] for i in self.stochastic} for own in leaves)
        return Gaussian(fixed | means, dict.fromkeys(fixed, FIXED) | scales)

    def params(self, arrays: Arrays) -> Params:
        """The user's tree."""
        leaves, structure = jax.tree.flatten(self.like)
        return jax.tree.unflatten(structure, [arrays.get(i, a) for i, a in enumerate(leaves)])

    def apply(self, params: Arrays, x: Any) -> jax.Array:
        sampler = Sampler(is_loss=True)
        return jax.vmap(lambda one: sampler.drawn(sampler.call(self._alone, params, one)))(x)

    def draw(self, weights: Gaussian, key: jax.Array) -> Arrays:
        stochastic = Gaussian(*({i: arrays[i] for i in self.stochastic} for arrays in weights))
        return weights.mean | stochastic.sample(key)

    def sample(
        self, weights: Gaussian, x: Any, weight_key: jax.Array, output_key: jax.Array
    ) -> jax.Array:
        return self._sampled(Sampler(is_loss=True), weights, x, weight_key)

    def normals_per_draw(self, weights: Gaussian, x: Any) -> int:
        sampler = Sampler(is_loss=True)
        jax.eval_shape(lambda *given: self._sampled(sampler, *given), weights, x, jax.random.key(0))
        return sampler.normals

    def _sampled(self, sampler: Sampler, weights: Gaussian, x: Any, key: jax.Array) -> jax.Array:
        keys = zip(self.stochastic, jax.random.split(key, len(self.stochastic)), strict=True)
        undrawn = {i: sampler.undrawn(weights.part(i), own) for i, own in keys}
        return sampler.drawn(sampler.call(self._alone, weights.mean | undrawn, x))

    def _alone(self, arrays: Arrays, example: Any) -> jax.Array:
        value = jnp.asarray(self.loss(self.params(arrays), as_batch(example)))
        return value.reshape(1).astype(jnp.result_type(float))


def checked_type(model: LossModel, weights: Gaussian, examples: Examples) -> Any:
    """The type of the loss's values. Refuses a loss that mixes the examples of a batch."""
    rows = np.arange(0, len(examples), math.ceil(len(examples) / _COMPARED))
    rows = rows[: len(rows) // 2 * 2]
    evens, odds = np.repeat(rows[::2], 2), np.repeat(rows[1::2], 2)

    def both(weights: Gaussian, batch: Any) -> tuple[Any, jax.Array]:
        arrays = model.draw(weights, key_for(Purpose.INITIALISE, 0))
        together = model.loss(model.params(arrays), batch)
        if len(per_example(together)) != len(rows):
            raise InputError(
                "loss(params, batch) must return one value for each example, and returns "
                f"{len(together)} for {len(rows)}"
            )
        return together, model.apply(arrays, batch)[:, 0]

    compiled = jax.jit(lambda *given: in_full_accuracy(lambda: both(*given)))
    try:
        found = [compiled(weights, examples.raw_inputs(own)) for own in (rows, evens, odds)]
    except InputError:
        raise
    except Exception as error:  # the user's code can raise anything
        cause = str(error).partition("\n")[0]
        raise InputError(
            "loss(params, batch) must work under jit and vmap, on a batch of any size, with "
            f"stochastic weights of at least float32; it raises {type(error).__name__}: {cause}"
        ) from error
    (together, alone), (of_evens, _), (of_odds, _) = np.array(jax.device_get(found), float)
    # In the same place of the same program, a value may not change at all when its neighbours do.
    kept = np.where(np.arange(len(rows)) % 2, of_odds, of_evens)
    is_mixed = not np.allclose(together, kept, 1e-6, 0, equal_nan=True)
    # Alone it rounds otherwise, which can tip one example over a threshold.
    allowed = _TOLERANCE * np.abs(alone).max(initial=0, where=np.isfinite(alone)) + 1e-6
    if is_mixed or np.sum(~np.isclose(together, alone, 0, allowed, equal_nan=True)) > 1:
        raise InputError(
            "an example's loss changes with the rest of its batch, so loss(params, batch) mixes "
            "the examples. Use no statistics or negatives from the batch, and put any noise in the "
            "examples"
        )
    return found[0][0].dtype


def check_is_of_head(
    model: LossModel, weights: Gaussian, examples: Examples, head: BoundedHead
) -> None:
    """Refuses a tied head, and a loss that is above the envelope at made-up last layers."""
    noise, step = np.random.default_rng(0), math.ceil(len(examples) / _COMPARED)
    some = replace(examples, rows=examples.rows[::step], padded_to=len(examples))
    on_device = model.params(jax.tree.map(jnp.asarray, weights.mean))
    batch = jax.tree.map(jnp.asarray, examples.raw_inputs(slice(1)))
    if not count_untied_calls(model.loss, on_device, batch):
        raise InputError("the loss never calls the BoundedHead, so its envelope does not cover it")
    # The rest is drawn, since a random temperature would pass at its mean.
    for number, gains in enumerate(_GAINS):
        params = model.params(model.draw(weights, key_for(Purpose.INITIALISE, 0, number)))
        layer = {
            name: (gains[name] * noise.normal(size=array.shape)).astype(array.dtype)
            for name, array in params["head"].items()
        }
        still = Gaussian({"head": layer}, {"head": jax.tree.map(np.zeros_like, layer)})
        most = head.unit * float(head.envelope(still.in_float64()).loss_at(0))
        leaves = jax.tree.leaves(type(params)({**params, "head": type(params["head"])(layer)}))
        arrays = {place: leaves[place] for place in weights.mean}
        if (
            found := Pass(forward.outputs, model, arrays, some if number > 2 else examples)
            .table()
            .max()
        ) > 1.001 * most:
            what = (
                "squared error, for targets in its range," if head.target_range else "cross-entropy"
            )
            raise InputError(
                f"at a made-up last layer the loss reaches {found:.4g}, where the head's {what} is "
                f"at most {most:.4g}. So its envelope does not cover this loss. Leave out any "
                "penalty, weight or sum, or give loss_bound or second_moment in place of head"
            )


def _is_array(leaf: Any) -> bool:
    """Whether it is an array of numbers. A random key, or a plain number, stays as it is."""
    dtype = getattr(leaf, "dtype", None)
    return dtype is not None and (jnp.issubdtype(dtype, jnp.number) or dtype == np.bool_)
