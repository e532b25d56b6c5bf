import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from support import FIXTURES, ROOT, same_trees, small_config

import esbounds
from esbounds import Dataset, InputError
from esbounds.common import arrays
from esbounds.runs import writer
from esbounds.runs.folder import locked

EVERY_EPOCH = {"train.checkpoint_seconds": 0}


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_end(run, unbroken):
    assert run.status == "finished"
    assert same_trees(run._arrays, unbroken._arrays)
    assert run.history == unbroken.history
    assert len(list((run.path / "arrays").iterdir())) == 4


@pytest.mark.parametrize("nth_write", [1, 2, 3, 5, 8, 9, 11, 14, 15])
def test_a_run_stopped_at_any_write_resumes_to_the_same_end(
    trained, data, tmp_path, monkeypatch, nth_write
):
    writes = iter(range(1, 99))

    def write_or_stop(*arguments, write=writer.write_manifest):
        if next(writes) == nth_write:
            raise KeyboardInterrupt
        write(*arguments)

    monkeypatch.setattr(writer, "write_manifest", write_or_stop)
    with pytest.raises(KeyboardInterrupt):
        esbounds.train(data, small_config(EVERY_EPOCH), out=tmp_path / "run")
    with pytest.raises(InputError, match=r"--resume|not a run folder"):
        esbounds.certify(esbounds.load_run(tmp_path / "run"), data)
    resumed = esbounds.train(data, small_config(EVERY_EPOCH), out=tmp_path / "run", resume=True)
    assert_same_end(resumed, trained)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_process_resumes_elsewhere_with_its_stored_config(trained, data, tmp_path):
    script = f"""
import os, signal, esbounds, support
def kill(progress):
    if progress.stage == "posterior" and progress.epoch > 2:
        os.kill(os.getpid(), signal.SIGKILL)
config = support.small_config({EVERY_EPOCH})
esbounds.train(support.blobs(), config, out={str(tmp_path / "run")!r}, on_progress=kill)
"""
    killed = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", check=False)
    assert killed.returncode == -signal.SIGKILL
    moved, epochs = shutil.move(tmp_path / "run", tmp_path / "moved"), []
    resumed = esbounds.train(
        data, out=moved, resume=True, on_progress=lambda p: epochs.append((p.stage, p.epoch))
    )
    assert epochs == [("posterior", 3), ("posterior", 4)]
    assert_same_end(resumed, trained)


def test_an_existing_run_is_never_changed_unasked(run, data):
    before = files_of(run.path)
    for other_data, changes, options, message in [
        (data, {}, {}, "already holds a run"),
        (data, {"train.epochs": 9}, {"resume": True}, "train.epochs = 4, not 9"),
        (Dataset(data.x + 1, data.y), {}, {"resume": True}, "not the data"),
        (data, {}, {"resume": True, "overwrite": True}, "not both"),
        (data, {"prior.fraction": 0.999}, {"overwrite": True}, "left to certify on"),
    ]:
        with pytest.raises(InputError, match=message):
            esbounds.train(other_data, small_config(changes), out=run.path, **options)
    esbounds.train(data, out=run.path, resume=True)
    assert files_of(run.path) == before


