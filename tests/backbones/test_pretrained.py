"""Real models from the hub. `.ci/backbones` runs these, with the extra; `make test` does not."""

import csv
import io
import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

import esbounds
from esbounds import Config, Dataset, InputError
from esbounds.models.backbones import pretrained
from esbounds.models.backbones.loading import load_backbone
from esbounds.models.backbones.pretrained import TextModel
from esbounds.models.backbones.record import Inputs

TEXT, IMAGE = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
WORDS = {
    "animal": ["dog", "cat", "horse", "sheep", "wolf", "goat", "rabbit", "fox"],
    "vehicle": ["car", "bus", "train", "truck", "van", "tram", "taxi", "ship"],
}
FORMS = ["We saw a {} today.", "The {} was there, at last", "a {}!", "Look at that old {} go by"]


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ESBOUNDS_FEATURES", str(folder := tmp_path_factory.mktemp("features")))
        yield folder


@pytest.fixture(scope="module")
def text_run(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("text"), np.random.default_rng(0)
    with (folder / "notes.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["note", "kind"])
        for kind in rng.choice(list(WORDS), 600):
            writer.writerow([rng.choice(FORMS).format(rng.choice(WORDS[kind])), kind])
    data = esbounds.load_data(folder / "notes.csv", target="kind", text="note")
    config = esbounds.Config(data={"repeats": "independent"})  # there are only 64 such notes
    return esbounds.train(data, config, out=folder / "run", backbone=TEXT, declare="unseen")


def test_text_features_are_the_mean_tokens_whatever_else_is_in_the_batch():
    texts = ["A dog.", "", "word " * 900, "The bus was late again, and so was the train."]
    backbone = load_backbone(TEXT, Inputs(kind="text"))
    together = backbone(texts)
    assert np.array_equal(together, np.vstack([backbone([text]) for text in texts]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(TEXT)
    model = transformers.AutoModel.from_pretrained(TEXT)
    with torch.no_grad():
        mean = model(**tokenizer(texts[3], return_tensors="pt")).last_hidden_state[0].mean(0)
    assert together[3] == pytest.approx((mean / mean.norm()).numpy(), abs=1e-5)


def test_a_sweeps_winner_is_conditional_and_pays_for_its_priors(text_run, cli, tmp_path):
    data = "--data", text_run.path.parent / "notes.csv", "--target", "kind"
    settings = "--set", "data.text=note", "--set", "certify.draws=3000", "--set", "prior.epochs=2"
    settings += "--set", "data.repeats=independent"
    sweep = "sweep", *data, *settings, "--grid", "prior.scale=0.01,0.03", "--backbone", TEXT
    status, _, err = cli(*sweep, "--out", tmp_path / "sweep")
    assert (status, "unseen" in err) == (2, True)
    assert cli(*sweep, "--out", tmp_path / "sweep", "--declare", "unseen").status == 0
    row = esbounds.verify(tmp_path / "sweep/winner.json")["stochastic/zero-one/pac-bayes-kl"]
    assert (row.status, row.inputs["priors_tried"]) == ("conditional", 2)


def test_every_row_is_conditional_and_raw_text_is_predicted(text_run, cli, tmp_path):
    found = esbounds.certify(text_run, draws=20_000)
    assert {c.status for c in found} - {"estimate"} == {"conditional"}
    assert all(any("backbone" in line for line in c.assumptions) for c in found)
    assert found["stochastic/zero-one/pac-bayes-kl"].bound < 0.1
    assert esbounds.verify(text_run.path / "certifications/0001.json") == found
    assert list(text_run.predict(["my puppy", "a motorbike"], seed=0)) == ["animal", "vehicle"]

    (tmp_path / "new.csv").write_text("note\nWe saw a cow today.\nThe lorry was there\n")
    esbounds.export(text_run, tmp_path / "net", predictor="stochastic")
    status, out, err = cli("predict", tmp_path / "net", tmp_path / "new.csv")
    assert [row["prediction"] for row in csv.DictReader(io.StringIO(out))] == ["animal", "vehicle"]
    assert (status, "backbone" in err) == (0, True)


def test_a_moved_backbone_is_taken_and_another_is_refused(text_run, tmp_path):
    model = transformers.AutoModel.from_pretrained(TEXT)
    transformers.AutoTokenizer.from_pretrained(TEXT).save_pretrained(tmp_path)
    model.save_pretrained(tmp_path)

    def predict():
        return esbounds.load_run(text_run.path, backbone=str(tmp_path)).predict(["a cat"], "mean")

    assert list(predict()) == ["animal"]
    settings = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(settings | {"hidden_act": "relu"}))
    with pytest.raises(InputError, match="computes other features"):
        predict()
    model.embeddings.word_embeddings.weight.data[5, 0] += 1e-3
    model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="another hash"):
        predict()


def test_images_are_read_once_and_predicted_raw(tmp_path, cache):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    x = rng.integers(100, size=(200, 16, 16, 3), dtype=np.uint8)
    x[y == 1, ::4] += 150
    before = set(cache.rglob("*.npz"))
    config = Config(data={"image_size": 28, "backbone": IMAGE}, model={"name": "linear"})
    run = esbounds.train(Dataset(x, y), config, out=tmp_path / "run", declare="unseen")
    (file,) = set(cache.rglob("*.npz")) - before
    written = file.stat().st_mtime_ns
    row = esbounds.certify(run, Dataset(x, y), methods="hold-out")["prior-mean/zero-one/hold-out"]
    assert (file.stat().st_mtime_ns, row.status) == (written, "conditional")
    rows = run.split.certification
    assert np.mean(run.predict(x[rows], "prior-mean") != y[rows]) == row.empirical < 0.1
    kept = np.load(file)["features"]
    backbone = load_backbone(IMAGE, run.data_record.backbone.inputs)
    assert np.array_equal(backbone(x[[7, 150]]), kept[[7, 150]])
    with pytest.raises(InputError, match="shape"):
        run.predict(x[:2, :8])


def test_the_revision_is_recorded_and_no_conversion_is_asked_for(text_run, monkeypatch):
    record = text_run.data_record.backbone
    assert re.fullmatch("[0-9a-f]{40}", record.revision)

    def without_safetensors(name, file, **options):
        return None if "safetensors" in file else cached_file(name, file, **options)

    asked, cached_file = [], transformers.modeling_utils.cached_file
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(transformers.modeling_utils, "cached_file", without_safetensors)
    monkeypatch.setattr(
        transformers.modeling_utils, "auto_conversion", lambda *a, **k: asked.append(a)
    )
    with pytest.raises(OSError, match="safetensors"):
        TextModel(TEXT, record.inputs, "main")
    assert not asked


@pytest.mark.parametrize(("platform", "index"), [("gpu", 3), ("cpu", 2)])
def test_each_process_of_a_job_takes_its_own_gpu(platform, index, monkeypatch):
    own = SimpleNamespace(platform=platform, local_hardware_id=3, process_index=6)
    monkeypatch.setattr(pretrained, "local_layout", lambda: SimpleNamespace(devices=[own]))
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 4)
    assert pretrained._own_device() == torch.device("cuda", index)


def test_a_seed_gives_the_same_draws_where_the_features_round_otherwise(text_run, monkeypatch):
    texts, features = ["my puppy", "a motorbike", "a thing"], TextModel._features
    here = text_run.predict(texts, seed=0, probabilities=True)[1]
    monkeypatch.setattr(TextModel, "_features", lambda *given: features(*given) * (1 + 2e-7))
    assert text_run.predict(texts, seed=0, probabilities=True)[1] == pytest.approx(here, rel=1e-4)
    alone = [text_run.predict([text], seed=0, probabilities=True)[1] for text in ("Cat", "cat")]
    assert alone[0] != pytest.approx(alone[1], rel=1e-4)  # the features are equal, and not the text
