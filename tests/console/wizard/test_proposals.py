"""What the wizard fills in by itself."""

import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncline_common.service.faults import ID_PATTERN
from syncline_common.specs.transfer import Transfer
from syncline_connectors.fields import Description, Field
from syncline_connectors.protocol import Batch
from syncline_connectors.systems.linkedin_ads import REPORTS
from syncline_console.wizard import proposals, readiness
from syncline_executor.host.probes.answers import numbers_in_text


def table(*names, required=(), **more):
    fields = [Field(name=name, required=name in required) for name in names]
    return Description(name="t", fields=fields, **more).model_dump()


@pytest.mark.parametrize(
    ("destination", "mapped"),
    [
        (table("ID", "sku", primary_key=["ID"]), ["sku"]),
        (table("id", "sku", primary_key=["id"], required=["id"]), ["id", "sku"]),
        (table("id", "sku", primary_key=["sku", "id"], required=["sku"]), ["sku"]),
        (table(primary_key=["id"], open_ended=True), ["sku"]),
        (None, ["id", "sku"]),
    ],
)
def test_a_key_is_proposed_only_where_the_destination_does_not_generate_it(destination, mapped):
    assert [row["name"] for row in proposals.mapping(table("id", "sku"), destination)] == mapped


@pytest.mark.parametrize(
    ("key", "unique", "match"),
    [("id", [["id"], ["ean"], ["sku"]], ["sku"]), ("id", [["id"]], None), ("sku", [["id"], ["sku"]], None)],
)
def test_a_match_is_proposed_where_the_key_is_not_written_and_unique_fields_are(key, unique, match):
    destination = table("id", "sku", "ean", primary_key=["id"], unique=unique)
    assert proposals.match(table("id", "sku"), destination, [key]) == match


@given(st.text(min_size=1, max_size=500))
def test_every_name_gives_a_valid_id(name):
    assert re.fullmatch(ID_PATTERN, made := proposals.id_for(name))
    assert len(made) <= 100


def test_names_that_differ_only_in_another_script_give_different_ids():
    assert proposals.id_for("Größe prüfen") == "grosse-prufen"
    assert len({proposals.id_for(name) for name in ("Импорт 2", "Экспорт 2", "导入 2", "2")}) == 4


@pytest.mark.parametrize(
    ("values", "marks"),
    [
        (["1.234,50", "3", "", None], ","),
        (["1,5", "2,5", "n/a"], ","),
        (["1,234.50"], "."),
        (["007", "12"], ""),
        (["03.04.2026"], ""),
        (["Tea, green", "1,5"], ""),
    ],
)
def test_a_text_field_holds_numbers_if_most_values_are_and_one_has_the_mark(values, marks):
    batch = Batch(pa.table({"a": values}), [Field(name="a")], "a.csv")
    assert "".join(mark for mark in ".," if numbers_in_text(batch, mark)) == marks


def test_the_review_asks_for_a_start_date_only_where_a_report_lacks_one():
    def findings(report, **period):
        ends = {"source": {"channel": "a", "object": report.name}, "destination": {"channel": "b", "object": "t"}}
        task = Transfer(id="t", key=list(report.key), **ends, **period)
        return [each.fault.message for each in readiness.of_the_source(task, report.described.model_dump())]

    assert "Without a start date" in findings(REPORTS[0])[0]
    assert findings(REPORTS[0], start_date="yesterday") == findings(REPORTS[-1]) == []
