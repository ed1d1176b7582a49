"""An open channel to a warehouse."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.specs import params as parameters
from syncline_common.specs.destination import Destination
from syncline_common.specs.params import NO_PARAMS, Params
from syncline_common.specs.values import Scalar
from syncline_connectors.definitions import MADE, ColumnDefinition, Constraint, TableDefinition
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description, Field
from syncline_connectors.kit.names import require_distinct
from syncline_connectors.kit.records.links import LinkKey
from syncline_connectors.protocol import Batch, Reading, ReadRequest, Writer
from syncline_connectors.sql.connection import SqlConnection
from syncline_connectors.sql.selection import bare_query
from syncline_connectors.sql.table import Table
from syncline_connectors.sql.warehouse.driver import Driver, Rejected, Relation
from syncline_connectors.sql.warehouse.reading import read
from syncline_connectors.sql.warehouse.table import WarehouseTable
from syncline_connectors.sql.writer import SqlWriter


class WarehouseConnection(SqlConnection[None]):
    def __init__(self, driver: Driver) -> None:
        self._driver, self.ddl = driver, driver.ddl

    def close(self) -> None:
        self._driver.close()

    def test(self) -> None:
        list(self._driver.select("SELECT 1"))

    def objects(self) -> list[Description]:
        return [relation.description for relation in self._driver.relations()]

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        if request.source.object:
            yield read(self._driver, self._driver.relation(request.source.object), [], request)
        else:
            select, values, description = self._query(request.source.query or "", request.params)
            yield read(self._driver, Relation(f"({select})", description), values, request)

    def first_row(self, query: str, params: Params = NO_PARAMS) -> dict[str, Any] | None:
        select, values, description = self._query(query, params)
        # Not as a subquery, whose ORDER BY need not be kept.
        row = next(self._driver.select(select, values), None)
        return (
            None if row is None else {field.name: value for field, value in zip(description.fields, row, strict=True)}
        )

    def execute(self, script: str, params: Params = NO_PARAMS) -> int:
        statements = [_bound(statement, params) for statement in self._driver.statements(script)]
        if len(statements) == 1:
            return self._driver.change(*statements[0])
        with self._driver.transaction() as change:
            return sum(change(*statement) for statement in statements)

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        table = self._table(destination.object)
        yield SqlWriter(table.keyed(LinkKey(table.description, match)), _comparable)

    def _table(self, name: str) -> WarehouseTable:
        relation = self._driver.relation(name)
        return WarehouseTable(self._driver, relation, LinkKey(relation.description, []))

    def _empty(self, cursor: None, table: Table[None]) -> None:
        self._driver.change(f"DELETE FROM {table.sql} WHERE TRUE")

    def definitions(self) -> list[TableDefinition]:
        return list(map(self._definition, self._driver.relations()))

    def definition(self, name: str) -> TableDefinition:
        return self._definition(self._driver.relation(name))

    def _definition(self, relation: Relation) -> TableDefinition:
        described, mark = relation.description, f"[{MADE}]"
        key, comment = tuple(described.primary_key), described.description or ""
        return TableDefinition(
            described.name,
            self.ddl.dialect,
            tuple(ColumnDefinition(each, each.native_type or "", not each.required) for each in described.fields),
            "view" if relation.is_view else "table",
            schema=self.ddl.place(described.name)[0],
            constraints=(Constraint("primary key", "", key),) if key else (),
            comment=comment.removesuffix(mark).rstrip() or None,
            made=comment.endswith(mark),
        )

    def has_schema(self, name: str) -> bool:
        return self._driver.has_schema(name)

    def define(self, statements: Iterable[str]) -> None:
        for statement in statements:
            self._driver.change(statement)

    def _query(self, query: str, params: Params) -> tuple[str, list[Scalar], Description]:
        """Only a SELECT can stand as a subquery, so one that is described as such cannot write."""
        if len(self._driver.statements(query)) != 1:
            raise InvalidTask("The query must be one SELECT.")
        select, values = _bound(bare_query(query), params)
        try:
            fields = self._driver.fields(f"SELECT * FROM ({select}) AS t", values)
        except Rejected as error:
            raise InvalidTask(f"{error} The query must be one SELECT.") from None
        require_distinct([field.name for field in fields])
        return select, values, Description(name="query", fields=fields)


def _bound(statement: str, params: Params) -> tuple[str, list[Scalar]]:
    """A bound NULL would have a type, and so fit only some places."""
    marked, values = parameters.sql(
        statement, params, lambda _, value: " NULL " if value is None else "?", backslashes=True
    )
    return marked, [value for value in values if value is not None]


def _comparable(read: Batch) -> pa.Table:
    """The columns whose values, as a client gives them, a warehouse finds equal to its own."""

    def is_exact(field: Field, values: pa.ChunkedArray) -> bool:
        if field.kind == "float":
            return not pc.any(pc.is_nan(values)).as_py()
        if field.kind in ("time", "timestamp", "timestamptz"):
            return field.scale is not None and field.scale <= 6
        return field.kind in ("text", "integer", "decimal", "boolean", "date", "binary")

    return read.rows.select([field.name for field in read.fields[:-1] if is_exact(field, read.rows[field.name])])
