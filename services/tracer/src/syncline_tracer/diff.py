"""Compares two contents of a trace, field by field."""

import json

from syncline_common.service.problems import Problem
from syncline_tracer.views import Content, Diff, FieldChange, Fields, Trace


def same(one: object, other: object) -> bool:
    """Compared as JSON, because to Python `true` equals `1`."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def diff(trace: Trace, from_: int | None, to: int | None) -> Diff:
    """`to` is the newest content unless given, and `from_` the one before `to`."""
    new = next(iter(trace.history), None) if to is None else _numbered(trace, to)
    earlier = (content for content in trace.history if new and content.number < new.number)
    old = next(earlier, None) if from_ is None else _numbered(trace, from_)
    # An undo reads nothing, which does not mean that the source has lost its fields.
    is_unread = new is not None and new.read is None
    return Diff(
        trace=trace.id,
        from_=old.number if old else None,
        to=new.number if new else None,
        read=[] if is_unread else _changes(old.read if old else None, new.read if new else None),
        written=_changes(old.written if old else None, new.written if new else None),
    )


def _numbered(trace: Trace, number: int) -> Content:
    for content in trace.history:
        if content.number == number:
            return content
    kept = ", ".join(str(content.number) for content in trace.history) or "none"
    raise Problem(404, f"This trace has no content {number}. Its history holds: {kept}.")


def _changes(old: Fields | None, new: Fields | None) -> list[FieldChange]:
    old, new = old or {}, new or {}
    return [
        FieldChange(
            field=field,
            change="added" if field not in old else "removed" if field not in new else "changed",
            old=old.get(field),
            new=new.get(field),
        )
        for field in new | old
        if field not in old or field not in new or not same(old[field], new[field])
    ]
