"""Folds one outcome into one trace. The order of outcomes, and repeats, make no difference.

Every part of a trace remembers the stamp of the outcome that set it, and gives way only to a later stamp.
An erasure drops the parts that are not later than it, so it too may arrive at any time.

These are plain dicts, as MongoDB stores them: a model for each record would cost more than its write.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, NotRequired, TypeAlias, TypedDict, cast

from syncline_common.bus.outcomes import HISTORY_LENGTH, Detail, FailureStatus, Outcome, State

Stamp: TypeAlias = list[int]
"""Token, sequence, and the time in milliseconds. No two batches share the first two, so the time orders nothing."""
TOKEN, SEQUENCE, MILLIS = range(3)


class Batch(NamedTuple):
    """What the outcomes of one event share."""

    stamp: Stamp
    run: str
    task_version: int
    recipe: str | None = None
    """Its digest."""


class Stamped(TypedDict):
    stamp: Stamp


class Error(TypedDict):
    code: str
    message: str
    field: str | None
    value: str | None


class Latest(Stamped):
    state: State
    present: bool
    link: str | None
    detail: NotRequired[Detail]
    reason: NotRequired[str]
    error: NotRequired[Error]
    failure: NotRequired[FailureStatus]
    set_aside: NotRequired[bool]


class Entry(Stamped):
    number: int
    run: str
    task_version: int
    recipe: NotRequired[str | None]
    origin: str | None
    read: str | None
    written: str | None
    found: NotRequired[str]
    error: NotRequired[Error]


class LastFailure(Stamped):
    run: str
    error: Error
    attempts: int


class FailedContent(Stamped):
    number: int


class SearchedValues(Stamped):
    read: str


class Folded(TypedDict, total=False):
    """Without `latest` this is a tombstone, and holds nothing but `erased`."""

    key: str
    erased: Stamp
    latest: Latest
    checked: Stamp
    pinned: Stamp
    changed: Stamp
    history: list[Entry]
    failed: LastFailure
    failed_content: FailedContent
    searched: SearchedValues


_STAMPS = ("checked", "pinned", "changed")
_STAMPED = ("latest", "failed", "failed_content", "searched")
COPIED = ("key", "link", "origin", "read", "written")
"""The fields of an outcome that `start` passes on without looking at them."""


def start(outcome: Outcome, batch: Batch) -> Folded:
    """The trace that this outcome makes alone."""
    stamp = batch.stamp
    if outcome.kind == "erased":
        return {"erased": stamp}
    latest: Latest = {"stamp": stamp, "state": outcome.state, "present": outcome.present, "link": outcome.link}
    trace: Folded = {"key": outcome.key, "latest": latest}
    if outcome.detail:
        latest["detail"] = outcome.detail
    if outcome.reason:
        latest["reason"] = outcome.reason
    if outcome.failure:
        latest["failure"], latest["set_aside"] = outcome.failure, outcome.set_aside
    if outcome.kind == "checked":
        trace["checked"] = stamp
    elif not outcome.present:
        trace["pinned"] = stamp
    if outcome.changed:
        trace["changed"] = stamp
    if outcome.content is not None:
        trace["history"] = [
            {
                "stamp": stamp,
                "number": outcome.content,
                "run": batch.run,
                "task_version": batch.task_version,
                "recipe": batch.recipe,
                "origin": outcome.origin,
                "read": outcome.read,
                "written": outcome.written,
            }
        ]
        if outcome.found:
            trace["history"][0]["found"] = outcome.found
    elif outcome.read is not None:
        trace["searched"] = {"stamp": stamp, "read": outcome.read}
    if outcome.error_code:
        error = latest["error"] = Error(
            code=outcome.error_code,
            message=outcome.error_message or "",
            field=outcome.error_field,
            value=outcome.error_value,
        )
        # What is only noted, such as that a person ignores it, repeats the failure, and is no attempt of its own.
        if outcome.kind == "checked":
            trace["failed"] = {"stamp": stamp, "run": batch.run, "error": error, "attempts": outcome.attempts}
        if outcome.content is not None:
            trace["history"][0]["error"] = error
            trace["failed_content"] = {"stamp": stamp, "number": outcome.content}
    return trace


def fold(trace: Folded, outcome: Outcome, batch: Batch) -> Folded:
    """Leaves `trace` as it is. Its parts come back as the same objects where they stand."""
    sides = cast(tuple[dict[str, Any], ...], (trace, start(outcome, batch)))
    merged: dict[str, Any] = {}
    erased = max(side.get("erased", []) for side in sides)
    if erased:
        merged["erased"] = erased
    for side in sides:
        for part in _STAMPS:
            if part in side and side[part] > merged.get(part, erased):
                merged[part] = side[part]
        for part in _STAMPED:
            if part in side and side[part]["stamp"] > (merged[part]["stamp"] if part in merged else erased):
                merged[part] = side[part]
    if history := _kept([entry for side in sides for entry in side.get("history", ()) if entry["stamp"] > erased]):
        merged["history"] = history
    if "latest" in merged:
        merged["key"] = outcome.key
    return cast(Folded, merged)


def searched_since(trace: Folded) -> str | None:
    """The searchable fields that the task does not send, if they were read after the newest content."""
    searched = trace.get("searched")
    if searched is None:
        return None
    newest = last_read(trace.get("history", []))
    return None if newest and newest["stamp"] > searched["stamp"] else searched["read"]


def last_read(history: Sequence[Entry]) -> Entry | None:
    """An undo's content has only what it wrote."""
    return next((entry for entry in history if entry["read"] is not None), None)


def _kept(entries: list[Entry]) -> list[Entry]:
    """Highest number first. An entry goes once five others are both higher and later.

    Higher alone would not do: numbers start again after an erasure, and if that is still on its way, the old
    entries would push out the new ones and then be erased themselves. Readers show the first five.
    """
    kept: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: (entry["number"], entry["stamp"]), reverse=True):
        if kept and kept[-1]["number"] == entry["number"]:
            continue
        if len(kept) < HISTORY_LENGTH or sum(other["stamp"] > entry["stamp"] for other in kept) < HISTORY_LENGTH:
            kept.append(entry)
    return kept
