"""What an annotation means: an SQL type, and how a value gets into a function and out of it."""

import dataclasses
import json
import types
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal, InvalidOperation
from numbers import Integral, Real
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

DIGITS = 38
DEEPEST = 8
SUPPORTED = "str, int, float, bool, Decimal, date, time, datetime, bytes, list[…], dict, a dataclass or a TypedDict"
_SCALARS: dict[Any, str] = {
    str: "VARCHAR",
    int: "BIGINT",
    float: "DOUBLE",
    bool: "BOOLEAN",
    bytes: "BLOB",
    date: "DATE",
    time: "TIME",
    datetime: "TIMESTAMP",
}
_ARRAYS = {
    "StringArray": "VARCHAR",
    "Int64Array": "BIGINT",
    "DoubleArray": "DOUBLE",
    "BooleanArray": "BOOLEAN",
    "BinaryArray": "BLOB",
    "Date32Array": "DATE",
    "Time64Array": "TIME",
    "TimestampArray": "TIMESTAMP",
    "Decimal128Array": "DECIMAL",
}


class Unfit(Exception):
    """A value does not suit its annotation. The text goes on from "returned" or "was given", and quotes no value."""


class Shape(NamedTuple):
    sql: str
    """The type of a result."""
    taken: Callable[[Any], Any]
    """Makes an argument of a part of JSON."""
    given: Callable[[Any], Any]
    """Makes a result plain, so that the run can read it without the function's classes."""
    nested: bool = False
    """As an argument, it travels as JSON."""
    optional: bool = False


def array_type(annotation: Any, places: int) -> str | None:
    """The SQL type of an Arrow array. None for any other annotation."""
    if not getattr(annotation, "__module__", "").startswith("pyarrow"):
        return None
    if (sql := _ARRAYS.get(annotation.__name__)) is None:
        raise TypeError(f"{annotation.__name__} does not tell its values' type. Use one of {', '.join(_ARRAYS)}")
    return f"DECIMAL({DIGITS}, {places})" if sql == "DECIMAL" else sql


