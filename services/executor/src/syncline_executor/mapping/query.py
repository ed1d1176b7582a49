"""Columns that are computed from the source's, and from each other, and the SQL that gives them."""

import re
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from syncline_executor.engine import Engine, lent, types_of, unordered_table
from syncline_executor.values.number_notation import forms
from syncline_executor.values.sql import identifier

STAGED = "staged"
"""The name of the spool in SQL."""
WIDE = 64
"""Binding takes time for each column, so with more of them a query is shown only those that it needs."""
ALIKE = 8
"""From this many columns with the same SQL on, it is planned once and run on a list of them."""
BATCH_ROWS, BATCH_BYTES = 2048, 2**20
_OWN_NAME = re.compile(r"__\w+")
_TEXT_OR_NAME = re.compile(r"""'[^']*'|"?(__\w+)"?""")


class _Column(NamedTuple):
    sql: str
    inputs: tuple[str, ...]
    level: int
    """It is higher than that of each input."""
    join: str
    names: Mapping[str, str]
    template: str
    """The SQL with `__in.c0`, `__in.c1`, … for the inputs, or '' if it is to stand alone."""


class Query:
    """Built against the whole source, and then also run on the rows that are due.

    The engine knows the source by the name `whole`. `data` is the same as a table or stream of Arrow, and `size`
    is the number of a stream's rows.
    """

    def __init__(self, engine: Engine, whole: str = STAGED, data: Any = None, size: int = 0) -> None:
        self._engine, self._of_thread, self.whole, self._data = engine, threading.local(), whole, data
        self._size = size
        self.read = types_of(engine, f"FROM {whole}")
        """The source's columns, with their types."""
        self._columns: dict[str, _Column] = {}
        self._types: dict[object, Any] = dict(self.read.items())
        self._forms: dict[str, pa.Array | None] = {}
        self._sides: dict[str, str] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._columns or name in self.read

    @property
    def engine(self) -> Engine:
        return getattr(self._of_thread, "engine", self._engine)

    @contextmanager
    def using(self, cursor: Engine | None) -> Iterator[None]:
        """Lets the calling thread work on a cursor of its own."""
        self._of_thread.engine = cursor or self._engine
        try:
            yield
        finally:
            self._of_thread.engine = self._engine

    def add(self, columns: Mapping[str, str], *, join: str = "", names: Mapping[str, str] | None = None) -> None:
        """`names` comes with SQL that a user wrote, and has the column that each name in it stands for."""
        for name, sql in columns.items():
            inputs = self.names_in([sql, join, *(names or {}).values()])
            level = 1 + max((self._columns[each].level for each in inputs if each in self._columns), default=0)
            template = _template(sql, inputs) if names is None and not join else ""
            self._columns[name] = _Column(sql, inputs, level, join, names or {}, template)

    def add_side(self, name: str, columns: Sequence[str], join: str) -> None:
        """Columns of a table that the join calls `found`. It has one row of NULLs, for what matches no other."""
        self.add({column: f"found.{column}" for column in columns}, join=join)
        self._sides |= dict.fromkeys(columns, name)
        self._types.update(types_of(self.engine, f"SELECT {', '.join(columns)} FROM {name}").items())

    def side_of(self, *expressions: str) -> str | None:
        """The joined table, if they need nothing else."""
        names, sides = list(self.names_in(expressions)) if self._sides else [], set[str | None]()
        for name in names:
            if name in self._sides or name in self.read:
                sides.add(self._sides.get(name))
            else:
                names += [each for each in self._columns[name].inputs if each not in names]
        return sides.pop() if len(sides) == 1 else None

    def over(self, rows: str | None = None) -> str:
        """SQL that can follow FROM. With `rows`, the same columns always give the same text."""
        return self.giving(*self._columns, rows=rows)

    def giving(self, *expressions: str, rows: str | None = None) -> str:
        """Like `over`, but without the columns that these expressions do not need."""
        needed, levels = [name for name in self._needed(expressions) if name in self._columns], defaultdict(list)
        for name in needed:
            levels[self._columns[name].level].append(name)
        joins = any(self._columns[name].join for name in needed)
        rows = rows or (sized(self.whole, self._size) if joins else self.whole)
        for _, names in sorted(levels.items()):
            rows = self._level(names, rows)
        return rows

    def asked(self, *expressions: str, numbers: str | None = None) -> str:
        """Like `giving`, for one question about the whole source, which is asked at once.

        `numbers` is the only column that the expressions need, if the answer depends just on how it writes numbers.
        """
        if side := self.side_of(*expressions):
            alone = self.copy()
            alone._columns = {name: column for name, column in self._columns.items() if name not in self._sides}
            return alone.giving(*expressions, rows=side)
        given = self._data
        if given is None:
            return self.giving(*expressions)
        if len(self.read) > WIDE:
            given = self._table.select(self._read_for(expressions))
        if numbers and str(self.read.get(numbers)) == "VARCHAR":
            if numbers not in self._forms:
                self._forms[numbers] = forms(batch[numbers] for batch in pa.RecordBatchReader.from_stream(given))
            given = given if self._forms[numbers] is None else pa.table({numbers: self._forms[numbers]})
        self.engine.register("asked_rows", given)
        return self.giving(*expressions, rows="asked_rows")

    def select(self, rows: pa.Table, expressions: Sequence[str]) -> list[pa.ChunkedArray]:
        """Their values for these of the source's rows, in order. A column of text need not pass through the engine."""
        found = {field.name: rows[field.name] for field in rows.schema if field.type == pa.string()}
        asked = [sql for sql in dict.fromkeys(expressions) if sql not in found]
        blocks = defaultdict(list)
        places = {name: place // WIDE for place, name in enumerate(self.read)}
        for sql in asked:
            # Each expression holds a buffer in each thread, so a wide source is taken some columns at a time.
            needed = self._read_for([sql]) if len(places) > WIDE else ["__row"]
            blocks[max(places[name] for name in needed) if len(needed) <= WIDE else sql].append(sql)
        for block in blocks.values():
            found |= zip(block, self._selected(rows, block), strict=True)
        return [found[sql] for sql in expressions]

    def types(self, *expressions: str, names: Mapping[str, str] | None = None, join: str = "") -> list[Any]:
        """They are bound over NULLs of their inputs' types, so that the SQL for those is not planned again."""
        if all(sql in self for sql in expressions):
            return [self._type(name) for name in expressions]
        inputs = {name: name for name in self.names_in([*expressions, join])} | dict(names or {})
        nulls = [f"CAST(NULL AS {self._type(column)}) AS {identifier(name)}" for name, column in inputs.items()]
        listed = ", ".join(f"{sql} AS c{number}" for number, sql in enumerate(expressions))
        below = f"(SELECT {', '.join(nulls) or 'NULL'}) AS below"
        return list(types_of(self.engine, f"SELECT {listed} FROM {below} {join}").values())

    def copy(self) -> "Query":
        other = copy(self)
        other._columns = dict(self._columns)
        return other

    def _selected(self, rows: pa.Table, asked: Sequence[str]) -> list[pa.ChunkedArray]:
        given = rows.select([*self._read_for(asked), *(name for name in rows.column_names if name not in self.read)])
        # DuckDB gives each of its threads whole batches, and returns them as they are finished.
        size = min(BATCH_ROWS, 1 + BATCH_BYTES * given.num_rows // max(1, given.nbytes))
        listed = ", ".join(f"{sql} AS c{number}" for number, sql in enumerate(asked))
        with lent(self.engine, "given_rows", pa.Table.from_batches(given.to_batches(size), given.schema)) as name:
            result = unordered_table(self.engine, f"SELECT __row, {listed} FROM {self.giving(*asked, rows=name)}")
        if not result["__row"].equals(rows["__row"]):
            result = result.take(pc.index_in(rows["__row"], result["__row"].combine_chunks()))
        return list(result.columns[1:])

    @cached_property
    def _table(self) -> pa.Table:
        return pa.table(self._data)

    def _type(self, name: str) -> Any:
        if name not in self._types:
            column, alike = self._columns[name], self._likeness(name)
            if alike not in self._types:
                (self._types[alike],) = self.types(column.sql, names=column.names, join=column.join)
            self._types[name] = self._types[alike]
        return self._types[name]

    def _likeness(self, name: str) -> object:
        column = self._columns[name]
        return (column.template, *(str(self._type(each)) for each in column.inputs)) if column.template else name

    def names_in(self, texts: Iterable[str]) -> tuple[str, ...]:
        found = dict.fromkeys(name for text in texts for name in _OWN_NAME.findall(text))
        return tuple(name for name in found if name in self)

    def _needed(self, expressions: Iterable[str]) -> list[str]:
        needed = list(self.names_in(expressions))
        known = set(needed)
        for name in needed:
            new = [each for each in self._columns[name].inputs if each not in known] if name in self._columns else []
            needed += new
            known.update(new)
        return needed

    def _read_for(self, expressions: Iterable[str]) -> list[str]:
        return [name for name in self._needed(["__row", *expressions]) if name in self.read]

    def _level(self, names: Sequence[str], rows: str) -> str:
        """Columns share a SELECT where they can, because the time to plan grows with SELECTs times columns."""
        alike, joins, lists = defaultdict(list), defaultdict(list), list[str]()
        selects: list[tuple[dict[bytes, tuple[str, str]], list[str]]] = []
        for name in names:
            is_long = len(names) >= ALIKE and len(self._columns[name].template) > 100
            alike[self._likeness(name) if is_long else name].append(name)
        for group in alike.values():
            sqls = [self._columns[name].sql for name in group]
            if len(group) >= ALIKE:
                listed = f"{group[0]}_alike"
                items = ", ".join(_struct(self._columns[name].inputs) for name in group)
                lists.append(f"list_transform([{items}], lambda __in: {self._columns[group[0]].template}) AS {listed}")
                sqls = [f"{listed}[{place}]" for place in range(1, len(group) + 1)]
            for name, sql in zip(group, sqls, strict=True):
                if join := self._columns[name].join:
                    joins[join].append(f"{sql} AS {name}")
                    continue
                # SQL folds only ASCII letters.
                own = {given.encode().lower(): (given, column) for given, column in self._columns[name].names.items()}
                fitting = (each for each in selects if all(each[0].get(k, v)[1] == v[1] for k, v in own.items()))
                if (select := next(fitting, None)) is None:
                    selects.append(select := ({}, []))
                select[0].update(own)
                select[1].append(f"{sql} AS {name}")
        # OFFSET keeps DuckDB from copying a list's SQL into a filter, once for each of its columns.
        rows = _layer(rows, lists, "OFFSET 0")
        for join, added in joins.items():
            rows = _layer(rows, added, join)
        for meant, added in selects:
            rows = _layer(rows, [f"{column} AS {identifier(name)}" for name, column in meant.values()])
            rows = _layer(rows, added, without=[name for name, _ in meant.values()])
        return rows


def sized(stream: str, size: int) -> str:
    """DuckDB takes any stream for one row, and so would hold all of it in a join, instead of the smaller side.

    The second part gives no rows, but DuckDB expects a fifth of them to pass its filter.
    """
    padding = f"SELECT range AS __row FROM range({5 * size}) WHERE range < 0"
    return f"(FROM {stream} UNION ALL BY NAME {padding})" if size else stream


def _layer(below: str, added: Sequence[str], rest: str = "", without: Sequence[str] = ()) -> str:
    kept = f"below.* EXCLUDE ({', '.join(map(identifier, without))})" if without else "below.*"
    return f"(SELECT {kept}, {', '.join(added)} FROM {below} AS below {rest})" if added else below


def _struct(inputs: Sequence[str]) -> str:
    return f"struct_pack({', '.join(f'c{place} := {name}' for place, name in enumerate(inputs))})"


def _template(sql: str, inputs: Sequence[str]) -> str:
    places = {name: f"__in.c{place}" for place, name in enumerate(inputs)}
    return sys.intern(_TEXT_OR_NAME.sub(lambda found: places.get(found[1], found[0]), sql)) if inputs else ""
