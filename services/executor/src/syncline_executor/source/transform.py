"""Reshapes a source before it is staged: its rows are spooled, and a SELECT over them is read instead.

A transform is a whole SELECT, so it gets an engine and a folder of its own, where there is no ledger to read.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import duckdb
import pyarrow as pa

from syncline_common.codes import RecordCode, RunCode
from syncline_common.specs.lookups import Lookup
from syncline_common.specs.transform import SOURCE, BuiltIn, Profiles, Sessionize, fields_of, read_select
from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.fields import Field, Kind
from syncline_connectors.kit.names import require_distinct
from syncline_connectors.protocol import BadRow, Batch, Readable, Reading, ReadRequest, every_field
from syncline_executor.engine import Engine, lent, make_room_for, open_engine, rows, scalar
from syncline_executor.mapping.faults import Fault, any_of, first_of
from syncline_executor.mapping.lookups import Rows
from syncline_executor.mapping.query import STAGED, Query
from syncline_executor.mapping.references import Links
from syncline_executor.mapping.usage import among
from syncline_executor.mapping.value import Value
from syncline_executor.mapping.values import Values
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.ports.parameters import bind
from syncline_executor.source.file_ends import FileEnds
from syncline_executor.source.inbox import Inbox
from syncline_executor.source.lookups import Lookups
from syncline_executor.source.spool import Spool
from syncline_executor.source.stage import add_unread
from syncline_executor.values.masking import Masking
from syncline_executor.values.spelling import FLOATS, INTEGERS, NESTED, TIMESTAMPS, family, json_of, spelled
from syncline_executor.values.sql import identifier, literal

ORIGIN = "transform"
BATCH_ROWS = 20_000
BAD_ROWS_NAMED = 3
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(INTEGERS, "integer"),
    **dict.fromkeys(FLOATS, "float"),
    **dict.fromkeys(TIMESTAMPS, "timestamp"),
    **{kind: kind for kind in ("boolean", "decimal", "date", "time", "timestamptz", "json")},
    "blob": "binary",
}


@dataclass(frozen=True)
class Transformed:
    """A source, as its task's transform shows it."""

    source: Readable
    context: RunContext
    links: Links
    masking: Masking
    ends: FileEnds
    lookups: Lookups

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        """The whole source is read first, even for a limited run, because any row may count towards any result."""
        context, spec = self.context, self.context.task.transfer
        folder, bad_rows = Path(mkdtemp(dir=context.workdir)), list[BadRow]()
        options = spec.transform.options if isinstance(spec.transform, BuiltIn) else None
        wanted = list(dict.fromkeys([*([options.user, options.time] if options else []), *spec.source.types]))
        spool, source = Spool(folder / "source"), request.source.model_copy(update={"types": spec.source.types})
        skipped: list[BadRow] = []
        named = fields_of(spec.transform or "")
        uses = every_field if named is None else among(named)
        with self.source.read(replace(request, source=source, wanted=wanted, uses=uses)) as reading:
            for batch in map(self.ends.sifted, reading.batches):
                context.checkpoint()
                spool.add(batch)
                bad_rows += batch.bad_rows
                skipped += batch.skipped
        add_unread(spool, reading.unread)
        reading = replace(reading, unread=())
        self._require_readable(bad_rows)
        # With no record, not even the fields are known. And a sum over only some of the files would be wrong.
        waits = not reading.complete and not isinstance(self.source, Inbox)
        if waits or (not spool.size and (reading.open_ended or not reading.complete)):
            nothing = Batch(pa.table({}), [], ORIGIN, bad_rows=bad_rows)
            yield replace(reading, batches=iter([nothing]), complete=False)
            return
        spool.flush()
        with open_engine(folder, context.settings.engine_memory) as engine, context.library.within(engine):
            make_room_for(engine, len(spool.fields), context.settings.engine_memory)
            engine.register(STAGED, spool)
            query = Query(engine, data=spool, size=spool.size)
            values = Values(query, spool.fields, source, self.links, self.masking, {}, uses)
            for name, lookup, known in self.lookups.tables():
                _add_table(values, name, lookup, known, masked=bool(self.masking))
            fields = self._compute(values, spool, options, bad_rows)
            yield replace(reading, batches=_batches(engine, fields, bad_rows, skipped), open_ended=False)

    def _require_readable(self, bad_rows: list[BadRow]) -> None:
        if bad_rows and self.context.task.transfer.source.bad_rows == "fail":
            first = " ".join(f"{origin}: {why}" for origin, why in bad_rows[:BAD_ROWS_NAMED])
            raise UnreadableSource(
                f"The transform cannot read {len(bad_rows):,} of the source's rows, so nothing was written. {first} "
                "Mend the source, or set source.bad_rows to skip, which computes the results without such rows."
            )

    def _compute(self, values: Values, spool: Spool, options: Profiles | None, bad_rows: list[BadRow]) -> list[Field]:
        """Fills the table `__result`. A row that is left out of it is added to `bad_rows`."""
        columns = {name: values.source_field(name, "transform") for name in values.as_read}
        written, needed = _built_in(options, values, columns) if options else (self.context.task.transfer.transform, [])
        faults, query = [*(fault for value in columns.values() for fault in value.faults), *needed], values.query
        # An event without a user counts towards no result, so it makes none wrong.
        counts = f"NOT ({needed[0].condition})" if needed else "true"
        listed = f"__origin, __line, ({first_of(faults)})[2], {counts}"
        found = rows(query.engine, f"SELECT {listed} FROM {query.over()} WHERE {any_of(faults)} ORDER BY __row")
        left_out = [(BadRow(spool.origin_of(origin, line), why), counts) for origin, line, why, counts in found]
        self._require_readable([row for row, counts in left_out if counts])
        bad_rows += [row for row, _ in left_out]
        named = ", ".join(f"{value.column} AS {identifier(name)}" for name, value in columns.items()) or "__row"
        select, placeholders = read_select(str(written))
        bind(query.engine, self.context.params, placeholders)
        try:
            query.engine.execute(
                f"CREATE TABLE {SOURCE} AS SELECT {named} FROM {query.over()} WHERE NOT ({any_of(faults)})"
            )
            relation = query.engine.sql(select)
            require_distinct([name.casefold() for name in relation.columns])
            carried = dict(map(_carried, relation.columns, relation.types))
            listed = ", ".join(f"{sql} AS {identifier(field.name)}" for field, sql in carried.items())
            query.engine.execute(
                f"CREATE TABLE __result AS SELECT row_number() OVER () AS __order, {listed} FROM ({select})"
            )
        except duckdb.OutOfMemoryException:
            raise
        except duckdb.Error as error:
            if cause := self.context.library.cause_of(error, discreet=bool(self.masking)):
                advice = "Within TRY(…), a call that fails gives NULL instead."
                raise RunFailed(RunCode.FUNCTION_FAILED, f"transform failed: {cause}. {advice}") from None
            raise InvalidTask(_explained(error, columns, values, self.masking)) from None
        return list(carried)


