import json
import shutil

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from flax import nnx
from support import FIXTURES, SMALL, same_trees, small_config

import esbounds
from esbounds import InputError, load_data
from esbounds.data.columns import encode
from esbounds.data.dataset import fingerprint
from esbounds.data.split import split_for
from esbounds.training.networks.prepare import prepare

TREES = FIXTURES / "trees.csv"
TEXT = TREES.read_text(encoding="utf-8")
HEADER, *ROWS = (line.split(",") for line in TEXT.splitlines())
ID, HEIGHT, SOIL, KIND = range(4)
LABELS = ("ash", "oak", "élan")
SPLIT = split_for(np.arange(len(ROWS)), small_config())
UNSEEN = SPLIT.certification[0]
DATA_FREE = {"prior.fraction": 0}


@pytest.fixture
def load(tmp_path):
    """The trees, or other `text`, with the cells in `changes` replaced."""

    def load(changes=None, text=None, **options):
        cells = [
            [(changes or {}).get((i, j), cell) for j, cell in enumerate(row)]
            for i, row in enumerate(ROWS)
        ]
        text = text or "\n".join(map(",".join, [HEADER, *cells]))
        path = tmp_path / "changed.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load_data(path, **{"target": "kind", "ignore": ["id"]} | options)

    return load


def set_up(data, changes=None):
    return prepare(data, small_config(changes), None)


def whole_column(column, value):
    return {(i, column): value(row) for i, row in enumerate(ROWS)}


def test_a_table_becomes_numbers_indicators_and_named_classes(load):
    data = load()
    assert data.labels == LABELS
    assert [LABELS[y] for y in data.y] == [row[KIND] for row in ROWS]
    setup = set_up(data)
    _, soil = setup.data.columns
    assert (sorted(soil.levels), setup.data.input_shape) == (["clay", "löss", "sand"], (5,))
    expected = [[row[HEIGHT], *(int(row[SOIL] == s) for s in soil.levels), 0] for row in ROWS]
    expected = np.array(expected, np.float64)
    np.testing.assert_array_equal(encode(setup.data.columns, data.x), expected)
    shift, divisor = setup.components["scaling"].tree
    heights = expected[SPLIT.prior, 0]
    np.testing.assert_allclose(shift, [heights.mean(), 0, 0, 0, 0], rtol=1e-6)
    np.testing.assert_allclose(divisor, [heights.std(), 1, 1, 1, 1], rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("cp1252"),
        ("Trees of the valley\n\n" + TEXT.replace("\n", "\n\n")).encode("utf-8-sig"),
        TEXT.replace(",", "\t").replace("kind", "KIND").replace("id", "Id").encode("utf-16"),
    ],
    ids=["european", "title", "unicode text"],
)
def test_other_forms_have_the_clean_files_fingerprint(load, text):
    data = load(text=text)
    assert (fingerprint(data), data.labels) == (fingerprint(load()), LABELS)


def test_parquet_has_the_same_fingerprint_and_may_hold_lists(load, tmp_path):
    cells = pyarrow.csv.read_csv(TREES).append_column("v", [[[i, -i] for i in range(len(ROWS))]])
    pyarrow.parquet.write_table(cells, path := tmp_path / "trees.parquet")
    assert fingerprint(load_data(path, target="kind", ignore="id,v")) == fingerprint(load())
    data = load_data(path, target="kind", ignore="id")
    assert encode(set_up(data).data.columns, data.x)[7, -3:].tolist() == [0, 7, -7]


@pytest.mark.parametrize("changes", [{}, DATA_FREE])
def test_nothing_outside_the_kl_reads_a_certification_row(load, changes):
    rows = split_for(np.arange(len(ROWS)), small_config(changes)).certification
    other = {(i, SOIL): f"aaa{i % 7}" for i in rows} | {(i, HEIGHT): "1e6" for i in rows}
    clean, changed = load(), load(other)
    first, second = set_up(clean, changes), set_up(changed, changes)
    assert first.data.columns == second.data.columns
    assert same_trees(*([s.tree for s in setup.components.values()] for setup in (first, second)))
    kept = np.setdiff1d(np.arange(len(ROWS)), rows)
    np.testing.assert_array_equal(clean.x[kept], changed.x[kept])
    if not changes:
        assert encode(second.data.columns, changed.x)[UNSEEN, 1:].tolist() == [0, 0, 0, 1]


