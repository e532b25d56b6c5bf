"""A set that TensorFlow Datasets has prepared as ArrayRecord. Needs no TensorFlow or network."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.data.dataset import Dataset
from esbounds.errors import InputError

_NAME = re.compile(r"(?P<path>\w[\w-]*(?:/\w[\w.-]*)?)(?::(?P<version>\d+\.\d+\.\d+))?")
_RECORDS_PER_READ = 4096


def read_tfds(name: str, target_range: tuple[float, float] | None = None) -> Dataset:
    folder = _prepared_folder(name)
    import tensorflow_datasets as tfds

    try:
        # From the folder alone: no builder code is looked up, and nothing is fetched.
        builder = tfds.builder_from_directory(folder)
        info = builder.info
        if info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
            raise InputError(f"{folder} is not in ArrayRecord format. {_how_to_prepare(name)}")
        keys = info.supervised_keys
        if not keys or len(keys) != 2 or not all(isinstance(key, str) for key in keys):
            raise InputError(f"tfds:{name} names no (input, label) pair in its supervised_keys")
        if "train" not in info.splits:
            raise InputError(f"tfds:{name} has no 'train' split, only {list(info.splits)}")
        arrays = [
            array
            for split in ("train", "test")
            if split in info.splits
            for array in _read_split(builder.as_data_source(split=split), keys)
        ]
    except InputError:
        raise
    except Exception as error:  # TFDS, protobuf and ArrayRecord each have their own
        raise InputError(f"cannot read tfds:{name} from {folder}: {error}") from error
    if len(arrays) == 4 and np.all(arrays[3] == -1):  # TFDS's mark for withheld test labels
        del arrays[2:]
    classes = getattr(info.features[keys[1]], "num_classes", None) if target_range is None else None
    return Dataset(*arrays, classes=classes, target_range=target_range, source=f"tfds:{name}")


def _read_split(records: Any, keys: tuple[str, str]) -> list[np.ndarray]:
    columns: dict[str, list[np.ndarray]] = {key: [] for key in keys}
    for start in range(0, len(records), _RECORDS_PER_READ):
        block = records.__getitems__(range(start, min(start + _RECORDS_PER_READ, len(records))))
        for key, column in columns.items():
            column.append(np.stack([record[key] for record in block]))
    return [np.concatenate(column) for column in columns.values()]


def _prepared_folder(name: str) -> Path:
    """The newest prepared version, unless the name gives one."""
    parts = _NAME.fullmatch(name)
    if not parts:
        raise InputError(f"tfds:{name} is not of the form tfds:NAME[/CONFIG][:VERSION]")
    root = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    prepared = [
        file.parent
        for file in (root / parts["path"]).glob(f"**/{parts['version'] or '*'}/dataset_info.json")
        if re.fullmatch(r"\d+\.\d+\.\d+", file.parent.name)
    ]
    if not prepared:
        raise InputError(
            f"tfds:{name} is not prepared in {root} (TFDS_DATA_DIR). {_how_to_prepare(name)}"
        )
    configs = sorted({f"tfds:{folder.parent.relative_to(root).as_posix()}" for folder in prepared})
    if len(configs) > 1:
        raise InputError(f"tfds:{name} has several configs; name one of {', '.join(configs)}")
    return max(prepared, key=lambda folder: tuple(map(int, folder.name.split("."))))


def _how_to_prepare(name: str) -> str:
    return (
        "With TensorFlow installed, prepare it into a folder that has no other copy: "
        f"tfds.builder({name!r}, file_format='array_record').download_and_prepare()"
    )
