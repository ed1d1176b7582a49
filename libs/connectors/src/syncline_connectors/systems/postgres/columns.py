"""A column's type: which kind of field it is, and the SQL that carries its values exactly."""

from dataclasses import dataclass
from typing import Any

from syncline_connectors.fields import Field, Kind
from syncline_connectors.kit.names import quote

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("text", "varchar", "bpchar", "name", "citext"), "text"),
    **dict.fromkeys(("int2", "int4", "int8"), "integer"),
    **dict.fromkeys(("numeric", "money"), "decimal"),
    **dict.fromkeys(("float4", "float8"), "float"),
    **dict.fromkeys(("json", "jsonb"), "json"),
    "bool": "boolean",
    "date": "date",
    "time": "time",
    "timestamp": "timestamp",
    "timestamptz": "timestamptz",
    "bytea": "binary",
}
_BITS = {"int2": 16, "int4": 32, "int8": 64}
_CUT_BY_A_CAST = ("varchar", "bpchar", "bit", "varbit")
_COMPARED_AS_TEXT = ("point", "line", "lseg", "box", "path", "polygon", "circle", "xml", "jsonpath", "json")
"""They have no `=`, or a loose one: that of boxes compares their areas, and that of paths counts their points."""
_HEADER = 4
"""PostgreSQL adds this to the type modifiers of text and numbers."""


@dataclass(frozen=True)
class ColumnType:
    """The type beneath any domains."""

    name: str
    """For an array, the name of its element's type."""
    modifier: int
    is_array: bool
    unlimited: str
    """Its spelling in SQL without length or precision. A cast to varchar(3) cuts silently; an assignment refuses."""
    limited: str
    delimiter: str
    """What stands between the items of its arrays."""
    money_scale: int
    """The decimals that `money` has under the server's `lc_monetary`."""
    is_enum: bool = False

    def traits(self) -> dict[str, Any]:
        """The attributes of a Field that follow from the type."""
        kind = _KINDS.get(self.name, "other")
        if not self.is_array:
            return {"kind": kind, **self._limits()}
        # Inside a JSON array these would be ambiguous, so they travel in PostgreSQL's own spelling.
        if kind in ("json", "binary", "other"):
            return {"kind": "list", "element": "other", "nests": True}
        return {"kind": "list", "element": kind, "nests": True, **self._limits()}

    def _limits(self) -> dict[str, Any]:
        if bits := _BITS.get(self.name):
            return {"minimum": -(2 ** (bits - 1)), "maximum": 2 ** (bits - 1) - 1}
        if self.name in ("float4", "float8"):
            return {"float_bits": 32 if self.name == "float4" else 64}
        if self.name == "date":
            return {"beyond": _far_moments("")}
        if self.name in ("time", "timestamp", "timestamptz"):
            scale = 6 if self.modifier < 0 else self.modifier
            clock = r"[T ]\d\d:\d\d:\d\d" + (rf"(\.\d{{1,{scale}}})?" if scale else "")
            zone = r"(Z|[+-]\d\d(:\d\d){0,2})" if self.name == "timestamptz" else ""
            return {"scale": scale, "beyond": None if self.name == "time" else _far_moments(clock + zone)}
        if self.name == "money":
            return {"precision": 19, "scale": self.money_scale}
        if self.modifier >= 0 and self.name in ("varchar", "bpchar"):
            return {"max_length": self.modifier - _HEADER}
        if self.modifier >= 0 and self.name == "numeric":
            packed = self.modifier - _HEADER
            # The scale is a signed number of 11 bits.
            return {"precision": packed >> 16, "scale": ((packed & 0x7FF) ^ 0x400) - 0x400, "beyond": "NaN"}
        return {"beyond": "NaN|-?Infinity"} if self.name == "numeric" else {}


def _far_moments(clock: str) -> str:
    return rf"-?infinity|[1-9]\d{{4,6}}-\d\d-\d\d{clock}|\d{{4}}-\d\d-\d\d{clock} BC"


@dataclass(frozen=True)
class Column:
    field: Field
    type: ColumnType
    domain: str | None = None
    sequence: str | None = None
    """That of a serial or identity column, spelled for SQL."""
    always: bool = False
    """GENERATED ALWAYS AS IDENTITY."""

    @property
    def stored(self) -> str:
        """Every statement calls its table `t`."""
        return f"t.{quote(self.field.name)}"

    @property
    def as_read(self) -> str:
        if self.field.kind == "list":
            cast = "::text[]" if self.field.element == "other" else "::numeric[]" if self.type.name == "money" else ""
            bounds = f"array_dims({self.stored})"
            unusual = f"CASE WHEN {bounds} !~ '^([[]1:[0-9]+])+$' THEN {bounds} || '=' ELSE '' END"
            return f"({unusual} || to_json({self.stored}{cast})::text)"
        if self.field.kind == "binary":
            return f"encode({self.stored}, 'hex')"
        if self.field.kind == "timestamptz":
            return f"({self.stored} AT TIME ZONE 'UTC')"
        # The cast drops the padding of char(n).
        return self.stored + {"money": "::numeric", "bpchar": "::text"}.get(self.type.name, "")

    @property
    def as_link(self) -> str:
        """The same text in every time zone."""
        if self.field.kind == "timestamptz":
            return f"regexp_replace({self.as_read}::text, '(?<=[0-9])(?=( BC)?$)', '+00')"
        return f"{self.as_read if self.type.unlimited == 'money' else self.stored}::text"

    def parsed(self, text: str) -> str:
        """An SQL expression of type text, as a value of this column."""
        # The text of money has the marks of the server's locale.
        through = f"::numeric{'[]' * self.type.is_array}" if self.type.name == "money" else ""
        return f"{text}{through}::{self.type.unlimited}"

    def alters(self, text: str) -> str | None:
        """For the types that cut or round without a word, and whose limits no Field states: whether this one would."""
        if self.type.name in ("name", "char"):
            plain = f"text{'[]' * self.type.is_array}"
            return f"{self.parsed(text)}::{plain} <> {text}::{plain}"
        if self.type.name in ("interval", "timetz") and self.type.modifier >= 0:
            return f"{self.parsed(text)}::{self.type.limited}::text <> {self.parsed(text)}::text"
        return None

    def equals(self, text: str) -> str:
        """The database's own comparison, which can use an index, wherever it has one that tells values apart."""
        if self.type.unlimited == "json":
            return f"{self.stored}::jsonb = {text}::jsonb"
        if self.type.name in _COMPARED_AS_TEXT:
            return f"{self.stored}::text = {self.parsed(text)}::text"
        return f"{self.stored} = {self.parsed(text)}"

    def differs(self, text: str) -> str:
        """Exact, where `=` ignores letter case (citext, some collations) or does not exist (json, point)."""
        if self.type.name in ("numeric", "money") or self.field.kind in ("integer", "boolean", "date", "binary"):
            return f"{self.stored} IS DISTINCT FROM {self.parsed(text)}"
        cast = self.type.unlimited if self.type.name in _CUT_BY_A_CAST else self.type.limited
        return f'{self.stored}::text COLLATE "C" IS DISTINCT FROM {text}::{cast}::text COLLATE "C"'
