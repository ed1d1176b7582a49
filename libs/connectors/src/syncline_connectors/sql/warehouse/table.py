"""One table of a warehouse. Each call looks at the rows first, and then writes them in a single statement."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Literal, Self, TypeVar

import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_connectors.errors import InvalidTask, TransientError
from syncline_connectors.fields import Field
from syncline_connectors.kit.names import field_named
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.links import LinkKey
from syncline_connectors.protocol import LINK, Answer, Batch, Refusal
from syncline_connectors.proving import NO_WITNESS
from syncline_connectors.sql.warehouse.driver import Driver, Rejected, Relation, Row
from syncline_connectors.sql.warehouse.values import spelled, to_batch

Result = TypeVar("Result")
MOST_BYTES = 8_000_000
"""Of the rows in one statement. A request to BigQuery holds 10 MB."""
LINKS_AT_ONCE = 5_000


class WarehouseTable:
    """In a statement, `t` is the table and `g` the given rows, with their number `n` and the columns `c0`, `c1`…"""

    rolls_back, has_transactions = True, False

    def __init__(self, driver: Driver, relation: Relation, key: LinkKey) -> None:
        self._driver, self.key = driver, key
        self.sql, self.description = relation.sql, relation.description
        self._key_fields = self._fields(key.names)

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[None]:
        """An attempt has one statement that writes, which is a transaction by itself."""
        yield

    def keep(self, cursor: None, *, first: bool = False) -> None:
        """It is committed already."""

    def undo(self, cursor: None) -> bool:
        return True

    def keyed(self, key: LinkKey) -> Self:
        return type(self)(self._driver, Relation(self.sql, self.description), key)

    def other(self, cursor: None, name: str) -> Self:
        raise InvalidTask(f"A warehouse cannot write {name} together with another table. Give it a task of its own.")

    def find(self, cursor: None, match: pa.Table) -> list[list[str]]:
        found: list[list[str]] = [[] for _ in range(len(match))]
        for number, *key in self._look_up(self._fields(match.column_names), _rows(match), self._key_fields):
            found[number - 1].append(self._link(key) or "")
        return found

    def fetch(self, cursor: None, links: Sequence[str], fields: Sequence[str], *, lock: bool = False) -> Batch:
        wanted, rows = self._fields(fields), []
        for start in range(0, len(links), LINKS_AT_ONCE):
            some = links[start : start + LINKS_AT_ONCE]
            try:
                held = self._look_up(self._key_fields, self._keys(some), wanted)
            except Refused as refused:
                raise InvalidTask(f"{self.description.name} cannot be read by its key. {refused}") from None
            rows += [[*values, some[number - 1]] for number, *values in held]
        named = [field.model_copy(update={"name": name}) for field, name in zip(wanted, fields, strict=True)]
        return to_batch(rows, [*named, Field(name=LINK)], self.description.name)

    def insert(self, cursor: None, rows: pa.Table) -> list[Answer]:
        self._require_exact(rows)
        fields, given = self._fields(rows.column_names), _rows(rows)
        answers = [Answer("created")] * len(given)
        if self._key_fields:
            named = [dict(zip(fields, row, strict=True)) for row in given]
            answers = self._claim([[row.get(field) for field in self._key_fields] for row in named], "created")
        names = ", ".join(self._driver.ddl.quote(field.name) for field in fields)
        values = ", ".join(f"g.c{place}" for place in range(len(fields)))
        new = [row for row, answer in zip(given, answers, strict=True) if answer.effect == "created"]
        self._write(f"INSERT INTO {self.sql} ({names}) SELECT {values} FROM {self._given(fields)}", new)
        return answers

    def update(self, cursor: None, links: Sequence[str], rows: pa.Table, witness: pa.Table) -> list[Answer]:
        self._require_exact(rows)
        key, fields = self._key_fields, self._fields(rows.column_names)
        given, source, proven = self._proof(links, rows, witness)
        same_key = self._same(key)
        pairs = [(field, f"g.c{place}") for place, field in enumerate(fields, len(key))]
        shown = ["g.n", proven, *map(self._stored, fields), *(self._driver.as_read(*pair) for pair in pairs)]
        compared = self._select(f"SELECT {', '.join(shown)} FROM {source} JOIN {self.sql} AS t ON {same_key}", given)
        answers, moved = [Answer("absent")] * len(links), {}
        for row, (holds, *values) in sorted(self.key.by_row(compared).items()):
            if not holds:
                answers[row] = Answer("changed")
                continue
            texts = list(map(spelled, values))
            old, new = texts[: len(fields)], texts[len(fields) :]
            answers[row] = Answer("equal" if old == new else "modified", links[row])
            changed = {field: text for field, was, text in zip(fields, old, new, strict=True) if was != text}
            if changed.keys() & key:
                moved[row] = [changed.get(field, part) for field, part in zip(key, given[row], strict=False)]
        for row, answer in zip(moved, self._claim(list(moved.values()), "modified"), strict=True):
            answers[row] = answer

        assigned = ", ".join(f"{self._driver.ddl.quote(field.name)} = {value}" for field, value in pairs)
        modified = [row for row, answer in zip(given, answers, strict=True) if answer.effect == "modified"]
        self._write(f"UPDATE {self.sql} AS t SET {assigned} FROM {source} WHERE {same_key} AND {proven}", modified)
        return answers

    def delete(self, cursor: None, links: Sequence[str], witness: pa.Table = NO_WITNESS) -> list[Answer]:
        given, source, proven = self._proof(links, NO_WITNESS, witness)
        same_key = self._same(self._key_fields)
        held = self.key.by_row(
            self._select(f"SELECT g.n, {proven} FROM {source} JOIN {self.sql} AS t ON {same_key}", given)
        )
        statement = self._driver.deletion(self.sql, source, f"{same_key} AND {proven}")
        self._write(statement, list({links[row]: given[row] for row, (holds,) in held.items() if holds}.values()))
        answers = {row: Answer("removed" if holds else "changed") for row, (holds,) in held.items()}
        return [answers.get(row, Answer("absent")) for row in range(len(links))]

    def clear(self, cursor: None, links: Sequence[str]) -> None:
        raise InvalidTask("A warehouse cannot write children. Give that table a task of its own.")

    def copy(self, cursor: None, links: Sequence[str], target: Self, names: Sequence[str], notes: pa.Table) -> None:
        raise InvalidTask("A warehouse's table cannot be a work list. Remove source.consume.")

    def _proof(self, links: Sequence[str], rows: pa.Table, witness: pa.Table) -> tuple[list[Row], str, str]:
        """The given rows (link, values, witness), their SQL, and the condition that a row has the witness's values."""
        before, expected = [*self._key_fields, *self._fields(rows.column_names)], self._fields(witness.column_names)
        parts = [self._keys(links), *(_rows(table) for table in (rows, witness) if table.num_columns)]
        pairs = [(f"t.{self._driver.ddl.quote(f.name)}", f"g.c{n}") for n, f in enumerate(expected, len(before))]
        same = [f"COALESCE({stored} = {given}, {stored} IS NULL AND {given} IS NULL)" for stored, given in pairs]
        given: list[Row] = [list(chain(*row)) for row in zip(*parts, strict=True)]
        return given, self._given([*before, *expected]), f"({' AND '.join(same) or 'TRUE'})"

    def _require_exact(self, rows: pa.Table) -> None:
        for field, column in zip(self._fields(rows.column_names), rows.columns, strict=True):
            for text in filter(None, column.to_pylist()) if field.kind == "json" else ():
                if why := self._driver.json_objection(text):
                    raise Refused(Refusal(f"{field.name} {why}.", field.name, RecordCode.INVALID_VALUE))

    def _claim(self, keys: Sequence[Row], effect: Literal["created", "modified"]) -> list[Answer]:
        """Gives each new key its link, or refuses it. The warehouse itself would take a key twice."""
        key, answers, claimed = self._key_fields, [], set()
        shown = ", ".join(self._driver.as_read(field, f"g.c{place}") for place, field in enumerate(key))
        joined = f"{self._given(key)} LEFT JOIN {self.sql} AS t ON {self._same(key)}"
        seen = self._select(f"SELECT g.n, {self._stored(key[0])} IS NOT NULL, {shown} FROM {joined}", keys)
        by_number = {number: rest for number, *rest in seen}
        for taken, *parts in (by_number[row + 1] for row in range(len(keys))):
            link = None if None in parts else self._link(parts)
            if link is None:
                answers.append(Answer("refused", refusal=self.key.empty))
            elif taken or link in claimed:
                answers.append(Answer("refused", refusal=self.key.taken))
            else:
                answers.append(Answer(effect, link))
            claimed.add(link)
        return answers

    def _look_up(self, by: Sequence[Field], rows: Sequence[Row], wanted: Sequence[Field]) -> list[Row]:
        shown = ", ".join(["g.n", *map(self._stored, wanted)])
        return self._select(f"SELECT {shown} FROM {self._given(by)} JOIN {self.sql} AS t ON {self._same(by)}", rows)

    def _select(self, statement: str, rows: Sequence[Row]) -> list[Row]:
        return self._with_rows(lambda text: list(self._driver.select(statement, [text])), rows) if rows else []

    def _write(self, statement: str, rows: Sequence[Row]) -> None:
        count = self._with_rows(lambda text: self._driver.change(statement, [text]), rows) if rows else 0
        if count != len(rows):
            raise TransientError(
                f"{count:,} rows of {self.description.name} changed, where {len(rows):,} should have. "
                "Another program may be writing to it."
            )

    def _with_rows(self, run: Callable[[str], Result], rows: Sequence[Row]) -> Result:
        numbered = [[str(number), *map(spelled, row)] for number, row in enumerate(rows, 1)]
        text = json.dumps(numbered, ensure_ascii=False, separators=(",", ":"))
        if len(json.dumps(text)) > MOST_BYTES:
            raise Refused(Refusal(f"The record is over {MOST_BYTES / 1e6:g} MB as JSON. Map less of it."))
        try:
            return run(text)
        except Rejected as rejected:
            # If it fails without rows too, no record is to blame, and that error ends the run.
            run("[]")
            raise Refused(Refusal(str(rejected), rejected.column)) from None

    def _given(self, fields: Sequence[Field]) -> str:
        driver, number = self._driver, Field(name="n", kind="integer")
        columns = [f"{driver.parsed(number, driver.cell(0))} AS n"]
        columns += [f"{driver.parsed(field, driver.cell(place + 1))} AS c{place}" for place, field in enumerate(fields)]
        return f"(SELECT {', '.join(columns)} FROM {driver.given}) AS g"

    def _same(self, fields: Sequence[Field]) -> str:
        return " AND ".join(f"t.{self._driver.ddl.quote(f.name)} = g.c{place}" for place, f in enumerate(fields))

    def _stored(self, field: Field) -> str:
        return self._driver.as_read(field, f"t.{self._driver.ddl.quote(field.name)}")

    def _fields(self, names: Sequence[str]) -> list[Field]:
        return [field_named(name, self.description) for name in names]

    def _keys(self, links: Sequence[str]) -> list[Row]:
        return [self.key.parts(link) for link in links]

    def _link(self, key: Row) -> str | None:
        return self.key.link(list(map(spelled, key)))


def _rows(table: pa.Table) -> list[Row]:
    columns = [column.to_pylist() for column in table.columns]
    return [[column[row] for column in columns] for row in range(len(table))]
