"""Feature maps with no learnt weights, from images to smaller images.

Stored runs name a map and hold none of its constants, so a changed map needs a new name.
"""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft

from esbounds.models.warping import upright
from esbounds.models.wavelets import wavelet_bands, wavelet_features

ORIENTATIONS = 12
_SHARPNESS = 24  # the power of the cosine that shares a gradient among its nearest orientations
_DEVIATIONS_IN_RANGE = 4  # so many fit in [−1, 1], where the linear model clips
_SPECTRUM_NORM = 3.0  # well above the bias's constant 1, and few coefficients leave [−1, 1]


@dataclass(frozen=True)
class FeatureMap:
    name: str
    cell: int  # pixels on a side; a last part of a cell is dropped
    upright: bool = False

    @property
    def has_cells(self) -> bool:
        return self.name in _OF_CELLS

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, int, int]:
        height, width, channels = (*shape, 1)[:3]
        if (bands := self.bands(shape)) is not None:
            return 1, 1, len(bands)
        depth = 1 if self.name == "pooled" else ORIENTATIONS
        return height // self.cell, width // self.cell, channels * depth

    def bands(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """The band of each feature of an image of this shape, if the map has bands."""
        if self.has_cells:
            return None
        return wavelet_bands((*shape, 1)[2], symmetric=self.name == "symmetric-wavelets")

    def __call__(self, image: jax.Array) -> jax.Array:
        image = jnp.atleast_3d(image)
        image = upright(image) if self.upright else image
        if self.has_cells:
            return _OF_CELLS[self.name](image, self.cell)
        return wavelet_features(image, symmetric=self.name == "symmetric-wavelets")[None, None]


def _pooled(image: jax.Array, cell: int) -> jax.Array:
    rows, columns = (side // cell for side in image.shape[:2])
    whole = image[: rows * cell, : columns * cell]
    return whole.reshape(rows, cell, columns, cell, -1).mean(axis=(1, 3))


def _oriented_gradients(image: jax.Array, cell: int) -> jax.Array:
    """Each cell's gradient strength in each direction, standardised within the image.

    After Dalal and Triggs, "Histograms of Oriented Gradients for Human Detection".
    """
    planes = jnp.pad(jnp.moveaxis(image, 2, 0), [(0, 0), (1, 1), (1, 1)], mode="edge")
    down = planes[:, 2:, 1:-1] - planes[:, :-2, 1:-1]
    across = planes[:, 1:-1, 2:] - planes[:, 1:-1, :-2]
    strength = jnp.sqrt(down**2 + across**2 + 1e-12)
    angles = np.linspace(0, 2 * math.pi, ORIENTATIONS, endpoint=False, dtype="f4").reshape(
        -1, 1, 1, 1
    )
    cosines = (np.sin(angles) * down + np.cos(angles) * across) / strength
    votes = (strength * jax.nn.relu(cosines) ** _SHARPNESS).reshape(-1, *image.shape[:2])
    rows, columns = (_windows(side, cell) for side in image.shape[:2])
    cells = jnp.cbrt(jnp.einsum("ih,chw,jw->ijc", rows, votes, columns) + 1e-12)
    # A margin is measured against ‖h‖, so what all classes share only costs.
    centred = cells - cells.mean(axis=2, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2) + 1e-12) / _DEVIATIONS_IN_RANGE


def _gradient_spectrum(image: jax.Array, cell: int) -> jax.Array:
    """The oriented gradients in a basis of waves, over the cells and round the orientations.

    It is only a rotation, which an isotropic prior does not see. But it gathers the features' size
    into a few of them, and a factorized posterior can quieten those for little KL.
    """
    cells = _oriented_gradients(image, cell)
    cells = cells.reshape(*cells.shape[:2], ORIENTATIONS, -1)
    rows, columns = (
        scipy.fft.dct(np.eye(side, dtype="f4"), norm="ortho") for side in cells.shape[:2]
    )
    fourier = scipy.fft.fft(np.eye(ORIENTATIONS, dtype="f4"), norm="ortho")
    waves = jnp.einsum("hwoc,hi,wj,ok->ijkc", cells, rows, columns, fourier.real - fourier.imag)
    waves = waves.reshape(*cells.shape[:2], -1)
    return waves * _SPECTRUM_NORM * jax.lax.rsqrt(jnp.sum(waves**2) + 1e-12)


def _windows(side: int, cell: int) -> np.ndarray:
    """Cells × pixels: a Gaussian window on each cell, so that neighbours overlap."""
    centres = cell * (np.arange(side // cell) - (side // cell - 1) / 2) + (side - 1) / 2
    return np.exp(-1.25 * ((np.arange(side) - centres[:, None]) / cell) ** 2).astype("f4")


_OF_CELLS = {
    "pooled": _pooled,
    "oriented-gradients": _oriented_gradients,
    "gradient-spectrum": _gradient_spectrum,
}
