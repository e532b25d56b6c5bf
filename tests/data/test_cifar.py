"""CIFAR-10 by name, on made-up images in its layout."""

import shutil
import tarfile

import numpy as np
import pytest

from esbounds import InputError, load_data

NAMES = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
IMAGES = np.random.default_rng(0).integers(256, size=(6, 10, 32, 32, 3), dtype=np.uint8)


@pytest.fixture
def batches(tmp_path, monkeypatch):
    monkeypatch.setenv("ESBOUNDS_DATA", str(tmp_path))
    (folder := tmp_path / "cifar-10" / "cifar-10-batches-bin").mkdir(parents=True)
    for name, images in zip(NAMES, IMAGES, strict=True):
        records = (
            bytes([label]) + b"".join(image[..., colour].tobytes() for colour in range(3))
            for label, image in enumerate(images)
        )
        (folder / name).write_bytes(b"".join(records))
    return folder


@pytest.mark.parametrize("packed", [False, True])
def test_the_archive_and_its_batches_give_the_images(batches, packed):
    if packed:
        with tarfile.open(batches.parent / "cifar-10-binary.tar.gz", "w:gz") as archive:
            archive.add(batches, batches.name)
        shutil.rmtree(batches)
    data = load_data("cifar-10")
    assert np.array_equal(data.x, np.concatenate(IMAGES[:5]))
    assert np.array_equal(data.x_test, IMAGES[5])
    assert (list(data.y), data.labels[data.y_test[3]]) == (list(range(10)) * 5, "cat")


def test_a_damaged_copy_is_named(batches):
    (batches / NAMES[2]).write_bytes(bytes(5000))
    with pytest.raises(InputError, match=r"data_batch_3\.bin .* is cut short"):
        load_data("cifar-10")
    (batches / NAMES[0]).rename(batches / "data_batch_1")
    with pytest.raises(InputError, match="pickle"):
        load_data("cifar-10")
    (batches.parent / "cifar-10-binary.tar.gz").write_bytes(b"<html>")
    with pytest.raises(InputError, match="cannot read CIFAR-10"):
        load_data("cifar-10")


def test_offline_the_message_names_the_archive():
    with pytest.raises(InputError, match=r"cannot download.*Put cifar-10-binary.*ESBOUNDS_DATA"):
        load_data("cifar-10")
