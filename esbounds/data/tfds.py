"""A set that TensorFlow Datasets has prepared. Reading it needs no TensorFlow and no network."""

import logging
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.common.files import user_path
from esbounds.data.dataset import Dataset
from esbounds.data.tfds_examples import picked, read_split
from esbounds.errors import InputError

_NAME = re.compile(r"(?P<path>\w[\w-]*(?:/\w[\w.-]*)?)(?::(?P<version>\d+\.\d+\.\d+))?")
_TEST_SPLITS = ("test", "validation")
_WITHHELD = -1  # TFDS's mark for a label that is not published
_log = logging.getLogger(__name__)


def read_tfds(name: str, target_range: tuple[float, float] | None = None) -> Dataset:
    folder, source = _prepared_folder(name), f"tfds:{name}"
    import tensorflow_datasets as tfds

    logging.getLogger("absl").addFilter(_is_no_advice)
    try:
        # From the folder alone: no builder code is looked up, and nothing is fetched.
        builder = tfds.builder_from_directory(folder)
        label = _label_feature(builder.info, source)
        if not _has_examples(builder, "train"):
            raise InputError(f"{source} has no 'train' split, only {list(builder.info.splits)}")
        arrays = (*read_split(builder, "train", source), *_test_set(builder, source))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # TFDS, protobuf and ArrayRecord each have their own
        raise InputError(
            f"cannot read {source} from {folder}: {error}. If it is damaged, delete that folder "
            "and prepare it again"
        ) from error
    finally:
        logging.getLogger("absl").removeFilter(_is_no_advice)
    if target_range is not None or not getattr(label, "num_classes", None):
        return Dataset(*arrays, target_range=target_range, source=source)
    unnamed = label.names == [str(i) for i in range(label.num_classes)]
    labels = None if unnamed else label.names
    return Dataset(*arrays, classes=label.num_classes, labels=labels, source=source)


def _is_no_advice(record: logging.LogRecord) -> bool:
    return "OpenCV is not installed" not in str(record.msg)


def _label_feature(info: Any, source: str) -> Any:
    """The label's feature. Refuses a set whose examples are not numbers with one label."""
    keys = info.supervised_keys
    if not keys or len(keys) != 2:
        raise InputError(f"{source} names no (input, label) pair in its supervised_keys")
    inputs, labels = (picked(side, info.features) for side in keys)
    if len(labels) != 1 or not _is_numeric(labels[0]) or labels[0].shape not in ((), (1,)):
        raise InputError(
            f"{source} has not one class or number as its label {keys[1]!r}; "
            "choose one, and save the set as an .npz or a table"
        )
    # A class's number is a code, which a network would take for a quantity.
    if any(not _is_numeric(part) or hasattr(part, "num_classes") for part in inputs):
        raise InputError(
            f"{source} has text or categories in its input {keys[0]!r}; "
            "save it as a CSV or Parquet table, and use --target"
        )
    return labels[0]


def _is_numeric(feature: Any) -> bool:
    return not isinstance(feature.np_dtype, dict) and np.dtype(feature.np_dtype).kind in "buif"


def _has_examples(builder: Any, split: str) -> bool:
    return split in builder.info.splits and builder.info.splits[split].num_examples > 0


def _test_set(builder: Any, source: str) -> tuple[np.ndarray, ...]:
    for split in _TEST_SPLITS:
        if _has_examples(builder, split):
            x, y = read_split(builder, split, source)
            if np.any(y != _WITHHELD):
                if split != "test":
                    _log.warning("%s has no test labels, so %r is the test set", source, split)
                return x, y
    return ()


def _prepared_folder(name: str) -> Path:
    """The newest prepared version, unless the name gives one."""
    parts = _NAME.fullmatch(name)
    if not parts:
        raise InputError(f"tfds:{name} is not of the form tfds:NAME[/CONFIG][:VERSION]")
    root = user_path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")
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
        "Install the extra esbounds[tfds], and in Python run: import tensorflow_datasets as tfds; "
        f"tfds.builder({name!r}).download_and_prepare()"
    )
