"""Examples through a frozen backbone, a part at a time. Each part's features are kept on disk."""

import contextlib
import dataclasses
import hashlib
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from rich.console import Console
from rich.progress import track

from esbounds.common.config.tables import DataConfig
from esbounds.common.documents import hash_json
from esbounds.common.files import user_path, write_atomically
from esbounds.data.columns import Reading, cells_by_column, texts_of
from esbounds.data.dataset import Computed, Dataset, fingerprint
from esbounds.data.limit import check_fits
from esbounds.data.npz import read_arrays
from esbounds.errors import InputError
from esbounds.models.backbones.loading import Backbone, load_backbone, reload_backbone
from esbounds.models.backbones.record import BackboneRecord, Inputs

_PART = {"image": 256, "text": 2048}  # texts share batches only with others of their length


def through_new_backbone(data: Dataset, settings: DataConfig) -> Dataset:
    """The data with the features of `data.backbone` in place of its images or its texts."""
    if settings.backbone is None:
        if _has_text(data._reading):
            raise InputError("a column of text needs a backbone to read it; give --backbone NAME")
        if settings.image_size or settings.backbone_precision != "float32":
            key = "image_size" if settings.image_size else "backbone_precision"
            raise InputError(f"data.{key} is for a backbone; give --backbone NAME")
        return data
    return _through(load_backbone(settings.backbone, _inputs_of(data, settings)), data)


def through_backbone(data: Dataset, record: BackboneRecord | None, name: str | None) -> Dataset:
    """The same, for a stored run's backbone, if it has one. `name` is where that is now."""
    if record is None or (data._backbone and data._backbone.backbone == record):
        return data
    return _through(reload_backbone(record, name), data)


def with_features(
    backbone: Backbone, x: np.ndarray, reading: Reading | None, *, cached: bool = False
) -> np.ndarray:
    """The features of the images `x`; or a table's `x`, with features in place of its texts."""
    inputs = backbone.record.inputs
    if inputs.kind == "image":
        return features_of(backbone, _bytes_of(x, inputs), cached=cached)
    assert reading is not None
    parts = [
        features_of(backbone, texts_of(cells, reading.texts), cached=cached)
        if column.kind == "text"
        else cells
        for column, cells in cells_by_column(reading.columns, x)
    ]
    return np.hstack(parts)


def _through(backbone: Backbone, data: Dataset) -> Dataset:
    record, reading = backbone.record, data._reading
    changes: dict[str, Any] = {
        name: with_features(backbone, x, reading, cached=True)
        for name, x in (("x", data.x), ("x_test", data.x_test))
        if x is not None
    }
    if reading:
        wide = {"width": record.width}
        columns = (c.model_copy(update=wide) if c.kind == "text" else c for c in reading.columns)
        changes["_reading"] = reading._replace(columns=tuple(columns))
    return dataclasses.replace(data, **changes, _backbone=Computed(record, fingerprint(data)))


def _inputs_of(data: Dataset, settings: DataConfig) -> Inputs:
    if _has_text(data._reading):
        if settings.image_size:
            raise InputError("data.image_size is for images, and this backbone reads text")
        return Inputs(kind="text", precision=settings.backbone_precision)
    if data._reading:
        raise InputError("a backbone reads one of a table's columns; give load_data its text=")
    shape = data.x.shape[1:]
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            "a backbone reads a table's text, or images of height × width (× 1 or 3 channels), "
            f"but an example has shape {shape}"
        )
    white = 255 if data.x.dtype == np.uint8 else 1
    return Inputs(
        kind="image",
        shape=shape,
        white=white,
        image_size=settings.image_size,
        precision=settings.backbone_precision,
    )


def _has_text(reading: Reading | None) -> bool:
    return reading is not None and any(column.kind == "text" for column in reading.columns)


def _bytes_of(x: np.ndarray, inputs: Inputs) -> np.ndarray:
    if x.shape[1:] != inputs.shape:
        raise InputError(f"the images must be a batch of shape n × {inputs.shape}, not {x.shape}")
    if x.dtype == np.uint8 and inputs.white == 255:
        return x
    scaled = x * np.float32(255 / (inputs.white or 1))
    if scaled.min() < 0 or scaled.max() > 255 or (inputs.white == 255 and (scaled % 1).any()):
        wanted = "bytes" if inputs.white == 255 else "from 0 to 1, unless all are saved as uint8"
        raise InputError(
            f"the pixels run from {x.min():g} to {x.max():g}, and must be {wanted}; the backbone "
            "normalises them itself"
        )
    return scaled.round().astype(np.uint8)


def features_of(backbone: Backbone, examples: Any, *, cached: bool) -> np.ndarray:
    record, size = backbone.record, _PART[backbone.record.inputs.kind]
    check_fits(f"the features of {len(examples):,} examples", 4 * len(examples) * record.width)
    features = np.empty((len(examples), record.width), np.float32)
    starts, console = range(0, len(examples), size), Console(stderr=True)
    for start in track(starts, "features", console=console, disable=len(starts) < 2):
        part = examples[start : start + size]
        features[start : start + size] = _kept(backbone, part) if cached else backbone(part)
    return features


def _kept(backbone: Backbone, part: Sequence[Any]) -> np.ndarray:
    file = _folder(backbone) / f"{_hash(part)}.npz"
    with contextlib.suppress(InputError):  # it is absent, or its checksum shows damage
        return read_arrays(file, lambda name: True)[1]["features"]
    features, content = backbone(part), io.BytesIO()
    np.savez(content, features=features)
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        write_atomically(file, content.getvalue())
    return features


def _folder(backbone: Backbone) -> Path:
    root = (
        os.environ.get("ESBOUNDS_FEATURES") or platformdirs.user_cache_path("esbounds") / "features"
    )
    # The probe stands for the model's config. Rounded, it is the same for any number of threads.
    identity = backbone.record.model_dump(mode="json", exclude={"name", "revision"})
    return user_path(root) / hash_json(
        identity | {"probe": np.round(identity["probe"], 3).tolist()}
    )


def _hash(part: Sequence[Any]) -> str:
    if isinstance(part, np.ndarray):
        return hashlib.sha256(np.ascontiguousarray(part).data).hexdigest()
    return hash_json(list(part))
