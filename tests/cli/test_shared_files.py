"""A file that esbounds did not write is never replaced, and one to share names no folder."""

import json

import numpy as np
import pytest
from logs import rounds, write_csv
from support import blobs, small_config

import esbounds


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """A folder with a training table, a test table, and a certified run on them."""
    folder, both = tmp_path_factory.mktemp("private-project"), blobs()
    table = write_csv(folder / "train.csv", {"x": both.x, "y": both.y})
    test = write_csv(folder / "test.csv", {"x": both.x_test, "y": both.y_test})
    data = esbounds.load_data(table, target="y", test=test)
    esbounds.certify(esbounds.train(data, small_config(), out=folder / "run"))
    return folder


@pytest.mark.parametrize("command", ["report", "predict"])
def test_out_replaces_only_its_own_untouched_file_unless_told(command, private, cli, tmp_path):
    arguments = [command, private / "run", *[private / "test.csv"] * (command == "predict")]
    table = (private / "train.csv").read_bytes()
    status, _, err = cli(*arguments, "--out", private / "train.csv")
    assert status == 2 and "--overwrite" in err
    assert (private / "train.csv").read_bytes() == table

    out = tmp_path / "out.csv"
    assert [cli(*arguments, "--out", out).status for _ in range(2)] == [0, 0]
    out.write_text(edited := out.read_text() + "my note\n")
    assert cli(*arguments, "--out", out).status == 2 and out.read_text() == edited
    assert cli(*arguments, "--out", out, "--overwrite").status == 0
    assert "my note" not in out.read_text()


def test_only_the_run_knows_where_its_data_is(private, cli, tmp_path):
    run = private / "run"
    assert cli("export", run, "--out", tmp_path / "export").status == 0
    for suffix in ("html", "md", "tex", "csv"):
        assert cli("report", run, "--out", tmp_path / f"report.{suffix}").status == 0
    write_csv(private / "log.csv", rounds())
    np.savez(private / "losses.npz", loss=np.zeros(100))
    shared = [
        cli("certify", run, "--json").out,
        cli("offpolicy", "evaluate", private / "log.csv", "--json").out,
        cli("certify-losses", private / "losses.npz", "--zero-one", "--json").out,
        *(path.read_text() for path in [*tmp_path.glob("report.*"), *tmp_path.glob("*/*.json")]),
    ]
    assert len(shared) == 9 and all(text and private.name not in text for text in shared)
    assert json.loads(shared[0])["run"]["data_source"] == "train.csv"
    assert private.name in (run / "run.json").read_text()
