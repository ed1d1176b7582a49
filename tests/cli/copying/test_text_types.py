"""A text column gets a type only if nothing is lost by it."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from syncline.copying.text_types import FIRST, Notation, has_decimal_commas, types_of


def type_of(*values, notation=(), exact=False, beside=()):
    columns = {"a": pa.chunked_array([values], pa.string()), "b": pa.chunked_array([beside], pa.string())}
    return types_of(columns, Notation(*notation), keeping_places=["a"] * exact)["a"]


@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("integer", ["1|-7|0|", "9223372036854775807"]),
        ("decimal", ["1.50|2.00", "1.5|2|0.25", "1.0|2.25", "1.200|3.500"]),
        ("boolean", ["true|false", "TRUE|", "False"]),
        ("date", ["2027-03-01|0001-01-01"]),
        ("timestamp", ["2027-03-01 08:00:00|2027-03-01 08:00:00.5", "2027-03-01T23:59:59"]),
        ("timestamptz", ["2027-03-01T08:00:00Z", "2027-03-01 08:00:00+00"]),
        ("text", ["", "007|8", "+7", "-0", "-0.0", " 7", "7\n", "1,000", "1e3", ".5", "5.", "٣", "NaN", "1|x"]),
        ("text", ["9223372036854775808", "1.10|1.1", "1.0|1", "0.1234567890123456", "19,90", "yes|no", "true|TRUE"]),
        ("text", ["2027-02-30", "0000-01-01", "01/03/2027", "2027-03-01|2027-03-01 08:00:00", "2027-03-01 24:00:00"]),
        ("text", ["2027-03-01 08:00", "2027-03-01T08:00:00+01:00", "2027-03-01 08:00:00.1234567"]),
    ],
)
def test_type_of_a_column(kind, columns):
    assert {column: type_of(*column.split("|")) for column in columns} == dict.fromkeys(columns, kind)


def test_the_last_value_counts_as_the_first_does():
    assert type_of(*["1"] * 2 * FIRST, "01") == "text"


def test_a_destination_that_keeps_places_takes_more_decimals():
    assert [type_of(*values, exact=True) for values in (("1.10", "1.1"), ("1" * 38,), ("1" * 39,))] == [
        "decimal",
        "decimal",
        "text",
    ]


def test_a_number_that_may_have_thousands_stays_text_beside_decimal_commas():
    assert [type_of(*values, beside=["0,5"]) for values in (("1.200", "3.500"), ("1.200", "0.500"))] == [
        "text",
        "decimal",
    ]
    assert [has_decimal_commas(pa.chunked_array([[text, "3"]])) for text in ("0,5", "1,000", "a,1")] == [
        True,
        False,
        False,
    ]


def test_a_given_notation_replaces_the_usual_one():
    german = ",", "%d.%m.%Y"
    values = ("1,50", "1.50", "01.03.2027", "1.3.2027", "30.02.2027", "2027-03-01")
    assert [type_of(value, notation=german) for value in values] == ["decimal", "text", "date", "text", "text", "text"]


_READERS = {"integer": int, "decimal": Decimal, "date": date.fromisoformat, "timestamp": datetime.fromisoformat}
_LIKE_VALUES = st.one_of(
    st.lists(st.from_regex(r"[-+ ]?[019]{0,3}(\.[01]{0,3})?", fullmatch=True), min_size=1, max_size=3),
    st.lists(st.from_regex(r"-?9{14,20}(\.[05])?", fullmatch=True), min_size=1, max_size=2),
    st.lists(
        st.from_regex(r"[02]0[02][04]-[01][23]-[23][09]( 2[34]:00:[56]0)?", fullmatch=True), min_size=1, max_size=2
    ),
)


@settings(max_examples=100)
@given(_LIKE_VALUES, st.booleans())
def test_every_value_of_a_typed_column_converts_and_back(values, exact):
    kind, filled = type_of(*values, exact=exact), [value for value in values if value]
    if kind != "text":
        converted = [_READERS[kind](value) for value in filled]
        assert [str(value) for value in converted] == filled
        if kind == "decimal" and not exact:
            assert [Decimal(repr(float(value))) for value in converted] == converted
            assert len(set(converted)) == len(set(filled))


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1), st.lists(st.dates(), min_size=1))
def test_what_a_program_has_written_gets_its_type(numbers, days):
    assert (type_of(*map(str, numbers)), type_of(*map(str, days))) == ("integer", "date")
