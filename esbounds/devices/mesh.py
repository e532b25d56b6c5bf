"""Setting a caller's mesh aside, since esbounds lays out its own arrays."""

import contextlib
from collections.abc import Iterator

import jax
from flax import nnx


@contextlib.contextmanager
def without_mesh() -> Iterator[None]:
    """A context, or a decorator, that ignores `jax.set_mesh` and NNX's sharding annotations."""
    with jax.set_mesh(None), nnx.use_eager_sharding(False):
        yield
