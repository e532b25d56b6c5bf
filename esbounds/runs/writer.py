"""Writing a run so that a kill at any moment leaves its last checkpoint whole.

New arrays go into new folders. Replacing `run.json` then switches to all of them at once.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from esbounds.common.arrays import flatten, hash_arrays, hash_files, save_arrays
from esbounds.common.config import Config
from esbounds.common.devices.job import by_leader
from esbounds.common.documents import hash_json
from esbounds.common.files import WriteFailed, write_atomically
from esbounds.data.split import Split
from esbounds.runs.folder import ARRAYS, SPLIT, remove_checkpoints
from esbounds.runs.manifest import (
    Component,
    DataRecord,
    Manifest,
    Part,
    SplitRecord,
    library_versions,
    write_manifest,
)


class Snapshot(NamedTuple):
    tree: Any
    saw: tuple[Part, ...]
    epochs: int = 0


class RunWriter:
    """Writes a run's checkpoints. All of a job's processes call it, and the leader alone writes."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest

    @classmethod
    def begin(cls, folder: Path, config: Config, data: DataRecord, split: Split) -> "RunWriter":
        """Starts a run in a folder that holds no checkpoint."""
        rows = {part: indices.tolist() for part, indices in split._asdict().items()}
        sizes = {part: len(indices) for part, indices in rows.items()}
        record = SplitRecord(sizes=sizes, sha256=hash_json(rows))
        manifest = Manifest(
            kind=data.network(config).kind,
            versions=library_versions(),
            config=config,
            data=data,
            split=record,
        )

        def write() -> None:
            write_manifest(folder, manifest)
            write_atomically(
                folder / SPLIT, json.dumps(rows, separators=(",", ":")).encode() + b"\n"
            )

        by_leader(write)
        return cls(folder, manifest)

    def commit(self, snapshots: Mapping[str, Snapshot], **changes: Any) -> None:
        """Stores components and changes manifest fields, all at once."""
        self.manifest = by_leader(lambda: self._commit(snapshots, changes), Manifest)

    def _commit(self, snapshots: Mapping[str, Snapshot], changes: dict[str, Any]) -> Manifest:
        self._remove_unlisted()
        try:
            stored = {name: self._store(name, snapshot) for name, snapshot in snapshots.items()}
            changes = {"components": self.manifest.components | stored, **changes}
            write_manifest(self.folder, manifest := self.manifest.model_copy(update=changes))
        except WriteFailed:
            self._remove_unlisted()
            raise
        self.manifest = manifest
        self._remove_unlisted()
        return manifest

    def _store(self, name: str, snapshot: Snapshot) -> Component:
        arrays = flatten(snapshot.tree)
        sha256 = hash_arrays(arrays)
        folder = self.folder / ARRAYS / f"{name}-{sha256[:12]}"
        if not folder.exists():
            save_arrays(folder, arrays)
        return Component(
            folder=folder.name,
            sha256=sha256,
            saw=snapshot.saw,
            epochs=snapshot.epochs,
            files=hash_files(folder),
        )

    def _remove_unlisted(self) -> None:
        listed = {component.folder for component in self.manifest.components.values()}
        remove_checkpoints(self.folder, keep=listed)
