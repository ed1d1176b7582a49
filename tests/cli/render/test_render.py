import io
import json
from datetime import UTC, datetime

import pytest
from rich.console import Console

from syncline.render import differences, runs, text, traces
from syncline_common.stores.run_items import FailedRecord, Previewed, Sample
from syncline_tracer import views

AT = datetime(2026, 12, 25, 3, tzinfo=UTC)
ODD = "[red]x[/nope]:smile:\x1b[2J\x9b\r\u202e"
ODD_SHOWN = r"[red]x[/nope]:smile:\x1b[2J\x9b\r\u202e"


def shown(view, width=80):
    console = Console(file=io.StringIO(), width=width)
    for part in view:
        console.print(part)
    return console.file.getvalue()


def as_json(model):
    return model.model_dump(mode="json")


def trace_of(word):
    error = views.RecordError(code="refused", message=word)
    content = views.Content(
        number=2, at=AT, run="k3x9q2ab", task_version=1, origin=word, read={}, written={}, error=error
    )
    return views.Trace(
        id="t",
        task="import",
        mode="production",
        source_channel="a",
        channel="b",
        record=word,
        key=word,
        link=word,
        state="failed",
        detail=None,
        reason=word,
        error=error,
        present=True,
        executed_at=AT,
        changed_at=None,
        history=[content],
    )


def record_of(word, cause):
    story = views.FieldStory(
        field="price",
        value=word,
        expression="net * 100",
        inputs={word: "21.00"},
        altered=True,
        changed=True,
        previous="21.00",
        cause=cause,
        since=AT,
        since_run="r2",
        since_exact=True,
    )
    hop = views.Hop(trace=trace_of(word), read={}, written={"price": word, word: word}, fields=[story])
    return as_json(views.Record(record=word, key=word, tasks=[hop]))


def way_of(word, displaced=False):
    names = dict.fromkeys(("task", "trace", "record", "key", "channel", "object", "source_channel", "origin"), word)
    step = views.Step(
        **names,
        at=AT,
        run="r2",
        story=record_of(word, "task")["tasks"][0]["fields"][0],
        inputs=[{"field": word, "value": word, "provenance": "source"}],
        displaced=displaced,
        overwritten={"task": "sale", "field": word, "value": 7, "at": AT} if displaced else None,
    )
    return [as_json(step)]


def views_of(word):
    changed = {"field": word, "old": word, "new": [word]}
    diff = views.Diff(trace="t", from_=1, to=2, read=[{**changed, "change": "changed"}], written=[])
    failure = {"task": "import", "key": word, "status": "pending", "set_aside": False, "attempts": 1}
    return {
        "trace": traces.one_trace(as_json(trace_of(word)), as_json(diff)),
        "traces": traces.trace_list([as_json(trace_of(word))]),
        "record": traces.record_view(record_of(word, "task")),
        "way": traces.way_view(way_of(word)),
        "failures": traces.failure_list([failure | {"code": "refused", "message": word}]),
        "failed": runs.failed_records([as_json(FailedRecord(chunk=1, key=word, code="refused", message=word))]),
        "preview": runs.preview([as_json(Previewed(key=word, action="modify", reason=word, changes=[changed]))]),
        "samples": runs.samples([as_json(Sample(key=word, read={word: word}, written=None))]),
    }


@pytest.mark.parametrize("name", views_of(""))
def test_a_records_text_is_neither_markup_nor_a_control_code(name):
    output = shown(views_of(ODD)[name], width=300)
    assert ODD_SHOWN in output
    assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", views_of(""))
def test_long_text_is_wrapped_and_never_cut(name):
    narrow, wide = (shown(views_of("Ω" * 150)[name], width) for width in (80, 2000))
    assert narrow.count("Ω") == wide.count("Ω") >= 150
    assert "…" not in narrow


@pytest.mark.parametrize(("code", "label"), [("conflict", "destination"), ("refused", "not written")])
def test_a_conflict_shows_what_the_destination_holds_and_another_failure_what_it_lacks(code, label):
    trace = as_json(trace_of("x"))
    trace["history"][0]["error"]["code"] = code
    diff = {"from": None, "to": 2, "read": [], "written": [{"field": "price", "change": "added", "new": 7}]}
    assert shown(traces.diff_view(trace, diff)).partition("#2")[2].partition("price")[0].strip() == label


@pytest.mark.parametrize(("action", "expected"), [("sync", "a ↔ b"), ("upsert", "a → b")])
def test_only_a_sync_has_an_arrow_in_both_directions(action, expected):
    assert text.flow({"source_channel": "a", "channel": "b", "spec": {"destination": {"action": action}}}) == expected


def test_json_output_holds_no_raw_control_code_and_loses_nothing(capsys):
    text.show_json({"key": ODD + "Größe"})
    output = capsys.readouterr().out
    assert output.replace("\n", "").isprintable()
    assert json.loads(output) == {"key": ODD + "Größe"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [(None, "NULL", 'NULL → "NULL"'), ("", None, '"" → NULL'), ("a", "a ", 'a → "a "'), (7, "7", '7 → "7"')],
)
def test_values_that_differ_look_different(old, new, expected):
    assert text.change(old, new).plain == expected


@pytest.mark.parametrize("displaced", [True, False])
def test_a_value_that_was_overwritten_is_not_said_to_begin_at_its_origin(displaced):
    output = shown(traces.way_view(way_of("list.csv:4", displaced)), width=200)
    assert ("sale overwrote it" in output, "it began here" in output) == (displaced, not displaced)


@pytest.mark.parametrize(("cause", "blamed"), [("task", True), ("source", False)])
def test_the_record_view_points_only_at_the_task_that_caused_a_change(cause, blamed):
    output = shown(traces.record_view(record_of("2100", cause)))
    assert "21.00 → 2100" in output
    assert ("changed by this task" in output) is blamed


@pytest.mark.parametrize(
    ("stamp", "expected"),
    [("2026-12-25T02:59:55Z", "5s ago"), ("2026-12-25T01:00:00Z", "2h ago"), ("2026-12-28T03:00:00Z", "in 3d")],
)
def test_a_time_is_told_from_now(stamp, expected):
    assert text.relative(stamp, AT) == expected


@pytest.mark.parametrize(
    ("matching", "excused", "ended_well", "last"),
    [(2, 1, True, "nothing differs"), (2, 0, False, "2 matching"), (0, 3, True, "nothing was compared")],
)
def test_only_a_verification_that_has_compared_to_its_end_says_that_nothing_differs(
    matching, excused, ended_well, last
):
    counts = {"matching": matching, "excused": excused}
    assert differences.counted(counts, has_ended_well=ended_well)[-1].plain == last
