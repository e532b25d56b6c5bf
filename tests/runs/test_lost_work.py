"""No folder's name, failed replacement, full disk or kill loses a run or leaves part of a file."""

import errno
import itertools
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import FIXTURES, same_trees, small_config

import esbounds
from esbounds import InputError, TrainingDiverged
from esbounds.common import arrays
from esbounds.common.files import staged, write_atomically
from esbounds.models.saved.checkpoints import weights_from
from esbounds.runs.folder import REPLACEMENT, install_replacement
from esbounds.workflows import export as write

NO_POSTERIOR = {"train.epochs": 0}
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's names and limits")


def files_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def stored(tmp_path):
    """A certified run of the release's."""
    return shutil.copytree(FIXTURES / "linear-format-1", tmp_path / "stored")


@posix
def test_every_command_works_in_a_folder_with_any_name(cli, tmp_path, monkeypatch, data):
    monkeypatch.chdir(tmp_path)
    home = Path("~old", os.fsdecode(b"caf\xe9"), "Project [2024]")
    home.mkdir(parents=True)
    np.savez(home / "data.npz", x=data.x, y=data.y)
    run, net = home / os.fsdecode(b"runs\\a[1]\xff"), home / ("*" * 255)
    small = ["--set", "model.hidden=[16]", "--set", "certify.draws=400", "--prior-epochs", 1]
    train = ["train", "--data", home / "data.npz", "--out", run, "--epochs", 0, *small]
    for command in (
        [*train, "--set", "head.objective=none"],
        [*train, "--set", "head.objective=none", "--overwrite"],
        ["export", run, "--out", net, "--predictor", "prior-mean"],
        ["verify", net / "certificates.json"],
        ["report", run, "--out", home / "[page].md"],
    ):
        assert cli(*command)[0] == 0, command
    assert names_in(tmp_path) == ["~old"]
    assert names_in(home) == sorted(["data.npz", run.name, net.name, "[page].md"])
    moved = esbounds.load_network(shutil.move(net, "moved"))
    assert same_trees(
        moved.network.head.kernel[...], esbounds.load_run(run).prior.mean["head"]["kernel"]
    )


@posix
@pytest.mark.parametrize(
    "name",
    [
        "a b.,+=()~-é字",
        "[1]",
        "a\\b",
        "*?{a,b}",
        "#%41&;:'\"|$@\n",
        "gs:",
        "a.__lock",
        "a.orbax-checkpoint-tmp",
        " ",
        "...",
    ],
)
def test_arrays_read_back_from_inside_any_folder_and_after_a_move(tmp_path, name):
    saved, folder = {"w": np.arange(6.0).astype("f4")}, tmp_path / name / name
    arrays.save_arrays(folder, saved)
    assert same_trees(weights_from(folder, saved, "weights"), saved)
    hashes = arrays.hash_arrays(saved), arrays.hash_files(folder)
    assert same_trees(arrays.load_arrays(folder, *hashes), saved)
    assert same_trees(arrays.load_arrays(folder.rename(tmp_path / "moved"), *hashes), saved)
    assert names_in(tmp_path) == sorted([name, "moved"])


@posix
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("new/" + "x" * 256, "too long"),
        ("/".join(["x" * 200] * 19) + "/" + "x" * 100, "too long"),
        ("a\0b", "null"),
        ("copy/run.json/a", "is a file"),
    ],
    ids=["name", "path", "null", "file"],
)
def test_a_folder_that_cannot_be_is_refused_before_any_change(run, data, tmp_path, name, message):
    before = files_of(tmp_path)
    with pytest.raises(InputError, match=message):
        esbounds.train(data, small_config(), out=tmp_path / name)
    with pytest.raises(InputError, match=message):
        esbounds.export(run, tmp_path / name, data)
    assert (names_in(tmp_path), files_of(tmp_path)) == (["copy"], before)


