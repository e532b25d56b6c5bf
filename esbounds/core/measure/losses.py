"""A pass's losses, checked: summed on the device, or brought to the host one launch at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.certificates.tally import SUMMED_POWERS
from esbounds.common.devices.compiling import program
from esbounds.common.devices.programs import in_float64_on_host, in_full_accuracy
from esbounds.core.examples import take
from esbounds.core.losses import LossFunction
from esbounds.core.measure.passes import Launch, Pass, one_behind
from esbounds.errors import InputError

Losses = tuple[LossFunction, ...]
Ends = tuple[float, float]

_NOT_NEGATIVE = 0.0, math.inf
# In any order, a float32 sum of 256 non-negative terms is within 255·2⁻²⁴ of itself. As much again
# is allowed for rounding the clip, the quotient and the fourth power.
_TERMS = 256
SUM_ERROR = 2.0**-15
SUMMABLE = 1e-30, 1e30  # the clips that float32 holds, with room to divide by them


class LossTable(NamedTuple):
    values: np.ndarray  # losses × lines × columns, in float64
    positions: np.ndarray  # of the examples, for lines × columns


def loss_tables(
    of: Pass, losses: Losses, targets: Any = None, ends: Ends = _NOT_NEGATIVE
) -> Iterator[LossTable]:
    """Every loss of the pass. Refuses one that is not finite, or not within the `ends`.

    With float64 `targets`, one for each example, the host applies the losses.
    """

    def launched(launch: Launch) -> tuple[Launch, Any]:
        return launch, launch.outputs if targets is not None else losses_at(losses, *launch[:2])

    for launch, cells in one_behind(map(launched, of.launches())):
        table = launch.table(cells)
        if targets is not None:
            with in_float64_on_host():
                at = launch.positions[:, :1] if of.blocks is None else launch.positions
                y = take(targets, at[None, None])
                table = np.asarray(losses_at(losses, table[None, None], y))[0, 0]
        _check(of, launch, table, ends)
        yield LossTable(np.moveaxis(table, 2, 0).astype(np.float64), launch.positions)


def power_sums(
    of: Pass, losses: Losses, which: Sequence[int], clips: Sequence[float]
) -> tuple[int, np.ndarray]:
    """The count of draws, and for each loss `which[i]` the sums of min(ℓ, clips[i])^p, p = 1 to 4.

    Each is within `SUM_ERROR` of itself, and exact for a loss that is 0 or 1.
    """
    tops = of.layout.replicate(np.array(clips, np.float32))

    def launched(launch: Launch) -> tuple[Launch, Any]:
        real = of.layout.replicate(np.array(launch.positions.shape, np.int32))
        return launch, partial_sums(losses, tuple(which), launch.outputs, launch.y, real, tops)

    count, total = 0, np.zeros((len(clips), len(SUMMED_POWERS)))
    for launch, found in one_behind(map(launched, of.launches())):
        scales, sums, is_sound = jax.device_get(found)
        if not is_sound:
            _check(of, launch, launch.table(losses_at(losses, launch.outputs, launch.y)))
            raise InputError("the loss is negative or not finite, so nothing can be certified")
        count += launch.positions.size
        total += np.sum(scales.astype(np.float64)[:, None] ** np.c_[[*SUMMED_POWERS]] * sums, 2)
    return count, total


# Never in the network's program. There XLA may compute one logit twice and round it in two ways, so
# that it compares as less than itself. An optimization barrier does not prevent that.
@program(static_argnums=[0])
def losses_at(losses: Losses, outputs: jax.Array, y: Any) -> jax.Array:
    """A launch's losses, along a last axis."""

    def of_cell(output: jax.Array, y: Any) -> jax.Array:
        return jnp.stack([loss(output, y) for loss in losses])

    cells = outputs.shape[:4]
    flat, y = jax.tree.map(
        lambda a: jnp.broadcast_to(a, (*cells, *a.shape[4:])).reshape(-1, *a.shape[4:]),
        (outputs, y),
    )
    return in_full_accuracy(lambda: jax.vmap(of_cell)(flat, y)).reshape(*cells, -1)


@program(static_argnums=(0, 1))
def partial_sums(
    losses: Losses,
    which: tuple[int, ...],
    outputs: jax.Array,
    y: Any,
    real: jax.Array,
    clips: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each group's scale, its sums of powers in that unit, and whether every loss was sound.

    The scale is the group's largest value, so that no fourth power overflows, and none that matters
    underflows. `real` counts the launch's lines and columns that are no padding.
    """
    down, across, height, width = (jnp.arange(size) for size in outputs.shape[:4])
    down, across, height, width = jnp.ix_(down, across, height, width)
    is_real = (down * height.size + height < real[0]) & (across * width.size + width < real[1])
    values = jnp.where(is_real[..., None], losses_at(losses, outputs, y), 0)
    values = values.reshape(-1, len(losses)).T.astype(jnp.float32)
    is_sound = jnp.all(jnp.isfinite(values) & (values >= 0))
    clipped = jnp.minimum(jnp.stack([values[index] for index in which]), clips[:, None])
    padded = jnp.pad(clipped, [(0, 0), (0, -clipped.shape[1] % _TERMS)])
    groups = padded.reshape(len(which), -1, _TERMS)
    scales = jnp.maximum(groups.max(axis=2), SUMMABLE[0])
    ratios = groups / scales[..., None]
    return scales, jnp.stack([(ratios**p).sum(axis=2) for p in SUMMED_POWERS], axis=1), is_sound


def _check(of: Pass, launch: Launch, table: np.ndarray, ends: Ends = _NOT_NEGATIVE) -> None:
    def example(is_bad: np.ndarray) -> int:
        return int(of.examples.rows[launch.positions[is_bad.any(axis=2)][0]])

    if not (finite := np.isfinite(table)).all():
        raise InputError(
            f"the loss is not finite on example {example(~finite)}: its inputs or the weights are "
            "too large for float32, or the loss is undefined there, so nothing can be certified"
        )
    if not (outside := (table < np.float64(ends[0])) | (table > np.float64(ends[1]))).any():
        return
    if ends == _NOT_NEGATIVE:
        raise InputError(
            f"the loss is negative on example {example(outside)}, and the bounds need one that "
            "never is; certify jnp.maximum(loss, 0)"
        )
    raise InputError(
        f"the loss is {table[outside][0]:.7g} on example {example(outside)}, outside its range "
        f"[{ends[0]:.5g}, {ends[1]:.5g}]. Give a loss_range that no loss can leave, or for an "
        "unbounded loss its loss_bound, second_moment or head"
    )