def test_a_data_free_prior_hashes_levels(load):
    data = load()
    record = set_up(data, DATA_FREE).data
    assert record.input_shape == (65,)
    hot = encode(record.columns, data.x)[:, 1:].argmax(axis=1)
    # The third byte of each level's SHA-256, modulo 64.
    assert dict(zip((row[SOIL] for row in ROWS), hot, strict=True)) == {
        "clay": 53,
        "löss": 7,
        "sand": 61,
    }


@pytest.mark.parametrize(("changes", "width"), [({}, 6), (DATA_FREE, 129)])
def test_an_identifier_does_not_widen_the_network_silently(load, caplog, changes, width):
    assert set_up(load(ignore=None), changes).data.input_shape == (width,)
    assert "the column 'id' has" in caplog.text


def test_a_row_number_is_left_out(load):
    record = set_up(load(whole_column(ID, lambda row: row[ID][1:]), ignore=None)).data
    assert [column.name for column in record.columns if column.unused] == ["id"]


def test_the_commonest_levels_are_kept(load):
    data = load(
        whole_column(HEIGHT, lambda row: str(int(float(row[HEIGHT])))), categorical="height"
    )
    height = set_up(data, {"data.category_width": 3}).data.columns[0]
    seen = [str(int(float(ROWS[i][HEIGHT]))) for i in SPLIT.prior]
    assert height.width == 3
    assert sorted(map(seen.count, height.levels)) == sorted(map(seen.count, set(seen)))[-2:]


def test_a_label_that_the_prior_never_sees_can_be_declared(load):
    stray = {(UNSEEN, KIND): "alder"}
    with pytest.raises(InputError, match=r"data.classes is 5.*data.labels"):
        set_up(load(stray), {"data.classes": 5})
    data = load(stray, labels=["oak", "yew", "élan", "ash", "alder"])
    assert (set_up(data).data.classes, data.y[UNSEEN]) == (5, 4)


def test_regression(load):
    data = load(target="height", target_range=(-10, 30))
    assert data.y.tolist() == [float(row[HEIGHT]) for row in ROWS]
    record = set_up(data).data
    assert (record.classes, record.labels, record.input_shape) == (None, None, (8,))