def _add_table(beside: Values, name: str, lookup: Lookup, known: Rows, *, masked: bool) -> None:
    engine = beside.query.engine
    with lent(engine, "__looked_up", known.data) as table:
        values = beside.of_rows(Query(engine, table, known.data), known.fields, lookup.as_source(name), name)
        columns = {field: values.source_field(field, "transform") for field in values.fields}
        faults, over = [fault for value in columns.values() for fault in value.faults], values.query.over()
        for (why,) in rows(engine, f"SELECT ({first_of(faults)})[2] FROM {over} WHERE {any_of(faults)} LIMIT 1"):
            why = "A value does not fit its type." if masked else why
            raise UnreadableSource(f"The lookup {name} cannot be read, so nothing was written. {why}")
        read = (field for field in columns if field not in known.unread)
        listed = ", ".join(f"{columns[field].column} AS {identifier(field)}" for field in read) or "__row"
        engine.execute(f"CREATE TABLE {identifier(name)} AS SELECT {listed} FROM {over}")


def _built_in(options: Profiles, values: Values, columns: dict[str, Value]) -> tuple[str, list[Fault]]:
    """The SELECT, and what rules an event out. The time becomes a time in `columns`, if it is still text."""
    user, time = values.name_of(options.user, "transform.user"), values.name_of(options.time, "transform.time")
    columns[time] = _as_time(time, columns[time], values)
    empty = [
        Fault(
            f"coalesce(trim({columns[name].canonical}), '') = ''",
            RecordCode.INVALID_VALUE,
            name,
            "CAST(NULL AS VARCHAR)",
            literal(f"{name} is empty, so this event belongs to nobody's visit or profile."),
        )
        for name in (user, time)
    ]
    who, when = identifier(user), identifier(time)
    chosen = "".join(f", ({sql}\n) AS {identifier(name)}" for name, sql in options.aggregates.items())
    if not isinstance(options, Sessionize):
        facts = f"min({when}) AS first_seen, max({when}) AS last_seen, count(*) AS events"
        return f"SELECT {who}, {facts}{chosen} FROM {SOURCE} GROUP BY {who} ORDER BY 1", empty
    window, gap = f"OVER (PARTITION BY {who} ORDER BY {when})", round(options.gap.total_seconds() * 1_000_000)
    paused = f"SELECT *, epoch_us({when}) - epoch_us(lag({when}) {window}) > {gap} AS __paused FROM {SOURCE}"
    visits = f"SELECT *, count(*) FILTER (__paused) {window} AS __visit FROM ({paused})"
    seconds = f"(epoch_us(max({when})) - epoch_us(min({when}))) // 1000000"
    facts = (
        f"min({when}) AS session_start, max({when}) AS session_end, {seconds} AS duration_seconds, count(*) AS events"
    )
    return f"SELECT {who}, {facts}{chosen} FROM ({visits}) GROUP BY {who}, __visit ORDER BY 1, 2", empty


