"""No certification example decides the preprocessing, or else the certificate says so."""

import dataclasses
import statistics

import numpy as np
import pandas as pd
import pytest
from data.made_up import DATA_FREE, cycled, described, encoded, written
from support import SMALL, same_trees, small_config

import esbounds
from esbounds import Dataset, InputError, load_data
from esbounds.data.columns import encode
from esbounds.data.split import split_for
from esbounds.runs.architecture import task_of
from esbounds.runs.predictions.inputs import InputReader
from esbounds.training.networks.prepare import prepare

N = 120
UNSEEN = set(split_for(np.arange(N), small_config()).certification.tolist())
USUAL = {
    "size": ["1.5", "2.25", "", "7", "3"],
    "whole": ["4", "9", "16"],
    "pet": ["Cat", "dog", "NA", "dog", "eel", "Cat", "ant"],
    "day": ["31/01/2024", "01/02/2024", "25/12/2023"],
    "price": ["$5", "$1,200", "$7.50"],
    "note": [""],
    "y": ["Yes", "no"],
}
OTHER = {
    "size": ["1e6", "-4"],
    "whole": ["", "1,234.5"],
    "pet": ["cat", "DOG", "fox", "", "cat"],
    "day": ["", "05/06/1980"],
    "price": ["?", "$9,000,000"],
    "note": ["late", "early"],
    "y": ["yes", "No", "aardvark", "No"],
}


def mixed(seen, unseen, rows=UNSEEN):
    """A column with other cells in the certification rows."""
    return [cycled(unseen if i in rows else seen, N)[i] for i in range(N)]


@pytest.fixture
def load(tmp_path):
    def load(seen, unseen=None, rows=UNSEEN, **options):
        columns = {n: mixed(own, (unseen or {}).get(n, own), rows) for n, own in seen.items()}
        return load_data(written(tmp_path / "t.csv", **columns), target="y", **options)

    return load


def test_changing_every_certification_example_changes_no_preprocessing(load, tmp_path):
    clean, changed = load(USUAL), load(USUAL, OTHER)
    config = small_config({"data.repeats": "independent"})
    first, second = (prepare(data, config, None) for data in (clean, changed))
    used = [[column for column in s.data.columns if column.inputs] for s in (first, second)]
    assert used[0] == used[1] and len(used[0]) == 5
    assert first.data.labels == second.data.labels == ("Yes", "no")
    assert same_trees(*([s.tree for s in setup.components.values()] for setup in (first, second)))
    rows = first.split.prior_part
    x, y = zip(
        *(
            (encode(s.data.columns, data.x)[rows], s.model.task.for_network(data.y)[rows])
            for s, data in ((first, clean), (second, changed))
        ),
        strict=True,
    )
    assert (x[0].tobytes(), y[0].tobytes()) == (x[1].tobytes(), y[1].tobytes())
    path = tmp_path / "t.csv"
    assert encoded(first.data, path).tobytes() == encoded(second.data, path).tobytes()
    assert encoded(first.data, path).tobytes() == encode(second.data.columns, changed.x).tobytes()
    for scope in (first.data.scope, second.data.scope):
        assert (scope.classes_from_prior, scope.columns_from_sample) == (True, None)


@pytest.mark.parametrize(
    ("seen", "unseen", "message"),
    [
        (["01/02/2024", "03/04/2024"], ["31/01/2024"], "data.date_order=day-first"),
        (["1,234", "7"], ["0,5"], "prior's rows do not show which; set data.decimal_mark to ','"),
        (["1 low"], ["2 high", "high"], "prior's rows hold another kind"),
    ],
)
def test_what_only_certification_examples_settle_is_refused(load, seen, unseen, message):
    data = load({"a": seen, "y": ["p", "q"]}, {"a": unseen})
    with pytest.raises(InputError, match=message):
        described(data)


def test_what_the_sample_settled_is_recorded(load):
    def from_sample(data, changes=None):
        scope = described(data, changes)[0].scope
        return bool(scope and scope.columns_from_sample)

    plain = load(table := {"a": ["1", "2", "3"], "y": ["0", "1"]})
    assert not from_sample(plain)
    assert from_sample(plain, DATA_FREE)
    assert from_sample(dataclasses.replace(plain, x=plain.x + 1))
    assert from_sample(load(table, {"y": ["0.5", "2.5", "7.25"]}))
    assert not from_sample(load(table, {"y": ["0.5", "2.5", "7.25"]}, regression=True))
    rare = load(table | {"y": ["p", "q"]}, {"y": ["r"]})
    assert from_sample(rare, {"data.classes": 3})


