"""A column, the delimiter or a setting says whether 1,343 is a thousand. No other column does."""

import pytest

from esbounds import Config, InputError, certify_losses, load_data
from esbounds.data.columns import Column
from esbounds.data.sources import read_source
from esbounds.data.tabular import read_rows
from esbounds.offpolicy import load_log

COMMA = r"line 2.*'1,343' may be a decimal.*the comma.*\(1343\).*\(1,3430\)"
REGRESSION = {"target": "y", "target_range": (0, 10_000)}


@pytest.fixture
def file(tmp_path):
    def file(text):
        (path := tmp_path / "table.csv").write_text(text)
        return path

    return file


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("y;x\n1,343;2\n", 1.343),
        ("y;x\n1,343;0,5\n", 1.343),
        ("y,x\n1.343,2\n", 1.343),
        ("y\tx\n1.343\t0.5\n", 1.343),
        ("y;x\n1,343;0,5\n1,000.5;0,5\n", 1343),
        ("y;x\n1.343;0.5\n2,5;0.5\n", 1343),
        ('y,x\n"1,343",0.5\n"2,5",0.5\n', 1.343),
    ],
)
def test_the_column_or_else_the_delimiter_settles_it(file, text, value):
    assert load_data(file(text), **REGRESSION).y[0] == value


@pytest.mark.parametrize(
    ("cell", "delimiter", "other"),
    [
        *(("1,343", d, other) for d in ",\t" for other in ("0,5", "0.5", "2")),
        *(("1.343", ";", other) for other in ("0,5", "0.5", "2")),
        ("1,343", ";", "0.5"),
        ("1.343", ",", "0,5"),
        ("1.343", "\t", "0,5"),
    ],
)
def test_what_they_leave_in_doubt_needs_the_setting(file, cell, delimiter, other):
    path = file(f'y{delimiter}x\n"{cell}"{delimiter}"{other}"\n')
    with pytest.raises(InputError, match=f"line 2.*'{cell}' may be a decimal.*data.decimal_mark"):
        load_data(path, **REGRESSION)
    for mark in ".,":
        data = load_data(path, **REGRESSION, categorical="x", decimal_mark=mark)
        assert data.y[0] == (1.343 if mark in cell else 1343)


def test_one_column_cannot_have_both(file):
    with pytest.raises(InputError, match=r"line 3.*'0\.5' has another decimal mark"):
        load_data(file("y;x\n0,5;1\n0.5;1\n0,25;1\n"), **REGRESSION)


def test_logs_and_losses_follow_the_same_rule(file):
    path = file('cost,loss,example,draw,propensity\n"1,343","1,343",0,0,0.5\n')
    with pytest.raises(InputError, match=COMMA):
        certify_losses(path, kl=1, loss_range=(0, 10_000))
    with pytest.raises(InputError, match=COMMA):
        load_log(path, cost_range=(0, 10_000))
    assert load_log(path, cost_range=(0, 1343), decimal_mark=".")._reward.tolist() == [0]


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ('a,b\n"1,343",0.5\n', ".", 1343),
        ("a;b\n1.343;0,5\n", ",", 1343),
        ("a;b\n1.343;0.5\n", None, 1.343),
        ("a;b\n1,343;0,5\n", ".", None),
        ("a;b\n1.343;2\n", None, None),
        ('a,b\n"1,343",0.5\n', None, None),
    ],
)
def test_new_rows_have_their_runs_mark_unless_they_belie_it(file, text, mark, value):
    columns = [Column(name=name, kind="number", decimal_mark=mark) for name in "ab"]
    if value:
        assert read_rows(columns, file(text))[0][0, 0] == value
    else:
        with pytest.raises(InputError, match="may be a decimal"):
            read_rows(columns, file(text))


@pytest.mark.parametrize(("other", "value"), [("0.5", 1343), ("0,5", 1.343)])
def test_a_stored_run_reads_its_own_file_as_another_column_once_settled_it(file, other, value):
    path, columns = file(f"y\tx\n1,343\t{other}\n"), [Column(name="x", kind="number")]
    assert read_source(path, Config(data=REGRESSION).data, columns).y[0] == value


def test_a_targets_decimal_commas_are_not_taken_for_more_actions(file):
    log = {"action": [1], "reward": [1], "propensity": [0.5]}
    for line in ("0.0 1.0", "0,1", "0.0, 1.0,"):
        assert load_log(log, target=file(line))._targets["target"].chosen == [1]
    for line in ("0,0 1,0", "0,0\t1,0", "0,,1"):
        with pytest.raises(InputError, match=r"line 1.*decimal points"):
            load_log(log, target=file(line))
