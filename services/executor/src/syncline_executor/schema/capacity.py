"""Whether one column can hold every value of another. Both are in one database's dialect."""

import re

from syncline_connectors.ddl import digits_of, longest_text
from syncline_connectors.definitions import ColumnDefinition
from syncline_connectors.fields import Field

_MYSQL_BYTES = {"tiny": 2**8 - 1, "": 2**16 - 1, "medium": 2**24 - 1}
_EXACT_IN_FLOAT = {32: 2**24, 64: 2**53}


def holds(one: ColumnDefinition, other: ColumnDefinition, dialect: str) -> bool:
    in_mysql = dialect in ("mysql", "mariadb")
    if in_mysql and one.collation and other.collation and _charset(one) not in ("utf8mb4", _charset(other)):
        return False
    if one.labels:
        return one.field.kind == other.field.kind and bool(other.labels) and set(other.labels) <= set(one.labels)
    ours, theirs = one.field, other.field
    if ours.kind == theirs.kind == "list":
        ours, theirs = (each.model_copy(update={"kind": each.element}) for each in (ours, theirs))
    if ours.kind in ("text", "binary"):
        if (ours.kind == "binary") != (theirs.kind == "binary"):
            return False
        room, needed = _length(one, ours, in_mysql), _length(other, theirs, in_mysql)
        return room is None or (needed is not None and needed <= room)
    if ours.kind == "other":
        (name, sizes), (other_name, other_sizes) = _parts(one.type), _parts(other.type)
        is_same = name == other_name or (one.base_type and one.base_type == other.base_type)
        return bool(is_same) and (not sizes or (bool(other_sizes) and other_sizes <= sizes))
    if ours.kind in ("integer", "decimal", "float"):
        return _holds_number(ours, theirs) or (theirs.kind == "boolean" and dialect != "postgres")
    if ours.kind == theirs.kind and ours.kind in ("time", "timestamp", "timestamptz"):
        # MySQL's TIMESTAMP ends in 2038.
        ends_early = in_mysql and one.base_type == "timestamp" != other.base_type
        return _places(theirs) <= _places(ours) and not ends_early
    return ours.kind in (theirs.kind, "any") or (ours.kind, theirs.kind) == ("timestamp", "date")


def is_of_a_family(one: ColumnDefinition, other: ColumnDefinition) -> bool:
    """Whether they differ in size alone, and not in what their values mean."""
    families = {"integer": "number", "decimal": "number"}
    ours, theirs = ("text" if each.labels else families.get(each.field.kind, each.field.kind) for each in (one, other))
    return ours == theirs


def _holds_number(ours: Field, theirs: Field) -> bool:
    if theirs.kind == "float":
        if ours.kind == "decimal":
            return ours.precision is None
        fine_enough = ours.scale is None or (theirs.scale is not None and theirs.scale <= ours.scale)
        return ours.kind == "float" and (theirs.float_bits or 64) <= (ours.float_bits or 64) and fine_enough
    if theirs.kind not in ("integer", "decimal"):
        return False
    if ours.kind == "decimal" and ours.precision is None:
        return True
    if (digits := digits_of(theirs)) is None:
        return False
    if ours.kind == "decimal":
        most, places = digits_of(ours) or (0, 0)
        return digits[1] <= places and digits[0] - digits[1] <= most - places
    low, high = _range(theirs) if theirs.kind == "integer" else (1 - 10 ** digits[0], 10 ** digits[0] - 1)
    exact = _EXACT_IN_FLOAT[ours.float_bits or 64]
    least, greatest = _range(ours) if ours.kind == "integer" else (-exact, exact)
    return digits[1] == 0 and least <= low and high <= greatest


def _range(field: Field) -> tuple[int, int]:
    return -(2**63) if field.minimum is None else field.minimum, field.maximum or 2**63 - 1


def _places(field: Field) -> int:
    return 6 if field.scale is None else field.scale


def _length(column: ColumnDefinition, field: Field, in_mysql: bool) -> int | None:
    """Of its longest value, as text or in bytes."""
    if in_mysql and (size := re.fullmatch("(tiny|medium|)(?:text|blob)", column.base_type)):
        return _MYSQL_BYTES[size[1]]
    if field.kind in ("integer", "decimal") and (digits := digits_of(field)):
        return digits[0] + 1 + bool(digits[1])
    return field.max_length or longest_text(column)


def _charset(column: ColumnDefinition) -> str:
    return (column.collation or "").partition("_")[0]


def _parts(declared: str) -> tuple[str, list[int]]:
    return re.sub(r"\(.*\)", "", declared).casefold(), [int(size) for size in re.findall(r"(?<=[(,])\d+", declared)]
