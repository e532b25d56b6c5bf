"""A prior that earlier bounds helped to choose gives conditional rows, which say so."""

import json

import numpy as np
import pytest
from support import small_config

import esbounds
from esbounds import Config, Dataset, InputError, VerificationFailed

SEARCH = {"prior.adaptive_search": True, "prior.priors_tried": 1000}


def assert_conditional_on_a_search(found, priors):
    assert {c.status for c in found} - {"estimate"} == {"conditional"}
    for c in found:
        assert any(
            s.startswith("Declared:") and f"most {priors} priors" in s for s in c.assumptions
        )
        assert not any("fixed without" in sentence for sentence in c.assumptions)


def test_every_row_is_conditional_and_pays_as_a_fixed_list_does(run, data, tmp_path):
    listed = esbounds.certify(run, data, priors_tried=1000, methods="all")
    searched = esbounds.train(data, small_config(SEARCH), out=tmp_path / "searched")
    found = esbounds.certify(searched, data, methods="all")
    assert_conditional_on_a_search(found, 1000)
    later = esbounds.certify(run, data, adaptive_search=True, methods="all")
    assert [(c.id, c.bound) for c in later] == [(c.id, c.bound) for c in listed]
    assert "guided by bounds" in esbounds.write_report(searched.path, tmp_path / "a.md").read_text()

    document = json.loads(later.to_json())
    document["certificates"][0] = json.loads(listed.to_json())["certificates"][0]
    (tmp_path / "mixed.json").write_text(json.dumps(document))
    with pytest.raises(VerificationFailed, match="disagree on adaptive_search"):
        esbounds.verify(tmp_path / "mixed.json")


def test_a_later_declaration_stays_with_the_run_its_export_and_its_prior(run, data, tmp_path, cli):
    np.savez(tmp_path / "data.npz", x=data.x, y=data.y)
    esbounds.certify(run, data, priors_tried=50)
    flags = "--data", tmp_path / "data.npz", "--methods", "pac-bayes-kl", "--adaptive-search"
    assert "Declared: the prior came from a search" in cli("certify", run.path, *flags).out
    assert_conditional_on_a_search(esbounds.export(run, tmp_path / "net", data), 50)
    config = Config(train={"epochs": 0}, head={"objective": "none"})
    borrower = esbounds.train(data, config, out=tmp_path / "other", prior_from=run.path)
    assert_conditional_on_a_search(esbounds.certify(borrower, data, methods="hold-out"), 50)


@pytest.mark.parametrize("seed", [0, 1])
def test_overwriting_keeps_the_search(run, data, seed):
    esbounds.certify(run, data, methods="hold-out", priors_tried=50, adaptive_search=True)
    config = small_config({"train.epochs": 0, "train.seed": seed, "prior.priors_tried": 50})
    new = esbounds.train(data, config, out=run.path, overwrite=True)
    assert_conditional_on_a_search(esbounds.certify(new, data, methods="hold-out"), 50)


def test_a_search_needs_a_count(run, data):
    with pytest.raises(InputError, match="could have reached"):
        Config(prior={"adaptive_search": True})
    with pytest.raises(InputError, match="could have reached"):
        esbounds.certify(run, data, adaptive_search=True)


@pytest.mark.parametrize(
    ("features", "maps"),
    [
        ({"model.features": "oriented-gradients"}, 10**9),
        ({"model.features": "gradient-spectrum"}, 10**18),
        ({"model.features": "pooled", "model.upright": True, "prior.priors_tried": 5}, 5 * 10**18),
    ],
)
def test_a_tuned_feature_map_pays_for_its_search_on_any_data(tmp_path, features, maps):
    data = Dataset(np.random.default_rng(0).random((40, 8, 8)), np.arange(40) % 2, classes=2)
    model = {"model.name": "linear", "model.hidden": [], **features}
    config = small_config(model | {"prior.fraction": 0, "train.epochs": 0})
    run = esbounds.train(data, config, out=tmp_path / "run")
    with pytest.raises(InputError, match="raised, not lowered"):
        esbounds.certify(run, data, priors_tried=1)
    assert_conditional_on_a_search(esbounds.certify(run, data, methods="single-draw"), maps)