def test_a_spelling_in_other_rows_does_not_order_an_arrays_classes():
    names = []
    for unseen in (["Cat", "Dog"], ["cat"]):
        data = Dataset(np.arange(N), np.array(mixed(["Cat", "Dog", "Dog"], unseen)))
        names.append([label.lower() for label in described(data)[0].labels])
    assert names == [["cat", "dog"]] * 2


def test_a_run_certifies_and_predicts_the_rows_that_it_names(cli, tmp_path):
    """The prior's part lacks the label 3, the last rows have none, and some inputs are missing."""
    y = [*mixed([9, 5], [9, 5, 3]), "?", "NA"]
    a = [{9: 2, 5: -2}.get(k, 0) + i % 8 / 8 if i % 11 else None for i, k in enumerate(y)]
    pet = cycled(["cat", "dog", "eel"], len(y))
    rows = [f"{'?' if x is None else x}  {p}  {k}\n" for x, p, k in zip(a, pet, y, strict=True)]
    (path := tmp_path / "pets.data").write_text("".join(rows))
    (test := tmp_path / "pets.test").write_text("2 cat 9\n-2 eel 5\n-2 dog 9\n0 cat 3\n0 cat 4\n")
    table = ("--data", path, "--no-header", "--target", 3, "--test", test)
    settings = [f"--set={key}={value}" for key, value in (SMALL | {"train.epochs": 0}).items()]
    trained = cli("train", *table, "--out", tmp_path / "run", *settings).out
    run = esbounds.load_run(tmp_path / "run")
    fill = statistics.median(a[i] for i in run.split.prior if i % 11)
    assert "Read 120 rows, and 4 to test on; left out 2 with no target" in trained
    assert f"'1': a number; 11 missing, filled with {fill:g} and marked" in trained

    frame = pd.DataFrame({0: a, 1: list(map(str.upper, pet))})
    assert encoded(run.data_record, frame)[0, :2].tolist() == [fill, 1]
    predicted = run.predict(frame, predictor="prior-mean")
    shouted = load_data(frame.set_axis(["1", "2"], axis=1).assign(y=pet), target="y")
    read = InputReader(run.manifest.network)
    np.testing.assert_array_equal(read(shouted), read(path))
    printed = cli("predict", run.path, path, "--predictor", "prior-mean").out.splitlines()[1:]
    assert [int(line.split(",")[0]) for line in printed] == predicted.tolist()

    warned = cli("certify", run.path, "--methods", "hold-out").err
    assert "leave out rows with no target (2 here)" in warned
    result = esbounds.verify(run.path / "certifications" / "0001.json")
    (row,) = (c for c in result if (c.predictor, c.loss) == ("prior-mean", "zero-one"))
    kept = [i for i in UNSEEN if y[i] != 3]
    assert (row.n, row.empirical) == (len(kept), np.mean([predicted[i] != y[i] for i in kept]))
    assert row.empirical < 0.2
    assert (row.inputs["unlabelled_rows"], row.inputs["rows_of_other_labels"]) == (2, y.count(3))
    assert "about labelled rows" in (said := " ".join(row.assumptions))
    assert "whose label occurs in the prior's part" in said
    assert (result.test_examples, result.test_errors["mean"]) == (3, pytest.approx(1 / 3))


@pytest.mark.parametrize("labels", [[1, 2], [-1, 1], [3, 5, 9], [2, 10], [0.5, 1.5], ["a", "b"]])
def test_labels_are_any_values(load, labels):
    data = load({"a": [1, 2, 4], "y": labels})
    record, _ = described(data)
    classes = task_of(record.network(small_config())).for_network(data.y)
    assert [record.labels[k] for k in classes] == list(map(str, cycled(labels, N)))
    assert record.labels == tuple(map(str, labels))


def test_the_ranks_of_labels_are_never_a_regressions_targets(load):
    with pytest.raises(InputError, match=r"read as classes.*regression=True"):
        described(load({"a": [1, 2], "y": [-5, 0, 40]}), {"data.target_range": [-5, 40]})
