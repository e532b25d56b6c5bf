import functools
import gzip
import hashlib
import http.server
import io
import shutil
import struct
import threading
import tracemalloc
import zipfile

import numpy as np
import pytest

from esbounds import InputError, load_data
from esbounds.data import named

IMAGES = np.random.default_rng(0).integers(256, size=(12, 4, 5), dtype=np.uint8)
LABELS = (np.arange(12) % 10).astype(np.uint8)
ZEROS = 24 * 2**20
IDX_FILES = {
    "train-images-idx3-ubyte": IMAGES,
    "train-labels-idx1-ubyte": LABELS,
    "t10k-images-idx3-ubyte": IMAGES[:3],
    "t10k-labels-idx1-ubyte": LABELS[:3],
}


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_idx(folder, name=lambda n: f"{n}.gz", pack=gzip.compress):
    folder.mkdir(parents=True)
    for file, array in IDX_FILES.items():
        (folder / name(file)).write_bytes(pack(idx_bytes(array)))
    return folder


def assert_is_ours(data):
    for found, expected in zip(
        (data.x, data.y, data.x_test, data.y_test), IDX_FILES.values(), strict=True
    ):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"name": str, "pack": bytes},
        {"pack": bytes},
        {"pack": lambda raw: gzip.compress(raw[:9]) + gzip.compress(raw[9:])},
        {"name": lambda n: n.replace("-idx", ".idx").upper()},
        {"name": lambda n: f"emnist-digits-{n.replace('t10k', 'test')}.gz"},
    ],
)
def test_idx_folders_as_people_have_them(tmp_path, how):
    assert_is_ours(load_data(write_idx(tmp_path / "idx", **how)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx_bytes(IMAGES)[:-1], "truncated"),
        (idx_bytes(IMAGES) + b"0", "goes on past"),
        (gzip.compress(idx_bytes(IMAGES))[:-20], "not a whole IDX file"),
        (struct.pack(">HBB3I", 0, 8, 3, 2**31, 2**31, 2**31), "truncated"),
        (b"<html>Not found</html>", "IDX header"),
        (b"", "truncated"),
    ],
    ids=["short", "long", "short-gzip", "false-header", "html", "empty"],
)
def test_a_damaged_idx_file_is_named(tmp_path, content, message):
    folder = write_idx(tmp_path / "idx")
    (folder / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(InputError, match=f"train-images.*{message}|{message}.*train-images"):
        load_data(folder)


@pytest.mark.parametrize("names", [("x", "y"), ("X", "Y"), ("x_train", "y_train")])
def test_npz(tmp_path, names):
    arrays = dict(zip((*names, "x_test", "y_test"), IDX_FILES.values(), strict=True))
    np.savez_compressed(tmp_path / "d.npz", **arrays)
    assert_is_ours(load_data(tmp_path / "d.npz"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": IMAGES, "y": LABELS}, r"it has \['images', 'y'\]"),
        ({"x": IMAGES, "X": IMAGES, "y": LABELS}, "one array named x"),
        ({"x": IMAGES.astype(object), "y": LABELS}, "Python objects"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_data(tmp_path / "d.npz")


def test_other_paths_are_refused(tmp_path):
    (tmp_path / "cut.npz").write_bytes(b"PK")
    (tmp_path / "notes.json").write_text("")
    for name, message in [
        ("cut.npz", "truncated"),
        ("notes.json", "not a kind of file"),
        ("absent.npz", "does not exist"),
        (".", "has no IDX file"),
    ]:
        with pytest.raises(InputError, match=message):
            load_data(tmp_path / name)


def test_a_name_is_looked_up_in_esbounds_data_before_debians_folder(tmp_path, monkeypatch):
    debian = write_idx(tmp_path / "debian")
    published = named.PUBLISHED["fashion-mnist"]._replace(debian_folder=debian)
    monkeypatch.setitem(named.PUBLISHED, "fashion-mnist", published)
    monkeypatch.setenv("ESBOUNDS_DATA", str(tmp_path / "mine"))
    assert_is_ours(load_data("fashion-mnist"))
    for file in write_idx(tmp_path / "mine" / "fashion-mnist").glob("t10k*"):
        file.unlink()
    assert load_data("fashion-mnist").x_test is None


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder = write_idx(tmp_path / "mirror")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sums = {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in folder.iterdir()}
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(named.PUBLISHED, "mnist", named.Published(url, sums))
        yield folder
        server.shutdown()


def test_a_download_is_cached(mirror):
    assert_is_ours(load_data("mnist"))
    shutil.rmtree(mirror)
    assert_is_ours(load_data("mnist"))


def test_a_damaged_cache_is_fetched_again(mirror, tmp_path):
    load_data("mnist")
    (tmp_path / "cache/esbounds/mnist/train-labels-idx1-ubyte.gz").write_bytes(b"")
    assert_is_ours(load_data("mnist"))


def test_a_download_with_the_wrong_checksum_is_not_kept(mirror, tmp_path):
    (mirror / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx_bytes(LABELS[::-1])))
    with pytest.raises(InputError, match="wrong checksum"):
        load_data("mnist")
    assert not list((tmp_path / "cache").rglob("train-labels*"))


def test_offline_the_message_says_what_to_do():
    with pytest.raises(InputError, match=r"cannot download.*ESBOUNDS_DATA"):
        load_data("mnist")


def assert_refused_in_little_memory(source, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            load_data(source)
        assert tracemalloc.get_traced_memory()[1] < ZEROS / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("claimed", "limit", "message"),
    [
        (ZEROS + 1, "1", "truncated, or its header's shape"),
        (ZEROS - 1, "1", "goes on past"),
        (ZEROS, "0.01", "too large: it needs 0.0234 GiB, and the limit is 0.01 GiB"),
        (ZEROS, "lots", "ESBOUNDS_MAX_GIB must be"),
    ],
)
def test_an_idx_files_size_is_checked_first(tmp_path, monkeypatch, pack, claimed, limit, message):
    monkeypatch.setenv("ESBOUNDS_MAX_GIB", limit)
    content = pack(struct.pack(">HBBI", 0, 8, 1, claimed) + bytes(ZEROS))
    (write_idx(tmp_path / "idx") / "train-images-idx3-ubyte.gz").write_bytes(content)
    assert_refused_in_little_memory(tmp_path / "idx", message)


def npy_header(count):
    header = {"descr": "|u1", "fortran_order": False, "shape": (count,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


@pytest.mark.parametrize(
    ("start", "recorded", "message"),
    [
        (npy_header(10**13), None, r"x.npy claims the shape \(10000000000000,\)"),
        (npy_header(10**13), 10**13 + 128, "claims the shape"),
        (npy_header(5), None, "claims the shape"),
        (npy_header(ZEROS), None, "too large"),
        (b"\x93NUMPY\x02\x00" + struct.pack("<I", ZEROS), None, "array header"),
        (b"", None, "magic string"),
    ],
    ids=["header", "header and directory", "small header", "honest", "long header", "no array"],
)
def test_an_npz_files_size_is_checked_first(tmp_path, monkeypatch, start, recorded, message):
    monkeypatch.setenv("ESBOUNDS_MAX_GIB", "0.01")
    with zipfile.ZipFile(tmp_path / "d.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", start + bytes(ZEROS))
        if recorded:
            archive.getinfo("x.npy").file_size = recorded
    assert_refused_in_little_memory(tmp_path / "d.npz", message)


def test_a_gzipped_tables_size_is_checked_first(tmp_path, monkeypatch):
    monkeypatch.setattr("esbounds.data.limit.MAX_TABLE_BYTES", ZEROS - 1)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(bytes(ZEROS)))
    assert_refused_in_little_memory(tmp_path / "t.csv.gz", "too large")
