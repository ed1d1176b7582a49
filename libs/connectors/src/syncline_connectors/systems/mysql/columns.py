"""A column's type: which kind of field it is, and the SQL that carries its values exactly."""

import re
from dataclasses import dataclass
from typing import Any

from syncline_connectors.fields import Field, Kind
from syncline_connectors.systems.mysql.literals import quote

BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys((*BITS, "year", "bit"), "integer"),
    **dict.fromkeys(("char", "varchar", "tinytext", "text", "mediumtext", "longtext"), "text"),
    **dict.fromkeys(("binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector"), "binary"),
    **dict.fromkeys(("geometry", "point", "linestring", "polygon", "multipoint", "multilinestring"), "binary"),
    **dict.fromkeys(("multipolygon", "geometrycollection", "geomcollection"), "binary"),
    **dict.fromkeys(("float", "double"), "float"),
    "decimal": "decimal",
    "date": "date",
    "time": "time",
    "datetime": "timestamp",
    "timestamp": "timestamptz",
    "json": "json",
}
_CASTS = {"date": "DATE", "time": "TIME(6)", "datetime": "DATETIME(6)", "timestamp": "DATETIME(6)", "json": "JSON"}
IN_UTC = "[UTC]"
"""At the end of a DATETIME column's comment, it says that the column holds instants. A TIMESTAMP ends in 2038."""


def type_name(declared: str) -> str:
    return re.split(r"\W", declared)[0]


def traits(declared: str, comment: str = "") -> dict[str, Any]:
    """The attributes of a Field that follow from a type such as `decimal(10,2) unsigned`."""
    name = type_name(declared)
    kind = _KINDS.get(name, "other")
    sizes = [int(size) for size in re.findall(r"\d+", declared)] if kind != "other" else []
    limits: dict[str, Any] = {}
    if name == "datetime" and comment.endswith(IN_UTC):
        kind, comment = "timestamptz", comment.removesuffix(IN_UTC).rstrip()
    if declared in ("tinyint(1)", "bit(1)"):
        kind = "boolean"
    elif bits := sizes[0] if name == "bit" else BITS.get(name):
        least = 0 if name == "bit" or "unsigned" in declared else -(2 ** (bits - 1))
        limits = {"minimum": least, "maximum": least + 2**bits - 1}
    elif name == "year":
        limits = {"minimum": 1901, "maximum": 2155}
    elif kind == "float":
        # FLOAT(7, 2) rounds to two places.
        limits = {"float_bits": 32 if name == "float" else 64, "scale": sizes[1] if sizes[1:] else None}
    elif name == "decimal" and sizes:
        limits = {"precision": sizes[0], "scale": sizes[1]}
    elif name in ("time", "datetime", "timestamp"):
        scale = sizes[0] if sizes else 0
        span = r"(-\d{2,3}|2[4-9]|[3-9]\d|\d{3}):[0-5]\d:[0-5]\d" + rf"(\.\d{{1,{scale}}})?" * bool(scale)
        limits = {"scale": scale, "beyond": span if name == "time" else None}
    elif name.endswith(("char", "binary")) and sizes:
        limits = {"max_length": sizes[0]}
    return {"native_type": declared, "kind": kind, "description": comment or None, **limits}


@dataclass(frozen=True)
class Column:
    """Every statement calls its table `t`. Each `text` below is an SQL expression, spelled as `as_text` does."""

    field: Field
    type: str
    collation: str | None = None

    @property
    def stored(self) -> str:
        return f"t.{quote(self.field.name)}"

    @property
    def as_read(self) -> str:
        if self.type == "timestamp":
            # In UTC whatever the session's zone is, where an hour may occur twice. Zero stands for no value.
            elapsed = f"NULLIF(UNIX_TIMESTAMP({self.stored}), 0) * 1000000"
            return f"TIMESTAMPADD(MICROSECOND, {elapsed}, CAST('1970-01-01' AS DATETIME(6)))"
        # The server prints only six digits of a FLOAT, and ZEROFILL pads an integer.
        return self.stored + (" + 0e0" if self.type == "float" else " + 0" if self._is_whole else "")

    @property
    def as_link(self) -> str:
        if self.field.kind == "binary":
            return f"CONCAT(_utf8mb4 X'5c78', LOWER(HEX({self.stored})))"
        return f"CONVERT({self.as_read} USING utf8mb4)"

    def parsed(self, text: str) -> str:
        if self._is_whole:
            return f"CAST({text} AS {'UNSIGNED' if self.field.minimum == 0 else 'SIGNED'})"
        if self.field.kind == "binary":
            return f"UNHEX(SUBSTRING({text}, 3))"
        if self.field.kind == "decimal":
            return f"CAST({text} AS DECIMAL(65, {self.field.scale}))"
        if self.field.kind == "float":
            return f"CAST({text} AS DOUBLE)"
        # MariaDB copies a bare long text column into a shorter one without checking its length, even in strict mode.
        return f"CAST({text} AS {_CASTS[self.type]})" if self.type in _CASTS else f"CONCAT({text})"

    def equals(self, text: str) -> str:
        """The database's own comparison, which can use an index."""
        if not self.collation:
            return f"{self.stored} = {self._comparable(text)}"
        charset = self.collation.partition("_")[0]
        converted = f"CONVERT({text} USING {charset})"
        equal = f"{self.stored} = {converted} COLLATE {quote(self.collation)}"
        # A letter that the column's character set lacks becomes `?`, and must not match one.
        return equal if charset == "utf8mb4" else f"{equal} AND {_bytes(converted)} = {_bytes(text)}"

    def differs(self, text: str) -> str:
        """Exact, where `=` ignores letter case, accents and trailing spaces."""
        if self.collation:
            return f"NOT ({_bytes(self.stored)} <=> {_bytes(text)})"
        return f"NOT ({self.stored} <=> {self._comparable(text)})"

    def _comparable(self, text: str) -> str:
        return f"CAST({self.parsed(text)} AS FLOAT)" if self.type == "float" else self.parsed(text)

    @property
    def _is_whole(self) -> bool:
        return self.field.kind in ("integer", "boolean")


def _bytes(text: str) -> str:
    return f"CAST(CONVERT({text} USING utf8mb4) AS BINARY)"
