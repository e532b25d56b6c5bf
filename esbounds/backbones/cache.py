"""A backbone's features, a part at a time. Each part is kept on disk, so a kill loses little."""

import contextlib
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

from esbounds.backbones.loading import Backbone
from esbounds.data.limit import check_fits
from esbounds.data.npz import read_arrays
from esbounds.documents import hash_json
from esbounds.errors import InputError
from esbounds.files import user_path, write_atomically

_PART = {"image": 256, "text": 2048}  # texts share batches only with others of their length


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
