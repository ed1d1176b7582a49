import random
from decimal import Decimal
from typing import get_args

import pytest

from syncline_connectors.fields import Field, Kind
from syncline_executor.values import ISO, Notation, to_field

CARRIERS = {
    **dict.fromkeys(["text", "decimal", "time", "json", "other"], "VARCHAR"),
    "integer": "BIGINT",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMP WITH TIME ZONE",
    "binary": "BLOB",
    "list": "VARCHAR[]",
}
SAMPLES = [
    *("NULL", "'x'", "true", "1", "1.5", "'nan'::DOUBLE", "DATE 'infinity'", "TIMESTAMPTZ '2026-01-01 10:00:00Z'"),
    *(r"'\xFF'::BLOB", "'[1]'::JSON", "[1, NULL]", "{a: 1}", "INTERVAL 1 DAY", "'a'::ENUM('a')"),
]


@pytest.mark.parametrize("kind", CARRIERS)
def test_every_type_becomes_the_carrier_or_a_fault_and_null_stays_null(db, kind):
    # Each pair takes long to plan, so neighbouring kinds, which share their code, share the samples.
    for sample in SAMPLES[list(CARRIERS).index(kind) % 3 :: 3]:
        db.execute(f"CREATE OR REPLACE TABLE staged AS SELECT {sample} AS x UNION ALL SELECT NULL")
        value, fault = to_field(db, "staged", "x", Field(name="x", kind=kind, element="text"), Notation(None, None))
        result = db.sql(f"SELECT {value}, {fault}, x IS NULL FROM staged")
        assert str(result.types[0]) == CARRIERS[kind], sample
        for converted, reason, is_null in result.fetchall():
            assert (converted is not None) + (reason is not None) == (not is_null), sample


@pytest.mark.parametrize("kind", get_args(Kind))
def test_no_text_makes_a_conversion_raise_or_vanish(typed, kind):
    rng = random.Random(kind)
    parts = [*"0123456789.,-+eE:/TZ []{}\"\\'\n\0€", "2026-", "12", "999", "null", "May", "10:00"]
    texts = ["".join(rng.choices(parts, k=rng.randrange(1, 9))) for _ in range(1500)]
    _, values = typed(texts, kind, element="integer")
    assert [text for text, value in zip(texts, values, strict=True) if value is None and text.strip()] == []


def test_empty_text_null_and_the_word_null_stay_apart(written):
    assert written(["", None, "NULL", "007"], "text") == ["", None, "NULL", "007"]


def test_length_counts_characters(written):
    assert written(["äöü", "abcd"], "text", max_length=3) == ["äöü", "which is longer than 3 characters"]
    assert written(["äö"], "binary", max_length=3) == ["which is longer than 3 bytes"]


def test_empty_text_is_empty_binary_data(written):
    assert written(["", None], "binary") == [b"", None]


def test_base64_is_not_taken_for_the_bytes_of_its_letters(written):
    doubt = "which may be base64 or plain text. Map from_base64(x) or encode(x)"
    assert written(["AP9h", "/w==", "", None], "binary") == [doubt, doubt, b"", None]
    assert written(["AP9h", "Big saw"], "binary") == [doubt, b"Big saw"]


def test_booleans_are_read_in_any_case(written):
    assert written(["true", " Yes", "Y", "t", "1", "WAHR"], "boolean") == [True] * 6
    assert written(["FALSE", "no", "n", "F", "0"], "boolean") == [False] * 5
    assert written("3", "boolean") == ["which is not true or false"]
    assert written("1.00", "boolean") == [True]


def test_json_is_not_encoded_twice(written):
    texts = ['{"w": 12345678901234567890.10}', "null", None, '"nan,]"']
    assert written(texts, "json") == texts
    assert all("not valid JSON" in fault for fault in written(["hello", "[1,]", "NaN"], "json"))


@pytest.mark.parametrize("kind", ["json", "text"])
def test_nested_values_go_as_json_with_every_digit(written, kind):
    value = """{price: 12345678901234567890.10, tags: ['a"', NULL], raw: '{"b":1}'::JSON}"""
    assert written(value, kind) == ['{"price":12345678901234567890.10,"tags":["a\\"",null],"raw":{"b":1}}']


def test_a_json_scalar_goes_to_a_typed_field(written):
    assert written("""unnest(['"5"', '6', 'null']::JSON[])""", "integer") == [5, 6, None]


def test_a_json_array_becomes_a_list_exactly(typed):
    assert typed(['["x,y", null, "NULL", "#1"]', "[]", None], "list", ISO, "text")[1] == [
        ["x,y", None, "NULL", "#1"],
        [],
        None,
    ]
    assert typed(["[12345678901234567890.12]"], "list", ISO, "decimal")[1] == [[Decimal("12345678901234567890.12")]]
    assert typed(['[{"a": 1.10}, "$"]'], "list", ISO, "json") == ("JSON[]", [['{"a":1.10}', '"$"']])


def test_a_lists_items_are_settled_together_and_fail_their_record(written):
    lists = "unnest([['1,5'], ['1,234', NULL], ['x']])"
    assert written(lists, "list", element="decimal") == [
        *(["1.5"], ["1.234", None]),
        "which has an item that is not a number",
    ]


def test_any_leaves_a_value_as_it_is(written):
    assert written("{a: [1.50]}", "any") == [{"a": [Decimal("1.50")]}]


def test_the_whole_column_decides_for_any_subset_of_it(db):
    db.execute("CREATE OR REPLACE TABLE staged AS SELECT unnest(['1,234', '0,5']) AS x")
    value, _ = to_field(db, "staged", "x", Field(name="x", kind="decimal"), Notation(None, None))
    assert db.sql(f"SELECT {value} FROM (SELECT '1,234' AS x)").fetchall() == [("1.234",)]
