"""One side of a sync: read in full into a table of digests, and read again a few records at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_common.stores.run_items import FailedRecord
from syncline_connectors.protocol import LINK, Readable, ReadRequest, Writer
from syncline_connectors.watching import Watch, Watching
from syncline_executor.engine import rows, scalar
from syncline_executor.mapping.faults import first_of
from syncline_executor.mapping.value import Value
from syncline_executor.names import find_name
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.report import Report
from syncline_executor.source.spool import Spool
from syncline_executor.source.stage import add_unread, fail_bad_rows
from syncline_executor.write.sync.base import combined_sql
from syncline_executor.write.sync.records import Reader, Record
from syncline_executor.write.sync.units import DESTINATION, SOURCE, Side, Unit

TABLES = {SOURCE: "seen", DESTINATION: "there"}
"""Each side's records by `key`. `Holdings` looks in `seen` for the keys that are present."""
UNBORN = "(new) "
"""With its link, the key of a destination's record to which the source has not given one yet."""
_AT_ONCE = 20_000


def read_all(
    context: RunContext, side: Side, connection: Readable, request: ReadRequest, report: Report
) -> tuple[Spool, bool]:
    """Also tells whether a record that the spool lacks is missing."""
    spool, whole = Spool(context.workdir / side), True
    with connection.read(request) as reading:
        for batch in reading.batches:
            context.checkpoint()
            spool.add(batch)
            whole &= not batch.bad_rows
            fail_bad_rows(batch.bad_rows, report)
            if side == SOURCE:
                report.counts.read += batch.rows.num_rows + len(batch.bad_rows)
            report.save_now_and_then()
    report.warn(*reading.warnings)
    add_unread(spool, reading.unread)
    return spool, whole and reading.complete and not reading.by_params


def _blank(values: Iterable[Value]) -> str:
    return "[" + ", ".join(f"coalesce(trim({value.canonical}), '') = ''" for value in values) + "]"


