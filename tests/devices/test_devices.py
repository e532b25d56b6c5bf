import json
import os
import re
import shutil
import socket
import subprocess
import sys

import jax
import numpy as np
import on_devices
import pytest
from jax._src.clusters import ClusterEnv
from support import ROOT, blobs, small_config

import esbounds
from esbounds.common.devices import joining


def run_processes(folder, scenario, environments):
    """Each one's findings and standard output."""
    script, processes = ROOT / "tests" / "on_devices.py", []
    common = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT)}
    try:
        for index, own in enumerate(environments):
            with (folder / f"{index}.out").open("w") as out:
                command = [sys.executable, script, scenario, f"{index}.json"]
                processes.append(
                    subprocess.Popen(command, cwd=folder, env=common | own, stdout=out)
                )
        assert [process.wait(timeout=400) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
    return [
        json.loads((folder / f"{i}.json").read_text()) | {"out": (folder / f"{i}.out").read_text()}
        for i in range(len(processes))
    ]


def assert_same_result(folder, trained, certification, data, device):
    """As on one device: both what the others certified, and what this one makes of their run."""
    run = esbounds.load_run(folder)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), run.posterior, trained.posterior
    )
    (file,) = (folder / "certifications").iterdir()
    theirs, ours = esbounds.verify(file), esbounds.certify(run, data)
    assert theirs.device == device
    assert theirs.test_errors == pytest.approx(ours.test_errors, abs=2e-4)
    for one, their, our in zip(certification, theirs, ours, strict=True):
        assert (their.id, their.n, their.draws) == (one.id, one.n, one.draws)
        assert their.bound == pytest.approx(our.bound, rel=1e-5)
        if one.method != "single-draw":  # whose noise is seeded by the posterior's every bit
            assert their.bound == pytest.approx(one.bound, rel=1e-4)


def assert_same_measurements(found):
    alone = on_devices.measurements()
    assert found["targets"] == list(1 + 1e-12 * np.arange(301))
    assert len(set(found["noisy"])) == 301
    np.testing.assert_allclose(found["noisy"], alone["noisy"], atol=1e-5)
    np.testing.assert_allclose(found["policies"], alone["policies"], atol=1e-6)
    np.testing.assert_allclose(found["own loss"], alone["own loss"], rtol=1e-5)


