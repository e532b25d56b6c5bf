"""Some rows of a data set, and their way to the devices: once if they fit, and else in blocks."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.common.devices.layout import Layout, budget_of
from esbounds.core.scaling import Scaling


def take(tree: Any, index: Any) -> Any:
    """Each array of the tree, at this index of its leading axis."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


class Stored(NamedTuple):
    """Examples on the devices, in their own type. They are scaled as they are read."""

    x: Any
    y: Any
    rows: Any  # their numbers in the data set, which key their noise
    scaling: Scaling | tuple[()] | None  # () only makes them floats, and None not even that

    def inputs(self, positions: jax.Array) -> Any:
        x = take(self.x, positions)
        if self.scaling is None:
            return x
        x = x.astype(jnp.float32)
        return (x - self.scaling.shift) / self.scaling.divisor if self.scaling else x


@dataclass(frozen=True, eq=False)
class Examples:
    """These `rows` of the inputs `x` and the targets `y`. A position counts within them, from 0.

    Each is a tree of arrays, whose leading axis counts examples. With a `scaling`, `x` is one
    array, which is centred and read as float32. With none, every array keeps its type.

    With `groups`, which has a label for each row of `y`, the rows of one group make one example.
    With `padded_to`, they take the room of so many rows, and share programs with that larger set.
    """

    x: Any
    y: Any
    rows: np.ndarray
    scaling: Scaling | None = None
    groups: np.ndarray | None = None
    padded_to: int = 0
    _kept: dict[Layout, Stored] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def members(self) -> np.ndarray:
        """Which independent example each position belongs to, from 0."""
        if self.groups is None:
            return np.arange(len(self))
        return np.unique(self.groups[self.rows], return_inverse=True)[1]

    @property
    def n(self) -> int:
        """The number of independent examples."""
        return int(self.members.max(initial=-1)) + 1

    @property
    def shares(self) -> np.ndarray | None:
        """Each position's weight in a mean over the examples, unless all are equal."""
        return None if self.groups is None else 1 / np.bincount(self.members)[self.members]

    def pick(self, picker: np.random.RandomState, shape: tuple[int, int]) -> np.ndarray:
        """Independent positions: each of an example at random, and of one of its rows at random."""
        picked = picker.randint(self.n, size=shape)
        if self.groups is None:
            return picked
        sizes, by_group = np.bincount(self.members), np.argsort(self.members, kind="stable")
        return by_group[(sizes.cumsum() - sizes)[picked] + picker.randint(sizes[picked])]

    @property
    def labels(self) -> Any:
        return take(self.y, self.rows)

    @property
    def one_input(self) -> Any:
        """The shapes and types in which a model gets one example."""
        dtype = None if self.scaling is None else jnp.float32
        return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], dtype or a.dtype), self.x)

    def raw_inputs(self, positions: np.ndarray | slice) -> Any:
        return take(self.x, self.rows[positions])

    def most_at_once(self, layout: Layout) -> float:
        """How many positions one call of `on_devices` may ask for."""
        each = sum(math.prod(a.shape[1:]) * a.itemsize for a in jax.tree.leaves(self.x))
        fitting = budget_of(layout).examples // each
        # One block is on its way while the devices work on another.
        return math.inf if max(len(self), self.padded_to) <= fitting else max(1, fitting // 2)

    def on_devices(self, positions: np.ndarray, layout: Layout) -> tuple[Stored, jax.Array]:
        """Stored examples that include those at `positions`, and where among them each one is."""
        if self.most_at_once(layout) < math.inf:
            stored = self._upload(positions.ravel(), layout)
            positions = np.arange(positions.size).reshape(positions.shape)
        elif (kept := self._kept.get(layout)) is None:
            padded = np.arange(self.padded_to).clip(0, len(self) - 1)
            own = padded if self.padded_to > len(self) else slice(None)
            stored = self._kept[layout] = self._upload(own, layout)
        else:
            stored = kept
        return stored, layout.replicate(positions.astype(np.int32))

    def _upload(self, positions: np.ndarray | slice, layout: Layout) -> Stored:
        rows, x, own = self.rows[positions], self.raw_inputs(positions), self.scaling
        if own is not None:
            x, own = own.centred(x)
        # Not scaling at all leaves them exact, as tokens must be.
        scaling = own if own is None or np.any(own.shift) or np.any(own.divisor != 1) else ()
        return layout.replicate(Stored(x, take(self.y, rows), rows.astype(np.int32), scaling))


class Features(Examples):
    """Examples whose `x` was computed, for these rows alone."""

    def raw_inputs(self, positions: np.ndarray | slice) -> Any:
        return self.x[positions]
