"""The one compiled loop that takes a network over examples, in launches of a fixed size."""

import functools
import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.common.devices.compiling import program
from esbounds.common.devices.job import agree, is_alone
from esbounds.common.devices.layout import Layout, job_layout, local_layout
from esbounds.common.devices.programs import (
    convolutions_in,
    in_full_accuracy,
    is_slow_in_a_cpu_loop,
    peak_bytes,
)
from esbounds.core.examples import Examples, Stored, take
from esbounds.core.measure.forward import Chunk, Forward
from esbounds.core.measure.plan import Chunking, Cost, chunking_for
from esbounds.core.model import Model
from esbounds.errors import InputError

Item = TypeVar("Item")

_MANY_LINES = 2**16  # so that what a chunk needs only once does not count for each line
_ROWS_PER_CHECKSUM = 1024


class Launch(NamedTuple):
    """The outputs of one call of the compiled loop. They are padded, and may not be ready yet."""

    outputs: jax.Array  # down × across × height × width × outputs, as in its `Chunking`
    y: Any  # the targets, to broadcast over the first four of those axes
    positions: np.ndarray  # of the examples, for its real lines × columns
    first_column: int

    def table(self, cells: Any) -> np.ndarray:
        """Values that are laid out as `outputs` is, on the host as real lines × columns × …"""
        down, across, height, width, *rest = cells.shape
        whole = np.asarray(cells).swapaxes(1, 2).reshape(down * height, across * width, *rest)
        return whole[: len(self.positions), : self.positions.shape[1]]