def test_the_linear_models_range_is_about_the_numbers_alone(load):
    shift, divisor = (
        set_up(
            load(),
            {
                "model.name": "linear",
                "model.hidden": [],
                "data.input_range": [-10, 30],
                "data.scaling": "none",
            },
        )
        .components["scaling"]
        .tree
    )
    assert (shift.tolist(), divisor.tolist()) == ([10, 0, 0, 0, 0], [20, 1, 1, 1, 1])


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"target": None}, "--target.*it has 'id', 'height', 'soil', 'kind'"),
        ({}, {"target": "species"}, "no column 'species' for the target"),
        ({}, {"ignore": ["age"]}, "no column 'age' for data.ignore"),
        ({}, {"ignore": ["kind"]}, "is the target"),
        ({}, {"ignore": "id,height,soil"}, "no column left"),
        ({}, {"target": "height", "target_range": (0, 1)}, "line 2.*outside the declared"),
        ({}, {"target": "id", "ignore": None}, "400 different labels"),
        ({}, {"labels": ["ash", "oak"]}, "'élan' is not one of the declared labels"),
        ({}, {"labels": ["ash", "ash"]}, "each one once"),
        ({(3, HEIGHT): "tall"}, {}, "line 5.*'tall' is not a finite number.*data.categorical"),
        ({(3, HEIGHT): "1e39"}, {}, "line 5.*too large for float32"),
        ({(3, SOIL): "7"}, {}, "line 5.*'7' reads as a number.*data.categorical"),
        ({(3, KIND): "-"}, {}, "line 5.*'-' may be a label or a missing value"),
        ({(3, KIND): "kind"}, {}, "line 5.*repeated header"),
        (whole_column(KIND, lambda row: "oak"), {}, "every label is 'oak'"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(load, changes, options, message):
    with pytest.raises(InputError, match=message):
        set_up(load(changes, **options))


def test_table_settings_are_never_passed_over(load):
    with pytest.raises(InputError, match=r"data.target is for a table"):
        load_data("digits", target="kind")
    with pytest.raises(InputError, match=r"data.ignore = \('soil',\), but the data was not read"):
        set_up(load(), {"data.ignore": "soil"})


def test_a_run_remembers_how_its_table_was_read(cli, tmp_path, load):
    first, run, moved = shutil.copy(TREES, tmp_path), tmp_path / "run", tmp_path / "moved.csv"
    settings = [f"--set={key}={json.dumps(value)}" for key, value in SMALL.items()]
    table = ("--target", "kind", "--set", "data.ignore=id")
    trained = cli("train", "--data", first, "--out", run, *table, *settings)
    assert "0 = 'ash', 1 = 'oak', 2 = 'élan'" in trained.out
    quick = ("--json", "--methods", "hold-out")
    rows = json.loads(cli("certify", run, *quick).out)["certificates"]
    assert all(row["empirical"] < 0.3 for row in rows if row["loss"] == "zero-one")

    shuffled = [[row[KIND], row[SOIL], "new", row[HEIGHT]] for row in [HEADER, *ROWS]]
    moved.write_text("\n".join(map(";".join, shuffled)), encoding="utf-16")
    assert json.loads(cli("certify", run, "--data", moved, *quick).out)["certificates"] == rows
    assert cli("train", "--data", moved, "--out", run, "--resume").status == 0
    second = ("--out", tmp_path / "second", "--prior-from", run, "--epochs", 0)
    assert cli("train", "--data", moved, *second, "--set", "head.objective=none").status == 0
    assert esbounds.load_run(tmp_path / "second").labels == LABELS
    assert cli("export", run, "--out", tmp_path / "net", "--predictor", "prior-mean").status == 0

    refused = cli("train", "--data", moved, "--out", run, "--resume", "--target", "soil")
    assert "has data.target = 'kind', not 'soil'" in refused.err
    with pytest.raises(InputError, match=r"fingerprint differs.*columns 'height', 'soil'"):
        esbounds.certify(esbounds.load_run(run), load({(3, SOIL): "peat"}))
    with pytest.raises(InputError, match="has the labels 'ash'"):
        esbounds.certify(esbounds.load_run(run), load(text=TEXT.replace("ash", "elm")))


def test_a_stored_table_run_gives_its_certificate_and_a_network_that_reads_rows(tmp_path):
    run = esbounds.load_run(shutil.copytree(FIXTURES / "table-format-1", tmp_path / "run"))
    saved = esbounds.verify(run.path / "certifications" / "0001.json")
    again = esbounds.certify(run, load_data(TREES, target="kind", ignore="id"), methods="hold-out")
    for c in saved:  # Its hold-outs of the prior were by kl, which is looser.
        assert c.empirical < again[c.id].bound <= c.bound * (1 + 1e-9)

    exported = esbounds.export(run, tmp_path / "net", predictor="prior-mean")
    network = esbounds.load_network(tmp_path / "net")
    logits = np.asarray(nnx.jit(lambda module, x: module(x))(network, network.encode(TREES)))
    wrong = np.array(network.labels)[logits.argmax(axis=1)] != [row[KIND] for row in ROWS]
    errors = {c.empirical for c in exported if c.loss == "zero-one"}
    assert errors == {wrong[run.split.certification].mean()}
    new = network.encode({"Soil": ["peat"], "height": [2.5]})
    assert new.tolist() == [[2.5, 0, 0, 0, 1]]
    with pytest.raises(InputError, match="no column 'soil'"):
        network.encode({"height": [2.5]})
