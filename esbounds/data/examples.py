"""Some rows of a data set, and their way to the devices: once if they fit, and else in blocks."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.data.scaling import Scaling
from esbounds.devices.layout import Layout
from esbounds.devices.memory import budget_of


class Stored(NamedTuple):
    """Examples on the devices, in their own type. They are scaled as they are read."""

    x: Any
    y: Any
    rows: Any  # their numbers in the data set, which key their noise
    scaling: Scaling | None  # None leaves them exact, as tokens must be

    def inputs(self, positions: jax.Array) -> jax.Array:
        x = self.x[positions].astype(jnp.float32)
        return x if self.scaling is None else (x - self.scaling.shift) / self.scaling.divisor


@dataclass(frozen=True, eq=False)
class Examples:
    """These `rows` of `x` and `y`. A position counts within them, from 0."""

    x: Any
    y: np.ndarray
    rows: np.ndarray
    scaling: Scaling
    _kept: dict[Layout, Stored] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> np.ndarray:
        return self.y[self.rows]

    @property
    def one_input(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(self.x.shape[1:], jnp.float32)

    def raw_inputs(self, positions: np.ndarray | slice) -> Any:
        return self.x[self.rows[positions]]

    def most_at_once(self, layout: Layout) -> float:
        """How many positions one call of `on_devices` may ask for."""
        fitting = budget_of(layout).examples // (math.prod(self.x.shape[1:]) * self.x.itemsize)
        # One block is on its way while the devices work on another.
        return math.inf if len(self) <= fitting else max(1, fitting // 2)

    def on_devices(self, positions: np.ndarray, layout: Layout) -> tuple[Stored, jax.Array]:
        """Stored examples that include those at `positions`, and where among them each one is."""
        if self.most_at_once(layout) < math.inf:
            stored = self._upload(positions.ravel(), layout)
            positions = np.arange(positions.size).reshape(positions.shape)
        elif (kept := self._kept.get(layout)) is None:
            stored = self._kept[layout] = self._upload(slice(None), layout)
        else:
            stored = kept
        return stored, layout.replicate(positions.astype(np.int32))

    def _upload(self, positions: np.ndarray | slice, layout: Layout) -> Stored:
        rows, (shift, divisor) = self.rows[positions], self.scaling
        scaling = self.scaling if np.any(shift) or np.any(divisor != 1) else None
        x = self.raw_inputs(positions)
        return layout.replicate(Stored(x, self.y[rows], rows.astype(np.int32), scaling))


class Features(Examples):
    """Examples whose `x` was computed, for these rows alone. It may be on the devices already."""

    def raw_inputs(self, positions: np.ndarray | slice) -> Any:
        return self.x[positions]
