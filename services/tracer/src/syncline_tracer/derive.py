"""A stored trace as the API shows it. An unchanged record costs no write, so part of it is worked out here."""

import json
from datetime import datetime
from typing import cast

from syncline_common.bus.outcomes import HISTORY_LENGTH
from syncline_common.stores.ledger_heads import CompleteRun
from syncline_common.stores.store import Stored
from syncline_common.time import clock
from syncline_tracer.fold import MILLIS, TOKEN, Entry, Error, Folded, Stamp, searched_since
from syncline_tracer.scopes import Scope
from syncline_tracer.stored import failure_status
from syncline_tracer.views import Content, Failure, Fields, RecordError, Trace


def trace_view(stored: Stored, scope: Scope) -> Trace:
    trace = cast(Folded, scope.shown(stored))
    latest = trace["latest"]
    rechecked = _rechecked_by(trace, scope.last_run)
    stands = rechecked is None or latest.get("detail") == "skipped"
    return Trace(
        id=stored["_id"].hex(),
        task=scope.task,
        mode=scope.summary.mode,
        source_channel=scope.source_channel,
        channel=scope.channel,
        record=scope.record,
        key=trace["key"],
        link=latest["link"],
        state="neutral" if rechecked else latest["state"],
        detail=latest.get("detail") if stands else None,
        reason=latest.get("reason") if stands else None,
        error=_error(latest.get("error")),
        present=latest["present"],
        executed_at=rechecked.at if rechecked else _executed_at(trace),
        changed_at=_time(trace["changed"]) if "changed" in trace else None,
        history=[_content(entry) for entry in trace.get("history", [])[:HISTORY_LENGTH]],
        searchable=_fields(searched_since(trace)),
    )


def failure_view(stored: Stored, scope: Scope) -> Failure:
    trace = cast(Folded, scope.shown(stored))
    latest, failed = trace["latest"], trace["failed"]
    payload = _failed_entry(trace)
    return Failure(
        trace=stored["_id"].hex(),
        task=scope.task,
        record=scope.record,
        key=trace["key"],
        origin=payload["origin"] if payload else None,
        link=latest["link"],
        status=failure_status(latest),
        **failed["error"],
        attempts=failed["attempts"],
        set_aside=latest.get("set_aside", False),
        at=_time(failed["stamp"]),
        run=failed["run"],
        payload=_content(payload) if payload else None,
    )


def _rechecked_by(trace: Folded, run: CompleteRun | None) -> CompleteRun | None:
    """A complete run that came later and said nothing of a present record found it unchanged."""
    latest = trace["latest"]
    follows = latest["present"] and latest["state"] not in ("failed", "removed")
    return run if run and follows and run.token > latest["stamp"][TOKEN] else None


def _executed_at(trace: Folded) -> datetime | None:
    checked, pinned = trace.get("checked", []), trace.get("pinned", [])
    counted = (checked, pinned) if pinned > checked else (checked,)
    return max((_time(stamp) for stamp in counted if stamp), default=None)


def _failed_entry(trace: Folded) -> Entry | None:
    """The newest content at the time of the failure. One that got through later bears the later stamp."""
    number = trace["failed_content"]["number"] if "failed_content" in trace else None
    failed_at = trace["failed"]["stamp"]
    history = trace.get("history", [])
    return next((entry for entry in history if entry["number"] == number or entry["stamp"] <= failed_at), None)


def _content(entry: Entry) -> Content:
    return Content(
        number=entry["number"],
        at=_time(entry["stamp"]),
        run=entry["run"],
        task_version=entry["task_version"],
        recipe=entry.get("recipe"),
        origin=entry["origin"],
        read=_fields(entry["read"]),
        written=_fields(entry["written"]),
        found=entry.get("found"),
        error=_error(entry.get("error")),
    )


def _fields(text: str | None) -> Fields | None:
    # JSON has no NaN or Infinity. As floats, pydantic would show them as null.
    return None if text is None else cast(Fields, json.loads(text, parse_constant=str))


def _error(error: Error | None) -> RecordError | None:
    return RecordError(**error) if error else None


def _time(stamp: Stamp) -> datetime:
    return clock.from_millis(stamp[MILLIS])
