"""Tells a writer which mapped values are JSON or decimals.

They travel as text, which a field that takes any kind could not tell from other text.
"""

import json
from collections.abc import Mapping

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from syncline_executor.mapping.value import Value


def marked(values: pa.Table, mapped: Mapping[str, Value]) -> pa.Table:
    """Such a column gets the metadata `kind`. A list or struct that has JSON inside gets `json_within`."""
    shapes = {name: shape for name in values.column_names if name in mapped and (shape := _shape(mapped[name].type))}
    marks = {n: {"kind": "json"} if s is True else {"json_within": json.dumps(s)} for n, s in shapes.items()}
    marks |= {name: {"kind": "decimal"} for name, value in mapped.items() if value.kind == "decimal"}
    if not marks:
        return values
    fields = [field.with_metadata(marks[field.name]) if field.name in marks else field for field in values.schema]
    return pa.table(values.columns, schema=pa.schema(fields))


def _shape(of: DuckDBPyType) -> object:
    """True for JSON, `[shape]` for a list, `{name: shape}` for a struct, and something false if there is none."""
    if of.id not in ("list", "array", "struct"):
        return str(of) == "JSON"
    inside = {name: shape for name, part in of.children if isinstance(part, DuckDBPyType) and (shape := _shape(part))}
    return inside if of.id == "struct" else list(inside.values())
