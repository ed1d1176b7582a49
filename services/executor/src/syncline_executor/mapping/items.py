"""Unpacks every record's list into one table of items, which is then mapped like a source of its own."""

from functools import reduce

from syncline_connectors.fields import Field, Kind, widest_kind
from syncline_executor.engine import rows, scalar
from syncline_executor.mapping.value import Value
from syncline_executor.mapping.values import Values
from syncline_executor.values import json_text, to_field
from syncline_executor.values.spelling import spelled
from syncline_executor.values.sql import case, contains, literal

WHOLE_ITEM, ITEM_NUMBER = "item", "item_number"
"""Fields that every item has, unless it has its own of these names. The number starts at 1."""
MOST_FIELDS = 2000
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("BIGINT", "UBIGINT"), "integer"),
    **dict.fromkeys(("OBJECT", "ARRAY"), "json"),
    "DOUBLE": "decimal",
    "BOOLEAN": "boolean",
    "VARCHAR": "text",
}


class Items:
    def __init__(self, values: Values, listed: Value, name: str, table: str) -> None:
        self._engine, self.table = values.query.engine, table
        self.lists = _as_json_items(values, listed, name)
        column = self.lists.column
        self._engine.execute(
            f"CREATE OR REPLACE TABLE {table}_json AS SELECT __row, unnest({column}) AS item, "
            f"generate_subscripts({column}, 1) AS number FROM {values.query.giving(column)}"
        )
        self.count = scalar(self._engine, f"SELECT count(*) FROM {table}_json")
        keys = f"SELECT item, unnest(json_keys(item)) AS name FROM {table}_json"
        pointer = "'/' || replace(replace(name, '~', '~0'), '/', '~1')"
        found = rows(
            self._engine,
            f"SELECT name, list(DISTINCT json_type(item, {pointer})) FROM ({keys}) GROUP BY 1 "
            f"ORDER BY count(*) DESC, name LIMIT {MOST_FIELDS}",
        )
        self.own = {name: _kind_of(types) for name, types in sorted(found)}
        """The fields that any item has."""

    def stage(self, names: list[str]) -> list[Field]:
        """Fills the table with these fields, as `__f0`, `__f1` and so on. One that no item has is NULL."""
        ((whole_types,),) = rows(self._engine, f"SELECT list(DISTINCT json_type(item)) FROM {self.table}_json")
        built_in: dict[str, tuple[Kind, str]] = {
            WHOLE_ITEM: (_kind_of(whole_types or []), "exact ->> '$'"),
            ITEM_NUMBER: ("integer", "number"),
        }
        fields, columns = [], ["__row", "number AS __number"]
        for place, name in enumerate(names):
            pointer = literal("/" + name.replace("~", "~0").replace("/", "~1"))
            kind, sql = self.own.get(name, "any"), f"exact ->> {pointer}"
            kind, sql = (kind, sql) if name in self.own else built_in.get(name, (kind, sql))
            fields.append(Field(name=name, kind=kind))
            columns.append(f"({sql}) AS __f{place}")
        # DuckDB's JSON reader would round a long number, but not once it is in quotes.
        exact = f"SELECT *, {json_text.with_long_numbers_quoted('item')} AS exact FROM {self.table}_json"
        self._engine.execute(f"CREATE OR REPLACE TABLE {self.table} AS SELECT {', '.join(columns)} FROM ({exact})")
        return fields


def _as_json_items(values: Values, listed: Value, name: str) -> Value:
    """One object counts as a list of one, and JSON's null as NULL."""
    query, text = values.query, spelled(listed.column, listed.type)
    array = case((contains(text, r"^\s*\{"), f"'[' || {text} || ']'"), otherwise=f"nullif({text}, 'null')")
    column = values.column_for(array)
    conversion = to_field(
        query.engine, query.giving(column), column, Field(name=name, kind="list", element="json"), values.notation
    )
    return values.converted(name, Value(column, query.types(column)[0], listed.faults, listed.inputs), conversion)


def _kind_of(json_types: list[str]) -> Kind:
    kinds: list[Kind] = [_KINDS.get(each, "any") for each in json_types]
    return reduce(widest_kind, kinds or ["any"])