@dataclass(frozen=True, eq=False)
class Pass:
    """`forward` for each of `columns` draws of each example, or for each example of `blocks`."""

    forward: Forward
    model: Model
    weights: Any
    examples: Examples
    columns: int = 1
    key: jax.Array | None = None
    blocks: np.ndarray | None = None  # draws × columns: the positions of each draw's examples
    locally: bool = False  # leaves the other processes of a job out of it

    @property
    def layout(self) -> Layout:
        return local_layout() if self.locally else job_layout()

    @property
    def draws(self) -> int:
        """How many independent draws of the weights it takes."""
        return len(self.examples) * self.columns if self.blocks is None else len(self.blocks)

    def launches(self, first_column: int = 0) -> Iterator[Launch]:
        """Launches each part of the table in turn. Its draws are numbered from `first_column`."""
        layout, plan, (weights, key) = self.layout, self._plan, self._on_devices
        in_blocks = self.blocks is not None
        for top in range(0, len(self._positions), plan.lines):
            for left in range(0, self.columns, plan.columns):
                real = self._positions[top : top + plan.lines, left : left + plan.columns]
                if in_blocks or not left:
                    stored, at = self.examples.on_devices(_chunked(real, plan, in_blocks), layout)
                down = math.ceil(len(real) / plan.height)
                corner = layout.replicate(np.array([top, first_column + left, down], np.int32))
                static = self.forward, self.model, layout, in_blocks, plan
                outputs, y = launch(*static, weights, stored, at, corner, key)
                yield Launch(outputs, y, real, left)

    def table(self, first_column: int = 0) -> np.ndarray:
        """Every output, on the host, as examples × columns × outputs. All must be finite."""
        table: Any = np.empty(0)
        for launch in one_behind(self.launches(first_column)):
            part, left = launch.table(launch.outputs), launch.first_column
            if not table.size:
                table = np.empty((len(self.examples), self.columns, part.shape[2]), part.dtype)
            table[launch.positions[:, 0], left : left + part.shape[1]] = part
        self.check_finite(np.isfinite(table).all(axis=(1, 2)))
        return table

    def check_finite(self, is_finite: np.ndarray) -> None:
        if not is_finite.all():
            raise InputError(
                "the network's output is not finite on example "
                f"{self.examples.rows[is_finite.argmin()]}: its inputs or the weights are too "
                "large for float32, so nothing can be certified"
            )

    def cost_at(self, width: int) -> Cost:
        """The memory that one line of a chunk of this width takes, by its traced program."""
        traced, inputs = self._traced(width)
        temporaries = peak_bytes(traced) + 4 * inputs
        return Cost(temporaries // _MANY_LINES, 4 * traced.out_avals[0].size // _MANY_LINES)

    def _traced(self, width: int) -> tuple[Any, int]:
        """The program of a chunk of very many lines, and the size of its inputs."""
        x, count = self.examples.one_input, functools.partial(jax.ShapeDtypeStruct, dtype="int32")
        cells = (_MANY_LINES,) if self.blocks is None else (_MANY_LINES, width)
        inputs = jax.tree.map(lambda a: jax.ShapeDtypeStruct((*cells, *a.shape), a.dtype), x)
        chunk: Any = Chunk._make((inputs, count((_MANY_LINES,)), count((width,)), self.key))
        size = sum(leaf.size for leaf in jax.tree.leaves(inputs))
        return _on_chunk.trace(self.forward, self.model, self.weights, chunk).jaxpr, size

    @functools.cached_property
    def _positions(self) -> np.ndarray:
        if self.blocks is not None:
            return self.blocks
        n = len(self.examples)
        return np.broadcast_to(np.arange(n)[:, None], (n, self.columns))

    @functools.cached_property
    def _plan(self) -> Chunking:
        most, in_blocks = self.examples.most_at_once(self.layout), self.blocks is not None
        lines, columns = self._positions.shape
        lines = lines if in_blocks else max(lines, self.examples.padded_to)
        plan = chunking_for(
            lines, columns, self.cost_at, self.layout, most_examples=most, in_blocks=in_blocks
        )
        convolutions = convolutions_in(self._traced(plan.width)[0])
        if self.layout.platform == "cpu" and any(map(is_slow_in_a_cpu_loop, convolutions)):
            return plan._replace(down=1, across=1)
        return plan

    @functools.cached_property
    def _on_devices(self) -> tuple[Any, Any]:
        if not self.locally:
            shape = {"draws": self._positions.shape, "the chunks": self._plan}
            agree_on_pass(self.weights, self.examples, self.key, **shape)
        return self.layout.replicate((self.weights, self.key))


def one_behind(items: Iterable[Item]) -> Iterator[Item]:
    """Starts each item before it yields the last, so that the device never waits for the host."""
    waiting: list[Item] = []
    for item in items:
        yield from waiting
        waiting = [item]
    yield from waiting


@program(static_argnums=range(5))
def launch(
    forward: Forward,
    model: Model,
    layout: Layout,
    in_blocks: bool,
    plan: Chunking,
    weights: Any,
    stored: Stored,
    positions: jax.Array,
    corner: jax.Array,
    key: Any,
) -> tuple[jax.Array, Any]:
    """A launch's outputs and labels.

    `corner` holds the numbers of its first line and column, and how many chunks down are real.
    """

    @jax.jit  # so that it is traced once, for its shape and for the loop
    def chunk_at(index: jax.Array) -> jax.Array:
        down, across = jnp.divmod(index, plan.across)
        at = layout.shared_out(positions[down, across] if in_blocks else positions[down, 0, :, 0])
        numbers = corner[0] + down * plan.height + jnp.arange(plan.height)
        lines = layout.shared_out(numbers) if in_blocks else stored.rows[at]
        columns = corner[1] + across * plan.width + jnp.arange(plan.width)
        chunk = Chunk(layout.shared_out(stored.inputs(at)), lines, columns, key)
        return in_full_accuracy(lambda: forward(model, weights, chunk))

    if (count := plan.down * plan.across) == 1:
        chunks = chunk_at(jnp.int32(0))
    else:
        like = chunk_at.eval_shape(corner[2])
        chunks = jax.lax.fori_loop(
            jnp.int32(0),
            corner[2] * plan.across,
            lambda index, chunks: chunks.at[index].set(chunk_at(index)),
            jnp.zeros((count, *like.shape), like.dtype),
        )
    return layout.replicated((chunks.reshape(*plan, -1), take(stored.y, positions)))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _on_chunk(forward: Forward, model: Model, weights: Any, chunk: Chunk) -> jax.Array:
    return forward(model, weights, chunk)


def _chunked(positions: np.ndarray, plan: Chunking, in_blocks: bool) -> np.ndarray:
    """Positions in a launch's layout, padded with the last. A line's own draws share one."""
    if not in_blocks:
        positions, plan = positions[:, :1], plan._replace(across=1, width=1)
    padding = [(0, plan.lines - len(positions)), (0, plan.columns - positions.shape[1])]
    padded = np.pad(positions, padding, mode="edge")
    return padded.reshape(plan.down, plan.height, plan.across, plan.width).swapaxes(1, 2)


def agree_on_pass(
    weights: Any, examples: Examples, key: jax.Array | None = None, **settings: Any
) -> None:
    """Refuses a job whose processes would measure their shares of different passes."""
    if is_alone():
        return
    starts = range(0, len(examples), _ROWS_PER_CHECKSUM)
    inputs = (examples.raw_inputs(slice(start, start + _ROWS_PER_CHECKSUM)) for start in starts)
    checksums = {
        "the checksum of the weights": _checksum(jax.tree.leaves((weights, examples.scaling))),
        "the checksum of the examples": _checksum(
            leaf
            for tree in itertools.chain((examples.rows, examples.labels), inputs)
            for leaf in jax.tree.leaves(tree)
        ),
    }
    seed = None if key is None else jax.random.key_data(key).tolist()
    agree({"the key that the seed gives": seed, **settings, **checksums})


def _checksum(arrays: Iterable[Any]) -> str:
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"
