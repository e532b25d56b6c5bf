"""What must be installed, and what can share a GPU."""

import os
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from support import ROOT

READERS = ["google_crc32c", "pooch", "tensorflow_datasets", "array_record", "PIL"]
READERS += ["arff", "chardet", "clevercsv", "python_calamine", "xopen"]


def test_the_extras_ask_for_one_version_of_cuda():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = {r.name: r for r in map(Requirement, extras["cuda"] + extras["backbones"])}
    assert wanted["jax"].extras == {"cuda13"}
    assert "2.10.0" not in wanted["torch"].specifier  # the last that is built for CUDA 12


@pytest.mark.parametrize(("given", "found"), [(None, "false"), ("true", "true")])
def test_the_command_line_reserves_no_gpu_memory_unless_asked(given, found, cli, monkeypatch):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    others = {key: value for key, value in os.environ.items() if key != name}
    monkeypatch.setattr(os, "environ", others | ({name: given} if given else {}))
    cli("verify", "absent.json")
    assert os.environ[name] == found


def test_a_run_on_arrays_needs_no_package_that_reads_files_or_downloads(tmp_path):
    for name in READERS:  # as files, so that they are missing in child processes too
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    code = """
import esbounds
from support import blobs, small_config
esbounds.train(blobs(), small_config(), out="run")
esbounds.certify(esbounds.load_run("run"), blobs(), methods="pac-bayes-kl")
"""
    path = os.pathsep.join(map(str, [tmp_path, ROOT, ROOT / "tests"]))
    environment = os.environ | {"PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