def _as_time(name: str, value: Value, values: Values) -> Value:
    """Text is read as times with a zone if any has one, so that no offset is dropped."""
    if family(value.type) in (*TIMESTAMPS, "timestamptz", "date"):
        return value
    zoned = values.as_kind(name, value, "timestamptz")
    if scalar(values.query.engine, f"SELECT count({zoned.column}) FROM {values.query.over()}"):
        return zoned
    return values.as_kind(name, value, "timestamp")


def _batches(engine: Engine, fields: list[Field], bad_rows: list[BadRow], skipped: list[BadRow]) -> Iterator[Batch]:
    reader = engine.sql("SELECT * EXCLUDE (__order) FROM __result ORDER BY __order").to_arrow_reader(BATCH_ROWS)
    yield Batch(reader.schema.empty_table(), fields, ORIGIN, bad_rows=bad_rows, skipped=skipped)
    for batch in reader:
        yield Batch(batch, fields, ORIGIN)


def _carried(name: str, of: Any) -> tuple[Field, str]:
    """Most values travel as text with their kind, as a connector's may, which loses no digit."""
    column, kind = identifier(name), _KINDS.get(family(of), "text")
    if family(of) in NESTED:
        return Field(name=name, kind="json"), f"CAST({json_of(column, of)} AS VARCHAR)"
    return Field(name=name, kind=kind), column if kind in ("binary", "float", "boolean") else spelled(column, of)


def _explained(error: duckdb.Error, columns: dict[str, Value], values: Values, masking: Masking) -> str:
    kind, _, cause = str(error).splitlines()[0].partition(": ")
    if masking and not isinstance(error, duckdb.BinderException | duckdb.CatalogException):
        return f"transform failed ({kind}). The cause is not shown, because it may quote a masked value."
    unread = {name: values.kind_of(name) for name in values.fields if name not in columns}
    types = {name: str(value.type).lower() for name, value in columns.items()} | unread
    listed = ", ".join(f"{name} {of}".removesuffix(" any") for name, of in list(types.items())[:40])
    return (
        f'transform failed: {cause.rstrip(".")[:500]}. It reads the table "{SOURCE}" ({listed}), '
        "and source.types gives a text field another type."
    )
