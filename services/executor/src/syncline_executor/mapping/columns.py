"""The columns that `create_table` makes for mapped values."""

from collections.abc import Mapping
from typing import Any

from syncline_common.specs import expressions
from syncline_common.specs.children import Constant
from syncline_connectors.fields import Field, Kind
from syncline_executor.mapping.value import Value
from syncline_executor.mapping.values import Values
from syncline_executor.names import find_name
from syncline_executor.values.spelling import FLOATS, INTEGERS, LISTS, NESTED, TIMESTAMPS, family, members

_BEYOND_64_BITS = ("ubigint", "hugeint", "uhugeint", "bignum")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(INTEGERS, "integer"),
    **dict.fromkeys(_BEYOND_64_BITS, "decimal"),
    **dict.fromkeys(FLOATS, "float"),
    **dict.fromkeys(TIMESTAMPS, "timestamp"),
    **dict.fromkeys((*NESTED, "json"), "json"),
    "decimal": "decimal",
    "boolean": "boolean",
    "date": "date",
    "time": "time",
    "timestamptz": "timestamptz",
    "blob": "binary",
}


def column_for(name: str, value: Value, values: Values, mapping: Mapping[str, str | Constant] | None) -> Field:
    """A field that is passed on as it is keeps its comment and its declared digits. No limit comes from the data."""
    value = value.typed or value
    source = values.fields.get(origin_of(name, values, mapping) or "")
    traits: dict[str, Any] = {"kind": value.kind or kind_of(value.type), "description": source and source.description}
    if family(value.type) in LISTS and (element := kind_of(members(value.type)[0][1])) != "json":
        traits |= {"kind": "list", "element": element}
    elif family(value.type) in _BEYOND_64_BITS or (source and (source.maximum or 0) >= 2**63):
        traits |= {"kind": "decimal", "precision": 39, "scale": 0}
    elif source and source.kind == traits["kind"] == "decimal":
        traits |= {"precision": source.precision, "scale": source.scale}
    return Field(name=name, **traits)


def origin_of(name: str, values: Values, mapping: Mapping[str, str | Constant] | None) -> str | None:
    """The source's field that goes into a column as it is."""
    given = mapping[find_name(name, mapping) or name] if mapping else None
    text = values.scope.flattened(given) if isinstance(given, str) else None
    plain = name if given is None else text and expressions.parse(text).plain_column
    return find_name(plain, values.fields) if plain and not values.joined.has(plain) else None


def as_declared(name: str, origin: str | None, values: Values) -> Field:
    """What can be said of a column without a look at its values."""
    if origin is None:
        return Field(name=name, kind="any")
    source, kind = values.fields[origin], values.kind_of(origin)
    digits = {"precision", "scale"} if kind == source.kind == "decimal" else set()
    return Field(name=name, kind=kind, **source.model_dump(include={"element", "description", *digits}))


def kind_of(of: Any) -> Kind:
    return _KINDS.get(family(of), "text")
