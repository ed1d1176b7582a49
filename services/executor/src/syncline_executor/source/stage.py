"""Reads the source into the spool. Nothing is written anywhere else, so a source that breaks harms nothing."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_common.ids import new_uid
from syncline_common.names import caseless, folded
from syncline_common.specs import expressions
from syncline_common.specs.destination import UNLINKED
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.run_items import FailedRecord
from syncline_connectors.capabilities import DELETED, MESSAGE, SENT_AT, Queue
from syncline_connectors.fields import Description, Field
from syncline_connectors.protocol import BadRow, Batch, Keys, Readable, Reading, ReadRequest
from syncline_executor.engine import make_room_for
from syncline_executor.ledger.due import Due
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping import usage
from syncline_executor.mapping.query import STAGED
from syncline_executor.mapping.usage import Uses
from syncline_executor.names import find_name
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.report import Report
from syncline_executor.source import cursor, payloads
from syncline_executor.source.consuming import WorkList
from syncline_executor.source.file_ends import CUT_SHORT, FileEnds
from syncline_executor.source.inbox import Inbox
from syncline_executor.source.incremental import CursorRead
from syncline_executor.source.slices import Slice, slice_of
from syncline_executor.source.spool import Spool
from syncline_executor.values.masking import Masking

SKIPPED_NAMED = 5
_APART = ("checks.", "children.", "lookups.", "write_back.")


@dataclass(frozen=True)
class Staged:
    spool: Spool
    read: int
    """The spool's rows from this number on were not read: they are failed records' payloads."""
    complete: bool
    """Whether a record that is not here has left the source."""
    in_full: bool
    present_time: str | None
    lacking: dict[str, str]
    """Fields that only some of the files have, each with a file that lacks it."""
    work_list: WorkList
    idle: bool
    """Nothing waits in the source, so not even its fields are known; or `replace` must wait for the rest of it."""
    request: ReadRequest
    paged: bool
    pushed: bool
    keeps_payloads: bool
    bookmark: str | None
    cursor: CursorRead | None
    skipped: int
    """Rows that are no records, such as totals."""
    items: dict[str, str]
    """The item of each origin. Empty unless all are tables with the same fields, and none gave cause for a warning."""
    flawed: set[str]
    """The items with bad or skipped rows."""
    slice: Slice | None = None
    """If it is one, and the ledger is to follow its records."""
    asked: Keys | None = None
    """Of a read by key, in which every row could be read."""
    open_ended: bool = False


def wanted_fields(spec: Transfer) -> list[str]:
    texts = [text for place, text in spec.expression_texts.items() if not place.startswith(_APART)]
    texts += [child.items for child in spec.children.values()]
    used = [*usage.columns_of(texts, spec.scope), *usage.matched_on(spec)]
    position = [spec.source.cursor.field] if spec.source.cursor else []
    more = [*spec.source.types, *position, *filter(None, [spec.source.version])]
    more += [name for name in spec.trace_fields if not spec.scope.split(name)]
    return list(dict.fromkeys([*spec.key, *used, *more, *spec.searchable_in_source]))


def stage(
    context: RunContext,
    spec: Transfer,
    source: Readable,
    destination: Description,
    ledger: Ledger,
    ends: FileEnds,
    due: Due,
    masking: Masking,
    report: Report,
    left_out: Collection[str] = (),
    *,
    again: bool = False,
    keys: Keys | None = None,
) -> Staged:
    """`again`: the bad and skipped rows are in the report already."""
    limit, needs = context.run.options.limit, usage.needed(spec, destination)
    spool, wanted = Spool(context.workdir / new_uid()), wanted_fields(spec)
    unreadable = skipped = 0
    held: dict[str, set[str]] = {}
    items, flawed = dict[str, str](), set[str]()
    work_list, consumed = WorkList(context, spec.source, source), spec.source.consume is not None
    indexed = [name for text in spec.expression_texts.values() for name in expressions.parse(text).indexed]
    uses = usage.read(spec, destination)
    request = ReadRequest(
        spec.source, context.workdir, wanted, params=context.params, indexed=indexed, uses=uses, left_out=left_out
    )
    request, by_cursor = replace(request, keys=keys), None
    if spec.source.cursor:
        by_cursor = CursorRead.before(context, spec.source.cursor, source, request, ledger.head)
    if by_cursor and by_cursor.horizon.open is None:
        report.warn("The source did not tell which transactions are open, so the cursor stays where it is.")
    if spec.source.incremental and not _starts_afresh(context, ledger, due, masking, needs):
        request = (
            replace(request, since=by_cursor.since) if by_cursor else replace(request, bookmark=ledger.head.cursor)
        )
    if queued := isinstance(source, Queue):
        # A limited read from the start would leave records as their first messages have them.
        place = None if context.run.options.full and limit is None else ledger.head.cursor
        hides = bool(masking) or bool(set(spec.exclude_fields) - {DELETED, MESSAGE, SENT_AT})
        key = [name for name in spec.key if name != MESSAGE]
        request = replace(request, bookmark=place, key=key, may_quote=not hides)
    position = request.since if by_cursor else request.bookmark
    nothing = Reading(iter([Batch(pa.table({}), [], "the ledger")]), open_ended=True, complete=False)
    with (
        work_list.rejecting_unreadable(),
        nullcontext(nothing) if context.leftovers else source.read(request) as reading,
    ):
        for whole in reading.batches:
            context.checkpoint()
            batch = whole if limit is None else _first(whole, limit - spool.size)
            work_list.note(batch, spool.size)
            ends.note(batch, spool.size)
            spool.add(batch)
            held.setdefault(batch.origin, set()).update(caseless(field.name) for field in batch.fields)
            unreadable += len(batch.bad_rows)
            skipped += len(batch.skipped)
            if isinstance(batch.items, str):
                items[batch.origin] = batch.items
                flawed.update([batch.items] if batch.bad_rows or batch.skipped else [])
            fail_bad_rows(() if again else batch.bad_rows, report)
            report.warn(*(f"{origin} is skipped. {why}" for origin, why in batch.skipped[:SKIPPED_NAMED]))
            report.counts.read = spool.size + unreadable + skipped
            report.save_now_and_then()
            if spool.size == limit:
                break
        bookmark = cursor.storable(reading.bookmark()) if spec.source.bookmark and limit is None else None
        bookmark = reading.bookmark() if queued and limit is None else bookmark
    report.warn(*reading.warnings, *ends.warnings)
    if not again:
        report.counts.neutral += skipped
        report.counts.skipped += skipped
    if not left_out:
        ends.remember()
    origins = [] if reading.open_ended else held.items()
    lacking = {
        field.name: origin for origin, names in origins for field in spool.fields if caseless(field.name) not in names
    }
    written, pushed = context.task.transfer, queued or isinstance(source, Inbox)
    sliced = bool(written.reads_a_part or reading.by_params or reading.days)
    partial, keeps_payloads = position is not None or consumed or pushed or sliced, pushed or written.keeps_payloads
    # A report's period moves on, past its failed records. A payload holds no parameters for the mapping, though.
    keeps_payloads |= bool(reading.days) and not written.templates and spec.destination.action != "replace"
    read, in_full = spool.size, limit is None and reading.complete and not (partial or reading.by_key)
    first_slice = (report.loop is None or not report.loop.done) and due != Due.nothing()
    if context.leftovers:
        _add_payloads(spool, payloads.unpack(context.leftovers), needs, report)
    elif partial and limit is None and keeps_payloads and first_slice and (pushed or not written.retries_apart):
        _add_payloads(spool, _payloads(ledger, masking), needs, report)
    add_unread(spool, reading.unread)
    if reading.by_key and ledger.head.captured:
        # A field that these records have lost is to be emptied, as in a read of all.
        add_unread(spool, ledger.head.captured.fields)
    if pushed and spool.size and spec.mapping is None:
        add_unread(spool, _lost_fields(ledger.head.message_fields, spool, destination))
    if reading.open_ended and not (in_full and read):
        unseen = _unseen_masks(spec, spool, report) if pushed else []
        for name in [*wanted, *unseen, *([] if spec.mapping else spec.match_fields)]:
            if find_name(name, [field.name for field in spool.fields], wanted) is None:
                add_unread(spool, [name])
    if reading.open_ended:
        add_unread(spool, _unseen_exclusions(spec, spool, report))
    spool.flush()
    make_room_for(ledger.engine, len(spool.fields), context.settings.engine_memory)
    ledger.engine.register(STAGED, spool)
    idle = not spool.size and (consumed or not reading.complete)
    idle |= not reading.complete and spec.destination.action == "replace"
    complete = in_full and not unreadable and not ends.warnings
    part, turn = None, None if context.leftovers or pushed or spec.destination.action in UNLINKED else context.turn
    if reading.by_params and not written.reads_a_part and spec.on_missing != "keep":
        # The task does not show that it reads a part, and such a list is often of what has changed lately.
        report.warn(
            "A parameter shapes this read, so no record counts as missing, and on_missing does nothing. "
            "To remove what has left the list for one value, give the task loop_by."
        )
        turn = None
    # A report's days are always followed, so that on_missing can be set later.
    if turn and sliced and (spec.on_missing != "keep" or reading.days):
        sound = limit is None and reading.complete and not unreadable and not ends.warnings
        part = slice_of(written, turn.file, context.params, reading, spool.fields, whole=sound)
        part, turn.whole = part._replace(unread=range(read, spool.size)), False
    return Staged(
        spool,
        read,
        complete,
        in_full,
        reading.present_time,
        lacking,
        work_list,
        idle,
        request,
        reading.paged,
        pushed,
        keeps_payloads,
        bookmark,
        by_cursor,
        skipped,
        {} if reading.warnings or ends.warnings or reading.open_ended or lacking else items,
        flawed,
        part,
        asked=keys if reading.by_key and limit is None and not unreadable else None,
        open_ended=reading.open_ended,
    )


def fail_cut_rows(staged: Staged, cut: Sequence[tuple[int, int, int]], report: Report) -> None:
    """Each is given by its row, origin and line."""
    bad_rows = [BadRow(staged.spool.origin_of(origin, line), CUT_SHORT) for _, origin, line in cut]
    fail_bad_rows(bad_rows, report)
    for (row, _, _), bad_row in zip(cut, bad_rows, strict=True):
        staged.spool.left_out.append(row)
        staged.work_list.note_failure(row, bad_row)


def fail_bad_rows(bad_rows: Sequence[BadRow], report: Report) -> None:
    code = RecordCode.MALFORMED_ROW
    report.fail([FailedRecord(chunk=0, key=None, origin=at, code=code, message=why) for at, why in bad_rows])


def add_unread(spool: Spool, names: Iterable[str]) -> None:
    """Empty fields by these names, so that the task can name them, and a message can offer them."""
    held = [field.name for field in spool.fields]
    fields = [Field(name=name, kind="any", inferred=True) for name in names if name not in held]
    if fields:
        rows = pa.table({field.name: pa.nulls(0) for field in [*spool.fields, *fields]})
        spool.add(Batch(rows, [*spool.fields, *fields], spool.origins[0]))


def _lost_fields(earlier: Iterable[str], spool: Spool, destination: Description) -> list[str]:
    """A field that a message lacks is emptied, whether or not another message of its batch happens to have it."""
    held, known = {caseless(field.name) for field in spool.fields}, {folded(field.name) for field in destination.fields}
    return [
        name for name in earlier if caseless(name) not in held and (destination.open_ended or folded(name) in known)
    ]


def _add_payloads(spool: Spool, stored: Iterable[tuple[Batch, list[str]]], needs: Uses, report: Report) -> None:
    """One that was stored without a field which the task has come to need would write NULL for it."""
    for batch, left_out in stored:
        if lacked := [name for name in left_out if needs(name)]:
            report.warn(
                f"Some failed records were stored without {', '.join(lacked)}, which the task did not use then. "
                "They are tried again when the source gives them again."
            )
        else:
            spool.add(batch)


def _payloads(ledger: Ledger, masking: Masking) -> Iterator[tuple[Batch, list[str]]]:
    for entries in ledger.unsettled("payload IS NOT NULL AND present"):
        yield from payloads.unpack(masking.from_ledger(entry.payload) for entry in entries if entry.payload)


def _unseen_masks(spec: Transfer, spool: Spool, report: Report) -> list[str]:
    """Elsewhere such a name fails the run. But a call, such as a notice of deletion, may well lack the field."""
    known = {folded(name) for name in (*(field.name for field in spool.fields), *(spec.mapping or ()))}
    unseen = [name for name in spec.mask if folded(name) not in known] if spool.size else []
    report.warn(*(f'mask names "{name}", which none of these records has. Check its spelling.' for name in unseen))
    return unseen


def _unseen_exclusions(spec: Transfer, spool: Spool, report: Report) -> list[str]:
    """Where records have no fixed fields, there may be none with this one just now."""
    known = {folded(field.name) for field in spool.fields}
    unseen = [name for name in spec.exclude_fields if folded(name) not in known]
    for name in unseen if spool.size else ():
        report.warn(f'exclude_fields names "{name}", which none of these records has. Check its spelling.')
    return unseen


def _starts_afresh(context: RunContext, ledger: Ledger, due: Due, masking: Masking, needs: Uses) -> bool:
    """Whether an incremental source is read in full."""
    if ledger.head.cursor is None or context.run.options.full:
        return True
    if any(ledger.unsettled("present AND open", size=1)) or due.renews_any(ledger):
        return True
    return any(needs(name) for _, left_out in _payloads(ledger, masking) for name in left_out)


def _first(batch: Batch, count: int) -> Batch:
    if batch.rows.num_rows <= count:
        return batch
    first = batch.filtered(pa.array([row < count for row in range(batch.rows.num_rows)]))
    return replace(first, bad_rows=(), skipped=(), ending=None)
