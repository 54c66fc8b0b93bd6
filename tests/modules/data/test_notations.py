"""Numbers, dates, lists and objects as people write them."""

import datetime as dt
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgfit.modules.data.literals import json_text
from pgfit.modules.data.notations import parse_amount, parse_clock, parse_moment
from pgfit.modules.data.structures import parse_object, parse_structure

seeded = settings(derandomize=True, deadline=None, max_examples=100)
AMOUNTS = {
    ".": {
        " 12 ": (12, ""),
        "-.5": (-0.5, ""),
        "1.5e-3": (0.0015, ""),
        "$1,234.50": (1234.5, "$"),
        "-$5": (-5, "$"),
        "US$ -5": (-5, "us$"),
        "(1,200.00)": (-1200, ""),
        "1200-": (-1200, ""),
        "\u22127": (-7, ""),
        "CHF 1'234.50": (1234.5, "chf"),
        "Rs. 12,34,567": (1234567, "rs."),
        "12.5%": (12.5, "%"),
        "85 m2": (85, "m2"),
        "<5": (5, "<"),
        "10+": (10, "+"),
        "1,200.00 CR": (-1200, ""),
        '="12.5"': (12.5, ""),
        "'12": (12, ""),
        "ca. 30": (30, "~"),
        "\uff11\uff12\u0663": (123, ""),
        "1_000": (1000, ""),
        "5'11\"": (71, "in"),
        "$40,000 - $50,000": (45000, "$"),
        "10-20 kg": (15, "kg"),
        "7.5/10": (7.5, "/10"),
    },
    ",": {"1.234,50 €": (1234.5, "€"), "1\u202f234,5": (1234.5, ""), "R$ 3,20": (3.2, "r$"), "5,-": (5, "")},
}
DATE_FORMATS = {
    "DMY": ["%d/%m/%Y", "%d.%m.%y", "%-d-%-m-%Y", "%d %b %Y", "%d-%b-%y", "%A, %d %B %Y", "%d%b%Y", "%d%m%Y"],
    "MDY": ["%m/%d/%Y", "%-m/%-d/%y", "%b %-d, %Y", "%a %B %dth %Y", "%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y.%m.%d"],
    "YMD": ["%y/%m/%d"],
}


@pytest.mark.parametrize(("mark", "text"), [(mark, text) for mark, texts in AMOUNTS.items() for text in texts])
def test_an_amount_gives_its_number_and_its_unit(mark, text):
    assert parse_amount(text, mark) == AMOUNTS[mark][text]


@pytest.mark.parametrize("text", ["", "A12", "shop 7", "18-25", "1,23", "1.2.3", "0,123", "10.0.0.1", "1" * 100])
def test_other_texts_are_no_amounts(text):
    assert math.isnan(parse_amount(text, ".")[0])


@seeded
@given(
    st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]), st.sampled_from(["{}", "£{}", "{} kr"])
)
def test_an_amount_reads_back_in_any_notation(cents, marks, template):
    text = template.format(f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks)))

    assert parse_amount(text, marks[1])[0] == cents / 100


@seeded
@given(st.datetimes(dt.datetime(1950, 1, 1), dt.datetime(2049, 12, 31)))
def test_a_date_reads_back_in_any_format(moment):
    moment = moment.replace(microsecond=0, tzinfo=dt.UTC)
    seconds = moment.timestamp()
    times = {"": seconds - seconds % 86400, " %H:%M:%S": seconds, " %-I:%M:%S %p": seconds}
    for order, formats in DATE_FORMATS.items():
        for day in formats:
            for time, expected in (times | {" %H:%M:%S +0130": seconds - 5400}).items():
                assert parse_moment(moment.strftime(day + time), order) == expected, day + time


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("3. März 2024", "2024-03-03"),
        ("5 de agosto de 2021", "2021-08-05"),
        ("2024年3月5日", "2024-03-05"),
        ("05-MAR-24 12.00.00.000 AM", "2024-03-05"),
        ("3/5/2024 12 AM", "2024-03-05"),
        ("Mar-24", "2024-03-01"),
        ("2024-03", "2024-03-01"),
        ("Q2 2024", "2024-04-01"),
        ("Tue Mar 05 00:00:00 UTC 2024", "2024-03-05"),
    ],
)
def test_months_by_name_and_longer_periods(text, day):
    assert parse_moment(text, "MDY") == dt.datetime.fromisoformat(f"{day} 00:00Z").timestamp()


def test_times_of_day_and_lengths_of_time():
    assert [parse_clock(text) for text in ("12:05 am", "2:30 PM", "37:00:01.5")] == [300, 52200, 133201.5]
    assert {parse_clock(text) for text in ("1d 2h 30m", "P1DT2H30M", "1 day 02:30:00", "26.5 hours")} == {95400}
    assert parse_clock("2 pm") == 50400


@seeded
@given(st.text("0123456789-/.,: eEmarTZ=hdp+$({[]})\"'\\", max_size=24))
def test_no_text_makes_a_parser_fail(text):
    found = parse_amount(text, ",")[0], parse_moment(text, "DMY"), parse_clock(text)

    assert all(isinstance(value, float) for value in found)
    assert isinstance(parse_object(text), dict | list | None)


@seeded
@given(st.lists(st.none() | st.text("ab ,{}\"\\:'é", max_size=5), max_size=4))
def test_a_list_reads_back_in_any_notation(items):
    for text in (json_text(items), json.dumps(items), repr(items)):
        assert parse_structure(text) == items, text


def test_an_object_has_no_text_that_postgresql_could_not_store():
    assert parse_structure(r'{"a\u0000": "\ud800\\u0000\ud83d\ude00"}') == {"a": "\\u0000\U0001f600"}
