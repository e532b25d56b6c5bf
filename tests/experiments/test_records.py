"""The stored records are true certificates of what their configs declare."""

import json
import re

import pytest
from support import ROOT

import esbounds
from esbounds.common.config import flat
from esbounds.training.networks.prepare import prepare
from experiments.tables.records import FOLDER, PUBLISHED, RUNS, records_of

EXPERIMENTS = ROOT / "experiments"
RECORDS = {record.name: record for table in RUNS for record in records_of(table)}
STORED = sorted({path.stem for path in FOLDER.glob("results/*.json")} - {"recursive"})


@pytest.mark.parametrize("name", STORED)
def test_a_record_verifies_and_pays_what_its_config_declares(name):
    record = RECORDS[name]
    config, row = record.config, esbounds.verify(FOLDER / "results" / f"{name}.json")[record.key]
    assert row.delta == config.certify.delta == (0.05 if name == "transfer-ag-news" else 0.035)
    rests_on_a_declaration = config.prior.adaptive_search or config.data.backbone
    assert row.status == ("conditional" if rests_on_a_declaration else "certified")
    assert row.inputs["priors_tried"] == config.prior.priors_tried


def test_a_record_is_the_row_that_its_config_names():
    named = {}
    for name in RECORDS.keys() & {path.stem for path in FOLDER.glob("*.toml")}:
        header = (FOLDER / f"{name}.toml").read_text("utf-8").partition("\n\n")[0]
        if found := re.search(r"(catoni|pac-bayes-kl)[\s#]+row", header):
            named[name] = f"stochastic/zero-one/{found[1]}"
    assert named.keys() >= {name for table in ("whole", "baseline") for name, _ in RUNS[table]}
    assert named == {name: RECORDS[name].key for name in named}


def test_the_defaults_are_those_that_their_search_chose(data):
    found = json.loads((EXPERIMENTS / "defaults" / "results" / "defaults.json").read_text("utf-8"))
    learnt = found["learnt"] | {"prior.epochs": found["common"]["prior.epochs"]}
    for fraction, chosen in ((0.5, learnt), (0, found["data-free"])):
        given = esbounds.Config(prior={"fraction": fraction}, model={"hidden": [600]})
        config = prepare(data, given, None).config
        assert chosen.items() <= flat(config.model_dump()).items()


def test_each_published_figure_has_a_run_and_a_source():
    assert PUBLISHED["beside"].keys() <= RECORDS.keys()
    cited = {authors for figures in PUBLISHED["beside"].values() for authors in figures}
    assert cited == PUBLISHED["sources"].keys()


def test_no_committed_result_passes_off_a_search_as_a_fixed_list():
    for path in EXPERIMENTS.rglob("*.toml"):
        prior = esbounds.Config.from_toml(path).prior
        assert prior.adaptive_search == (prior.priors_tried > 1), path
    for path in EXPERIMENTS.glob("*/results/*.json"):
        if "certificates" in json.loads(path.read_text("utf-8")):
            for c in esbounds.verify(path):
                assert c.inputs["priors_tried"] == 1 or c.status != "certified", path
                is_placed = len(c.inputs.get("lambda_grid", ())) == 1
                assert not is_placed or c.status != "certified", path


def test_the_default_posterior_is_the_one_that_won(data):
    rows = json.loads((EXPERIMENTS / "defaults" / "results" / "posterior.json").read_text())["rows"]
    assert all(row["rotated"][k] < bound for row in rows for k, bound in row["factorized"].items())
    for fraction, posterior in ((0, "rotated"), (0.5, "factorized")):
        config = prepare(data, esbounds.Config(prior={"fraction": fraction}), None).config
        assert config.train.posterior == posterior
