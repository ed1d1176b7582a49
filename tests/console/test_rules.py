"""The console's pure rules: forms, the wizard's task, times and drawings."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from ruamel.yaml import YAML
from starlette.datastructures import FormData

from syncline_common.codes import RecordCode
from syncline_connectors import registry
from syncline_console import channel_form, drawing, forms, wording, yaml_text
from syncline_console.pages.runs import bounds
from syncline_console.times import Clock, duration, zone_named
from syncline_console.wizard import job_steps, timing, work

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*/tasks/*.yaml"))
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()


def typed(value):
    return type(value), value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *(("42", 42), ("1.5", 1.5), ("true", True), ("null", None), ('"42"', "42")),
        *((text, text) for text in ("007", "1.10", "1e3", "NaN", "Infinity", "1e999", "-0", "[1]", "EUR")),
    ],
)
def test_a_typed_value_is_a_number_only_if_that_alters_nothing(text, value):
    assert typed(forms.scalar(text)) == typed(value)


@given(scalars)
@example(" padded ")
def test_a_value_is_read_as_it_was_shown(value):
    assert typed(forms.scalar(forms.scalar_text(value).strip())) == typed(value)


@given(st.lists(scalars, min_size=1, max_size=4))
@example(['"a', 'b"', "c,d"])
def test_editing_one_filter_keeps_the_values_of_another(values):
    kept = {"field": "size", "op": "in", "value": values}
    saved = {"source": {"filter": [kept]}}
    edited = work.unfold(saved)
    edited["filter"].append({"field": "sold", "op": "is null", "value": ""})
    first, second = work.fold(edited, saved)["source"]["filter"]
    assert list(map(typed, first["value"])) == list(map(typed, values))
    assert second == {"field": "sold", "op": "is null"}


def after_typing(control, saved, edit):
    document = {control.name: saved}
    control.store(document, FormData({control.name: edit(control.text(document))}))
    return document.get(control.name)


@given(st.lists(scalars, min_size=1, max_size=4), st.lists(st.text(min_size=1), min_size=1, max_size=4))
@example([1, "2", "Smith, John", "{{ one }}"], ["Name, first", "2026", '"', " padded"])
def test_adding_to_a_list_keeps_its_other_items(values, names):
    for kind, saved in (("values", values), ("names", names)):
        after = after_typing(forms.Input(("list",), "List", kind), saved, lambda text: f"{text}, more")
        assert list(map(typed, after)) == list(map(typed, [*saved, "more"]))


@pytest.mark.parametrize("saved", [None, "{{ old }}"])
def test_a_loops_items_can_be_those_that_a_parameter_lists(saved):
    assert after_typing(forms.Input(("list",), "List", "values"), saved, lambda _: "{{ lands }}") == "{{ lands }}"


def test_a_password_keeps_its_spaces_and_a_pasted_address_does_not():
    document = {}
    inputs = channel_form.inputs(registry.connector_for("files").settings.model_json_schema(), document)
    assert forms.edit(document, inputs, FormData({"url": " sftp://a.example ", "password": " open "})) == []
    assert document == {"url": "sftp://a.example", "password": " open "}


def test_a_name_that_two_rows_set_is_refused_wherever_it_is():
    job = work.unfold({"steps": [{"assign": {"a": 1}}]})
    transfer = work.unfold({"on_missing": {"disable": {"a": 1}}})
    for rows in (job["steps"][0]["assign"], transfer["missing"]["values"]):
        rows.append({"name": "a", "value": "2"})
    paths = [fault.path for each in (job, transfer) for fault in work.faults_in(each)]
    assert paths == [["steps", 0, "assign", "a"], ["on_missing", "disable", "a"]]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_examples_task_keeps_all_but_what_is_edited(path):
    saved = yaml_text.load(path.read_text())
    edited = work.unfold(saved)
    assert work.fold(edited, saved) == saved
    edited["params"].append({"name": "added", "value": "1"})
    assert work.fold(edited, saved) == saved | {"params": saved.get("params", {}) | {"added": 1}}


@given(st.dictionaries(st.text(), scalars, max_size=3))
@example({"no": "yes", "1:30": "0o17", "2026-01-01": "~"})
def test_exported_yaml_is_read_as_the_same_values(values):
    assert YAML(typ="safe", pure=True).load(yaml_text.dump({"params": values})) == {"params": values}


@pytest.mark.parametrize("text", ["007", "1.10", "0x1F", "1_000", "1e3", "2026-06-01T10:00:00Z", "2026-13-45"])
def test_typed_yaml_keeps_what_a_number_or_a_time_would_alter(text):
    assert yaml_text.load(f"params: {{{text}: {text}, size: 5, rate: 1.5}}") == {
        "params": {text: text, "size": 5, "rate": 1.5}
    }


@pytest.mark.parametrize(
    "schedule",
    [
        *("manual", "webhook", "nightly", {"every": "90s"}, {"hourly": 0}, {"hourly": 5}, {"cron": "0 8 * * 1-5"}),
        *({"daily": "06:30", "timezone": "Europe/Berlin"}, {"weekly": "mon,fri 18:00"}, {"monthly": "1,last 00:00"}),
        {"nightly": True, "timezone": "Asia/Tokyo"},
    ],
)
def test_a_schedule_is_saved_as_it_was_shown(schedule):
    assert timing.fold(timing.unfold(schedule)) == schedule


@pytest.mark.parametrize(
    ("schedule", "shown"),
    [
        ({"daily": "06:00"}, "Daily at 06:00 UTC"),
        ({"daily": "06:00", "timezone": "Asia/Tokyo"}, "Daily at 06:00"),
        ({"every": "10m"}, "Every 10m"),
    ],
)
def test_a_listed_time_of_day_names_its_zone_unless_it_is_the_readers(schedule, shown):
    assert wording.schedule({"schedule": schedule}, "UTC", "Asia/Tokyo") == shown


def test_every_channel_type_and_cause_of_failure_has_its_words():
    assert all(it.title and it.description for it in map(registry.connector_for, registry.channel_types()))
    assert set(RecordCode) <= set(wording.CAUSES)


def test_a_job_is_offered_no_task_that_leads_back_to_it():
    steps = {
        "job": [{"invoke": "below"}],
        "below": [],
        "beside": [{"invoke": "below"}],
        "above": [{"parallel": [[{"noop": True}, {"invoke": "job"}]]}],
        "top": [{"invoke": "above"}],
    }
    tasks = [{"id": name, "spec": {"steps": own}} for name, own in steps.items()]
    assert [task["id"] for task in job_steps.invocable("job", tasks)] == ["below", "beside"]


@pytest.mark.parametrize(
    ("millis", "shown"),
    [(999, "999 ms"), (59_949, "59.9 s"), (59_950, "1 min"), (61_000, "1 min 1 s"), (90_061_000, "1 d 1 h")],
)
def test_a_duration_has_at_most_two_units(millis, shown):
    assert duration(millis) == shown


def test_days_are_the_readers_also_when_the_clocks_change():
    clock = Clock(datetime(2027, 3, 28, 22, 30, tzinfo=UTC), zone_named("Europe%2FBerlin"))
    assert clock.short("2027-03-28T22:10:00Z") == "Today, 00:10"
    assert clock.short("2027-03-28T21:50:00Z") == "Yesterday, 23:50"
    assert clock.short("2026-12-31T12:00:00Z") == "31 Dec 2026, 13:00"
    day = {"since": "2027-03-28T00:00:00+01:00", "until": "2027-03-29T00:00:00+02:00"}
    assert bounds(clock, "days", "2027-03-28", "2027-03-28") == day


@pytest.mark.parametrize("name", ["", "Europe", "Mars/Olympus", "../UTC", "%00"])
def test_an_unknown_zone_is_utc(name):
    assert zone_named(name).key == "UTC"


@given(st.fixed_dictionaries(dict.fromkeys(drawing.SERIES, st.integers(0, 10**9))))
@example({"created": 99_997, "modified": 1, "removed": 1, "failed": 1})
def test_a_bar_shows_every_series_that_has_a_record_and_stays_in_the_chart(period):
    top, [stack] = drawing.bars([period])
    assert top >= sum(period.values())
    assert [slab.series for slab in stack] == [series for series in drawing.SERIES if period[series]]
    assert all(slab.height >= 1 and slab.top >= 0 for slab in stack)


@pytest.mark.parametrize(("on", "values"), [("kit_no", ["kit_no"]), (["order", "Kit no"], ['"order"', '"Kit no"'])])
def test_a_lookups_short_form_stays_until_its_rows_are_edited(on, values):
    saved = {"lookups": {"parts": {"channel": "erp", "object": "parts", "on": on}}}
    edited = work.unfold(saved)
    assert [row["value"] for row in edited["lookups"]] == values
    edited["lookups"][0]["matches"] = "optional"
    assert work.fold(edited, saved)["lookups"]["parts"] == saved["lookups"]["parts"] | {"optional": True}
    edited["lookups"][0]["value"] = "sku"
    assert list(work.fold(edited, saved)["lookups"]["parts"]["on"].values()) == ["sku", *values[1:]]


@pytest.mark.parametrize(("text", "says"), [("{" * 5000, "more than 50 levels"), (r'a: "\ud83d"', "not plain YAML")])
def test_yaml_that_cannot_be_stored_is_refused(text, says):
    with pytest.raises(ValueError, match=says):
        yaml_text.load(text)
