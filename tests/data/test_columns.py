"""Dates, amounts, spellings and gaps, as a network's inputs."""

import datetime
import statistics

import numpy as np
import pytest
from data.made_up import DATA_FREE, cycled, described, encoded, written

from esbounds import InputError, load_data
from esbounds.data.columns import Column, encode
from esbounds.data.summary import summarise
from esbounds.data.tabular import read_rows

DAYS = [datetime.datetime(2024, 3, 31), datetime.datetime(1999, 1, 2)]
UTC = datetime.UTC


@pytest.fixture
def load(tmp_path):
    """A table whose input `a` repeats these cells."""

    def load(cells, **options):
        path = written(tmp_path / "t.csv", a=cycled(cells), y=cycled(["no", "yes"]))
        return load_data(path, target="y", **options)

    return load


def days(moment):
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%b-%y"),
        *("%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y"),
    ],
)
def test_a_date_is_its_days_since_1970(load, form):
    assert load([day.strftime(form) for day in DAYS]).x[:2, 0].tolist() == list(map(days, DAYS))


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S%z", "%a, %d %b %Y %I:%M %p %z"])
def test_a_time_and_a_zone_are_part_of_a_date(load, form):
    zone = datetime.timezone(-datetime.timedelta(hours=4, minutes=30))
    moments = [day.replace(hour=13, minute=30, tzinfo=zone) for day in DAYS]
    assert load([m.strftime(form) for m in moments]).x[:2, 0].tolist() == list(map(days, moments))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["09:30", "12:15 am", "6:00 PM"], [9.5, 0.25, 18]),
        (["72 kg", "80.5kg", "3 KG"], [72, 80.5, 3]),
        (["$1,200", "-$5", "($7.50)"], [1200, -5, -7.5]),
        (["1.200,50 €", "3 €", "1,250 €"], [1200.5, 3, 1.25]),
        (["12%", "0", "7.5 %"], [0.12, 0, 0.075]),
        (["1 year", "12 years", "NA"], [1, 12, np.nan]),
        (["1", "", "NA", "?", "null", "#N/A", "-", "missing", "n.a."], [1] + [np.nan] * 8),
    ],
    ids=str,
)
def test_times_amounts_and_gaps_are_numbers(load, cells, values):
    np.testing.assert_array_equal(load(cells).x[: len(cells), 0], values)


