"""Sifts by what the destination holds, for a run whose ledger has no past.

Both sides are brought to the types that a writer gets, so `1.50` equals `1.5`. Equal digests prove that a row needs no
write. Unequal ones prove nothing: such a row goes the usual way, on which the destination finds and compares it by its
own rules, as it must for a JSON object's keys or a key that ignores letter case.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import pyarrow as pa
from duckdb.sqltypes import UBIGINT, VARCHAR

from syncline_common.ids import new_uid
from syncline_common.specs.source import Source
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import BSON
from syncline_connectors.protocol import Readable, ReadRequest, Refusal, Writer
from syncline_executor.columns import Column
from syncline_executor.engine import rows, scalar, table
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import BATCH, Ledger
from syncline_executor.ledger.update import Update
from syncline_executor.ledger.witnesses import are_kept, witness_sql
from syncline_executor.mapping.faults import any_of
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.usage import among
from syncline_executor.mapping.values import Value, Values
from syncline_executor.plan.sifting import Sifted
from syncline_executor.source.spool import Spool
from syncline_executor.source.stage import Staged, add_unread
from syncline_executor.values.digests import digest_of
from syncline_executor.values.numbers import shortest
from syncline_executor.values.spelling import family, spelled
from syncline_executor.values.sql import case, identifier, literal

MOST_FOR_EACH_ROW = 20
"""Where the destination has more rows for each of the source's, looking those up is quicker than reading it."""
MOST_UNSURE = 0.02
"""Of the rows. Past it, they are converted again with care, as dates in another notation need."""
_EXACT_KINDS = ("integer", "decimal", "boolean", "date")
"""Every system finds a key of these kinds only by that very value."""


