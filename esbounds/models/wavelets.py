"""Morlet wavelets, as fixed features of an image and as the first kernel of a CNN.

The features follow Bruna and Mallat, "Invariant Scattering Convolution Networks". They read nothing
but the one image. Stored runs hold none of these constants, so changed ones need a new name.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft

from esbounds.errors import InputError
from esbounds.models.spectrum import Spectrum

_SIDE = 32  # to which every image is resized
_SLANT = 0.6  # a wavelet's width over its length
_GAIN = 0.7  # so that few features leave [−1, 1], where the linear model clips


def morlet(side: int, width: float, frequency: float, angles: np.ndarray) -> np.ndarray:
    """Angles × side × side: a complex wave under a Gaussian window, with a mean of 0."""
    down, across = np.indices((side, side)) - (side - 1) / 2
    cos, sin = np.cos(angles)[:, None, None], np.sin(angles)[:, None, None]
    along, aside = across * cos + down * sin, down * cos - across * sin
    window = np.exp(-(along**2 + (_SLANT * aside) ** 2) / (2 * width**2))
    window /= window.sum(axis=(1, 2), keepdims=True)
    wave = np.exp(1j * frequency * along)
    return window * (wave - np.sum(window * wave, axis=(1, 2), keepdims=True))


def wavelet_features(image: jax.Array, *, symmetric: bool) -> jax.Array:
    """The features of an image of height × width × channels, as one vector."""
    channels = image.shape[2]
    planes = jnp.tensordot(_opponents(channels), image, (1, 2))
    maps = _maps(_resized(planes, _SIDE))
    spectra = _spectra(channels, symmetric)
    return _GAIN * jnp.concatenate([of(own) for of, (own, *_) in zip(spectra, maps, strict=True)])


def wavelet_bands(channels: int, *, symmetric: bool) -> np.ndarray:
    """The band of each feature. No band has two kinds of map."""
    bands: list[np.ndarray] = []
    for spectrum in _spectra(channels, symmetric):
        bands.append(spectrum.bands + (bands[-1].max() + 1 if bands else 0))
    return np.concatenate(bands)


def _maps(planes: jax.Array) -> list[tuple[jax.Array, float, Any]]:
    """Each kind of map, with its spectrum's reach and its orientations."""
    brightness = (planes[:1] - planes[0].mean()) / (planes[0].std() + 0.05)  # of any contrast
    half = _resized(brightness, _SIDE // 2)
    fine, fine_edges = _responses(brightness, 8)
    middle, middle_edges = _responses(half, 8)
    textures = _resized(fine[::2], _SIDE // 2)
    maps = [
        (fine, 5.5, "even"),
        (fine / (3 * jnp.sqrt(jnp.mean(fine**2, axis=0) + 0.01)), 5.0, "even"),
        (fine_edges, 5.0, "odd"),
        (middle, 5.0, "even"),
        (middle_edges, 5.5, "odd"),
        (_responses(_resized(half, _SIDE // 4), 4)[0], 4.0, "even"),
        (_responses(textures, 4)[0], 3.7, "pairs"),
        (_responses(_resized(textures, _SIDE // 4), 4)[0], 3.2, "pairs"),
        (half / 4, 6.0, None),
        (jnp.tanh(4 * (half - half.min())) / 2, 6.0, None),  # a figure's shape on a dark ground
    ]
    for colour in _resized(planes[1:], _SIDE // 2)[:, None]:
        root = jnp.sqrt(jnp.abs(colour) + 0.01)
        maps += [
            (jnp.concatenate([colour / root, root]), 4.2, None),
            (_responses(2 * colour, 4)[0], 3.5, "even"),
            (_responses(2 * _resized(colour, _SIDE // 4), 4)[0], 3.0, "even"),
        ]
    return maps


@functools.cache
def _spectra(channels: int, symmetric: bool) -> list[Spectrum]:
    found = []

    def note(planes: jax.Array) -> None:
        for maps, reach, orientations in _maps(planes):
            count, height, width = maps.shape
            found.append(Spectrum((count, height, width), reach, orientations, symmetric=symmetric))

    jax.eval_shape(note, jax.ShapeDtypeStruct((channels, _SIDE, _SIDE), jnp.float32))
    return found


def _responses(planes: jax.Array, orientations: int) -> tuple[jax.Array, jax.Array]:
    """For each plane and orientation: the root of the modulus, and the odd part over that root."""
    wavelets = morlet(5, 0.8, 2.2, np.arange(orientations) * np.pi / orientations)
    kernel = np.concatenate([wavelets.real, wavelets.imag]).astype("f4").reshape(-1, 25)
    side, padded = planes.shape[1], jnp.pad(planes, [(0, 0), (2, 2), (2, 2)], mode="edge")
    shifted = jnp.stack([padded[:, i : i + side, j : j + side] for i, j in np.ndindex(5, 5)])
    even, odd = jnp.tensordot(kernel, shifted, 1).reshape(2, -1, side, side)
    root = jnp.sqrt(jnp.sqrt(even**2 + odd**2 + 1e-8))
    return root, odd / (root + 0.01)


def _resized(planes: jax.Array, side: int) -> jax.Array:
    return jax.image.resize(planes, (len(planes), side, side), "linear")


def _opponents(channels: int) -> np.ndarray:
    """Planes × channels: the brightness, and then the opponent colours."""
    planes = scipy.fft.dct(np.eye(channels, dtype="f4"), norm="ortho").T
    planes[0] /= np.float32(channels**0.5)
    return planes


def wavelet_kernel(shape: tuple[int, ...]) -> np.ndarray:
    """A CNN's first kernel: blurs of each colour, bars, and edges in brightness and in colour."""
    side, _, channels, count = shape
    if side < 3 or (rest := count - (2 * channels - 1)) < 3:
        raise InputError(
            'model.filters = "wavelets" needs a first kernel of at least 3 × 3, with at least '
            f"{2 * channels + 2} channels"
        )
    planes, size = scipy.fft.dct(np.eye(channels), norm="ortho").T, side / 5
    each = rest // (3 * (channels - 1)) if channels > 1 else 0
    rest -= each * (channels - 1)

    def edges(number: int) -> np.ndarray:
        return morlet(side, 1.2 * size, 1.2 / size, np.linspace(0, 2 * np.pi, number, False)).imag

    bars = morlet(side, 0.8 * size, 2.2 / size, np.linspace(0, np.pi, rest // 3, False)).real
    window = np.exp(-(((np.arange(side) - (side - 1) / 2) / (1.5 * size)) ** 2) / 2)
    blur = np.outer(window, window)
    # Colours vary less than the brightness, and a blur of that is far from 0.
    kinds = [([blur], 0.3 * planes[0]), ([*bars, *edges(rest - len(bars))], planes[0])]
    for colour in planes[1:]:
        kinds += [([blur, -blur], colour), ([*edges(each)], 3 * colour)]
    filters = [f[..., None] / np.linalg.norm(f) * plane for own, plane in kinds for f in own]
    return np.stack(filters, axis=-1).astype("f4")