def test_overwriting_replaces_the_run_and_keeps_the_users_files(run, data):
    esbounds.certify(run, data)
    mine = [run.path / name for name in ("notes.txt", "arrays/x/w.npy", "certifications/a.json")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    (run.path / "run.json").write_text("{")
    new = esbounds.train(data, small_config({"train.epochs": 0}), out=run.path, overwrite=True)
    assert same_trees(new.posterior, new.prior)
    assert esbounds.certify(new, data).number == 1
    assert [path.read_text() for path in mine] == ["mine"] * 3


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_a_folder_that_is_not_a_run_is_never_overwritten(data, tmp_path, name):
    (tmp_path / name).write_text('["esbounds"]')
    with pytest.raises(InputError, match="not a run"):
        esbounds.train(data, small_config(), out=tmp_path, overwrite=True)
    assert files_of(tmp_path) == {tmp_path / name: b'["esbounds"]'}


def test_two_trainings_cannot_share_a_folder(run, data):
    with locked(run.path), pytest.raises(InputError, match="another process"):
        esbounds.train(data, small_config(), out=run.path, overwrite=True)


@pytest.mark.parametrize("component", ["prior", "posterior"])
def test_a_weight_changed_in_its_last_bit_is_caught(run, component):
    (folder,) = (run.path / "arrays").glob(f"{component}-*")
    changed = {name: array.copy() for name, array in run._arrays[component].items()}
    changed["mean.head.bias"].view("u4")[0] ^= 1
    shutil.rmtree(folder)
    arrays.save_arrays(folder, changed)
    with pytest.raises(InputError, match="recorded hash"):
        esbounds.load_run(run.path)
    recorded = run.components[component].sha256
    with pytest.raises(InputError, match=r"arrays in .* do not match"):
        arrays.load_arrays(folder, recorded, arrays.hash_files(folder))


def test_any_truncated_or_missing_file_is_named(run):
    (posterior,) = (run.path / "arrays").glob("posterior-*")
    for path in [run.path / "run.json", run.path / "split.json", *files_of(posterior)]:
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2] or b"?")
        with pytest.raises(InputError, match=f"{path.name} .*truncated"):
            esbounds.load_run(run.path)
        path.unlink()
        with pytest.raises(InputError, match=path.name):
            esbounds.load_run(run.path)
        path.write_bytes(whole)


@pytest.mark.parametrize(
    ("file", "edit", "message"),
    [
        ("run.json", lambda d: d.update(format=3), "newer.*upgrade"),
        ("run.json", lambda d: d.pop("format"), "no .format"),
        ("run.json", lambda d: d["config"]["model"].update(radius=9), "edited"),
        ("run.json", lambda d: d["components"]["prior"].update(saw=[]), "edited"),
        ("split.json", lambda d: d["certification"].append(d["prior"].pop()), "changed"),
    ],
)
def test_an_edited_or_newer_run_is_refused(run, file, edit, message):
    document = json.loads((run.path / file).read_text())
    edit(document)
    (run.path / file).write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        esbounds.load_run(run.path)


def test_a_leaf_of_the_wrong_shape_or_type_is_named():
    template = {"head": {"bias": np.zeros(3, "f4")}}
    for stored in ({"head.bias": np.zeros(4, "f4")}, {"head.bias": np.zeros(3)}, {}):
        with pytest.raises(InputError, match=r"head\.bias"):
            arrays.unflatten(stored, template, "the prior")


def test_a_run_does_not_record_where_it_was_written(trained):
    assert not any(bytes(trained.path) in content for content in files_of(trained.path).values())


@pytest.mark.parametrize(
    "stored",
    [
        *(FIXTURES / f"{kind}-format-1" for kind in ("run", "regressor", "linear", "head")),
        ROOT / "checkpoints" / "digits",
    ],
)
def test_a_stored_run_gives_its_stored_certificates(stored, tmp_path):
    saved = esbounds.verify(stored / "certifications" / "0001.json")
    run = esbounds.load_run(shutil.copytree(stored, tmp_path / "run"))
    declared = next((c for c in saved if "second_moment" in c.inputs), None)
    options = (
        {"loss": declared.loss, "second_moment": declared.inputs["second_moment"]}
        if declared
        else {}
    )
    again = esbounds.certify(run, quadrature=False, methods="all", **options)
    for old in saved:
        assert again[old.id].weights_hash == old.weights_hash
        if old.predictor == "prior" and "hold_out" not in old.inputs:
            continue  # a hold-out by kl, from other draws
        if again[old.id].inputs["priors_tried"] == old.inputs["priors_tried"]:
            allowed = 1e-2 if old.id.endswith("/sharp") else 1e-3  # it was stored with no centre
            assert again[old.id].bound == pytest.approx(old.bound, rel=allowed)
        else:  # Its feature map now pays for its search.
            assert again[old.id].bound >= old.bound and again[old.id].status != "certified"
