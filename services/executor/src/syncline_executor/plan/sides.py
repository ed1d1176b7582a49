"""Digests of what the source would write, and of what the destination holds.

Both sides are brought to the types that a writer gets, so `1.50` equals `1.5`. Equal digests prove that a row needs no
write. Unequal ones prove nothing.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from duckdb.sqltypes import UBIGINT, VARCHAR

from syncline_executor.engine import scalar
from syncline_executor.mapping.faults import any_of
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.value import Value
from syncline_executor.mapping.values import Values
from syncline_executor.source.spool import Spool
from syncline_executor.values.digests import digest_of
from syncline_executor.values.numbers import shortest
from syncline_executor.values.spelling import family, spelled
from syncline_executor.values.sql import case, literal

VERDICTS = "__verdict = 'excluded' AS excluded, __verdict = 'send' AS sent"
MOST_UNSURE = 0.02
"""Of the rows. Past it, they are converted again with care, as dates in another notation need."""


class Sides:
    """Its tables `own_rows` and `held_rows` have each `row`'s `id`, of the match values, and its `content`."""

    def __init__(self, mapper: Mapper, read: int, names: Sequence[str], *, as_text: bool = False) -> None:
        """`names` are the fields to compare. `as_text`: the destination keeps only their spelling."""
        self._engine, self._mapper, self._read_rows = mapper.query.engine, mapper, read
        self._names, self._as_text = names, as_text
        self._own: dict[str, Value] = {}
        self._as_read: dict[str, Value] = {}
        """The source's fields that are compared unconverted, because both sides spell them alike."""

    def _digest_own(self, beside: str = VERDICTS) -> None:
        """`beside` is the other columns of `own_rows`."""
        mapper, values = self._mapper, self._mapper.values
        for hasty in (True, False):
            self._own = own = {
                name: self._as_read[name]
                if name in self._as_read
                else value
                if mapper.fields[name].kind == "any"
                else values.written(mapper.fields[name], value, hasty=hasty and not self._needs_care(name))
                for name, value in mapper.mapped.items()
                if name in self._names
            }
            listed = f"{self._digests(own, values.has_bson)}, {beside}"
            self._engine.execute(
                f"CREATE OR REPLACE TABLE own_rows AS SELECT {listed} FROM {values.query.giving(listed)}"
            )
            unsure = scalar(self._engine, "SELECT count(*) FROM own_rows WHERE content IS NULL AND sent")
            if unsure <= (MOST_UNSURE * self._read_rows if mapper.match else 0):
                return

    def _needs_care(self, name: str) -> bool:
        """A key must be known. And haste gives up on every 1.250, where asking for the notation is quick."""
        return name in self._mapper.match or self._mapper.fields[name].kind in ("decimal", "float")

    def _digest_held(self, spool: Spool, owner: str) -> None:
        self._engine.register("held", spool)
        self._values = values = self._mapper.values.of_items("held", spool.fields, {}, owner)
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
        if self._as_text:
            yield f"nullif({spelled(value.column, value.type)}, ''){mark}", VARCHAR
            return
        if kind != "any":
            if kind == "decimal" and family(value.type) == "varchar" and name not in self._as_read:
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


def _decimal_digest(text: str) -> str:
    """The same however many zeros end it. Floats keep 15 digits apart, and parsing one is quicker than trimming."""

    def of(sql: str) -> tuple[str, str]:
        number = f"TRY_CAST({sql} AS DOUBLE)"
        return f"strlen({sql}) <= 15 AND {number} IS NOT NULL", f"hash({number})"

    long = digest_of({shortest(text): VARCHAR}, 0)
    return case(of(text), of(shortest(text)), (f"{text} IS NOT NULL", long))
