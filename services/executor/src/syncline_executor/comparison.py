"""Spells rows so that what is in a system can be compared with what would be written to it."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa

from syncline_connectors.fields import Field
from syncline_executor.engine import Engine, lent, table, types_of
from syncline_executor.values import ISO, as_json, canonical, to_type


class Cell(NamedTuple):
    comparable: object
    shown: Any
    """As a trace would show it."""


def cells(engine: Engine, rows: pa.Table | pa.RecordBatch, fields: Sequence[Field]) -> list[dict[str, Cell]]:
    """`rows` has a column for each field, first, as a connector reads it or as it is written."""
    if not fields:
        return [{} for _ in range(rows.num_rows)]
    columns = {f"c{number}": rows.column(number) for number in range(len(fields))}
    with lent(engine, "compared", pa.table(columns | {"place": pa.arange(0, rows.num_rows)})):
        typed = [
            f"{to_type(engine, 'compared', name, field.kind, ISO, field.element).value} AS {name}"
            for name, field in zip(columns, fields, strict=True)
        ]
        query = f"SELECT place, {', '.join(typed)} FROM compared"
        types = types_of(engine, query)
        texts = ", ".join(canonical(name, types[name]) for name in columns)
        shown = ", ".join(as_json(name, types[name]) for name in columns)
        found = table(engine, f"SELECT [{texts}] AS texts, json_array({shown}) AS shown FROM ({query}) ORDER BY place")
    return [
        {
            field.name: Cell(_comparable(text, field), value)
            for field, text, value in zip(fields, row, json.loads(values), strict=True)
        }
        for row, values in zip(found["texts"].to_pylist(), found["shown"].to_pylist(), strict=True)
    ]


def alike(written: Cell, held: Cell) -> bool:
    """Whether a system may have made the one of the other: by letter case, spaces, zeros or empty for NULL."""
    return _plain(written) == _plain(held)


def _plain(cell: Cell) -> str:
    text = "" if cell.comparable is None else str(cell.comparable).strip().casefold()
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) else text


def _comparable(text: str | None, field: Field) -> object:
    """A database may keep a JSON object's keys in another order."""
    return [json.loads(text, parse_float=Decimal)] if text is not None and field.kind == "json" else text
