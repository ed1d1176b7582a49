"""JSON records to Arrow and back. No number passes through a float, so every digit arrives."""

import base64
import json
import math
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, cast

import pyarrow as pa

from syncline_connectors.fields import Field, Kind, widest_kind
from syncline_connectors.protocol import BadRow, Batch, literals

MOST_FIELDS = 2000
MOST_DEPTH = 100
MISSING: Any = object()
_ANY = Field(name="", kind="any")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LITERALS = frozenset({"boolean", "integer", "decimal", "json"})
"""The kinds whose text is JSON as it stands."""
_KINDS: dict[type, Kind] = {
    bool: "boolean",
    int: "integer",
    Decimal: "decimal",
    str: "text",
    dict: "json",
    list: "json",
    date: "date",
    datetime: "timestamp",
    time: "time",
}


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def parse(text: bytes | str) -> Any:
    """Raises ValueError."""
    try:
        return json.loads(text, parse_float=Decimal, parse_constant=_no_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ArithmeticError:
        raise ValueError("a number's exponent is too large") from None


def dump(value: object, depth: int = 0) -> str:
    """Raises ValueError for what JSON cannot hold."""
    if depth > MOST_DEPTH:
        raise ValueError(f"is nested more than {MOST_DEPTH} levels deep")
    if isinstance(value, dict):
        pairs = (f"{dump(str(name))}:{dump(item, depth + 1)}" for name, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(dump(item, depth + 1) for item in value) + "]"
    if value is None:
        return "null"
    text = spell(value)
    return text if isinstance(value, int | float | Decimal) else json.dumps(text, ensure_ascii=False)


def spell(value: object) -> str:
    """A value as text, for a column, a URL or a link. Raises ValueError."""
    match value:
        case str():
            if _SURROGATE.search(value):
                raise ValueError("holds half of a surrogate pair, which is not Unicode text")
            return value
        case bool():
            return "true" if value else "false"
        case Decimal() if value.is_finite():
            return f"{value:f}" if abs(value.adjusted()) < 100 else str(value)
        case int() | float() if isinstance(value, int) or math.isfinite(value):
            return repr(value)
        case float() | Decimal():
            raise ValueError(f"is {value}, for which JSON has no number")
        case date() | time():
            return value.isoformat()
        case bytes():
            return base64.b64encode(value).decode()
        case dict() | list() | tuple() | None:
            return dump(value)
    raise ValueError(f"is a {type(value).__name__}, which JSON cannot hold. Cast it to text in the mapping")


def at(document: Any, path: str | None) -> Any:
    """Follows `data.items` or `errors.0.message`, to a value or MISSING. A key may itself hold dots."""
    if not path:
        return document
    if isinstance(document, dict) and path in document:
        return document[path]
    step, _, rest = path.partition(".")
    if isinstance(document, list) and step.isdecimal() and int(step) < len(document):
        return at(document[int(step)], rest)
    if isinstance(document, dict) and step in document:
        return None if document[step] is None else at(document[step], rest)
    return MISSING


class Tabulator:
    """Turns the pages of one read into batches. Every column is text, with the kind that all its values so far fit."""

    def __init__(self, declared: Mapping[str, Kind] | None = None) -> None:
        self._declared = dict(declared or {})
        self._kinds: dict[str, Kind] = dict(self._declared)
        self._with_literals: set[str] = set()

    def batch(self, records: Sequence[object], origin: str, lines: Sequence[int] | None = None) -> Batch:
        """`lines` has each record's line in a file."""
        rows, kept, bad_rows = [], [], []
        for number, record in enumerate(records, 1):
            try:
                rows.append(self._row(record))
                kept.append(number - 1)
            except ValueError as error:
                if lines is None:
                    bad_rows.append(BadRow(origin, f"Record {number} {error}."))
                else:
                    bad_rows.append(BadRow(f"{origin}:{lines[number - 1]}", f"This record {error}."))
        # A field that has had no value has no type either, so that any expression can use it.
        types = {name: pa.null() if kind == "any" else pa.string() for name, kind in self._kinds.items()}
        columns = {name: pa.array([row.get(name) for row in rows], of) for name, of in types.items()}
        fields = [Field(name=n, kind=k, inferred=n not in self._declared) for n, k in self._kinds.items()]
        numbered = None if lines is None else pa.array([lines[place] for place in kept], pa.int64())
        own_types = {}
        for name, kind in self._kinds.items():
            if name in self._declared:
                continue
            if kind in _LITERALS:
                own_types[name] = literals(columns[name].is_valid())
            elif name in self._with_literals:
                held = (cast("dict[str, object]", records[place]).get(name) for place in kept)
                own_types[name] = literals([_kind_of(value) in _LITERALS for value in held])
        return Batch(pa.table(columns), fields, origin, numbered, bad_rows, own_types=own_types)

    def _row(self, record: object) -> dict[str, str]:
        if not isinstance(record, dict) or not record:
            raise ValueError("is not a JSON object with fields")
        if len(self._kinds) + len(record) > MOST_FIELDS and len(self._kinds.keys() | record.keys()) > MOST_FIELDS:
            raise ValueError(f"would bring the number of fields above {MOST_FIELDS:,}")
        row = {
            spell(name): dump(value) if self._declared.get(name) == "json" else spell(value)
            for name, value in record.items()
            if value is not None
        }
        for name, value in record.items():
            if name not in self._declared:
                kind = _kind_of(value)
                self._kinds[spell(name)] = widest_kind(self._kinds.get(name, "any"), kind)
                if kind in _LITERALS:
                    self._with_literals.add(name)
        return row


def _kind_of(value: object) -> Kind:
    if type(value) is int and not -(2**63) <= value < 2**63:
        return "decimal"
    return _KINDS.get(type(value), "any")


def records_of(rows: pa.Table, fields: Sequence[Field] = ()) -> list[dict[str, Any]]:
    """Rows as a writer gets them, ready for `dump`. Numbers and JSON that travel as text become themselves again."""
    known = {field.name: field for field in fields}
    records: list[dict[str, Any]] = rows.to_pylist()
    for column in rows.schema:
        kind = known.get(column.name, _ANY).as_marked(column.metadata).kind
        for record in records if pa.types.is_map(column.type) else ():
            record[column.name] = None if record[column.name] is None else dict(record[column.name])
        if kind in ("json", "decimal", "integer") and pa.types.is_string(column.type):
            for record in records:
                record[column.name] = revived(record[column.name], kind)
        elif within := (column.metadata or {}).get(b"json_within"):
            shape = json.loads(within)
            for record in records:
                record[column.name] = _revived_within(record[column.name], shape)
    return records


def _revived_within(value: Any, shape: Any) -> object:
    if isinstance(value, list):
        return [_revived_within(item, shape[0]) for item in value]
    if isinstance(value, dict):
        return value | {name: _revived_within(value[name], inner) for name, inner in shape.items()}
    return revived(value, "json")


def revived(text: str | None, kind: Kind) -> object:
    """JSON or a number, from the text that carries it to a writer."""
    try:
        return None if text is None else parse(text) if kind == "json" else Decimal(text)
    except ValueError:
        # NaN within a JSON value, say. `dump` then refuses that record alone.
        return math.nan