class Held:
    """It stands in for a `Sieve`. Its tables `own_rows` and `held_rows` have each `row`'s `id` and `content`."""

    def __init__(self, ledger: Ledger, mapper: Mapper, staged: Staged, writer: Writer) -> None:
        self._ledger, self._engine, self._mapper, self._staged = ledger, ledger.engine, mapper, staged
        self._writer, self._spool = writer, Spool(ledger.context.workdir / new_uid())
        self._removes = mapper.spec.on_missing != "keep" and staged.complete
        self._needs_all = self._removes or not mapper.match
        self._own: dict[str, Value] = {}
        self._listed = 0
        self.warnings: list[str] = []
        self.replaced = 0
        """Without a key: how many rows the destination has, if some are not the source's. None is sifted then."""

    def compare(self, destination: Readable) -> bool:
        """False if there is nothing to compare with. With `on_missing`, the ledger gets what the source lacks."""
        try:
            if not self._read(destination):
                return False
        except InvalidTask:
            # An API may find its records one by one, and have no list of them.
            if self._needs_all or self._spool.size:
                raise
            return False
        self._digest_held()
        if self._mapper.match:
            self._pair_by_key()
        else:
            self._pair_by_content()
        return True

    def rows(self) -> Column:
        left = 'SELECT "row" FROM own_rows ANTI JOIN same_rows USING ("row") WHERE NOT excluded ORDER BY 1'
        return table(self._engine, left)["row"]

    def rivals_of(self, keys: str) -> None:
        """Rows that share a key are never sifted."""

    def sifted(self) -> Sifted:
        same = scalar(self._engine, "SELECT count(*) FROM same_rows")
        excluded = scalar(self._engine, "SELECT count(*) FROM own_rows WHERE excluded")
        return Sifted(self._ledger.sql, same, excluded, "same_rows", unlisted=self._spool.size - self._listed)

    def _read(self, destination: Readable) -> bool:
        """The source's digests are computed meanwhile."""
        context, spool, spec = self._ledger.context, self._spool, self._mapper.spec
        names = list(self._mapper.mapped)
        where = Source(channel=spec.destination.channel, object=spec.destination.object)
        request = ReadRequest(where, context.workdir, names, params=context.params, uses=among(names))
        digesting = None
        with ThreadPoolExecutor(1) as thread, destination.read(request) as reading:
            for batch in reading.batches:
                context.checkpoint()
                spool.add(batch)
                if batch.bad_rows and self._needs_all:
                    raise InvalidTask(f"{batch.origin} cannot be compared with the source. {batch.bad_rows[0].message}")
                if not self._needs_all and spool.size > MOST_FOR_EACH_ROW * self._staged.read:
                    return False
                digesting = digesting or (thread.submit(self._digest_own) if spool.size else None)
        if digesting is None:
            return False
        digesting.result()
        add_unread(spool, names)
        spool.flush()
        return True

    def _digest_own(self) -> None:
        mapper, values = self._mapper, self._mapper.values
        for hasty in (True, False):
            self._own = own = {
                name: value
                if mapper.fields[name].kind == "any"
                else values.written(mapper.fields[name], value, hasty=hasty and not self._needs_care(name))
                for name, value in mapper.mapped.items()
            }
            listed = (
                f"{self._digests(own, values.has_bson)}, __verdict = 'excluded' AS excluded, __verdict = 'send' AS sent"
            )
            self._engine.execute(
                f"CREATE OR REPLACE TABLE own_rows AS SELECT {listed} FROM {values.query.giving(listed)}"
            )
            unsure = scalar(self._engine, "SELECT count(*) FROM own_rows WHERE content IS NULL AND sent")
            if unsure <= (MOST_UNSURE * self._staged.read if mapper.match else 0):
                return

    def _needs_care(self, name: str) -> bool:
        """A key must be known. And haste gives up on every 1.250, where asking for the notation is quick."""
        return name in self._mapper.match or self._mapper.fields[name].kind in ("decimal", "float")

    def _digest_held(self) -> None:
        self._engine.register("held", self._spool)
        self._values = values = self._mapper.values.of_items(
            "held", self._spool.fields, {}, self._writer.description.name
        )
        self._held = {name: self._as_written(values, name) for name in self._own}
        listed = self._digests(self._held, values.has_bson)
        self._engine.execute(f"CREATE OR REPLACE TABLE held_rows AS SELECT {listed} FROM {values.query.giving(listed)}")

    def _as_written(self, values: Values, name: str) -> Value:
        field, own = self._mapper.fields[name], self._own[name]
        if field.kind == "any":
            held = values.own_field(name, "The destination")
            return held if own.bson or name in self._mapper.match else values.with_own_type(held)
        read = values.as_read[values.name_of(name, "The destination")]
        if str(read.type) == str(own.type):
            return read
        if family(own.type) == "varchar":
            return replace(read, column=values.column_for(spelled(read.column, read.type)), type=VARCHAR)
        return values.written(field, replace(read, kind=field.kind), hasty=name not in self._mapper.match)

    def _digests(self, values: Mapping[str, Value], has_bson: bool) -> str:
        """SQL for `row`, `id` and `content`. They are NULL where a value is not known."""

        def digest(names: Sequence[str]) -> str:
            doubts = [any_of(fault for name in names for fault in values[name].faults)]
            doubts += filter(None, (values[name].unsure for name in names))
            parts = dict(
                part for place, name in enumerate(names) for part in self._parts(place, name, values[name], has_bson)
            )
            return f"CASE WHEN {' OR '.join(f'({doubt})' for doubt in doubts)} THEN NULL ELSE {digest_of(parts, 0)} END"

        return f'__row AS "row", {digest(self._mapper.match)} AS id, {digest(list(values))} AS content'

    def _parts(self, place: int, name: str, value: Value, has_bson: bool) -> Iterator[tuple[str, Any]]:
        """Two fields may have the same SQL, which the comment keeps apart."""
        kind, mark = self._mapper.fields[name].kind, f" /* {place} */"
        if kind != "any":
            if kind == "decimal" and family(value.type) == "varchar":
                yield _decimal_digest(value.column) + mark, UBIGINT
            else:
                yield value.column + mark, value.type
            return
        if self._mapper.mapped[name].bson and value.own_type and has_bson:
            yield f"coalesce('b' || hex(({value.own_type}).data), 's' || {value.canonical}){mark}", VARCHAR
            return
        # Where a field takes any type, the text "7" is not the number 7.
        of = value.kind or family(value.type)
        yield f"{literal(of)} || {spelled(value.column, value.type)}{mark}", VARCHAR
        # Nor is a text an ObjectId.
        own_type = (value.typed or value).own_type
        special = f"if(({own_type}).special, hex(({own_type}).data), NULL)" if own_type and has_bson else "NULL"
        yield f"CAST({special} AS VARCHAR){mark}", VARCHAR

    def _pair_by_key(self) -> None:
        self._engine.execute("""
            CREATE OR REPLACE TABLE paired AS SELECT own."row", held."row" AS held_row, own.id,
                own.sent AND own.content = held.content AS same
            FROM (FROM own_rows WHERE NOT excluded) own FULL JOIN held_rows held ON own.id = held.id;
            CREATE OR REPLACE TABLE same_rows AS SELECT "row" FROM paired WHERE same
                AND id NOT IN (SELECT id FROM paired WHERE id IS NOT NULL GROUP BY id HAVING count(*) > 1)""")
        new, left = 'SELECT "row" FROM paired WHERE held_row IS NULL', 'SELECT held_row FROM paired WHERE "row" IS NULL'
        removes = self._removes and bool(scalar(self._engine, f"SELECT EXISTS ({left})"))
        if not removes and all(self._mapper.fields[name].kind in _EXACT_KINDS for name in self._mapper.match):
            return
        respelled = {link for links, _ in self._found(self._mapper.values, self._own, new) for link in links}
        leftovers = list(self._found(self._values, self._held, left, described=True)) if removes or respelled else []
        if respelled.difference(*(links for links, _ in leftovers)):
            # A row would overwrite the counterpart of a sifted one. Only the usual way tells such a clash.
            self._engine.execute("DELETE FROM same_rows")
        if removes:
            self._list_missing(leftovers, respelled)

    def _pair_by_content(self) -> None:
        nth = 'row_number() OVER (PARTITION BY content ORDER BY "row") AS nth'
        same = scalar(
            self._engine,
            f'CREATE OR REPLACE TABLE same_rows AS SELECT "row" FROM (SELECT *, {nth} FROM own_rows WHERE sent) '
            f"SEMI JOIN (SELECT content, {nth} FROM held_rows) USING (content, nth)",
        )
        if same < self._spool.size:
            if self._ledger.context.task.table is None:
                raise InvalidTask(f"{self._writer.description.name} has no key, and is no longer empty.")
            self.replaced = self._spool.size
            self._engine.execute("DELETE FROM same_rows")

    def _found(
        self, values: Values, columns: Mapping[str, Value], wanted: str, *, described: bool = False
    ) -> Iterator[tuple[tuple[str, ...], Entry | None]]:
        """The links that the keys of these rows find, by the destination's own comparison."""
        if not scalar(self._engine, f"SELECT EXISTS ({wanted})"):
            return
        match = {name: columns[name] for name in self._mapper.match}
        key = (
            "concat_ws(', ', " + ", ".join(f"{literal(f'{name}=')} || {v.canonical}" for name, v in match.items()) + ")"
        )
        witness = witness_sql({name: (value.column, value.type) for name, value in match.items()})
        witnessed = are_kept(self._writer.description, list(match))
        carried = [
            f"struct_pack(value := {value.column}, {identifier(BSON)} := ({value.own_type}).data)"
            if value.own_type and values.has_bson and self._writer.description.takes_bson
            else value.column
            for value in match.values()
        ]
        asked = [*carried, *([key, witness if witnessed else "NULL"] * described)]
        # In a pass that only carries out removals, they count as noted by the pass before.
        noted = (part := self._ledger.context.run.part) is not None and part.removals == "marked"
        filled = " AND ".join(f"{value.column} IS NOT NULL" for value in match.values())
        listed = ", ".join(f"{sql} AS c{place}" for place, sql in enumerate(asked))
        query = f"SELECT {listed} FROM {values.query.giving(listed)} WHERE __row IN ({wanted}) AND {filled}"
        for batch in self._ledger.snapshot(query, BATCH):
            answers = self._writer.find(pa.table(batch.columns[: len(match)], names=list(match)))
            about = zip(*(column.to_pylist() for column in batch.columns[len(match) :]), strict=True)
            for links in answers if described else filter(None, answers):
                text, proof = next(about) if described else (None, None)
                entry = Entry(text, "synced", present=not noted, witness=proof) if text else None
                yield () if isinstance(links, Refusal) else tuple(sorted(links)), entry

    def _list_missing(self, leftovers: Sequence[tuple[tuple[str, ...], Entry | None]], respelled: set[str]) -> None:
        name = self._writer.description.name
        ((unreadable, left),) = rows(
            self._engine, 'SELECT count("row") FILTER (id IS NULL), count(*) FILTER ("row" IS NULL) FROM paired'
        )
        if unreadable:
            self.warnings.append(f"Some keys do not fit {name}. They may be meant for any row, so none is removed.")
            return
        # A key that finds more rows than have it finds some that the source has.
        finders = Counter(links for links, _ in leftovers)
        told = [(links, entry) for links, entry in leftovers if entry and 0 < len(links) <= finders[links]]
        missing = {
            link: entry._replace(key=entry.key + f" #{place + 1}" * bool(place), link=link)
            for links, entry in told
            for place, link in enumerate(links)
            if link not in respelled
        }
        if left > len(told):
            self.warnings.append(
                f"{left - len(told):,} rows of {name} are not in the source, but stay: their key is empty or ambiguous."
            )
        self._listed = len(missing)
        self._ledger.commit(Update(entry_format.to_table(list(missing.values()))))


def _decimal_digest(text: str) -> str:
    """The same however many zeros end it. Floats keep 15 digits apart, and parsing one is quicker than trimming."""

    def of(sql: str) -> tuple[str, str]:
        number = f"TRY_CAST({sql} AS DOUBLE)"
        return f"strlen({sql}) <= 15 AND {number} IS NOT NULL", f"hash({number})"

    long = digest_of({shortest(text): VARCHAR}, 0)
    return case(of(text), of(shortest(text)), (f"{text} IS NOT NULL", long))
