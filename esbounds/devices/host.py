"""Running JAX code in float64, which stays on the host: a TPU has none, and most GPUs little."""

import contextlib
from collections.abc import Iterator

import jax

from esbounds.errors import InputError


@contextlib.contextmanager
def in_float64_on_host() -> Iterator[None]:
    try:
        host = jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise InputError(
            "this needs float64, which runs on the CPU; add it to JAX_PLATFORMS, as in tpu,cpu"
        ) from error
    with jax.enable_x64(True), jax.default_device(host), jax.set_mesh(None):
        yield