def test_four_devices_share_the_work_and_change_nothing(trained, certification, data, tmp_path):
    (found,) = run_processes(tmp_path, "four_devices", [{"JAX_NUM_CPU_DEVICES": "4"}])
    heads = re.findall(r"f32\[(\d+),3\]\S* dot\(", found["pass"])
    assert set(map(int, heads)) == {found["chunk"] // 4}
    assert found["compiled steps"] == 2
    # Batches of 20 and of 50, through 16 hidden units: no device computes a whole one.
    for stage, whole, share in [("prior", 20, 5), ("posterior", 50, 13)]:
        rows = set(re.findall(r"f32\[(\d+),16\]\S* dot\(", found[stage]))
        assert str(share) in rows
        assert not re.search(rf"f32\[{whole},16\]", found[stage])
    assert_same_measurements(found)
    assert_same_result(tmp_path / "run", trained, certification, data, "4 x cpu")


def test_two_processes_resume_certify_and_fail_as_one(trained, certification, data, tmp_path):
    def interrupt(progress):
        if (progress.stage, progress.epoch) == ("posterior", 2):
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("esbounds.training.trainer.exchange", lambda due: [True])
        esbounds.train(data, small_config(), out=tmp_path / "run", on_progress=interrupt)
    assert len(esbounds.load_run(tmp_path / "run").history["posterior"]) == 1
    for name, own in [("data", data), ("other", blobs(seed=1))]:
        np.savez(tmp_path / name, x=own.x, y=own.y, x_test=own.x_test, y_test=own.y_test)
    shutil.copytree(trained.path, tmp_path / "old")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    job = {
        "ESBOUNDS_DISTRIBUTED": address,
        "JAX_COORDINATOR_BIND_ADDRESS": address,
        "ESBOUNDS_PROCESS_COUNT": "2",
        "JAX_NUM_CPU_DEVICES": "2",
    }
    both = run_processes(
        tmp_path, "one_of_two_processes", [job | {"ESBOUNDS_PROCESS_INDEX": i} for i in "01"]
    )

    for found in both:
        assert [found[name][0] for name in ("resume", "certify", "export", "overwrite")] == [0] * 4
        for name, status, message in [
            ("exists", 2, "already holds a run"),
            ("missing", 2, "missing.npz"),
            ("usage", 2, "command line is not valid"),
            ("data", 2, "differ in the data's fingerprint"),
            ("settings", 2, "differ in train.seed: process 0 has 0, and process 1 has 1"),
            ("certify's data", 2, "this is not the data"),
            ("certify's seed", 2, "differ in the key that the seed gives"),
            ("certify's delta", 2, "differ in delta"),
            ("diverges", 1, "non-finite in epoch 1"),
        ]:
            assert found[name][0] == status, found[name]
            assert message in found[name][1]
        assert_same_measurements(found)
    leader, follower = both
    assert (follower["out"], follower["resume"][1]) == ("", "")
    assert "posterior 4/4" in leader["resume"][1]
    saved, rest = leader["out"].split("\n", 1)
    assert saved.startswith("Saved the run")
    assert json.JSONDecoder().raw_decode(rest)[0]["number"] == 1
    assert not (tmp_path / "new").exists()
    assert esbounds.load_run(tmp_path / "diverged").status == "diverged"
    assert esbounds.load_run(tmp_path / "old").config.train.epochs == 0
    esbounds.load_network(tmp_path / "network")
    assert_same_result(tmp_path / "run", trained, certification, data, "4 x cpu in 2 processes")


@pytest.fixture
def joined(monkeypatch):
    """The arguments of each attempt to join a job. None gets as far as JAX."""
    attempts = []

    def refuse(**arguments):
        attempts.append(arguments)
        raise ValueError("no cluster here")

    monkeypatch.setattr(jax.distributed, "initialize", refuse)
    monkeypatch.setattr(joining.jax.config, "update", lambda *_: None)
    monkeypatch.setattr("esbounds.cli._keep_standard_output_for_python", lambda: None)
    monkeypatch.delenv("JAX_COORDINATOR_BIND_ADDRESS", raising=False)
    return attempts


def test_a_job_is_joined_only_when_asked(cli, joined, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.delenv("ESBOUNDS_DISTRIBUTED", raising=False)
    assert "cannot read" in cli("verify", "absent.json").err
    monkeypatch.setenv("ESBOUNDS_DISTRIBUTED", "slurm")
    assert cli("train", "--help").status == cli("--version").status == 0
    assert not joined
    assert "cannot join the job" in cli("verify", "absent.json").err


@pytest.mark.parametrize("asked", ["slurm", "ompi", "auto"])
def test_a_clusters_coordinator_listens_only_on_its_own_address(asked, cli, joined, monkeypatch):
    slurm = {"JOB_ID": "1", "STEP_NODELIST": "localhost", "NTASKS": "2", "PROCID": "0"}
    ompi = {"MCA_orte_hnp_uri": "1531576320.0;tcp://127.0.0.1:34911", "COMM_WORLD_SIZE": "2"}
    ompi |= {"COMM_WORLD_RANK": "0", "COMM_WORLD_LOCAL_RANK": "0"}
    prefix, own = ("OMPI", ompi) if asked == "ompi" else ("SLURM", slurm | {"LOCALID": "0"})
    for name, value in own.items():
        monkeypatch.setenv(f"{prefix}_{name}", value)
    # Only the made-up cluster is looked for, so that no metadata server is asked.
    kinds = [kind for kind in ClusterEnv._cluster_types if kind.name == prefix.lower()]
    monkeypatch.setattr(ClusterEnv, "_cluster_types", kinds)
    monkeypatch.setenv("JAX_COORDINATOR_PORT", "1234")
    monkeypatch.setenv("ESBOUNDS_DISTRIBUTED", asked)
    cli("verify", "absent.json")
    host = "127.0.0.1" if asked == "ompi" else "localhost"
    assert [call["coordinator_bind_address"] for call in joined] == [f"{host}:1234"]


def test_an_address_is_checked_and_is_all_that_is_listened_on(cli, joined, monkeypatch):
    monkeypatch.setenv("ESBOUNDS_PROCESS_COUNT", "2")
    for asked, index, message in [
        ("yes", "0", "must be slurm, ompi, auto, or"),
        ("127.0.0.1:99999", "0", "must be slurm, ompi, auto, or"),
        ("127.0.0.1:1234", "2", "ESBOUNDS_PROCESS_INDEX from 0"),
        ("127.0.0.1:1234", "1", "cannot join the job"),
    ]:
        monkeypatch.setenv("ESBOUNDS_DISTRIBUTED", asked)
        monkeypatch.setenv("ESBOUNDS_PROCESS_INDEX", index)
        outcome = cli("verify", "absent.json")
        assert (outcome.status, message in outcome.err) == (2, True)
    (arguments,) = joined
    assert arguments["cluster_detection_method"] == "deactivate"
    assert arguments["coordinator_bind_address"] == "127.0.0.1:1234"


def test_hosts_that_joined_no_job_are_refused_before_anything_is_written(
    run, data, tmp_path, monkeypatch
):
    monkeypatch.setattr(jax, "process_count", lambda: 4)  # as on a TPU slice
    with pytest.raises(esbounds.InputError, match=r"span 4 hosts.*ESBOUNDS_DISTRIBUTED=auto"):
        esbounds.train(data, small_config(), out=tmp_path / "new")
    with pytest.raises(esbounds.InputError, match="span 4 hosts"):
        esbounds.certify(run, data)
    assert not (tmp_path / "new").exists()
    assert not (run.path / "certifications").exists()


def test_a_callers_mesh_and_sharding_annotations_change_nothing(tmp_path):
    (found,) = run_processes(tmp_path, "under_a_mesh", [{"JAX_NUM_CPU_DEVICES": "2"}])
    assert found["annotated"] == pytest.approx(found["plain"], rel=1e-5)
    assert found["built-in under a mesh"] == found["built-in"]
