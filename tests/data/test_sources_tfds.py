import json
import shutil
import sys

import numpy as np
import pytest
from support import FIXTURES

from esbounds import InputError, load_data


@pytest.mark.skipif(sys.platform != "linux", reason="TFDS installs ArrayRecord on Linux only")
@pytest.mark.parametrize("name", ["tfds:shades", "tfds:shades:1.0.0"])
def test_tfds_reads_a_prepared_set(monkeypatch, name):
    monkeypatch.setenv("TFDS_DATA_DIR", str(FIXTURES / "tfds"))
    data = load_data(name)
    assert (data.x.shape, data.x_test.shape, data.classes) == ((24, 4, 4, 1), (6, 4, 4, 1), 3)
    shades = data.x[:, 0, 0, 0]
    assert sorted(shades) == list(range(0, 240, 10))
    np.testing.assert_array_equal(data.y, shades // 10 % 3)


def test_tfds_says_how_to_prepare_a_set():
    with pytest.raises(InputError, match=r"not prepared.*download_and_prepare"):
        load_data("tfds:mnist")


@pytest.fixture
def prepared(tmp_path):
    return shutil.copytree(FIXTURES / "tfds", tmp_path / "tfds")


@pytest.fixture
def odd(prepared):
    """Loads tfds:odd with other supervised keys, or with only some of its splits."""

    def load(x="measures", y="label", splits=("train", "validation", "test"), **options):
        path = prepared / "odd" / "1.0.0" / "dataset_info.json"
        info = json.loads((FIXTURES / path.relative_to(prepared.parent)).read_text())
        info["splits"] = [split for split in info["splits"] if split["name"] in splits]
        keys = [{"featureKey": key} if isinstance(key, str) else key for key in (x, y) if key]
        info["supervisedKeys"] = {"tuple": {"items": keys}} if keys else None
        path.write_text(json.dumps(info))
        return load_data("tfds:odd", **options)

    return load


def test_cifar_10_is_read_from_tfrecord_shards(prepared):
    data = load_data("tfds:cifar10")
    assert (data.x.shape, data.x.dtype, len(data.y_test)) == ((20, 32, 32, 3), np.uint8, 4)
    assert (data.classes, data.labels[3]) == (10, "cat")
    assert sorted(data.x[:, 5, 7].tolist()) == [[i, 2 * i, 3 * i] for i in range(20)]
    np.testing.assert_array_equal(data.y, data.x[:, 0, 0, 0] % 10)


def test_a_dict_of_numbers_is_joined_in_the_order_of_its_names(odd):
    data = odd()
    assert sorted(data.x.tolist()) == [[i, -i, i / 2] for i in range(10)]
    np.testing.assert_array_equal(data.y, data.x[:, 0] % 2)
    named = {"dict": {"dict": {"z": {"featureKey": "measures"}, "a": {"featureKey": "score"}}}}
    assert max(odd(named).x.tolist()) == [2.25, 9, -9, 4.5]


def test_validation_stands_in_for_a_test_set_without_labels(odd):
    for splits in (("train", "validation", "test"), ("train", "validation")):
        data = odd(splits=splits)
        assert (len(data), sorted(data.x_test[:, 0])) == (10, [0, 1, 2])
    assert odd(splits=("train", "test")).x_test is None
    assert odd(splits=("train",)).x_test is None


def test_a_regression(odd):
    data = odd(y="score", target_range=(0, 5))
    np.testing.assert_array_equal(data.y, data.x[:, 0] / 4)
    assert len(data.y_test) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "photo"}, r"no fixed shape: example 0 has \(\d+, 2, 3\)"),
        ({"x": "text"}, "text or categories in its input 'text'"),
        ({"x": "label"}, "text or categories"),
        ({"y": "text"}, "not one class or number"),
        ({"y": "photo"}, "not one class or number"),
        ({"y": "measures"}, "not one class or number"),
        ({"x": None, "y": None}, "supervised_keys"),
        ({"splits": ("test",)}, r"no 'train' split, only \['test'\]"),
    ],
)
def test_a_set_that_does_not_fit_is_refused_with_the_cause(odd, options, message):
    with pytest.raises(InputError, match=message):
        odd(**options)


def flipped(raw, at):
    return raw[:at] + bytes([raw[at] ^ 1]) + raw[at + 1 :]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("cifar10", lambda raw: raw[:-1], "00001-of-00002 is truncated"),
        ("cifar10", lambda raw: flipped(raw, 7), "fails its checksum"),
        ("cifar10", lambda raw: flipped(raw, 40), "fails its checksum"),
        ("cifar10", lambda raw: b"", "holds 0 examples of 10"),
        ("cifar10", lambda raw: raw * 2, "holds 20 examples of 10"),
        ("cifar10", None, "No such file"),
        ("shades", lambda raw: raw[:-70_000], ""),
        ("shades", lambda raw: flipped(raw, 200), ""),
    ],
)
def test_a_damaged_shard_is_refused(prepared, name, damage, message):
    shard = max((prepared / name).glob("*/*-train.*"))
    shard.write_bytes(damage(shard.read_bytes())) if damage else shard.unlink()
    with pytest.raises(
        InputError, match=f"(?s)cannot read tfds:{name}.*{message}.*prepare it again"
    ):
        load_data(f"tfds:{name}")


def test_a_set_past_the_limit_is_refused(prepared, monkeypatch):
    monkeypatch.setenv("ESBOUNDS_MAX_GIB", str(50_000 / 2**30))
    with pytest.raises(InputError, match="train split of tfds:cifar10 is too large"):
        load_data("tfds:cifar10")