def shape_of(annotation: Any, places: int, depth: int = 0) -> Shape:
    """Raises TypeError, with a message for the user."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if depth > DEEPEST:
        raise TypeError(f"it is nested more than {DEEPEST} deep")
    if origin in (Union, types.UnionType) and len(parts) == 2 and types.NoneType in parts:
        (one,) = (part for part in parts if part is not types.NoneType)
        return shape_of(one, places, depth)._replace(optional=True)
    if annotation in (Any, dict, list) or origin is dict:
        return Shape("JSON", lambda value: value, _as_json, nested=True, optional=annotation is Any)
    if origin is list:
        return _list_of(shape_of(parts[0], places, depth + 1))
    if annotation is Decimal:
        return Shape(f"DECIMAL({DIGITS}, {places})", _parsing(Decimal, "Decimal"), _decimal_of(places))
    if getattr(annotation, "__name__", "") == "AwareDatetime":
        return Shape("TIMESTAMPTZ", _parsing(datetime.fromisoformat, "datetime"), _aware)
    if isinstance(annotation, type) and annotation in _SCALARS:
        return _scalar(annotation)
    is_record = isinstance(annotation, type) and issubclass(annotation, dict | tuple)
    if (is_record or dataclasses.is_dataclass(annotation)) and (hints := get_type_hints(annotation)):
        return _record(annotation, {name: shape_of(hint, places, depth + 1) for name, hint in hints.items()})
    raise TypeError(f"{spelled(annotation)} is not supported. Use {SUPPORTED}")


def spelled(annotation: Any) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, types.UnionType):
        return " | ".join(map(spelled, parts))
    if parts:
        return f"{spelled(origin)}[{', '.join(map(spelled, parts))}]"
    return "None" if annotation is types.NoneType else str(getattr(annotation, "__name__", annotation))


def from_json(shape: Shape) -> Callable[[str], Any]:
    return lambda text: _unless_none(shape.taken, json.loads(text, parse_float=Decimal))


def _unless_none(convert: Callable[[Any], Any], value: Any) -> Any:
    return None if value is None else convert(value)


def _instead_of(wanted: str, value: Any) -> Unfit:
    return Unfit(f"a value of type {type(value).__name__} instead of {wanted}")


def _parsing(parse: Callable[[str], Any], name: str) -> Callable[[Any], Any]:
    def taken(value: Any) -> Any:
        try:
            if isinstance(value, list | dict | bool):
                raise _instead_of(name, value)
            return parse(str(value))
        except (ValueError, InvalidOperation):
            raise Unfit(f"a value that is no {name}") from None

    return taken


def _scalar(kind: Any) -> Shape:
    accepted = {int: Integral, float: Real | Decimal}.get(kind, kind)

    def given(value: Any) -> Any:
        if type(value) is not kind:
            if not isinstance(value, accepted) or isinstance(value, bool) or (kind is date and hasattr(value, "hour")):
                raise _instead_of(kind.__name__, value)
            value = _without_subclass(kind, value)
        if kind is str and not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise Unfit("text that is not valid Unicode") from None
        elif kind is int and not -(2**63) <= value < 2**63:
            raise Unfit("a whole number of more than 64 bits")
        elif (kind is datetime or kind is time) and value.tzinfo:
            raise Unfit("a time with a zone. Drop the zone, or annotate the result as pydantic.AwareDatetime")
        return value

    parse = str.encode if kind is bytes else getattr(kind, "fromisoformat", kind)
    return Shape(_SCALARS[kind], given if kind is bool else _parsing(parse, kind.__name__), given)


def _without_subclass(kind: Any, value: Any) -> Any:
    if kind is str:
        return "".join([value, ""])  # str() of an Enum's member is its name
    return kind.fromisoformat(value.isoformat()) if hasattr(kind, "fromisoformat") else kind(value)


def _aware(value: Any) -> datetime:
    if not isinstance(value, datetime):
        raise _instead_of("datetime", value)
    if value.utcoffset() is None:
        raise Unfit("a time without a zone")
    return datetime.fromisoformat(value.astimezone(UTC).isoformat())


def _decimal_of(places: int) -> Callable[[Any], Decimal]:
    unit, context = Decimal(1).scaleb(-places), Context(prec=DIGITS, traps=[])

    def given(value: Any) -> Decimal:
        if not isinstance(value, Decimal | int) or isinstance(value, bool):
            raise _instead_of("Decimal", value)
        fitted = Decimal(value).quantize(unit, context=context)
        if not fitted.is_finite():
            raise Unfit(f"a Decimal that is not a number of at most {DIGITS - places} digits before the point")
        if fitted != value:
            raise Unfit(f"a Decimal of more than {places} places. Round it, or set @syncline.function(places=…)")
        return fitted

    return given


def _list_of(item: Shape) -> Shape:
    def each(convert: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
        def converted(value: Any) -> list[Any]:
            if not isinstance(value, list | tuple):
                raise _instead_of("list", value)
            return [_unless_none(convert, part) for part in value]

        return converted

    return Shape(f"{item.sql}[]", each(item.taken), each(item.given), nested=True)


def _record(kind: Any, members: Mapping[str, Shape]) -> Shape:
    def taken(value: Any) -> Any:
        if not isinstance(value, dict):
            raise _instead_of(kind.__name__, value)
        return kind(**{name: _unless_none(shape.taken, value.get(name)) for name, shape in members.items()})

    def given(value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping if issubclass(kind, dict) else kind):
            raise _instead_of(kind.__name__, value)
        member = value.get if isinstance(value, Mapping) else lambda name: getattr(value, name)
        return {name: _unless_none(shape.given, member(name)) for name, shape in members.items()}

    listed = ", ".join('"{}" {}'.format(name.replace('"', '""'), shape.sql) for name, shape in members.items())
    return Shape(f"STRUCT({listed})", taken, given, nested=True)


def _as_json(value: Any, depth: int = 0) -> str:
    """The `json` module would write a Decimal as a float, or in quotes."""
    if depth > 100:
        raise Unfit("a value that is nested more than 100 deep")
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_as_json(str(k))}:{_as_json(v, depth + 1)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(_as_json(part, depth + 1) for part in value) + "]"
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    try:
        plain = value.isoformat() if isinstance(value, date | time) else value
        return json.dumps(plain, allow_nan=False, ensure_ascii=False).encode().decode()
    except (TypeError, ValueError):
        raise Unfit(f"a value of type {type(value).__name__} that JSON cannot hold") from None