def test_an_export_that_does_not_read_back_is_not_kept(cli, stored, tmp_path, monkeypatch):
    def save_others(folder, state):
        arrays.save_arrays(folder, state | {"shift": state["shift"] + 1})

    monkeypatch.setattr(write, "save_arrays", save_others)
    status, out, err = cli("export", stored, "--out", tmp_path / "net")
    assert (status, out, names_in(tmp_path)) == (2, "", ["stored"])
    assert "did not read back" in err


@pytest.mark.parametrize("table", ["prior", "train"])
def test_a_replacement_that_diverges_leaves_the_old_run(run, data, table, caplog):
    esbounds.certify(run, data, methods="hold-out")
    before, config = files_of(run.path), small_config({f"{table}.learning_rate": 1e30})
    with pytest.raises(TrainingDiverged, match="is as it was"):
        esbounds.train(data, config, out=run.path, overwrite=True)
    assert before.items() <= files_of(run.path).items()
    assert esbounds.load_run(run.path / REPLACEMENT).status == "diverged"
    assert same_trees(esbounds.train(data, out=run.path, resume=True).posterior, run.posterior)
    assert esbounds.certify(run, data, methods="hold-out").number == 2
    assert "this is the old run" in caplog.text
    esbounds.train(data, small_config(NO_POSTERIOR), out=run.path, overwrite=True)
    assert names_in(run.path) == [".lock", "arrays", "certifications", "run.json", "split.json"]


def test_an_interrupted_replacement_resumes_and_pays_for_later_tries(trained, data, tmp_path, cli):
    def stop(progress):
        if progress.stage == "posterior" and progress.epoch > 2:
            raise KeyboardInterrupt

    old = esbounds.train(data, small_config(NO_POSTERIOR), out=tmp_path / "run")
    config = small_config({"train.checkpoint_seconds": 0})
    with pytest.raises(KeyboardInterrupt):
        esbounds.train(data, config, out=old.path, overwrite=True, on_progress=stop)
    assert same_trees(esbounds.load_run(old.path).posterior, old.posterior)
    esbounds.certify(old, data, methods="single-draw", posteriors_tried=3)
    np.savez(tmp_path / "data.npz", x=data.x, y=data.y)
    resume = ["--data", tmp_path / "data.npz", "--out", old.path, "--resume", "--epochs", 4]
    assert cli("train", *resume).status == 0
    new = esbounds.load_run(old.path)
    assert same_trees(new._arrays, trained._arrays) and new.history == trained.history
    assert new.config.train.posteriors_tried == 4
    assert len(names_in(new.path / "arrays")) == 4 and not names_in(new.path / "certifications")


def test_a_kill_at_any_step_of_the_switch_leaves_one_whole_run(stored, trained, tmp_path):
    runs = {"old": esbounds.load_run(stored).manifest, "new": trained.manifest}
    shutil.copytree(trained.path, stored / REPLACEMENT)
    # A checkpoint that both runs have is a namesake with other files.
    for checkpoint in (trained.path / "arrays").glob("scaling-*"):
        shutil.copytree(
            next((stored / "arrays").glob("scaling-*")), stored / "arrays" / checkpoint.name
        )
    found = []
    for steps in itertools.count():
        folder, left = shutil.copytree(stored, tmp_path / str(steps)), [steps]

        def dying(action, left=left):
            def call(*arguments, **options):
                left[0] -= 1
                if left[0] < 0:
                    raise KeyboardInterrupt
                return action(*arguments, **options)

            return call

        with pytest.MonkeyPatch.context() as patch:
            for module, name in [
                (os, "rename"),
                (os, "replace"),
                (Path, "unlink"),
                (shutil, "rmtree"),
            ]:
                patch.setattr(module, name, dying(getattr(module, name)))
            try:
                install_replacement(folder)
                break
            except KeyboardInterrupt:
                pass
        manifest = esbounds.load_run(folder).manifest
        (which,) = (name for name in runs if runs[name] == manifest)
        assert bool(names_in(folder / "certifications")) == (which == "old")
        assert which == "old" or len(names_in(folder / "arrays")) == 4
        found.append(which)
    assert found == ["old", *["new"] * (steps - 1)] and steps > 10


