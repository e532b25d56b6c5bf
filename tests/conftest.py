import gc
import os
import shutil
import socket
from pathlib import Path

import jax
import pytest

os.environ["NO_GCE_CHECK"] = "true"

from support import blobs, run_command, small_config

import esbounds
from esbounds.data import named


def pytest_configure():
    """These more than halve the time spent compiling. XLA_FLAGS= gives the usual compiler."""
    # XLA aborts on a flag that it does not know, so this is only for the version that has it.
    emitters = " --xla_cpu_use_fusion_emitters=false" * jax.__version__.startswith("0.10.")
    level = os.environ.get("XLA_LEVEL", "1")  # At 0, small programs compile sooner and run slower.
    os.environ.setdefault("XLA_FLAGS", f"--xla_backend_optimization_level={level}{emitters}")
    gc.set_threshold(200_000)  # as the command line has it


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory):
    """Compiling takes most of the time, and the workers and subprocesses need the same programs."""
    own = tmp_path_factory.getbasetemp()
    scratch = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "compiled"
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR", scratch)
    for name, value in (
        ("jax_compilation_cache_dir", str(folder)),
        ("jax_persistent_cache_min_compile_time_secs", 0),
    ):
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(scope="module", autouse=True)
def few_programs():
    """Each compiled program maps memory, and Linux kills a process that has 65,530 maps."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path, tmp_path_factory):
    """Named data sets find no local copy, and a loopback port of ours that refuses them."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        for name, published in named.PUBLISHED.items():
            monkeypatch.setitem(
                named.PUBLISHED, name, published._replace(url=url, debian_folder=None)
            )
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache" / name)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
        monkeypatch.delenv("ESBOUNDS_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
        yield


@pytest.fixture(scope="session")
def data():
    return blobs()


@pytest.fixture(scope="session")
def trained(tmp_path_factory, data):
    """Shared, so only for reading. `run` is a copy to change."""
    return esbounds.train(data, small_config(), out=tmp_path_factory.mktemp("shared") / "run")


@pytest.fixture
def run(trained, tmp_path):
    return esbounds.load_run(shutil.copytree(trained.path, tmp_path / "copy"))


@pytest.fixture(scope="session")
def certification(trained, data, tmp_path_factory):
    copy = shutil.copytree(trained.path, tmp_path_factory.mktemp("certified") / "run")
    return esbounds.certify(esbounds.load_run(copy), data)


@pytest.fixture
def cli():
    return run_command
