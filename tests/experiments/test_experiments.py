"""The scripts in their quick modes."""

import json
import shutil

import jax
import numpy as np
import pytest
from markdown_it import MarkdownIt
from support import ROOT, plain_logits, random_gaussian

import esbounds
from esbounds.models.building import build_model
from esbounds.models.tasks import Classification
from experiments.device.__main__ import main as device
from experiments.language.__main__ import main as language
from experiments.language.model import Context, initial_weights, read_documents
from experiments.objectives import table
from experiments.objectives.__main__ import main as compare
from experiments.records.recursive import excess_bound
from experiments.speed import plain_jax
from experiments.speed.__main__ import main as benchmark
from experiments.tables.results import devices

EXPERIMENTS = ROOT / "experiments"


def test_the_quick_comparison_shares_each_prior_and_resumes(tmp_path):
    arguments = ["--quick", "--out", str(tmp_path)]
    assert compare(arguments) == 0
    rows = json.loads((tmp_path / "results.json").read_text())
    assert [len(row["bounds"]) for row in rows] == [9, 9, 9, 7, 7, 7]
    runs = [esbounds.load_run(path) for path in sorted(tmp_path.glob("digits/learnt/*/"))]
    hashes = [len({run.components[name].sha256 for run in runs}) for name in ("prior", "posterior")]
    assert hashes == [1, 3]
    shutil.rmtree(runs[-1].path)
    assert compare(arguments) == 0
    assert json.loads((tmp_path / "results.json").read_text()) == rows
    assert len(list(tmp_path.rglob("certifications/*.json"))) == 6
    assert compare([*arguments[1:], "--data", "digits"]) == 2  # two epochs must not pass for all
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_the_comparison_names_a_bad_config_before_it_trains(tmp_path, capsys):
    (tmp_path / "mine.toml").write_text("[prior]\nepoch = 1\n")
    configs = [EXPERIMENTS / "objectives" / "learnt.toml", tmp_path / "mine.toml"]
    arguments = ["--data", "digits", "--out", tmp_path / "out", "--config", *configs]
    assert compare(list(map(str, arguments))) == 2
    assert "prior.epochs" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_names_stay_text_in_the_comparison(tmp_path):
    name = r"a|<b>*c*_$\d$"
    row = {"data": name, "config": "x", "objective": "y", "kl": 1, "delta": 0.1, "test_error": None}
    rows = [
        row
        | {"status": "conditional", "bounds": {"prior/zero-one/hold-out": 0.12341}, "vacuous": []}
    ]
    page = MarkdownIt().enable("table").render(table.as_markdown(rows))
    assert r"<td>a|&lt;b&gt;*c*_$\d$</td>" in page and ">0.1235<" in page
    table.draw(rows, tmp_path / "figure.png")


def test_the_quick_benchmark_reports_its_ratios_and_hardware(tmp_path):
    out = tmp_path / "benchmark.json"
    benchmark(["--quick", "--only", "mlp", "--out", str(out)])
    found = json.loads(out.read_text())
    mlp = found["mlp"]
    assert mlp["ratio"] == pytest.approx(mlp["microseconds"] / mlp["plain_by_batch"]["25"], 0.01)
    assert found["hardware"]["cores"] >= 1


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_the_benchmarks_plain_network_is_ours(name):
    config = esbounds.Config(model={"name": name, "hidden": [5], "channels": [2]})
    model = build_model(config.model, (4, 4), Classification(3))
    params, x = (
        random_gaussian(model, 0, 1).mean,
        np.random.default_rng(0).normal(size=(6, 4, 4, 1)),
    )
    found = plain_jax.logits(params, np.float32(x))
    np.testing.assert_allclose(found, plain_logits(params, x, 4.0), atol=0.02)


def test_the_recursive_excess_bound_has_its_two_known_limits():
    new, old = np.random.default_rng(0).uniform(0, 0.2, (2, 500))
    expected = esbounds.bounds.pac_bayes_kl(empirical_risk=new.mean(), kl=2.0, n=500, delta=0.01)
    assert excess_bound(new, old, 0.0, 2.0, 500, 0.03) == pytest.approx(expected)
    with_no_slack = excess_bound(new, old, 0.4, 0.0, 10**15, 0.03)
    assert with_no_slack == pytest.approx(new.mean() - 0.4 * old.mean(), abs=1e-6)


def test_the_language_model_reads_any_lines_and_never_sees_the_next_symbol(tmp_path):
    words = np.random.default_rng(0).choice(["Über", "cat", "7", "sat."], (200, 9))
    (path := tmp_path / "texts.txt").write_text("\n\n".join(map(" ".join, words)), "utf-8")
    documents, body = read_documents(path, "text"), Context(3, 4, (8,))
    variables = initial_weights(body, jax.random.key(0))["body"]
    changed = np.where(np.arange(128) >= 5, 0, documents)
    first, second = (body.apply(variables, own)[:, :7] for own in (documents, changed))
    assert (first == second).all(axis=(0, 2)).tolist() == [True] * 6 + [False]

    names = ["data-free-smoothed", "data-free-smoothed-over-2"]
    language([str(path), *names, "--quick", "--out", str(tmp_path)])
    assert [esbounds.verify(tmp_path / f"{name}.json")[0].n for name in names] == [200, 100]
    assert (tmp_path / "against-n.png").read_bytes().startswith(b"\x89PNG")


def test_one_command_measures_a_device_and_fills_its_table(tmp_path):
    out = tmp_path / "device.json"
    assert device(["--quick", "--out", str(out), "--only", "mlp", "cnn", "own_cnn"]) == 0
    found = json.loads(out.read_text())
    assert found["device"] == "cpu" and found["record"]["n"] == 400
    bounds = [found["own_cnn"][name]["bound"] for name in ("built_in", "own")]
    assert bounds[0] == pytest.approx(bounds[1], abs=0.05)
    assert "| cpu | passed |" in devices(tmp_path)
