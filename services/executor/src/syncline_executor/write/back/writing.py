"""A run's write-back. It goes by the ledger's marks, so it also makes up for what an earlier run left undone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from syncline_common.codes import RecordCode
from syncline_common.security.redaction import redact
from syncline_common.specs import write_back
from syncline_common.specs.destination import Destination
from syncline_common.stores.run_items import FailedRecord
from syncline_connectors.errors import ConnectionFailed, InvalidTask, QuotaExhausted, TransientError
from syncline_connectors.fields import Field
from syncline_connectors.protocol import Answer, OverQuota, Refusal, Writable
from syncline_connectors.proving import Proving
from syncline_executor.engine import scalar
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.update import Update
from syncline_executor.ledger.write_backs import OWED
from syncline_executor.mapping.mapper import field_of
from syncline_executor.names import find_name
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.write.back.updating import Done, Updater
from syncline_executor.write.back.values import COLUMNS, OUTCOMES, written_values
from syncline_executor.write.one_way import OneWay, Planned
from syncline_executor.write.recorder import LONGEST_MESSAGE
from syncline_executor.write.strategy import PhaseCounts

_AGAIN = ("changed", "unconfirmed", "unsent")
_EDITED = Refusal("The record was edited each time.")
_WITHHELD = "The reason is not shown, because it may quote a masked or excluded field."


class WriteBack:
    """Raises InvalidTask, before anything is written, if the source cannot take it."""

    def __init__(self, strategy: OneWay, planned: Planned) -> None:
        self._run, self._planned, (staged, mapper, *_) = strategy.run, planned, planned
        run, spec, name = self._run, strategy.spec, strategy.spec.source.object or ""
        if not isinstance(run.source, Writable):
            raise InvalidTask(f"{spec.source.channel} cannot be updated. Remove write_back.")
        target = Destination(channel=spec.source.channel, object=name, action="update", match=spec.key)
        self._writer = run.held.enter_context(run.source.writer(target, spec.key))
        described = self._writer.description
        if not described.updates_in_part:
            raise InvalidTask(
                f"write_back sets only some fields, but the update of {name} needs the whole record. "
                'In the channel, use "patch" with {{ record }} as its body, or "put" with read_first: true.'
            )
        self._fields = {own: field_of(described, own, "write_back", spec.write_back) for own in spec.write_back}
        for field in self._fields.values():
            if not field.writable or field.name in described.primary_key:
                raise InvalidTask(f'write_back sets "{field.name}", which is the id of {name}, or computed. Remove it.')
        if described.open_ended and isinstance(self._writer, Proving):
            self._writer.fetch([], [field.name for field in self._fields.values()])  # it checks the names
        key = [self._as_read(field_of(described, part, "key")) for part in spec.key]
        names = {field.name for field in key}
        if spec.source.filter and not any(
            names.issuperset(own) for own in [*described.unique, described.primary_key] if own
        ):
            raise InvalidTask(
                f"write_back could reach a record outside source.filter, because the key is not unique in {name}. "
                'Use a unique key, or select with "where".'
            )
        self._hides = bool(strategy.masking or spec.exclude_fields)
        self._size = min(spec.chunk_size, described.chunk_limit or spec.chunk_size)
        self._updater = Updater(run.ledger, self._writer, key, self._fields, staged, mapper, strategy.remapper_for)
        run.ledger.engine.execute(
            f"CREATE OR REPLACE TABLE {OUTCOMES} AS SELECT {COLUMNS} FROM ({run.ledger.folder.current([])})"
        )
        written_values(mapper, self._fields)

    def _as_read(self, field: Field) -> Field:
        """A field that takes any kind has the one that was read, if that is sure."""
        read = self._planned.mapper.values.fields
        kind = read[name].kind if (name := find_name(field.name, read)) else "any"
        return field.model_copy(update={"kind": kind}) if field.kind == "any" and kind != "text" else field

    @contextmanager
    def even_if_cut_short(self, counts: PhaseCounts) -> Iterator[None]:
        """Under a daily quota, it may be days before a run gets to its end."""
        try:
            yield
        except (RunFailed, QuotaExhausted):
            if not self._run.ledger.has_marks:
                self.write(counts)
            raise

    def mark_emptied(self) -> None:
        """The rows that were read, and lack what was written to them: the table was reloaded, say.

        An API may just not list the field. An error is written again with the record's next attempt.
        """
        run, (staged, mapper, changes, _) = self._run, self._planned
        ledger, query, read = run.ledger, mapper.values.query, [field.name for field in staged.spool.fields]
        if not (run.context.store.lasts and isinstance(self._writer, Proving)):
            return
        fields = {n: f for n, f in self._fields.items() if write_back.names_in(run.spec.write_back[n]) != {"error"}}
        empty = {f.name: f"__f{read.index(f.name)} IS NULL" if f.name in read else "true" for f in fields.values()}
        any_empty = f"__row < {staged.read} AND ({' OR '.join(empty.values()) or 'false'})"
        if not scalar(ledger.engine, f"SELECT EXISTS (FROM {query.whole} WHERE {any_empty})"):
            return
        entries = ledger.sql if staged.in_full else ledger.of_keys(f"SELECT key FROM {changes.records}")
        resting = f"FROM {entries} WHERE write_back IS NULL AND status IN ('synced', 'failed')"
        if not scalar(ledger.engine, f"CREATE OR REPLACE TABLE {OUTCOMES} AS SELECT {COLUMNS} {resting}"):
            return
        written = written_values(mapper, fields)
        lacks = " OR ".join(f"{empty[n]} AND CAST({value.column} AS VARCHAR) <> ''" for n, value in written.items())
        wanted = f"__verdict <> 'excluded' AND {any_empty} AND ({lacks})"
        keys = f"SELECT __key FROM {query.giving('__key', wanted)} WHERE {wanted}"
        ledger.store(f"SELECT * REPLACE ('due' AS write_back) {resting} AND key IN ({keys})")

    def write(self, counts: PhaseCounts) -> None:
        """This maps other rows in the staged ones' place, so it is the last use of the run's mapper."""
        run, effects = self._run, Counter[str]()
        if not run.context.store.lasts:
            return
        for entries in run.ledger.unsettled(OWED if run.thorough else f"{OWED} AND write_back = 'due'", self._size):
            run.context.checkpoint()
            done = self._patiently(entries)
            answers = {key: each.answer for key, each in done.items() if each.answer}
            after = Update.of([_after(entry, done[entry.key]) for entry in entries])
            run.ledger.commit(after, stamped=sorted(self._updater.stamped))
            run.report.fail([self._failure(key, it) for key, it in answers.items() if _has_failed(it)])
            effects.update(answer.effect for answer in answers.values())
            effects["lost"] += sum(
                it.present and it.key in answers and answers[it.key].effect == "absent" for it in entries
            )
            counts["written_back"] = effects["modified"]
            if over := next((it.refusal for it in answers.values() if isinstance(it.refusal, OverQuota)), None):
                raise QuotaExhausted(over.message)
        if effects["lost"]:
            run.report.warn(f"Records that write_back no longer found in the source: {effects['lost']:,}.")

    def _patiently(self, entries: Sequence[Entry]) -> dict[str, Done]:
        context, done = self._run.context, dict[str, Done]()
        for attempt in range(self._run.spec.retries + 1):
            if attempt:
                asked = [each.answer.retry_after or 0 for each in done.values() if each.answer]
                context.wait(context.settings.delay_before(attempt + 1, max(asked, default=0) or None))
            try:
                done |= self._updater.update(entries)
            except (TransientError, ConnectionFailed):
                if attempt == self._run.spec.retries:
                    raise
                continue
            answers = {entry.key: done[entry.key].answer for entry in entries}
            entries = [entry for entry in entries if (answer := answers[entry.key]) and answer.effect in _AGAIN]
            if not entries or any(it and isinstance(it.refusal, OverQuota) for it in answers.values()):
                break
        return done

    def _failure(self, key: str, answer: Answer) -> FailedRecord:
        refusal, code = answer.refusal or _EDITED, RecordCode.WRITE_BACK_FAILED
        why = _WITHHELD if self._hides and answer.refusal else redact(refusal.message, self._run.report.secrets)
        message = f"Its outcome is not yet in the source, and the next run tries again. {why}"[:LONGEST_MESSAGE]
        return FailedRecord(chunk=0, key=key, origin=None, code=code, message=message, field=refusal.field)


def _has_failed(answer: Answer) -> bool:
    return answer.effect not in ("modified", "equal", "absent")


def _after(entry: Entry, done: Done) -> Entry:
    if done.answer is None or _has_failed(done.answer):
        return entry._replace(write_back="refused" if done.answer else "held")
    if done.fingerprint in (None, entry.fingerprint):
        return entry._replace(write_back=None)
    return entry._replace(write_back=None, fingerprint=done.fingerprint, digest=None)
