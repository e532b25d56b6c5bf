"""`Spectrum`: maps of an image, cut to their lowest frequencies, and the bands of those."""

import functools
import math
from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft


@dataclass(frozen=True)
class Spectrum:
    """A cosine transform over the places of some maps, and a Fourier one over their orientations.

    The maps of L orientations lie at angles of 0 to π(L − 1)/L. Half a turn leaves an `even` map as
    it is, and changes an `odd` one's sign. `pairs` are even in each of two orientations.
    """

    shape: tuple[int, int, int]  # maps × height × width
    reach: float  # the highest frequency that is kept, in half waves across the image
    orientations: Literal["even", "odd", "pairs"] | None = None
    rings: tuple[float, ...] = (2.1,)  # the frequencies at which a band ends
    symmetric: bool = False  # keeps only what an image shares with its mirror image

    def __call__(self, maps: jax.Array) -> jax.Array:
        rows, columns = (_cosines(side)[:, : int(self.reach) + 1] for side in self.shape[1:])
        waves = jnp.einsum("chw,hi,wj->cij", maps, rows, columns)
        if self.orientations:
            waves = jnp.tensordot(self._harmonics[0], waves, 1)
        kept, frequencies, _ = self._kept
        # High frequencies tell less, so that one prior scale nearly suits them all.
        return waves.ravel()[kept] * ((1 + frequencies / 2) ** -0.5).astype("f4")

    @property
    def bands(self) -> np.ndarray:
        """The band of each value, from 0: its ring, and how fast it turns with the orientation."""
        _, frequencies, orders = self._kept
        pairs = np.digitize(frequencies, self.rings) * 3 + np.digitize(orders, (0.5, 2.5))
        return np.unique(pairs, return_inverse=True)[1]

    @functools.cached_property
    def _kept(self) -> tuple[np.ndarray, ...]:
        """The places of the coefficients that are kept, their frequencies and their orders."""
        _, orders, is_odd = self._harmonics
        sides = (min(side, int(self.reach) + 1) for side in self.shape[1:])
        wave, down, across = np.indices((len(orders), *sides)).reshape(3, -1)
        frequencies = np.hypot(down, across)
        is_kept = frequencies + orders[wave] / 4 <= self.reach
        if self.symmetric:
            is_kept &= (across + is_odd[wave]) % 2 == 0
        return np.flatnonzero(is_kept), frequencies[is_kept], orders[wave][is_kept]

    @functools.cached_property
    def _harmonics(self) -> tuple[np.ndarray, ...]:
        """Waves × maps, each wave's order, and whether a mirror changes its sign."""
        count = self.shape[0]
        if self.orientations is None:
            return np.eye(count, dtype="f4"), np.zeros(count, int), np.zeros(count, int)
        if self.orientations != "pairs":
            return _harmonics(count, is_odd=self.orientations == "odd")
        waves, *numbers = _harmonics(math.isqrt(count), is_odd=False)
        return np.kron(waves, waves), *(np.add.outer(own, own).ravel() for own in numbers)


def _cosines(side: int) -> np.ndarray:
    """Places × frequencies. The first frequency gives the mean."""
    return scipy.fft.dct(np.eye(side, dtype="f4"), norm="ortho") / math.sqrt(side)


def _harmonics(count: int, *, is_odd: bool) -> tuple[np.ndarray, ...]:
    orders, is_sine = np.divmod(np.arange(2 * (count + 1)), 2)
    waves = np.cos(
        np.outer(orders, np.arange(count) * np.pi / count) - is_sine[:, None] * np.pi / 2
    )
    norms = np.linalg.norm(waves, axis=1)
    kept = (orders % 2 == is_odd) & (norms > 1e-6)
    return (waves[kept] / norms[kept, None]).astype("f4"), orders[kept], (orders + is_sine)[kept]
