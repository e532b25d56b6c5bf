"""CIFAR-10's binary version: the published archive, or the batches that it unpacks to."""

import tarfile
import zlib
from pathlib import Path

import numpy as np

from esbounds.data.dataset import Dataset
from esbounds.errors import InputError

ARCHIVE = "cifar-10-binary.tar.gz"
_TRAINING, _TEST = [f"data_batch_{number}.bin" for number in range(1, 6)], ["test_batch.bin"]
_LABELS = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_RECORD = 1 + 3 * 32 * 32  # a label, and then the red, green and blue planes
_BATCH = 10_000 * _RECORD


def read_cifar_folder(folder: Path, *, source: str) -> Dataset:
    try:
        batches = _batches(folder)
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"cannot read CIFAR-10 in {folder}: {error}") from error
    for name in _TRAINING + _TEST:
        if name not in batches:
            raise InputError(
                f"{folder} has neither {ARCHIVE} nor its {name}. The Python version is a pickle, "
                "which esbounds never reads"
            )
        if not 0 < len(batches[name]) <= _BATCH or len(batches[name]) % _RECORD:
            raise InputError(f"{name} in {folder} is cut short, or is not a batch of CIFAR-10")

    def examples(names: list[str]) -> tuple[np.ndarray, np.ndarray]:
        rows = np.frombuffer(b"".join(map(batches.__getitem__, names)), np.uint8).reshape(
            -1, _RECORD
        )
        images = rows[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return np.ascontiguousarray(images), rows[:, 0]

    return Dataset(*examples(_TRAINING), *examples(_TEST), labels=_LABELS, source=source)


def _batches(folder: Path) -> dict[str, bytes]:
    """Each batch's bytes, by its name, up to one more than a batch can have."""
    found, wanted = {}, _TRAINING + _TEST
    if (folder / ARCHIVE).is_file():
        with tarfile.open(folder / ARCHIVE) as archive:
            for member in archive:
                if (name := Path(member.name).name) in wanted and (
                    file := archive.extractfile(member)
                ):
                    found[name] = file.read(_BATCH + 1)
        return found
    for path in folder.rglob("*.bin"):
        if path.name in wanted:
            with path.open("rb") as file:
                found[path.name] = file.read(_BATCH + 1)
    return found