@posix
def test_a_full_disk_gives_one_message_and_leaves_no_part(stored, tmp_path):
    """The system's limit on a file's size fails writes as a full disk does."""
    script = """
import contextlib, io, json, resource, sys
from esbounds.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))
for line in sys.argv[1:]:
    sys.argv = ["esbounds", *line.split()]
    try:
        main()
    except SystemExit as stop:
        print("status", stop.code, file=sys.stderr)
"""
    before = files_of(stored)
    train = "train --data digits --set model.hidden=[100] --out"
    commands = [
        f"{train} new",
        "certify stored",
        "export stored --predictor stochastic --out net",
        f"{train} stored --overwrite",
    ]
    printed = subprocess.run(
        [sys.executable, "-c", script, *commands],
        cwd=tmp_path,
        env=os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "0"},
        capture_output=True,
        text=True,
    ).stderr.splitlines()
    assert printed[1::2] == ["status 2"] * 4
    assert all(
        line.startswith("error: cannot write") and "too large" in line for line in printed[::2]
    )
    assert names_in(tmp_path) == ["new", "stored"]
    assert before.items() <= files_of(stored).items()
    for path in tmp_path.rglob("*"):
        assert "partial" not in path.name and "tmp" not in path.name
        assert path.suffix != ".json" or json.loads(path.read_text())
    assert "certification 1;" in esbounds.write_report(stored, tmp_path / "page.md").read_text()


@pytest.mark.parametrize(
    "error", [ValueError("RESOURCE_EXHAUSTED: [os_error_code='28']"), OSError(28, "Full")]
)
def test_a_disk_that_fills_during_a_save_is_named(tmp_path, monkeypatch, caplog, error):
    def fail(folder, tree):
        folder.with_suffix(".orbax-checkpoint-tmp").mkdir()
        logging.getLogger("absl").error("a traceback")
        raise error

    monkeypatch.setattr("orbax.checkpoint.v1.save", fail)
    with pytest.raises(OSError, match=r"cannot write .*saved: No space left"):
        arrays.save_arrays(tmp_path / "saved", {"w": np.ones(3)})
    assert (names_in(tmp_path), caplog.text) == ([], "")


@posix
def test_a_full_standard_output_is_an_error():
    command = [sys.executable, "-m", "esbounds", "verify", FIXTURES / "losses-format-1.json"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            command,
            env=os.environ | {"PYTHONUNBUFFERED": ""},
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    message = "error: cannot write the standard output: No space left on device\n"
    assert (done.returncode, done.stderr) == (2, message)


def test_a_run_that_may_not_be_changed_is_still_certified(run, data, monkeypatch, caplog):
    def refuse(descriptor):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "fsync", refuse)
    assert esbounds.certify(run, data, methods="hold-out").number == 1
    assert "not recorded" in caplog.text and not names_in(run.path / "certifications")


@posix
def test_the_next_export_clears_what_a_killed_one_left(stored, tmp_path):
    script = """
import os, pathlib, signal, esbounds.common.files
with esbounds.common.files.staged(pathlib.Path("killed")) as partial:
    (partial / "checkpoint").mkdir(parents=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""
    killed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
    assert (killed.returncode, len(names_in(tmp_path))) == (-signal.SIGKILL, 2)
    esbounds.export(esbounds.load_run(stored), tmp_path / "net")
    assert names_in(tmp_path) == ["net", "stored"]


def test_a_write_does_not_clear_another_that_is_under_way(tmp_path):
    with staged(tmp_path / "slow") as partial:
        partial.write_bytes(b"1")
        write_atomically(tmp_path / "quick", b"2")
    assert files_of(tmp_path) == {"slow": b"1", "quick": b"2"}


def test_writers_in_one_folder_do_not_break_each_other(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: write_atomically(tmp_path / str(i), b"x"), range(400)))
    assert files_of(tmp_path) == dict.fromkeys(map(str, range(400)), b"x")
