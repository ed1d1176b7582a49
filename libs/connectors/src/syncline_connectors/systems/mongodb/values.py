"""Values on their way into and out of BSON, and a document's id as a link."""

import json
import math
from collections.abc import Hashable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import bson
from bson import CodecOptions, DatetimeConversion, DatetimeMS, DBRef, Decimal128, Int64, ObjectId, Regex, json_util
from bson.binary import UuidRepresentation
from bson.errors import BSONError

from syncline_connectors import json_records
from syncline_connectors.fields import Field, Kind

_LINKS = json_util.RELAXED_JSON_OPTIONS.with_options(tz_aware=True)
_CODEC: CodecOptions[dict[str, Any]] = CodecOptions(
    tz_aware=True, uuid_representation=UuidRepresentation.STANDARD, datetime_conversion=DatetimeConversion.DATETIME_AUTO
)
_TYPE_NAMES = {
    1: "double",
    3: "object",
    4: "array",
    5: "binData",
    7: "objectId",
    9: "date",
    11: "regex",
    13: "javascript",
    16: "int",
    17: "timestamp",
    18: "long",
    19: "decimal",
}
"""As a validator names them, by the byte that tells the type in BSON."""


def encoded(value: object) -> bytes:
    return bson.encode({"": value}, codec_options=_CODEC)


def decoded(data: bytes) -> Any:
    return bson.decode(data, _CODEC)[""]


def suits(data: bytes, field: Field) -> bool:
    """Whether a validator lets the field hold this type. If not, the value is converted as any other source's."""
    return field.kind == "any" or _TYPE_NAMES.get(data[4]) in (field.native_type or "").split(" or ")


def is_special(value: object, *, nested: bool = False) -> bool:
    """Whether it has a type that its text and kind do not tell."""
    if type(value) is dict:
        return any(is_special(item, nested=True) for item in value.values())
    if type(value) is list:
        return any(is_special(item, nested=True) for item in value)
    if isinstance(value, Int64):
        return -(2**31) <= value < 2**31
    if isinstance(value, float):
        return nested and not math.isfinite(value)
    if isinstance(value, Decimal128):
        return nested or not value.to_decimal().is_finite() or abs(value.to_decimal().adjusted()) > 38
    return type(value) not in (str, int, bool, type(None), *(() if nested else (bytes, datetime)))


def as_read(value: object) -> tuple[Kind, str]:
    """Raises ValueError."""
    match value:
        case str():
            return "text", str(value)
        case bool():
            return "boolean", json_records.spell(value)
        case int():
            return "integer", str(int(value))
        case float():
            return "float", repr(value)
        case Decimal128():
            number = value.to_decimal()
            return "decimal", json_records.spell(number) if number.is_finite() else str(number)
        case datetime():
            return "timestamptz", value.isoformat()
        case DatetimeMS():
            return "timestamptz", f"{int(value)} ms from 1970"
        case bytes():
            return "binary", f"\\x{value.hex()}"
        case dict() | list() | DBRef():
            return "json", json_records.dump(_plain(value))
    return "text", link_of(value)


def _plain(value: Any) -> object:
    if isinstance(value, dict | DBRef):
        return {name: _plain(item) for name, item in (value if isinstance(value, dict) else value.as_doc()).items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    number = value.to_decimal() if isinstance(value, Decimal128) else int(value) if isinstance(value, Int64) else value
    if isinstance(number, int | float | Decimal):
        return number if Decimal(number).is_finite() else str(number)
    return value if value is None or isinstance(value, bytes) else as_read(value)[1]


def to_store(value: Any, field: Field) -> Any:
    """Raises ValueError, with the reason, where BSON would keep something else."""
    if not isinstance(value, str):
        is_long = isinstance(value, int) and "long" in (field.native_type or "")
        return Int64(value) if is_long else _bson(value)
    if field.kind == "json":
        return _bson(json.loads(value, parse_float=_json_number))
    if field.kind == "decimal":
        return _bson(Decimal(value))
    wants_object_id = field.native_type == "objectId" or (field.name == "_id" and field.native_type is None)
    return ObjectId(value) if wants_object_id and _is_object_id(value) else value


def with_json_within(value: Any, shape: Any) -> Any:
    """`shape` is a column's mark `json_within`, which tells the texts that are JSON. Raises ValueError."""
    if isinstance(value, list):
        return [with_json_within(item, shape[0]) for item in value]
    if isinstance(value, dict):
        return value | {name: with_json_within(value[name], inner) for name, inner in shape.items()}
    return None if value is None else json.loads(value, parse_float=_json_number)


def _json_number(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def _bson(value: Any) -> Any:
    match value:
        case dict():
            return {str(name): _bson(item) for name, item in value.items()}
        case list() | tuple():
            return list(map(_bson, value))
        case Decimal() | int() if isinstance(value, Decimal) or not -(2**63) <= value < 2**63:
            try:
                return Decimal128(Decimal(value))
            except ArithmeticError:
                raise ValueError("has more than the 34 digits that MongoDB keeps. Cast it to text") from None
        case datetime() if value.tzinfo:
            if value.microsecond % 1000:
                raise ValueError("is finer than MongoDB's milliseconds. Map it with date_trunc('millisecond', x)")
            return value
        case date() | time():
            # BSON's only date is an instant, and these are none.
            return value.isoformat()
        case None | bool() | int() | float() | str() | bytes() | UUID():
            return value
    raise ValueError(f"is a {type(value).__name__}, which MongoDB cannot hold. Cast it to text")


def comparable(value: Any, *, exactly: bool) -> Hashable:
    """Equal where MongoDB's own comparison is or, `exactly`, only if a number is also of the same sort."""
    if isinstance(value, dict):
        return frozenset((name, comparable(item, exactly=exactly)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(comparable(item, exactly=exactly) for item in value)
    kind, text = as_read(value) if value is not None else ("any", "")
    if kind in ("integer", "float", "decimal") and text.lower() != "nan":
        return kind if exactly else "number", Decimal(text if kind == "decimal" else value)
    return type(value).__name__, text


def link_of(identity: object) -> str:
    return (
        str(identity) if isinstance(identity, str | ObjectId | UUID) else json_util.dumps(identity, json_options=_LINKS)
    )


def ids_of(link: str) -> list[Any]:
    """Every id that is spelled so: a link does not tell 7 from "7"."""
    ids: list[Any] = [link]
    for read in (ObjectId, UUID, lambda text: json_util.loads(text, json_options=_LINKS)):
        with suppress(ValueError, TypeError, BSONError, RecursionError):
            identity = read(link)
            is_operator = isinstance(identity, dict) and any(name.startswith("$") for name in identity)
            if link_of(identity) == link and not is_operator and not isinstance(identity, Regex | list):
                ids.append(identity)
    return ids


def _is_object_id(text: str) -> bool:
    return ObjectId.is_valid(text) and str(ObjectId(text)) == text
