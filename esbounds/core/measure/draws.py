"""How a pass draws its weights. The choice rests on the model and the settings, never on a loss."""

import math
from typing import Any

import jax
import numpy as np

from esbounds.common.config.values import DRAWS
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Gaussian
from esbounds.core.measure import forward
from esbounds.core.measure.passes import Pass
from esbounds.core.model import Model

_MOST_DRAWS_EACH = 50  # by then the Monte-Carlo margin is small beside the rest
_COSTLY = 2**17  # normal numbers for one draw: at the default draws, minutes on a CPU
_SMALLEST_BLOCK, _LARGEST_BLOCK = 16, 128
_FEWEST_BLOCKS = 2048  # the margin is about 7 over their number


def has_costly_draws(model: Model, weights: Gaussian, one_input: Any) -> bool:
    if model.samples_outputs:
        return model.normals_per_draw(weights, one_input) >= _COSTLY
    return sum(scale.size for scale in jax.tree.leaves(weights.scale)) >= _COSTLY


def default_draws(model: Model, weights: Gaussian, one_input: Any, n: int) -> int:
    """How many to take of a user's model. Blocks need all the draws that they can get."""
    is_costly = has_costly_draws(model, weights, one_input)
    return DRAWS if is_costly else max(1, min(DRAWS, _MOST_DRAWS_EACH * n))


def default_block_size(model: Model, weights: Gaussian, examples: Examples, draws: int) -> int:
    """1, unless a draw costs so much, and so many are wanted, that examples had better share it."""
    size = min(_LARGEST_BLOCK, draws // _FEWEST_BLOCKS)
    is_worth_it = size >= _SMALLEST_BLOCK and has_costly_draws(model, weights, examples.one_input)
    return size if is_worth_it else 1


def certifying_pass(
    model: Model, weights: Gaussian, examples: Examples, key: jax.Array, draws: int, block_size: int
) -> Pass:
    """A pass of at least `draws` losses, and at least n, whose mean is unbiased for the sample's.

    Either each example has equally many draws of its own, or each draw serves a block of examples
    that are picked uniformly, with replacement.

    Of a group, each draw takes one row at random. That choice is as if it were one more weight,
    with the same law under the prior and the posterior. So every bound holds as it stands, on the
    mean loss over a group's rows, and a 0-1 loss stays one.
    """
    if block_size == 1 and examples.groups is None:
        each = math.ceil(draws / len(examples))
        return Pass(forward.own_draws, model, weights, examples, each, key)
    picker = np.random.RandomState(np.asarray(jax.random.key_data(key)))
    count = math.ceil(max(draws, len(examples)) / block_size)
    blocks = examples.pick(picker, (count, block_size))
    through = forward.block_draws if block_size > 1 else forward.picked_draws
    return Pass(through, model, weights, examples, block_size, key, blocks)


def estimating_pass(
    model: Model, weights: Gaussian, examples: Examples, key: jax.Array, draws_each: int
) -> Pass:
    """A pass for a test or validation error, which no bound reads. Any blocks go in order."""
    is_costly = has_costly_draws(model, weights, examples.one_input)
    size = min(len(examples), _LARGEST_BLOCK) if is_costly else 1
    if size == 1 or examples.groups is not None:
        return certifying_pass(model, weights, examples, key, len(examples) * draws_each, size)
    count = math.ceil(len(examples) * draws_each / size)
    blocks = np.arange(count * size).reshape(count, size) % len(examples)
    return Pass(forward.block_draws, model, weights, examples, size, key, blocks)
