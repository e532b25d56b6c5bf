"""A convolution as a product with patches, for when each example has a kernel of its own.

Under `vmap`, JAX would make it one convolution with a group for each example, which is slow.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

_MOST_TAPS = 128  # each is a slice in the program, so a larger kernel is left to JAX


def patches(
    x: jax.Array, sides: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> jax.Array:
    """What a kernel covers at each place of batch × … × channels, flattened in its order."""
    # How far the kernel's first tap can move along each axis.
    spans = [n - (side - 1) * d for n, side, d in zip(x.shape[1:-1], sides, dilations, strict=True)]

    def under(tap: tuple[int, ...]) -> jax.Array:
        first = [0, *(index * d for index, d in zip(tap, dilations, strict=True)), 0]
        limits = [start + span for start, span in zip(first[1:-1], spans, strict=True)]
        return jax.lax.slice(x, first, [len(x), *limits, x.shape[-1]], [1, *strides, 1])

    return jnp.concatenate([under(tap) for tap in itertools.product(*map(range, sides))], axis=-1)


def convolve_by_patches(images: jax.Array, kernel: jax.Array, **settings: Any) -> jax.Array:
    """`jax.lax.conv_general_dilated`, given the settings of its step in a traced program."""
    (batch, channel, *places), (output, taken, *taps), result = settings["dimension_numbers"]
    sides, groups = [kernel.shape[axis] for axis in taps], settings["feature_group_count"]
    edges = zip(settings["padding"], settings["lhs_dilation"], strict=True)
    padding = [(0, 0, 0), *((low, high, step - 1) for (low, high), step in edges), (0, 0, 0)]
    x = jax.lax.pad(images.transpose(batch, *places, channel), images.dtype.type(0), padding)
    reaches = zip(x.shape[1:-1], sides, settings["rhs_dilation"], strict=True)
    is_empty = any(n <= (side - 1) * d for n, side, d in reaches)
    # XLA's own can get a cropping convolution wrong, and it is the one that would be deployed.
    crops = any(min(edge) < 0 for edge in settings["padding"])
    if is_empty or crops or settings["batch_group_count"] > 1 or math.prod(sides) > _MOST_TAPS:
        return jax.lax.conv_general_dilated_p.bind(images, kernel, **settings)

    covered = patches(x, sides, settings["window_strides"], settings["rhs_dilation"])
    covered = covered.reshape(*covered.shape[:-1], math.prod(sides), groups, -1)
    weights = kernel.transpose(*taps, taken, output)
    weights = weights.reshape(math.prod(sides), kernel.shape[taken], groups, -1)
    how = {key: settings[key] for key in ("precision", "preferred_element_type")}
    if groups == 1:  # a plain product is the faster
        flat = covered.reshape(*covered.shape[:-3], -1)
        maps = jnp.matmul(flat, weights.reshape(flat.shape[-1], -1), **how)
    else:
        maps = jnp.einsum("...tgc,tcgo->...go", covered, weights, **how)
        maps = maps.reshape(*maps.shape[:-2], -1)
    return jnp.moveaxis(maps, (0, -1, *range(1, maps.ndim - 1)), result)
