"""Raw examples as a backbone's features: a data set's, and new ones."""

import dataclasses
from typing import Any

import numpy as np

from esbounds.backbones.cache import features_of
from esbounds.backbones.loading import Backbone, load_backbone, reload_backbone
from esbounds.backbones.record import BackboneRecord, Inputs
from esbounds.config.tables import DataConfig
from esbounds.data.columns import Reading, cells_by_column
from esbounds.data.dataset import Computed, Dataset, fingerprint
from esbounds.data.texts import texts_of
from esbounds.errors import InputError


def through_new_backbone(data: Dataset, settings: DataConfig) -> Dataset:
    """The data with the features of `data.backbone` in place of its images or its texts."""
    if settings.backbone is None:
        if _has_text(data._reading):
            raise InputError("a column of text needs a backbone to read it; give --backbone NAME")
        if settings.image_size:
            raise InputError("data.image_size is for a backbone; give --backbone NAME")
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
        return Inputs(kind="text")
    if data._reading:
        raise InputError("a backbone reads one of a table's columns; give load_data its text=")
    shape = data.x.shape[1:]
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            "a backbone reads a table's text, or images of height × width (× 1 or 3 channels), "
            f"but an example has shape {shape}"
        )
    white = 255 if data.x.dtype == np.uint8 else 1
    return Inputs(kind="image", shape=shape, white=white, image_size=settings.image_size)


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
