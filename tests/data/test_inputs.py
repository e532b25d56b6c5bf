"""What the network is given of a table: every digit that matters, and the shape of an image."""

import jax
import numpy as np
import pytest
from data.made_up import cycled, described, encoded, written
from support import small_config

import esbounds
from esbounds import Dataset, InputError, load_data
from esbounds.common.devices.layout import local_layout
from esbounds.training.networks.prepare import prepare

RNG = np.random.default_rng(0)
SECONDS = RNG.integers(100, size=400)
TIMES = np.column_stack([1_700_000_000 + SECONDS, RNG.normal(size=400)])
LATE = (SECONDS >= 50).astype(int)


@pytest.mark.parametrize("form", ["table", "array"])
def test_seconds_beside_a_large_offset_reach_the_network(tmp_path, form):
    path = written(tmp_path / "t.csv", at=TIMES[:, 0], noise=TIMES[:, 1], y=LATE)
    data = load_data(path, target="y") if form == "table" else Dataset(TIMES, LATE)
    prepare(data, small_config(), None).write(tmp_path / "run")
    run, rows = esbounds.load_run(tmp_path / "run"), np.arange(400)
    stored, at = run.examples(data.x, data.y, rows).on_devices(rows, local_layout())
    given = np.asarray(stored.inputs(at))[:, 0] * run.scaling.divisor[0]
    np.testing.assert_allclose(given - given[0], SECONDS - SECONDS[0], atol=1e-3)


def test_an_export_keeps_those_seconds_or_else_refuses(tmp_path):
    run = esbounds.train(data := Dataset(TIMES, LATE), small_config(), out=tmp_path / "run")
    esbounds.export(run, tmp_path / "net", data, predictor="prior-mean")
    network = esbounds.load_network(tmp_path / "net")
    predicted = np.asarray(network(TIMES)).argmax(axis=1)
    assert np.mean(predicted != LATE) < 0.1  # In float32 the times take two values.
    assert predicted.tolist() == network.predict(TIMES).tolist()
    with pytest.raises(InputError, match="float32 is too coarse"):
        jax.jit(lambda x: network(x))(TIMES)


def test_a_tables_inputs_can_be_an_image(tmp_path):
    images, y = RNG.integers(256, size=(60, 4, 6)), cycled([0, 1])
    pixels = {f"p{i}": column for i, column in enumerate(images.reshape(60, -1).T)}
    path = written(tmp_path / "t.csv", id=range(60), y=y, **pixels)
    data = load_data(path, target="y")
    record, _ = described(data, {"data.shape": [4, 6]})
    np.testing.assert_array_equal(record.inputs(data.x), images)
    setup = prepare(data, small_config({"data.shape": [4, 6], "model.name": "cnn"}), None)
    assert len(np.unique(setup.components["scaling"].tree.shift)) == 1  # as for any grey image
    with pytest.raises(InputError, match="needs 25 inputs, and the table has 24"):
        described(data, {"data.shape": [5, 5]})


def test_ids_with_holes_are_left_out_and_sorted_measurements_are_not(tmp_path):
    ids = np.sort(RNG.choice(100, 70, replace=False))
    columns = {"id": ids, "at": ids * 1000 + 7, "y": [0] * 35 + [1] * 35}
    data = load_data(path := written(tmp_path / "t.csv", **columns), target="y")
    record, _ = described(data, {"data.split_seed": 5})
    assert encoded(record, path)[:, 0].tolist() == columns["at"].tolist()
    assert record.input_shape == (1,)


def test_a_counter_may_be_the_only_input_unless_it_gives_the_label_away(tmp_path):
    path = written(tmp_path / "t.csv", x=range(60), y=cycled("ab"))
    assert described(load_data(path, target="y"))[0].input_shape == (1,)
    written(path, x=range(60), y=sorted(cycled("ab")))
    with pytest.raises(InputError, match="numbers its rows, and they are sorted"):
        described(load_data(path, target="y"))


@pytest.mark.parametrize("labels", [["EU", "AS", "NA"], ["EMEA", "APAC", "NA"], ["Mg", "K", "Na"]])
def test_na_among_codes_may_be_a_label(tmp_path, labels):
    path = written(tmp_path / "t.csv", x=range(60), y=cycled(labels))
    with pytest.raises(InputError, match=r"line 4.*may be a label.*data.labels"):
        load_data(path, target="y")
    assert len(load_data(path, target="y", labels=labels)) == 60
    assert len(load_data(path, target="y", labels=labels[:2])) == 40
    written(path, x=range(60), y=cycled(["male", "female", labels[2]]))
    assert len(load_data(path, target="y")) == 40


@pytest.mark.parametrize(
    "words",
    [
        "train --data t.csv --out run --epochs 1 --epochs 2",
        "train --data t.csv --out run --test=a.csv --test b.csv",
        "train --data t.csv --out run --set data.ignore=a --set data.ignore=b",
        "certify run --methods betting --methods catoni",
        "offpolicy evaluate log.csv --reward-range 0 1 --reward-range 0 2",
    ],
)
def test_an_option_that_is_given_twice_is_refused(cli, words):
    refused = cli(*words.split())
    assert refused.status == 2
    assert "more than once" in refused.err or "data.ignore twice" in refused.err
