"""Dates, amounts, spellings and gaps, as a network's inputs."""

import datetime

import numpy as np
import pytest
from data.made_up import DATA_FREE, cycled, described, encoded, written

from esbounds import InputError, load_data
from esbounds.data.columns import encode
from esbounds.data.summary import summarise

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
    seen = sorted(int(cells[i]) for i in split.prior if i % 4)
    median = seen[(len(seen) - 1) // 2]
    assert encode(record.columns, data.x)[:2].tolist() == [[median, 1], [1, 0]]
    assert encoded(record, {"a": [None, 7]}).tolist() == [[median, 1], [7, 0]]
    assert f"15 missing, filled with {median} and marked" in summarise(data, record.columns, 2)[1]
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


def test_a_blank_line_among_new_rows_is_pointed_out(load, tmp_path, caplog):
    (path := tmp_path / "new.csv").write_text('a\n1\n""\nNA\n')
    assert len(encoded(described(load(["1", "2"]))[0], path)) == 2
    assert "blank lines (3) are skipped" in caplog.text
