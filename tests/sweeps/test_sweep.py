"""Whole sweeps, against runs that are trained alone and a bound that is worked out here."""

import contextlib
import csv
import json
import math
import shutil
import statistics
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy.optimize import brentq
from scipy.special import rel_entr
from support import SMALL, blobs, small_config
from tensorboardX.proto.event_pb2 import Event

import esbounds
from esbounds.report.document.sweep import SweepRow, SweepTable

BOUND = "stochastic/zero-one/pac-bayes-kl"
BASE = {
    "train.objective": "pac-bayes-kl",
    "prior.validation_fraction": 0,
    "certify.methods": ["pac-bayes-kl"],
    "prior.priors_tried": 3,
}
OWED = {"prior.priors_tried": 3 * 2, "train.posteriors_tried": 4}
GRID = {"train.epochs": [0, 4]}


def sweep(data, out, grid=GRID, seeds=2, base=None, **more):
    config = small_config(BASE | (base or {}))
    return esbounds.sweep(data, config, out=out, grid=grid, seeds=seeds, quiet=True, **more)


def lines_of(folder):
    with (folder / "table.csv").open() as file:
        return {
            line["run"] + line["train.epochs"] * (not line["seed"]): line
            for line in csv.DictReader(file)
        }


def certifications(folder, name):
    return [*map(esbounds.verify, sorted((folder / "runs" / name / "certifications").iterdir()))]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def scalars(folder):
    """Each event's value by its tag and step, from the TFRecord frames."""
    found = {}
    for path in folder.iterdir():
        rest = path.read_bytes()
        while rest:
            (size,) = struct.unpack("<Q", rest[:8])
            event, rest = Event.FromString(rest[12 : 12 + size]), rest[16 + size :]
            found |= {(own.tag, event.step): own.simple_value for own in event.summary.value}
    return found


def logged(run):
    return {
        (f"{stage}/{name}", epoch): pytest.approx(value, rel=1e-6)
        for stage, epochs in run.history.items()
        for epoch, metrics in enumerate(epochs, start=1)
        for name, value in metrics.items()
    }


@pytest.fixture(scope="module")
def swept(data, tmp_path_factory):
    """Shared, so only for reading. `folder` is a copy to change."""
    out = tmp_path_factory.mktemp("swept") / "sweep"
    return out, sweep(data, out, tensorboard=out / "logs")


@pytest.fixture
def folder(swept, tmp_path):
    return shutil.copytree(swept[0], tmp_path / "sweep")


def test_the_winner_pays_for_the_priors_and_has_fresh_draws(swept):
    out, winner = swept
    compared = {name: certifications(out, name)[0] for name in ("001", "002", "003", "004")}
    assert winner.run.name == min(compared, key=lambda name: compared[name][BOUND].bound)
    assert winner.seed not in {own.seed for own in compared.values()}
    assert esbounds.verify(out / "winner.json") == winner
    for own in (*compared.values(), winner):
        assert (own[BOUND].inputs["priors_tried"], own.posteriors_tried) == (3 * 2, 4)

    def inverse(q, budget):
        return brentq(lambda p: rel_entr(q, p) + rel_entr(1 - q, 1 - p) - budget, q, 1 - 1e-12)

    c = winner[BOUND]
    q = inverse(c.empirical, math.log(6 / 0.0025) / c.draws)
    expected = inverse(q, (c.kl + math.log(2 * math.sqrt(200) * 6 / 0.0475)) / 200)
    assert (c.status, c.bound) == ("certified", pytest.approx(expected, rel=1e-3))


def test_a_row_on_a_shared_prior_is_the_run_that_train_gives(swept, data, tmp_path):
    alone = esbounds.train(data, small_config(BASE | OWED), out=tmp_path / "alone")
    first, other, row = (esbounds.load_run(swept[0] / "runs" / n) for n in ("001", "002", "003"))
    for name in ("scaling", "prior", "posterior"):
        assert row.components[name].sha256 == alone.components[name].sha256
    priors = [run.components["prior"].sha256 for run in (first, row, other)]
    assert priors[0] == priors[1] != priors[2]
    # Only a row that trains a prior logs one.
    assert scalars(swept[0] / "logs" / "001") == logged(first)
    posterior = {key: value for key, value in logged(row).items() if "posterior" in key[0]}
    assert scalars(swept[0] / "logs" / "003") == posterior