@pytest.mark.parametrize("cells", [["1 low", "2 high"], ["3B", "4A"], ["A1", "B2"]], ids=str)
def test_codes_with_digits_stay_categories(load, cells):
    assert sorted(described(load(cells))[0].columns[0].levels) == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["24-03-01", "24-03-02"], "line 2.*its year, its day or its month first.*year-first"),
        (["24/03/01", "24/03/13", "23/12/30"], "line 2.*its year, its day or its month first"),
        (["99-03-01", "98-12-31"], "line 2.*its year, its day or its month first"),
        (["10", "11%", "12%"], "line 2.*'10' lacks the %"),
        (["01/02/2024", "03/04/2024"], "line 2, column 'a'.*day or its month first.*date_order"),
        (["31/01/2024", "13/01/2024", "01/31/2024"], "line 4.*no day of the calendar.*day-first"),
        (["72 kg", "60 kg", "150 lb"], "line 4.*'150 lb' lacks the unit 'kg'.*data.categorical"),
        (["2024-01-05"] * 59 + ["soon"], "line 61.*'soon' is not a date"),
        (["1,234", "7"], "line 2.*may be a decimal.*data.decimal_mark"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_names_its_cause_and_its_setting(load, cells, message):
    with pytest.raises(InputError, match=message):
        load(cells)


@pytest.mark.parametrize(
    ("form", "order"), [("%y-%m-%d", "year-first"), ("%d-%m-%y", "day-first"), ("%d/%m/%y", None)]
)
def test_a_year_of_two_digits_is_found_by_a_setting_or_by_varying_least(load, form, order):
    march = [datetime.datetime(2024, 3, day) for day in range(1, 31)]
    data = load([day.strftime(form) for day in march], date_order=order)
    assert data.x[:30, 0].tolist() == list(map(days, march))


def test_a_setting_settles_it_for_new_rows_too(load):
    record, _ = described(load(["01/02/2024", "03/04/2024"], date_order="month-first"))
    assert encoded(record, {"a": ["01/02/1999"]}) == days(DAYS[1])
    record, _ = described(load(["1,234", "7"], decimal_mark="."))
    assert encoded(record, {"a": ["2,500"]}) == 2500
    record, _ = described(load(["72 kg", "60 kg"]))
    assert encoded(record, {"a": ["5 kg", "6"]}).tolist() == [[5], [6]]
    with pytest.raises(InputError, match="'5 lb' is not in the run's unit, 'kg'"):
        encoded(record, {"a": ["5 lb"]})


def test_a_gap_gets_the_priors_median_and_an_indicator(load):
    cells = [str(i * i) if i % 4 else "NA" for i in range(60)]
    data = load(cells)
    record, split = described(data)
    median = statistics.median(int(cells[i]) for i in split.prior if i % 4)
    assert encode(record.columns, data.x)[:2].tolist() == [[median, 1], [1, 0]]
    assert encoded(record, {"a": [None, 7]}).tolist() == [[median, 1], [7, 0]]
    assert f"15 missing, filled with {median:g} and marked" in summarise(data, record.columns, 2)[1]
    assert encode(described(data, DATA_FREE)[0].columns, data.x)[:2].tolist() == [[0], [1]]


def test_spellings_of_a_word_are_one_level_and_so_are_those_of_a_gap(load):
    data = load(["cat", "Cat", "cat", "dog", "", "NA", "?"])
    record, _ = described(data)
    assert sorted(record.columns[0].levels) == ["", "cat", "dog"]
    slots = encode(record.columns, data.x)[:7].argmax(axis=1).tolist()
    assert [record.columns[0].levels[i] for i in slots] == ["cat"] * 3 + ["dog"] + [""] * 3
    new = encoded(record, {"a": ["CAT", "Dog", None, "fox"]}).argmax(axis=1)
    assert new.tolist() == [slots[0], slots[3], slots[4], 3]


def test_a_data_free_prior_must_be_told_to_ignore_case(load):
    with pytest.raises(InputError, match=r"'cat' is also written 'Cat'.*data.ignore_case"):
        described(load(["cat", "Cat", "dog"]), DATA_FREE)
    data = load(["cat", "Cat", "dog"], ignore_case=True)
    cat, also_cat, dog = encode(described(data, DATA_FREE)[0].columns, data.x)[:3].argmax(axis=1)
    assert cat == also_cat != dog


def test_a_tables_faults_are_reported_together(tmp_path):
    def but(cells, row, cell):
        return [cell if i == row else own for i, own in enumerate(cycled(cells))]

    columns = {"a": but(["1"], 3, "one"), "b": but(["2 kg", "3 kg"], 5, "4 lb")}
    path = written(tmp_path / "t.csv", **columns, y=but(["no", "yes"], 7, "y"))
    with pytest.raises(InputError, match="4 faults") as error:
        load_data(path, target="y", ignore="c")
    for part in ("line 5, column 'a'", "line 7, column 'b'", "line 9, column 'y'", "no column 'c'"):
        assert part in str(error.value)


@pytest.mark.parametrize(
    ("names", "text", "rows"),
    [
        ("a", 'a\n1\n""\nNA\n\n3\n', [[1], [2], [2], [2], [3]]),
        ("ab", "a,b\n1,3\n,\n\n3,1\n", [[1, 3], [2, 2], [3, 1]]),
    ],
)
def test_each_new_row_gets_inputs_even_if_it_is_empty(tmp_path, names, text, rows):
    columns = [Column(name=name, kind="number", fill=2.0) for name in names]
    (path := tmp_path / "new.csv").write_text(text)
    assert encode(columns, read_rows(columns, path)[0]).tolist() == rows


@pytest.mark.parametrize("changes", [{}, DATA_FREE])
@pytest.mark.parametrize("cells", [["1", "2"], ["cat", "dog"]])
def test_new_rows_whose_column_is_wholly_empty_are_refused(load, cells, changes):
    record, _ = described(load(cells), changes)
    with pytest.raises(InputError, match="column 'a': every value is missing"):
        encoded(record, {"a": ["", "NA"]})
    assert len(encoded(record, {"a": [""]})) == 1
    assert len(encoded(record, {"a": [""] * 50 + cells})) == 52


def test_new_rows_whose_column_is_wholly_unknown_are_refused_unless_that_is_usual(load):
    record, _ = described(load(["cat", "dog"]))
    with pytest.raises(InputError, match=r"knows none of its values, such as 'chat'.*'cat', 'dog'"):
        encoded(record, {"a": ["chat", "chien"]})
    mostly_rare = load(["cat" if i % 6 == 0 else f"pet {i}" for i in range(60)])
    assert len(encoded(described(mostly_rare)[0], {"a": ["chat", "chien"]})) == 2
