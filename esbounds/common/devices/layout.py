"""The devices that esbounds works on, and how much of their memory it takes.

Every device has all the weights, and its own share of each batch. A program is written for the
whole batch and JAX splits it, so no key depends on a device.
"""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from pydantic import ByteSize, TypeAdapter, ValidationError

from esbounds.errors import InputError

_AXIS = "examples"
SETTING = "ESBOUNDS_DEVICE_MEMORY"
_UNSTATED = 4 * 2**30  # a CPU states none, and shares its memory with the host's copy of the data
_LARGEST_CHUNK = 2**31  # more would keep no device any busier


@dataclass(frozen=True)
class Layout:
    devices: tuple[Any, ...]  # in the order of their processes

    @property
    def size(self) -> int:
        return len(self.devices)

    @property
    def platform(self) -> str:
        """`cpu`, `gpu` or `tpu`."""
        return self.devices[0].platform

    @functools.cached_property
    def memory(self) -> int | None:
        """The bytes that JAX may use on each device, if the device says."""
        return (self.devices[self._own[0]].memory_stats() or {}).get("bytes_limit")

    @property
    def description(self) -> str:
        kinds = " and ".join(sorted({device.device_kind for device in self.devices}))
        processes = len({device.process_index for device in self.devices})
        spread = f" in {processes} processes" if processes > 1 else ""
        return f"{self.size} x {kinds}{spread}" if self.size > 1 else kinds

    def replicate(self, tree: Any) -> Any:
        """The tree, copied to every device. Every process must give the same one."""
        if self.size == 1:
            return jax.device_put(tree)
        return jax.tree.map(self._copies, tree)

    def shared_out(self, tree: Any) -> Any:
        """The tree, split over the devices along its first axis. For use inside a program."""
        return tree if self.size == 1 else jax.lax.with_sharding_constraint(tree, self._split)

    def replicated(self, tree: Any) -> Any:
        """The tree, whole on every device. For use inside a compiled program."""
        return tree if self.size == 1 else jax.lax.with_sharding_constraint(tree, self._whole)

    def gathered(self, row: np.ndarray) -> np.ndarray:
        """For each device, the row that its process gives."""
        rows = np.tile(row, (len(self._own), 1))
        spread = jax.make_array_from_process_local_data(self._split, rows, (self.size, len(row)))
        return np.asarray(self._all_gather(spread))

    def _copies(self, leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array) and leaf.sharding.is_equivalent_to(self._whole, leaf.ndim):
            return leaf
        # `device_put` would send every leaf to every process, to compare them.
        copies = [jax.device_put(leaf, self.devices[index]) for index in self._own]
        return jax.make_array_from_single_device_arrays(copies[0].shape, self._whole, copies)

    @functools.cached_property
    def _own(self) -> list[int]:
        return [i for i, d in enumerate(self.devices) if d.process_index == jax.process_index()]

    @functools.cached_property
    def _split(self) -> NamedSharding:
        # `jax.make_mesh` would make an Explicit axis, on which indexing raises.
        return NamedSharding(Mesh(np.array(self.devices), (_AXIS,)), PartitionSpec(_AXIS))

    @functools.cached_property
    def _whole(self) -> NamedSharding:
        return NamedSharding(self._split.mesh, PartitionSpec())

    @functools.cached_property
    def _all_gather(self) -> Any:
        return jax.jit(lambda array: array, out_shardings=self._whole)


def job_layout() -> Layout:
    """All the devices of all the processes, each of which must then make the same calls."""
    if jax.process_count() == 1:
        return local_layout()
    return _layout(tuple(sorted(jax.devices(), key=lambda device: device.process_index)))


def local_layout() -> Layout:
    """This process's devices, or the one that the user chose with `jax.default_device`."""
    chosen = jax.default_device.value
    if isinstance(chosen, str):
        chosen = jax.local_devices(backend=chosen)[0]
    return _layout((chosen,) if chosen else tuple(jax.local_devices()))


_layout = functools.cache(Layout)


@contextlib.contextmanager
def without_mesh() -> Iterator[None]:
    """A context, or a decorator, that ignores `jax.set_mesh` and NNX's sharding annotations."""
    with jax.set_mesh(None), nnx.use_eager_sharding(False):
        yield


class Budget(NamedTuple):
    examples: int  # those that stay on the device, or one streamed block
    chunk: int  # the temporaries of one chunk of a pass
    launch: int  # the outputs of one launch


def budget_of(layout: Layout) -> Budget:
    """Fixed shares of the device's memory. The rest is for the weights, and for training them."""
    memory = _setting() or layout.memory or _UNSTATED
    return Budget(memory // 4, min(memory // 8, _LARGEST_CHUNK), memory // 128)


def _setting() -> int | None:
    if not (given := os.environ.get(SETTING)):
        return None
    try:
        size = int(TypeAdapter(ByteSize).validate_python(given))
    except ValidationError:
        size = 0
    if size < 1000:  # a bare 16 is more likely meant as gigabytes
        raise InputError(f"{SETTING} must be a size such as 16GB or 500MB, not {given!r}")
    return size