def test_the_table_has_the_stored_figures_and_their_means(swept):
    out, winner = swept
    lines, latest = lines_of(out), [certifications(out, name)[-1] for name in ("003", "004")]
    assert [name for name, line in lines.items() if line["winner"] == "1"] == [winner.run.name]
    assert 0 <= float(lines[winner.run.name]["bound"]) - winner[BOUND].bound < 1e-4
    means, bounds = lines["mean of 24"], [own[BOUND].bound for own in latest]
    assert 0 <= float(means["bound"]) - statistics.mean(bounds) < 1e-4
    assert means["status"] == "not a certificate"
    for column, value in {
        "sd": statistics.stdev(bounds),
        "kl": statistics.mean(own[BOUND].kl for own in latest),
        "empirical": statistics.mean(own[BOUND].empirical for own in latest),
        "test_error": statistics.mean(own.test_errors["stochastic"] for own in latest),
    }.items():
        assert float(means[column]) == pytest.approx(value, abs=5e-5, rel=1e-3)
    page = MarkdownIt().enable("table").render((out / "table.md").read_text())
    latex = (out / "table.tex").read_text()
    assert page.count("<tr>") == latex.count(r" \\") == 7 and r"\begin{tabular}" in latex
    assert all(line["bound"] in page and line["bound"] in latex for line in lines.values())


def test_a_report_on_its_folder_has_a_row_for_each_setting(swept, folder, tmp_path):
    def lines():
        with esbounds.write_report(folder, tmp_path / "paper.csv").open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    found, own = lines(), lines_of(folder)
    assert [(x["train.epochs"], x["seeds"], x[f"{BOUND} mean"]) for x in found] == [
        (epochs, "2", own[f"mean of 2{epochs}"]["bound"]) for epochs in "04"
    ]
    assert f"winner is run {swept[1].run.name}" in found[0]["notes"]
    assert "certified 2 times" not in found[0]["notes"]
    shutil.rmtree(folder / "runs" / "004")
    assert [line["seeds"] for line in lines()] == ["2", "1"]
    assert "left out: 004." in lines()[0]["notes"]


def test_a_report_withdraws_a_winner_that_has_since_declared_more_tries(swept, folder, data):
    run = esbounds.load_run(folder / "runs" / swept[1].run.name)
    esbounds.certify(run, data, priors_tried=10**9, adaptive_search=True)
    text = esbounds.write_report(folder, folder / "paper.md").read_text("utf-8")
    assert "no longer hold" in text and "Guarantee" not in text


def test_a_setting_stays_text_in_every_table():
    files = SweepTable([SweepRow("001", {"k": "=a|<b>%"}, 0, None, "diverged")], 1, 0).files()
    page = MarkdownIt().enable("table").render(files["table.md"].decode())
    assert "<td>=a|&lt;b&gt;%</td>" in page
    assert rb"=a\textbar{}\textless{}b\textgreater{}\%" in files["table.tex"]
    assert b'"\'=a|<b>%"' in files["table.csv"]


def test_a_kill_after_any_record_changes_nothing(swept, data, tmp_path, monkeypatch):
    replace, written, out = Path.replace, [], tmp_path / "sweep"

    def replace_and_die(source, target):
        replace(source, target)
        if target.suffix == ".json" and (target, target.read_bytes()) not in written:
            written.append((target, target.read_bytes()))
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", replace_and_die)
    winner, base = None, {"prior.priors_tried": 6, "train.posteriors_tried": 2}
    while winner is None:
        with contextlib.suppress(KeyboardInterrupt):
            winner = sweep(data, out, seeds=1, base=base)
    assert written[0][0].name == "sweep.json" and len(json.loads(written[0][1])["rows"]) == 2
    assert len(written) > 10 and len(list(out.glob("runs/*/certifications/*.json"))) == 3
    for name, unbroken in (("001", "001"), ("002", "003")):
        own, other = certifications(out, name)[0], certifications(swept[0], unbroken)[0]
        assert own.run.posterior_hash == other.run.posterior_hash


def test_running_it_again_changes_nothing_and_ignores_other_certifications(swept, folder, data):
    esbounds.certify(esbounds.load_run(folder / "runs" / swept[1].run.name), data, delta=0.5)
    before = contents(folder)
    assert sweep(data, folder, {"train.epochs": [4]}, seeds=1) == swept[1]
    assert contents(folder) == before


