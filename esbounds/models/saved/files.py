"""The one reader of saved weights: npz, safetensors, Flax's msgpack and Orbax. Never a pickle."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import serialization
from orbax.checkpoint import v1 as ocp

from esbounds.common.devices.apart import apart
from esbounds.common.files import user_path
from esbounds.common.orbax_io import plain_path
from esbounds.data.npz import read_arrays
from esbounds.errors import InputError

_KINDS = "an .npz, a .safetensors or a Flax msgpack file, or a folder of Orbax or safetensors"
_NO_PICKLES = "a pickle, which can run any code, so esbounds does not open it"


def read_weights(path: str | os.PathLike[str]) -> Any:
    """The tree of arrays in a file or a folder. Some kinds of file hold one flat dict."""
    path = user_path(path)
    if path.is_dir():
        return _read_folder(path.resolve())
    if not path.is_file():
        raise InputError(f"{path} does not exist; give {_KINDS}")
    match path.suffix.lower():
        case ".npz":
            return _read_npz(path)
        case ".safetensors":
            return _read_safetensors(path)
        case ".json":
            return _read_shards(path)
        case ".pt" | ".pth":
            raise InputError(f"{path} is {_NO_PICKLES}. Convert it with:\n{_conversion(path)}")
        case ".pkl" | ".pickle":
            raise InputError(f"{path} is {_NO_PICKLES}; save the arrays as {_KINDS}")
    return _read_msgpack(path)  # Flax gives its files no suffix of their own


def is_optimiser_state(name: str) -> bool:
    return not {"opt_state", "optimizer", "optimiser"}.isdisjoint(re.split("[./]", name))


def _conversion(path: Path) -> str:
    """The command that turns a PyTorch state dict, bare or under a usual key, into safetensors."""
    program = (
        "import sys, torch, safetensors.torch as s; "
        'd = torch.load(sys.argv[1], "cpu", weights_only=True); '
        'd = d.get("state_dict", d.get("model_state_dict", d.get("model", d))); '
        "s.save_file({k: v.contiguous().clone() for k, v in d.items()}, sys.argv[2])"
    )
    return shlex.join(["python", "-c", program, str(path), str(path.with_suffix(".safetensors"))])


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    _, arrays = read_arrays(path, lambda _: True)
    if untyped := [name for name, array in arrays.items() if array.dtype.kind == "V"]:
        raise InputError(
            f"{path} holds {untyped[0]} as raw bytes, which is how NumPy saves bfloat16; save it "
            "as float32, or as safetensors"
        )
    return arrays


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:  # or a dtype's
        raise InputError(f"cannot read {path} as safetensors: {error}") from error


def _read_shards(index: Path) -> dict[str, np.ndarray]:
    """The arrays of the safetensors files that a Hugging Face index lists."""
    try:
        weight_map = json.loads(index.read_bytes())["weight_map"]
        shards = {name: Path(shard) for name, shard in weight_map.items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{index} is not an index of safetensors, which is JSON whose weight_map gives each "
            f"array's file: {error}"
        ) from error
    arrays: dict[str, np.ndarray] = {}
    for shard in sorted(set(shards.values())):
        # Links are followed, since Hugging Face's cache is made of them.
        if shard.is_absolute() or ".." in shard.parts:
            raise InputError(f"{index} names the shard {shard}, which is outside its folder")
        if not (file := index.parent / shard).is_file():
            raise InputError(f"{index} names the shard {shard}, which is missing")
        held = _read_safetensors(file)
        if odd := sorted(held.keys() ^ {name for name in shards if shards[name] == shard}):
            raise InputError(f"{index} and {shard} disagree on whether that shard holds {odd[0]}")
        arrays |= held
    return arrays


def _read_msgpack(path: Path) -> Any:
    contents = path.read_bytes()
    try:
        return serialization.msgpack_restore(contents)
    except Exception as error:  # msgpack, NumPy and Flax each have their own
        raise InputError(
            f"cannot read {path} as Flax's msgpack ({str(error)[:200] or type(error).__name__}); "
            f"give {_KINDS}. If PyTorch saved it, convert it with:\n{_conversion(path)}"
        ) from error


def _read_folder(folder: Path) -> Any:
    if steps := sorted(
        (p for p in folder.iterdir() if p.name.isdecimal()), key=lambda p: int(p.name)
    ):
        raise InputError(
            f"{folder} holds a checkpoint for each step; name one, such as {steps[-1]}"
        )
    trees = [p for p in [folder, *sorted(folder.iterdir())] if (p / "_METADATA").is_file()]
    if not trees:
        return read_weights(_safetensors_in(folder))
    try:
        loaded = {tree.name: _read_tree(tree) for tree in trees}
    except Exception as error:  # Orbax raises many types, the bare one among them
        raise InputError(f"Orbax cannot read {folder}: {str(error)[:300]}") from error
    return loaded if len(trees) > 1 else loaded[trees[0].name]


def _safetensors_in(folder: Path) -> Path:
    """The folder's one index of shards, or its one safetensors file."""
    indexes = sorted(folder.glob("*.safetensors.index.json"))
    files = sorted(folder.glob("*.safetensors"))
    if indexes:  # the other files are shards, but for one that was saved whole under the same name
        files = indexes + [file for file in files if Path(f"{file}.index.json") in indexes]
    if not files:
        raise InputError(
            f"{folder} is not an Orbax checkpoint of a tree, since it has no _METADATA, and it "
            "holds no safetensors"
        )
    if len(files) > 1:
        raise InputError(
            f"{folder} holds both {files[0].name} and {files[1].name}; name the file that you "
            "mean, or the .safetensors.index.json that lists the shards"
        )
    return files[0]


def _read_tree(folder: Path) -> Any:
    is_item = not (folder / "_CHECKPOINT_METADATA").exists()
    root, name = (folder.parent, folder.name) if is_item else (folder, None)
    with plain_path(root) as path:
        return apart(_load, path, name)


def _load(root: Path, name: str | None) -> Any:
    """A checkpoint's arrays in NumPy, since the devices that it was saved from need not be here."""

    def on_host(leaf: Any) -> Any:
        return np.zeros(leaf.shape, leaf.dtype) if hasattr(leaf, "shape") else leaf

    stored = ocp.metadata(root, checkpointable_name=name).metadata
    return ocp.load(root, jax.tree.map(on_host, stored), checkpointable_name=name)
