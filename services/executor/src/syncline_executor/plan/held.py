"""Sifts by what the destination holds, for a run whose ledger has no past.

A row whose digests differ goes the usual way, on which the destination finds and compares it by its own rules, as it
must for a JSON object's keys or a key that ignores letter case.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa

from syncline_common.ids import new_uid
from syncline_common.specs.source import Source
from syncline_connectors.errors import InvalidTask, ObjectNotFound
from syncline_connectors.fields import BSON
from syncline_connectors.protocol import Readable, ReadRequest, Refusal, Writable, Writer
from syncline_executor.columns import Column
from syncline_executor.engine import rows, scalar, table
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import BATCH, Ledger
from syncline_executor.ledger.update import Update
from syncline_executor.ledger.witnesses import are_kept, witness_sql
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.usage import among
from syncline_executor.mapping.value import Value
from syncline_executor.mapping.values import Values
from syncline_executor.plan.sides import Sides
from syncline_executor.plan.sifting import Sifted
from syncline_executor.source.spool import Spool
from syncline_executor.source.stage import Staged, add_unread
from syncline_executor.values.sql import identifier, literal

MOST_FOR_EACH_ROW = 20
"""Where the destination has more rows for each of the source's, looking those up is quicker than reading it."""
_EXACT_KINDS = ("integer", "decimal", "boolean", "date")
"""Every system finds a key of these kinds only by that very value."""


class Held(Sides):
    """It stands in for a `Sieve`."""

    def __init__(self, ledger: Ledger, mapper: Mapper, staged: Staged, writer: Writer) -> None:
        super().__init__(mapper, staged.read, list(mapper.mapped))
        self._ledger, self._staged = ledger, staged
        self._writer, self._spool = writer, Spool(ledger.context.workdir / new_uid())
        self._removes = mapper.spec.on_missing != "keep" and staged.complete
        self._needs_all = self._removes or not mapper.match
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
        self._digest_held(self._spool, self._writer.description.name)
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


def compared(ledger: Ledger, mapper: Mapper, staged: Staged, destination: object, *, can_fetch: bool) -> Held | None:
    """None if the destination cannot say what it holds, or holds nothing to compare with."""
    spec = mapper.spec
    if not isinstance(destination, Writable) or spec.destination.action == "replace":
        return None
    if not (isinstance(destination, Readable) and can_fetch):
        if spec.on_missing != "keep":
            raise InvalidTask(f"{spec.destination.object} cannot be read, so nothing tells which records to remove.")
        return None
    # In a dry run, the table may be yet to be made.
    with suppress(ObjectNotFound), destination.writer(spec.destination, spec.match_fields) as writer:
        held = Held(ledger, mapper, staged, writer)
        if held.compare(destination):
            return held
    return None