def test_an_addition_is_paid_for_in_every_row_even_if_it_diverges(swept, folder, data, monkeypatch):
    grid = {"prior.learning_rate": [1e30], "train.epochs": [0, 4]}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("esbounds.workflows.sweeps.rows.train", lambda *args, **kwargs: 1 / 0)
        sweep(data, folder, grid, seeds=1)
    assert not [*folder.glob("table.*"), *folder.glob("winner.json")]
    assert esbounds.load_run(folder / "runs" / "004").config.prior.priors_tried == 9

    winner, lines = sweep(data, folder), lines_of(folder)  # the first command runs the whole list
    assert lines["005"]["status"] == lines["006"]["status"] == "diverged"
    for name in ("001", "002", "003", "004"):
        old, *_, new = certifications(folder, name)
        assert (new[BOUND].inputs["priors_tried"], new.posteriors_tried) == (9, 6)
        assert new[BOUND].status == lines[name]["status"] == "conditional"
        assert new.run == old.run and winner.seed not in (old.seed, swept[1].seed)
    assert "adaptive search" in (folder / "table.tex").read_text()


def test_other_data_or_settings_are_refused_on_resuming(folder, data):
    before = contents(folder)
    with pytest.raises(esbounds.InputError, match="not the data that the sweep was begun on"):
        sweep(blobs(seed=1), folder)
    for key, value in (("certify.delta", 0.5), ("prior.scale", 0.1), ("train.seed", 7)):
        with pytest.raises(esbounds.InputError, match=f"begun with {key} at"):
            sweep(data, folder, base={key: value})
    with pytest.raises(esbounds.InputError, match="already holds files"):
        sweep(data, folder / "runs")
    assert contents(folder) == before


@pytest.fixture
def source(data, tmp_path):
    np.savez(tmp_path / "blobs.npz", x=data.x, y=data.y)
    settings = [
        word
        for key, value in (SMALL | BASE | OWED).items()
        for word in ("--set", f"{key}={value!r}")
    ]
    return "--data", tmp_path / "blobs.npz", *settings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to sweep"),
        ("--grid prior.scale", "takes KEY=V,V"),
        ("--grid prior.scale=0.1,,0.2", "takes KEY=V,V"),
        ("--grid prior.scal=0.1", "did you mean 'prior.scale'"),
        ("--grid prior.scale=0.1,-1", "not -1"),
        ("--grid prior.scale=0.1,.10", "twice"),
        ("--grid model.hidden=[8,4],[8,4]", "model.hidden = [8, 4], train.seed = 0 twice"),
        ("--grid prior.scale=0.1 --grid prior.scale=0.2", "names prior.scale twice"),
        ("--grid prior.fraction=0.5,0.999", "with prior.fraction = 0.999"),
        ("--grid train.loss=cross-entropy,squared", "not squared"),
        ("--grid certify.delta=0.05,0.1", "share one delta"),
        ("--grid prior.priors_tried=1,2", "cannot be in a grid"),
        ("--grid data.positive_classes=[0],[1]", "one target"),
        ("--grid train.seed=1,2 --seeds 2", "not both"),
        ("--seeds 0", "at least 1"),
        ("--seeds 100000000000000000000", "the most is 1,000"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_written(
    cli, source, tmp_path, arguments, message
):
    status, _, err = cli("sweep", *source, "--out", tmp_path / "out", *arguments.split())
    assert status == 2 and message in err
    assert not (tmp_path / "out").exists()


def test_a_sweep_whose_rows_all_diverge_fails(cli, source, tmp_path):
    grid = "--grid", "prior.learning_rate=1e30"
    status, out, err = cli("sweep", *source, "--out", tmp_path / "out", *grid)
    assert status == 1 and "diverged" in out and "no winner" in err


def test_train_logs_to_tensorboard_or_names_the_extra(cli, source, tmp_path, monkeypatch):
    run = tmp_path / "run"
    arguments = "train", *source, "--out", run, "--tensorboard", run / "logs"
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "tensorboardX", None)
        status, _, err = cli(*arguments)
    assert status == 2 and "esbounds[tensorboard]" in err and not run.exists()
    assert cli(*arguments).status == 0
    assert scalars(run / "logs") == logged(esbounds.load_run(run))
