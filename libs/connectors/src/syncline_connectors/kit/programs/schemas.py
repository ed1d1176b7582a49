"""What a stream's JSON schema says of its fields."""

from typing import Any

from syncline_connectors.fields import Field, Kind

_PLAIN: dict[str, Kind] = {"integer": "integer", "number": "decimal", "boolean": "boolean", "": "any"}
_REFINED: dict[tuple[str, str], Kind] = {
    ("string", "date-time"): "timestamptz",
    ("string", "date"): "date",
    ("string", "singer.decimal"): "decimal",
    ("string", "timestamp_with_timezone"): "timestamptz",
    ("string", "timestamp_without_timezone"): "timestamp",
    ("string", "time_without_timezone"): "time",
    ("string", "big_integer"): "decimal",
    ("string", "big_number"): "decimal",
    ("number", "integer"): "integer",
}
"""By a type and its `airbyte_type` or `format`."""


def _variants(schema: object) -> list[tuple[str, str]]:
    """The types that a value may have, each with its format. An empty type stands for any."""
    if not isinstance(schema, dict):
        return [("", "")]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [variant for choice in choices for variant in _variants(choice)]
    types, form = schema.get("type", ""), str(schema.get("airbyte_type") or schema.get("format"))
    return [(str(name), form) for name in (types if isinstance(types, list) else [types]) if name != "null"]


def kind_of(schema: object) -> Kind:
    kinds = {
        _REFINED.get((name, form)) or _PLAIN.get(name, "text" if name == "string" else "json")
        for name, form in _variants(schema)
    }
    if not kinds or "any" in kinds:
        return "any"
    if len(kinds) == 1:
        return kinds.pop()
    return "json" if "json" in kinds else "decimal" if kinds == {"integer", "decimal"} else "text"


def words_of(schema: object) -> str | None:
    said = schema.get("description") if isinstance(schema, dict) else None
    return said if isinstance(said, str) else None


def fields_of(schema: dict[str, Any]) -> list[Field]:
    properties = schema.get("properties")
    return [
        Field(name=name, kind=kind_of(own), description=words_of(own), writable=False)
        for name, own in (properties.items() if isinstance(properties, dict) else ())
    ]
