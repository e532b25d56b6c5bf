"""Only the quantities in use settle whether 1,343 is a thousand."""

import pytest

from esbounds import InputError, certify_losses, load_data
from esbounds.data.columns import Column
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


def cost(path):
    return 10_000 * (1 - load_log(path, cost_range=(0, 10_000))._reward[0])


@pytest.mark.parametrize("other", ["shown", "context", "reward", "action", "target_action"])
def test_a_logs_other_columns_do_not_settle_its_costs(file, other):
    with pytest.raises(InputError, match=COMMA):
        cost(file(f'cost,propensity,{other}\n"1,343",50%,"1,0"\n'))


@pytest.mark.parametrize(("line", "due"), [('"1,343",0.5,"0,1"', 1343), ("1,343;0,5;0.1", 1.343)])
def test_a_logs_probabilities_settle_its_costs(file, line, due):
    header = "cost;propensity;shown" if ";" in line else "cost,propensity,shown"
    path = file(f"{header}\n{line}\n")
    assert cost(path) == pytest.approx(due)


def test_a_point_is_in_doubt_beside_an_unused_decimal_comma(file):
    assert cost(file("cost,propensity,day\n1.343,50%,24.12\n")) == pytest.approx(1.343)
    with pytest.raises(InputError, match=r"'1\.343' may be a decimal.*the point"):
        cost(file('cost,propensity,shown\n1.343,50%,"0,1"\n'))


@pytest.mark.parametrize("role", ["ignore", "categorical"])
def test_a_training_tables_codes_do_not_settle_its_numbers(file, role):
    with pytest.raises(InputError, match=COMMA):
        load_data(file('y,x,code\n"1,343",7,"0,1"\n'), **REGRESSION, **{role: "code"})
    data = load_data(file('y,x,code\n"1,343",7.5,"0,1"\n'), **REGRESSION, **{role: "code"})
    assert data.y.tolist() == [1343]


def test_a_target_settles_the_inputs_and_a_label_does_not(file):
    path = file("x;y\n1,343;0,5\n2,085;1,5\n")
    assert load_data(path, **REGRESSION).x[0] == pytest.approx([1.343])
    with pytest.raises(InputError, match=COMMA):
        load_data(path, target="y", labels=["0,5", "1,5"])


def test_new_rows_and_losses_are_not_settled_by_other_columns(file):
    path = file('loss,example,draw,x\n"1,343","1,0",0,0.5\n')
    with pytest.raises(InputError, match=COMMA):
        certify_losses(path, kl=1, loss_range=(0, 10_000))
    loss, x = (Column(name=name, kind="number") for name in ("loss", "x"))
    with pytest.raises(InputError, match=COMMA):
        read_rows([loss], path)
    assert read_rows([loss, x], path)[0].tolist() == [[1343, 0.5]]


def test_a_targets_decimal_commas_are_not_taken_for_more_actions(file):
    log = {"action": [1], "reward": [1], "propensity": [0.5]}
    for line in ("0.0 1.0", "0,1", "0.0, 1.0,"):
        assert load_log(log, target=file(line))._targets["target"].chosen == [1]
    for line in ("0,0 1,0", "0,0\t1,0", "0,,1"):
        with pytest.raises(InputError, match=r"line 1.*decimal points"):
            load_log(log, target=file(line))


def test_an_unused_point_does_not_lift_the_doubt(file):
    with pytest.raises(InputError, match=r"'8\.654' may be a decimal"):
        cost(file("cost\tpropensity\tweight\tversion\n8.654\t1\t3,5\t2.1\n"))


def test_between_commas_no_other_column_makes_a_comma_a_decimal_mark(file):
    assert load_data(file("y;x\n1,343;0,1\n"), **REGRESSION).y[0] == 1.343
    path = file('y,shown\n"1,343","0,1"\n')
    with pytest.raises(InputError, match=r"data\.decimal_mark"):
        load_data(path, **REGRESSION)
    assert load_data(path, **REGRESSION, categorical=["shown"], decimal_mark=".").y[0] == 1343
