"""Puts a chunk's results on record: entries, outcomes, the run's counts and its lists. Nothing secret gets in."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from syncline_common.bus import tuples
from syncline_common.codes import RecordCode
from syncline_common.security.redaction import redact
from syncline_common.stores.run_items import FailedRecord, Sample
from syncline_common.time.clock import to_millis
from syncline_executor.columns import Column, among, as_schema, with_columns
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.update import Update
from syncline_executor.mapping.faults import SHOWN_LENGTH
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.report import Report
from syncline_executor.source import payloads
from syncline_executor.source.spool import Spool
from syncline_executor.values.masking import Masking
from syncline_executor.write.change import Change, Result
from syncline_executor.write.chunk import HIDDEN, Chunk, Settled
from syncline_executor.write.conclusion import RESULTS, conclude, sent_groups
from syncline_executor.write.rejects import with_rows

SAMPLES = 10
LONGEST_MESSAGE = 2000
_ABOUT_A_VALUE = (RecordCode.REFUSED, RecordCode.AMBIGUOUS_MATCH, RecordCode.MATCH_CLASH)


@dataclass
class Recorder:
    ledger: Ledger
    mapper: Mapper
    spool: Spool
    masking: Masking
    report: Report
    keeps_payloads: bool = False

    def __post_init__(self) -> None:
        self.context = self.ledger.context
        self._samples_wanted = SAMPLES if self.mapper.spec.debug else 0
        self.ledger.kept.shows(list(self.mapper.mapped), self._is_masked)

    def conclude(self, changes: Sequence[Change], chunk: Chunk | None = None) -> tuple[Update, pa.Table]:
        """For the records that the chunk has settled in its columns, and then for the changes, in their order.

        Also gives their entries as they were.
        """
        now, failures, keyed, rows = to_millis(self.context.now()), [], [], []
        for change in changes:
            result = self._scrubbed(change)
            if result.failure:
                number = self.report.chunks.completed + self.report.chunks.failed + 1
                link = self.ledger.shown_link(change.link, change.hidden)
                at = {"chunk": number, "key": change.entry.key, "link": link, "origin": change.origin}
                failures.append(FailedRecord.model_validate(at | result.failure._asdict()))
            if change.verdict != "unkeyed":
                keyed.append(change)
                rows.append(self._row(change, result, chunk, now))
        if failures and chunk and self.context.keeps_rejects:
            failed = list(zip((each for each in changes if each.result and each.result.failure), failures, strict=True))
            failures = with_rows(failed, chunk, self.spool, self.ledger.engine)
        self.report.fail(failures)
        parts = list(chunk.settled) if chunk else []
        if keyed:
            before = entry_format.to_table([change.entry for change in keyed])
            hidden = pa.array([change.hidden for change in keyed], HIDDEN)
            parts.append(Settled(before, tuples.to_table(rows, RESULTS), hidden))
        if not parts:
            return Update(), Update().entries
        before, results = (pa.concat_tables(part[place] for part in parts) for place in (0, 1))
        entries, outcomes = conclude(before, results, now, self.context.token, self.mapper.spec.max_attempts)
        if self.masking:
            hidden = (texts for part in parts for texts in part.hidden.to_pylist())
            links = map(self.ledger.shown_link, outcomes["link"].to_pylist(), hidden)
            outcomes = with_columns(outcomes, link=pa.array(links, pa.string()))
        self.ledger.kept.concluded(before, entries, outcomes["changed"], chunk.values if chunk else None)
        self._count(outcomes)
        self._keep_samples(before["key"], results)
        return Update(entries, outcomes), before

    def _is_masked(self, name: str) -> bool:
        return self.masking.covers([name, *(self.mapper.mapped[name].inputs if name in self.mapper.mapped else ())])

    def _row(self, change: Change, result: Result, chunk: Chunk | None, now: int) -> tuple[object, ...]:
        """Of RESULTS."""
        unfinished, groups = result.effect in ("failed", "absent"), list(self.mapper.groups)
        return (
            *(result.reason, change.fingerprint, change.digest, change.link, change.witness, change.owed),
            change.intent,
            change.match if unfinished else None,
            sent_groups(change, groups, now) if groups and change.groups and not unfinished else None,
            self._payload(change, chunk) if chunk and (result.failure or _waits(change, result)) else None,
            *(result.failure or (None,) * 4),
            *(change.verdict, result.effect, change.read, change.written, change.origin),
        )

    def _count(self, outcomes: pa.Table) -> None:
        counts = self.report.counts
        for group in (
            outcomes.group_by(["state", "changed", "detail"], use_threads=False)
            .aggregate([([], "count_all")])
            .to_pylist()
        ):
            if group["state"] != "failed":
                state = group["state"] if group["changed"] else "neutral"
                setattr(counts, state, getattr(counts, state) + group["count_all"])
            counts.skipped += group["count_all"] * (group["detail"] == "skipped")

    def _scrubbed(self, change: Change) -> Result:
        result = change.result
        assert result is not None, "a delivery gives every change a result"
        failure = result.failure
        if failure is None:
            return result
        if failure.value is None and failure.field and change.written and failure.code in _ABOUT_A_VALUE:
            value = json.loads(change.written).get(failure.field)
            failure = failure._replace(value=None if value is None else str(value)[:SHOWN_LENGTH])
        message = self.masking.scrubbed(redact(failure.message, self.report.secrets), change.hidden or ())
        return result._replace(failure=failure._replace(message=message[:LONGEST_MESSAGE]))

    def _payload(self, change: Change, chunk: Chunk) -> bytes | None:
        if change.index < 0 or not self.keeps_payloads:
            return None
        row = chunk.rows.slice(change.index, 1)
        origin = self.spool.origins[row["__origin"][0].as_py()]
        params = dict(self.context.params) if self.context.task.transfer.retries_apart else None
        return self.masking.for_ledger(
            payloads.pack(row, self.spool.fields, self.mapper.values.as_read, origin, params)
        )

    def _keep_samples(self, keys: Column, results: pa.Table) -> None:
        if self._samples_wanted:
            sent = with_columns(results, key=keys).filter(among("verdict", "send")).select(["key", "read", "written"])
            kept = sent.drop_null()[: self._samples_wanted].to_pylist()
            self._samples_wanted -= len(kept)
            contents = [(row["key"], json.loads(row["read"]), json.loads(row["written"])) for row in kept]
            self.report.add("samples", [Sample(key=key, read=read, written=written) for key, read, written in contents])


def _waits(change: Change, result: Result) -> bool:
    return result.effect == "absent" and change.verdict == "send"


def unknown_outcomes(context: RunContext, entries: Sequence[Entry], result: Result) -> Update:
    """Fails records whose interrupted creation cannot be looked up. Their rows are not at hand."""
    if not entries:
        return Update()
    assert result.failure is not None
    before = entry_format.to_table(entries)
    verdicts = pa.array(["send" if entry.present else "missing" for entry in entries])
    same = {"effect": "failed", "error_code": result.failure.code, "error_message": result.failure.message}
    results = as_schema(RESULTS, {"verdict": verdicts, "fingerprint": before["intended"]}, same)
    after, outcomes = conclude(before, results, to_millis(context.now()), context.token)
    return Update(after, with_columns(outcomes, content=pa.nulls(len(entries), pa.int64())))
