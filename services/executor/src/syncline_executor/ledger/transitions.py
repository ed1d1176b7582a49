"""The states of a ledger's entries, and every way from one to another. docs/architecture.md shows the table."""

from typing import Any, NamedTuple

from syncline_common.bus.outcomes import State
from syncline_common.codes import RecordCode
from syncline_executor.ledger.entry import VOUCHED, Entry, Status
from syncline_executor.ledger.update import Note


class Transition(NamedTuple):
    status: Status
    state: State
    """As its trace shows it."""
    changed: bool = False
    """The counterpart was altered."""
    reason: str | None = None


UNDONE = "It was put back as it was before the run "
"""How an undo's reason begins."""
_NO_COUNTERPART = "It has no counterpart in the destination."
TRANSITIONS = {
    "created": Transition("synced", "created", changed=True),
    "modified": Transition("synced", "modified", changed=True),
    "equal": Transition("synced", "neutral"),
    "linked": Transition("synced", "neutral"),
    "exists": Transition("synced", "neutral", reason="It is already in the destination, and the action only creates."),
    "absent": Transition("waiting", "neutral", reason=_NO_COUNTERPART),
    "never_sent": Transition("skipped", "neutral", reason=_NO_COUNTERPART),
    "spared": Transition("skipped", "neutral"),
    "removed": Transition("removed", "removed", changed=True),
    "disabled": Transition("removed", "removed", changed=True),
    "gone": Transition("removed", "removed"),
    "excluded": Transition("excluded", "neutral", reason="It is not selected."),
    "failed": Transition("failed", "failed"),
}
"""By what came of a record in a chunk, whatever its status was. The functions below are the ways without a write."""

NO_FAILURE: dict[str, Any] = {
    name: Entry._field_defaults[name] for name in Entry._fields[Entry._fields.index("error_code") :]
}


def left(entry: Entry, last_complete_token: int, token: int) -> tuple[Entry, Note | None]:
    """It is no longer in the source, and its counterpart stays."""
    after = entry._replace(present=False, open=False, owed=None, token=token)
    if entry.owed == "created" and entry.link is not None:
        after = after._replace(status="synced", state="created", reason=None, **NO_FAILURE)
        return after, Note(after, entry, "checked", changed=True)
    if entry.status in ("failed", "waiting"):
        after = after._replace(status="skipped", payload=None, held=None)
    elif entry.state in ("created", "modified") and entry.token < last_complete_token:
        after = after._replace(state="neutral")
    told = entry.state is not None and (entry.present or entry.status == "failed")
    return after, Note(after, entry) if told else None


def moved(entry: Entry, last_complete_token: int) -> Note:
    """Only its link is new."""
    checked_since = entry.state in ("created", "modified") and entry.token < last_complete_token
    return Note(entry._replace(state="neutral") if checked_since else entry, entry)


def restarted(entry: Entry) -> tuple[Entry, Note | None]:
    after = entry._replace(open=True, held=None, attempts=0 if entry.held else entry.attempts)
    return after, Note(after, entry) if entry.held and entry.status == "failed" else None


def counterpart_in_doubt(entry: Entry) -> bool:
    return entry.status == "failed" and entry.error_code == RecordCode.COUNTERPART_CHANGED


def disowned(entry: Entry) -> tuple[Entry, Note | None]:
    return restarted(entry._replace(link=None, witness=None) if counterpart_in_doubt(entry) else entry)


def vouched(entry: Entry) -> tuple[Entry, Note | None]:
    return restarted(
        entry._replace(witness=VOUCHED) if counterpart_in_doubt(entry) and entry.link is not None else entry
    )


def ignored(entry: Entry) -> tuple[Entry, Note | None]:
    after = entry._replace(held="ignored", open=entry.intent is not None and entry.open)
    return after, Note(after, entry)


def resolved(entry: Entry) -> tuple[Entry, Note | None]:
    """A person has dealt with it, so it rests until its content changes. A refused removal is not tried again."""
    after = entry._replace(
        status="skipped",
        state="neutral",
        reason="A person marked its failure as resolved.",
        link=entry.link if entry.present else None,
        open=entry.intent is not None and entry.open,
        **NO_FAILURE,
    )
    return after, Note(after, entry)


def unlinked(entry: Entry) -> tuple[Entry, Note | None]:
    return entry._replace(link=None, witness=None, groups=None, open=entry.present), None


def erased(entry: Entry) -> tuple[Entry, Note | None]:
    after = Entry(entry.key, "erased")
    return after, Note(after, after, "erased")
