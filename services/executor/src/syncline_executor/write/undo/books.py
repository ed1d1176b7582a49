"""Puts what an undo does on record: entries, traces, counts and lists."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from syncline_common.bus.outcomes import MAX_CONTENT_BYTES, State
from syncline_common.codes import RecordCode
from syncline_common.security.redaction import redact
from syncline_common.specs import expressions
from syncline_common.specs.masking import masked_fields
from syncline_common.stores.run_items import FailedRecord, FieldChange, Previewed
from syncline_common.stores.run_models import Run
from syncline_common.time.clock import to_millis
from syncline_connectors.kit.records.lists import items_in
from syncline_executor.columns import with_columns
from syncline_executor.engine import lent, table, texts
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import Entry, Status
from syncline_executor.ledger.kept import About
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.transitions import NO_FAILURE, UNDONE
from syncline_executor.ledger.update import Note, Update
from syncline_executor.ports.report import Report
from syncline_executor.values.masking import Masking
from syncline_executor.write.change import Failure

_WROTE = ("created", "modified", "removed")
_ACTIONS: dict[State, Literal["create", "modify", "remove"]] = {
    "created": "create",
    "modified": "modify",
    "removed": "remove",
}
BY_A_RUN = Failure(RecordCode.CHANGED_SINCE, "A later run has changed it, so it is left alone. Undo that run first.")
BY_SOMEONE = Failure(RecordCode.CHANGED_SINCE, "It has been changed since the run, so it is left alone.")
LOCKED = Failure(RecordCode.DESTINATION_UNAVAILABLE, "Another transaction holds a lock on it. Undo the run again.")
RENAMED = Failure(
    RecordCode.NOT_UNDOABLE,
    "A column has been renamed or dropped since the run. If it was renamed, give it its old name, and undo again.",
)


def cannot(why: str) -> Failure:
    return Failure(RecordCode.NOT_UNDOABLE, why)


def items_of(value: object) -> list[dict[str, Any]]:
    """Of a list as a connector shows it, which may be JSON."""
    with suppress(ValueError):
        return items_in(json.loads(value) if isinstance(value, str) else value)
    return []


class Undone(NamedTuple):
    """A record whose counterpart is as it was before the run."""

    was: Entry
    """Its entry then."""
    about: About
    state: State
    """What it takes to get there."""
    old: Mapping[str, Any] = {}
    new: Mapping[str, Any] = {}
    wrote: bool = True
    """False if it was found so."""


def in_doubt(entry: Entry, was: Entry, *, two_way: bool) -> Entry:
    """What the next run finds if the undo dies, whether or not its write has landed."""
    if two_way:  # half of its undo must not pass for a person's edit
        return entry._replace(link=was.link, witness=was.witness, groups=was.groups, fingerprint=None, digest=None)
    if was.link and not entry.link:  # its row may be back, and nothing but the link would tell whose it is
        return entry._replace(link=was.link, witness=was.witness, status="synced", present=True, open=True)
    return entry._replace(open=entry.open or entry.present)


def restored(entry: Entry, undone: Undone, *, two_way: bool) -> Entry:
    """The destination may have held anything before the run, so the entry is open: the next run compares."""
    was, way = undone.was, undone.about.way
    settled = entry._replace(digest=None, intent=None, intended=None, owed=None, match=None, recheck=None)
    settled = settled._replace(former_link=None, former_witness=None, found=None)
    if two_way or way == "file":
        kept = {name: getattr(was, name) for name in ("link", "witness", "groups", "fingerprint", "present")}
        if not (was.present or was.link):  # neither side has it, and a sync's fingerprint of nothing is 0
            kept["fingerprint"] = 0
        usual: Status = "synced" if was.link else "new" if was.present else "removed"
        status = was.status if was.status in ("synced", "removed", "excluded") else usual
        return settled._replace(**kept, status=status, open=False, **NO_FAILURE)
    link = None if undone.state == "removed" else was.link
    present = entry.present or was.present
    after = settled._replace(link=link, witness=was.witness if link else None, groups=None, present=present)
    if entry.status == "failed":  # a later content of it still waits
        return after
    is_there = link is not None or (way == "table" and undone.state != "removed")
    status = "new" if not is_there else "removed" if was.status == "removed" else "synced"
    return after._replace(status=status, fingerprint=was.fingerprint, open=present)


@dataclass
class Books:
    ledger: Ledger
    report: Report
    original: Run
    _left: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.context = context = self.ledger.context
        self.spec, self.dry_run = context.task.transfer, context.run.options.dry_run
        self.two_way = self.spec.destination.action == "sync"
        self._masking = Masking(context.vault, context.run.workspace, masked_fields(self.spec))
        self._reason, self._began = f"{UNDONE}{self.original.id}.", to_millis(context.run.started_at or context.now())
        self.entries: dict[str, Entry] = {}
        """Of the present batch, as they are now."""

    def open(self, keys: Collection[str]) -> None:
        """Begins a batch."""
        self.entries = {}
        if keys and self.ledger.head.segments:
            with lent(self.ledger.engine, "asked", texts(list(keys))):
                found = table(self.ledger.engine, f"FROM {self.ledger.of_keys('FROM asked')}")
            self.entries = {entry.key: entry for entry in entry_format.from_table(found)}

    def due(self, records: Mapping[str, Entry]) -> dict[str, Entry]:
        """Of these entries as they were, those whose records no later run has changed. They are marked in doubt."""
        self.leave({key: BY_A_RUN for key in records if self.is_overtaken(key)})
        due = {key: was for key, was in records.items() if key not in self._left}
        marks = [
            in_doubt(entry, was, two_way=self.two_way)
            for key, was in due.items()
            if (entry := self.entries.get(key)) and entry.reason != self._reason
        ]
        if marks:
            self.ledger.mark_in_doubt(entry_format.to_table(marks))
        return due

    def is_overtaken(self, key: str) -> bool:
        entry, ended_at = self.entries.get(key), self.original.ended_at
        if entry is None or ended_at is None or entry.state not in _WROTE or (entry.reason or "").startswith(UNDONE):
            return False
        return (entry.transferred_at or 0) > to_millis(ended_at)

    def is_left(self, key: str) -> bool:
        return key in self._left or self.is_overtaken(key)

    def is_met(self, key: str) -> bool:
        """This very attempt has undone a later write of it."""
        entry = self.entries.get(key)
        return entry is not None and (entry.reason, entry.token) == (self._reason, self.context.token)

    def leave(self, failures: Mapping[str, Failure]) -> None:
        """Lists each once. What an earlier undo has put back is no longer as the run left it, and needs no mention."""
        listed = []
        for key, failure in failures.items():
            entry = self.entries.get(key, Entry(key))
            if key in self._left or (failure.code == RecordCode.CHANGED_SINCE and entry.reason == self._reason):
                continue
            self._left.add(key)
            told = failure._replace(message=redact(failure.message, self.report.secrets))._asdict()
            link, chunk = self.ledger.shown_link(entry.link), self.report.chunks.completed + 1
            listed.append(FailedRecord(chunk=chunk, key=key, link=link, **told))
        self.report.counts.read += len(listed)
        self.report.fail(listed)

    def close(self, undone: Mapping[str, Undone], unlinked: Sequence[Entry] = ()) -> None:
        """Ends a batch. `unlinked` has the entries, as they were, of records that the run linked without a write."""
        now, token = to_millis(self.context.now()), self.context.token
        entries, notes, contents, listed = {}, [], [], []
        for was in unlinked:
            if (entry := self.entries.get(was.key)) and not self.is_left(was.key):
                entries[was.key] = entry._replace(link=was.link, witness=was.witness, open=entry.present, groups=None)
        for key, each in undone.items():
            entry = self.entries.get(key)
            if key in self._left or not self._count(key, each):
                continue
            if self.dry_run and each.wrote and not self.is_met(key):
                listed.append(self._previewed(key, each))
            if entry and not each.wrote and entry.reason == self._reason:
                entries[key] = entry._replace(token=token)
            elif entry:
                after = restored(entry, each, two_way=self.two_way)._replace(token=token)
                if after.status != "failed":
                    after = after._replace(state=each.state, reason=self._reason, transferred_at=now)
                    contents.append(self._written(each))
                    after = after._replace(content=after.content + (contents[-1] is not None))
                    notes.append(Note(after, entry, "checked", changed=each.wrote or self._is_owed(entry)))
                entries[key] = after
        update = Update.of(list(entries.values()), notes)
        if notes:
            numbers = [None if text is None else note.entry.content for note, text in zip(notes, contents, strict=True)]
            told = {"content": pa.array(numbers, pa.int64()), "written": pa.array(contents, pa.string())}
            update = update._replace(outcomes=with_columns(update.outcomes, **told))
        relinked = any(entry.link != self.entries[key].link for key, entry in entries.items())
        # After an attempt that has died, the mark has the link already.
        relinked |= any(it.state == "created" and entries[key].link for key, it in undone.items() if key in entries)
        self.ledger.commit(update, relinks=self.ledger.head.relinks + relinked, filled=None)
        self.report.preview(listed)
        self.report.end_chunk(failed=False)

    def _is_owed(self, entry: Entry) -> bool:
        """An attempt that has died may have put it back."""
        return bool(self.context.run.rescues) and entry.status != "failed" and entry.reason != self._reason

    def _count(self, key: str, undone: Undone) -> bool:
        """Each record once, also after a rescue. False if there is nothing to put on record."""
        entry, counts = self.entries.get(key, Entry(key)), self.report.counts
        state: State = undone.state
        if self.is_met(key):
            if not undone.wrote or entry.state is None or not getattr(counts, entry.state):
                return undone.wrote
            setattr(counts, entry.state, getattr(counts, entry.state) - 1)
            counts.read -= 1
        elif not undone.wrote and entry.reason == self._reason:
            state = entry.state if entry.state and (entry.transferred_at or 0) >= self._began else "neutral"
        elif not (undone.wrote or self._is_owed(entry)):
            state = "neutral"
            if entry.status == "failed":  # its write never took effect
                return False
        setattr(counts, state, getattr(counts, state) + 1)
        counts.read += 1
        return True

    def _shown(self, values: Mapping[str, Any], about: About) -> dict[str, Any]:
        def shown(name: str, value: Any) -> Any:
            if name in about.lists and value is not None and not Masking.is_hash(str(value)):
                # Others may have added fields to the items.
                value = [{n: item[n] for n in about.lists[name].fields if n in item} for item in items_of(value)]
            mapped = (self.spec.mapping or {}).get(name) if about.side == "destination" else None
            inputs = expressions.parse(mapped).columns if isinstance(mapped, str) else ()
            hides = name in about.masked or self._masking.covers([name, *inputs])
            is_plain = value is None or not hides or Masking.is_hash(str(value))
            return value if is_plain else self._masking.hashed(str(value))

        return {name: shown(name, values[name]) for name in about.fields if name in values}

    def _written(self, undone: Undone) -> str | None:
        shown = self._shown(undone.new, undone.about) if undone.about.side == "destination" else {}
        text = json.dumps(shown, ensure_ascii=False, separators=(",", ":"))
        return text if shown and len(text.encode()) <= MAX_CONTENT_BYTES else None

    def _previewed(self, key: str, undone: Undone) -> Previewed:
        old, new = (self._shown(values, undone.about) for values in (undone.old, undone.new))
        changes = [FieldChange(field=n, old=old.get(n), new=it) for n, it in new.items() if not old or old.get(n) != it]
        link = self.ledger.shown_link(self.entries.get(key, undone.was).link or undone.was.link)
        reason = f"In the {undone.about.side}." if self.two_way else None
        return Previewed(key=key, link=link, action=_ACTIONS[undone.state], changes=changes, reason=reason)
