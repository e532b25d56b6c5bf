"""A row of data is never silently the header, and numbers can still be names."""

import numpy as np
import pytest

from esbounds import Config, InputError, certify_losses, load_data
from esbounds.data.columns import Column
from esbounds.data.sources import read_source
from esbounds.data.tables import read_table
from esbounds.offpolicy import load_log

RNG = np.random.default_rng(0)
FLOATS = "".join(f"{a:.2f},{b:.2f},{c:.2f},{int(a > 0)}\n" for a, b, c in RNG.normal(size=(40, 3)))
PIXELS = "".join(f"{a},{b},{c},{a % 2}\n" for a, b, c in RNG.integers(256, size=(40, 3)))
FLOWERS = "5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,iris\n6.4,3.8,iris\n"
WORDS = "red,big,yes\nred,small,no\nblue,big,no\nblue,small,yes\n" * 3


@pytest.fixture
def file(tmp_path):
    def file(text):
        (path := tmp_path / "table.csv").write_text(text)
        return path

    return file


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("1,-0.5,0.25,0\n" + FLOATS, "1"),
        ("1;-0,5;0,25;0\n" + FLOATS.replace(",", ";").replace(".", ","), "0"),
        ("1,?,0.25,0\n" + FLOATS, "1"),
        ("17,203,5,1\n" + PIXELS, "1"),
        ("".join(f"r{i},{i % 2},{i % 7}\n" for i in range(3, 40)), "1"),
        ("5.1,3.5,1.4,0.2,0\n4.9,3.0,1.4,0.2,0\n7.0,3.2,4.7,1.4,1\n", "0"),
        (FLOWERS, "setosa"),
        (FLOWERS, "5.1"),
        (FLOWERS, "species"),
        (WORDS, "yes"),
        (WORDS, "no"),
    ],
    ids=lambda value: value[:12],
)
def test_a_table_without_a_header_is_refused(file, text, target):
    with pytest.raises(InputError, match="has no header: line 1 "):
        load_data(file(text), target=target)


def test_a_log_or_losses_without_a_header_are_refused(file):
    path = file("1,0.5,0.25,a\n0,0.25,0.5,a\n1,0.75,0.125,b\n")
    with pytest.raises(InputError, match="has no header"):
        load_log(path, columns={"reward": "1", "propensity": "0.5", "target_propensity": "0.25"})
    with pytest.raises(InputError, match="has no header"):
        certify_losses(path, kl=1, loss_range=(0, 1))


@pytest.mark.parametrize("rows", [FLOATS, PIXELS], ids=["floats", "pixels"])
@pytest.mark.parametrize(
    "header", ["0,1,2,3", "1,2,3,4", "0,1,3,7", "2019,2020,2021,2024", "0,1,2,y", "7157,672,1956,y"]
)
def test_numbers_can_be_names(file, caplog, header, rows):
    data = load_data(file(f"{header}\n{rows}"), target=header.split(",")[-1])
    assert (data.x.shape, caplog.text) == ((40, 3), "")


@pytest.mark.parametrize(
    ("text", "name"), [("0,1\n1,0\n1,1\n0,0\n", "1"), ("5.5,3.1,rose\n" + FLOWERS, "rose")]
)
def test_a_line_that_could_be_either_is_the_header_with_a_warning(file, caplog, text, name):
    assert name in read_table(file(text), header_has=[name]).names
    assert "is taken for the header" in caplog.text


def test_a_value_below_the_header_does_not_make_that_a_title(file):
    for text, target in [("a,b,c,d\n1,-0.5,0.25,0\n" + FLOATS, "1"), ("a,b,c\n" + WORDS, "no")]:
        with pytest.raises(InputError, match=f"no column '{target}'.*it has 'a', 'b', 'c'"):
            load_data(file(text), target=target)


@pytest.mark.parametrize("names", [["2010", "2020"], ["2000", "2010", "2015"]])
def test_years_are_names_above_values_of_their_size(file, names):
    rows = [",".join([f"t{i}", *[str(500 + 997 * i)] * len(names)]) for i in range(30)]
    path = file("\n".join([",".join(["town", *names]), *rows]))
    assert len(load_data(path, target=names[-1], ignore="town", target_range=(0, 1e5))) == 30


def test_a_stored_runs_columns_are_names_whatever_they_look_like(file):
    path, columns = file("17,203,5,1\n" + PIXELS), [Column(name="17", kind="number")]
    assert len(read_source(path, Config(data={"target": "1"}).data, columns)) == 40


def test_zero_is_one_label_whatever_its_sign(file):
    path = file("x,y\n" + "".join(f"1,{y:.18e}\n" for y in (-0.0, 0.0, 1.0)))
    assert load_data(path, target="y").y.tolist() == [0, 0, 1]


def test_a_title_that_holds_an_inputs_name_is_not_a_stored_runs_header(file):
    path = file("Survey,height,spring\nwidth,height,y\n1.5,2.5,0\n3.5,4.5,1\n")
    columns = [Column(name=name, kind="number") for name in ("width", "height")]
    stored = read_source(path, Config(data={"target": "y"}).data, columns)
    assert stored.x.tolist() == load_data(path, target="y").x.tolist() == [[1.5, 2.5], [3.5, 4.5]]
