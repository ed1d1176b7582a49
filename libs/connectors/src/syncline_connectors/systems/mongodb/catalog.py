"""Describes a collection from its validator and its indexes."""

from dataclasses import dataclass
from typing import Any

from pymongo.collection import Collection
from pymongo.database import Database

from syncline_connectors.definitions import ColumnDefinition, Constraint, TableDefinition
from syncline_connectors.fields import Description, Field, Kind
from syncline_connectors.systems.mongodb.client import Document

ID = "_id"
_TRAITS: dict[str, dict[str, Any]] = {
    **{name: {"kind": "text"} for name in ("string", "objectId")},
    **{name: {"kind": "json"} for name in ("object", "array")},
    **{name: {"kind": "boolean"} for name in ("bool", "boolean")},
    "int": {"kind": "integer", "minimum": -(2**31), "maximum": 2**31 - 1},
    "long": {"kind": "integer", "minimum": -(2**63), "maximum": 2**63 - 1},
    "double": {"kind": "float", "float_bits": 64},
    "decimal": {"kind": "decimal", "beyond": "NaN|-?Infinity"},
    "number": {"kind": "decimal", "beyond": "NaN|-?Infinity"},
    "date": {"kind": "timestamptz", "scale": 3},
    "binData": {"kind": "binary"},
}


@dataclass(frozen=True)
class Described:
    collection: Collection[Document]
    description: Description
    is_view: bool = False
    has_collation: bool = False
    """Its comparison of text is not that of Python."""


def listing(database: Database[Document]) -> dict[str, Document]:
    found = {entry["name"]: dict(entry) for entry in database.list_collections()}
    return {name: found[name] for name in sorted(found) if not name.startswith("system.")}


def describe(database: Database[Document], name: str, entry: Document | None) -> Described:
    """Without an entry, the collection does not exist yet."""
    options, is_view = (entry or {}).get("options", {}), (entry or {}).get("type") == "view"
    schema = options.get("validator", {}).get("$jsonSchema", {})
    required = schema.get("required", [])
    rules = {ID: {}} | {each: {} for each in required} | schema.get("properties", {})
    indexes = database[name].list_indexes() if entry and not is_view else ()
    unique = [list(index["key"]) for index in indexes if index.get("unique") and "partialFilterExpression" not in index]
    description = Description(
        name=name,
        description=schema.get("description") or schema.get("title"),
        fields=[_field(each, rule, each in required and each != ID) for each, rule in rules.items()],
        open_ended=schema.get("additionalProperties") is not False,
        takes_bson=True,
        primary_key=[ID],
        unique=[[ID], *unique],
    )
    return Described(database[name], description, is_view, "collation" in options)


def definition(described: Described) -> TableDefinition:
    """Only the fields that a validator names are known, and any of them but the id may be missing."""
    description = described.description
    key, *unique = (tuple(names) for names in description.unique)
    columns = [ColumnDefinition(each, each.native_type or "", each.name != ID) for each in description.fields]
    indexes = [Constraint("unique index", "_".join(names), names) for names in unique]
    return TableDefinition(
        description.name,
        "mongodb",
        tuple(columns),
        "view" if described.is_view else "table",
        constraints=(*([] if described.is_view else [Constraint("primary key", "_id_", key)]), *indexes),
        comment=description.description,
    )


def _field(name: str, rule: Document, required: bool) -> Field:
    declared = rule.get("bsonType") or rule.get("type") or []
    types = [each for each in ([declared] if isinstance(declared, str) else declared) if each != "null"]
    kinds: set[Kind] = {_TRAITS.get(each, {}).get("kind", "any") for each in types}
    # Of int and long, the wider one sorts last.
    traits = _TRAITS.get(max(types), {}) if len(kinds) == 1 else {}
    described = {"native_type": " or ".join(types) or None, "description": rule.get("description")}
    return Field.model_validate({"name": name, "kind": "any", "required": required} | described | traits)