@dataclass
class End:
    reader: Reader
    writer: Writer
    spool: Spool
    complete: bool
    now: Callable[[], datetime]
    unguarded: timedelta = timedelta()
    """How long the calls have taken during which an edit there could be lost."""

    def __post_init__(self) -> None:
        reader = self.reader
        self.side, self.layout, self.engine, self.masking = reader.side, reader.layout, reader.engine, reader.masking
        self._used = self.layout.fields[self.side]
        for name in self._used:
            if find_name(name, [field.name for field in self.spool.fields]) is None:
                add_unread(self.spool, [name])
        self.spool.flush()
        self.watched = Watch()
        self.engine.register(f"{self.side}_rows", self.spool)
        values = self.reader.values(f"{self.side}_rows", self.spool, self.spool.fields, self.spool.size)
        self.mapper = self.reader.mapper(values)
        self._identity = self.reader.identity(self.mapper.values)
        # MongoDB would take these for a path or an operator.
        traced = [field.name for field in self.spool.fields if self.layout.traced[self.side](field.name)]
        self._fetched = [name for name in traced if name in self._used or not {".", "$"} & set(name)]

    def tabulate(self, report: Report) -> None:
        """A paged list may give one record twice, so only rows with different links are duplicates."""
        (key, link, _, digest), name = self._identity, TABLES[self.side]
        listed = f"""__row AS "row", {key} AS key, {link} AS link, {digest} AS digest"""
        over = self.mapper.values.query.giving(listed)
        self.engine.execute(f"CREATE TABLE {name} AS SELECT {listed}, false AS twice FROM {over}")
        sound = f"SELECT count(DISTINCT key) = count(*) AND count(link) = count(*) FROM {name}"
        if not scalar(self.engine, sound):
            self._fail_unkeyed(report)
            last = ", ".join(f'arg_max({column}, "row") AS {column}' for column in ("link", "digest"))
            self.engine.execute(
                f'CREATE OR REPLACE TABLE {name} AS SELECT max("row") AS "row", key, {last}, '
                f"min(link) <> max(link) AS twice FROM {name} WHERE key IS NOT NULL AND link IS NOT NULL GROUP BY key"
            )

    def hashed(self, numbers: str) -> str:
        """A subquery for the rows whose numbers a query gives: `print` combines the hashes of all their units, and
        `mark` those of the match values.
        """
        hashes = self._identity.hashes
        whole = combined_sql(hashes.values())
        mark = combined_sql(hashes[unit] for unit in self.layout.witnesses[self.side])
        over = self.mapper.values.query.giving(whole, rows=f"(FROM {self.side}_rows WHERE __row IN ({numbers}))")
        return f'(SELECT __row AS "row", {whole} AS print, {mark} AS mark FROM {over})'

    def watch(self) -> None:
        """Makes the writes that follow conditional on what `fetch` gives, where the side can do that."""
        if isinstance(self.writer, Watching):
            read = {name for unit in self.layout.units for name in (*unit.inputs[self.side], *unit.fields[self.side])}
            self.watched = self.writer.watch([name for name in self._fetched if name in read])

    @contextmanager
    def calling(self) -> Iterator[Writer]:
        began = self.now()
        yield self.writer
        if not self.watched.is_sure:
            self.unguarded += self.now() - began

    def fetch(self, links: Sequence[str]) -> dict[str, Record]:
        """The records as they are now, by the links that were asked for."""
        if not links:
            return {}
        with self.calling() as writer:
            batch = writer.fetch(list(dict.fromkeys(links)), self._fetched)
        count, fields = batch.rows.num_rows, batch.fields[:-1]
        columns = {"__row": pa.arange(0, count), "__origin": pa.nulls(count), "__line": pa.nulls(count)}
        columns |= {f"__f{number}": batch.rows.column(number) for number in range(len(fields))}
        columns |= {f"__t{n}": batch.own_types[f.name] for n, f in enumerate(fields) if f.name in batch.own_types}
        records, wanted = self.reader.records(pa.table(columns), fields), set(links)
        asked = zip(batch.rows[LINK].to_pylist(), records, strict=True)
        return {link if link in wanted else record.link: record for link, record in asked}

    def staged(self, numbers: Sequence[int]) -> Iterator[Record]:
        """These rows of the full read, which are in rising order."""
        for start in range(0, len(numbers), _AT_ONCE):
            yield from self.reader.records(self.spool.take(numbers[start : start + _AT_ONCE]), self.spool.fields)

    def sent_blank(self, fields: Sequence[tuple[str, Unit]]) -> str:
        """A subquery with two lists for each row that can be sent: whether it has no value for each of the other
        side's fields, and the hash of that field's unit.
        """
        mapper, hashes = self.mapper, self._identity.hashes
        blank = _blank(mapper.mapped[name] for name, _ in fields)
        listed = f"[{', '.join(hashes[unit.name] for _, unit in fields)}]"
        over = mapper.values.query.giving(blank, listed, "__verdict")
        return f"(SELECT __row, {blank} AS blank, {listed} AS hashes FROM {over} WHERE __verdict = 'send')"

    def held_blank(self, names: Sequence[str]) -> str:
        """A subquery with a list for each row: whether each of these fields is empty."""
        values = self.mapper.values
        blank = _blank(values.as_read[values.name_of(name, "mapping")] for name in names)
        return f"(SELECT __row, {blank} AS blank FROM {values.query.giving(blank)})"

    def _fail_unkeyed(self, report: Report) -> None:
        mapper = self.mapper
        unkeyed = f'SELECT "row" FROM {TABLES[self.side]} WHERE key IS NULL OR link IS NULL'
        found = rows(
            self.engine,
            f"SELECT __origin, __line, if(__key IS NULL, {first_of(mapper.faults)}, NULL), {mapper.unreadable_key} "
            f"FROM {mapper.query.over()} WHERE __row IN ({unkeyed}) ORDER BY __row",
        )
        no_id = (RecordCode.EMPTY_KEY, f"It has no {' or '.join(self.layout.link_fields[self.side])}.")
        failures = []
        for at, line, fault, unreadable in found:
            # A row whose key is there but cannot be read may be any record, so none is known to be missing.
            self.complete &= bool(fault) and not unreadable and self.side == SOURCE
            code, message = (fault or no_id)[:2]
            origin = f"{self.side}: {self.spool.origin_of(at, line)}"
            failures.append(FailedRecord(chunk=0, key=None, origin=origin, code=code, message=message))
        report.fail(failures)
