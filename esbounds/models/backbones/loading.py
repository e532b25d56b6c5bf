"""Finding a backbone by its name or folder. PyTorch is imported here, on first use."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from esbounds.common.files import user_path
from esbounds.errors import InputError
from esbounds.models.backbones.record import BackboneRecord, Inputs


class Backbone(Protocol):
    record: BackboneRecord

    def __call__(self, examples: Sequence[Any]) -> np.ndarray:
        """A unit vector for each text, or each image of bytes."""


def load_backbone(name: str, inputs: Inputs, revision: str | None = None) -> Backbone:
    try:
        from esbounds.models.backbones.pretrained import ImageModel, TextModel, latest_revision
    except ImportError as error:
        raise InputError(
            f"a backbone needs the extra esbounds[backbones], and {error.name} is missing; "
            "in the project's folder, run pip install '.[backbones]'"
        ) from error
    if (folder := user_path(name)).is_dir():
        name = str(folder.resolve())
    try:
        kind = TextModel if inputs.kind == "text" else ImageModel
        return kind(name, inputs, revision or latest_revision(name))
    except InputError:
        raise
    except Exception as error:  # the hub, the readers and each model have their own
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot run {name} as a backbone for {inputs.kind}s: {type(error).__name__}: {cause}"
        ) from error


def reload_backbone(record: BackboneRecord, name: str | None = None) -> Backbone:
    """The recorded backbone, from where it was or from `name`. Refuses any other."""
    revision = record.revision if name in (None, record.name) else None
    backbone = load_backbone(name or record.name, record.inputs, revision)
    record.check_is(backbone.record)
    return backbone
