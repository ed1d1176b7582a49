"""How a connector describes an object."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

import pydantic
from pydantic import BaseModel, ConfigDict

Kind = Literal[
    "text",
    "integer",
    "decimal",
    "float",
    "boolean",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "json",
    "binary",
    "list",
    "other",
    "any",
]
_UNLISTED = pydantic.Field(exclude=True)
"""For what only the executor needs to know."""
BSON = "$bson"
"""A destination that `takes_bson` may get a column as a struct of `value` and this: see `Batch.own_types`."""
SEVERAL = "\x01"
"""XML cannot hold this character."""


def widest_kind(one: Kind, other: Kind) -> Kind:
    """For a field whose values tell its kind: the kind that holds the values of both. `any` has had none yet."""
    if one == other or "any" in (one, other):
        return other if one == "any" else one
    if {one, other} == {"date", "timestamp"}:
        return "timestamp"
    return "decimal" if {one, other} <= {"integer", "decimal", "float"} else "text"


class Field(BaseModel):
    """A field's kind decides which Arrow type carries it.

    Reading: a connector gives the natural Arrow type, or else text together with the kind, which the
    executor converts exactly, failing alone a record whose value does not fit. Such text is ISO 8601 for
    dates and times, has a point as its decimal mark, and is a JSON array for a list.

    Writing: the executor has converted each value and checked the limits below. `integer` is int64 (text
    if its range does not fit that), `float` is float64, `boolean`, `date`, `timestamp`, `timestamptz` (UTC)
    and `binary` are their Arrow types, and `list` is an Arrow list of its `element`'s type. `decimal`,
    `time`, `json`, `text` and `other` are text; the system itself judges `other`. `any` is left as mapped.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    kind: Kind = "text"
    element: Kind | None = None
    native_type: str | None = None
    description: str | None = None
    required: bool = False
    """A new record must have a value: no NULL and no default."""
    writable: bool = True
    inferred: bool = False
    """The kind comes from the values read so far, and a later batch may widen it."""
    repeatable: bool = False
    """One text, of which a record may have several, as with an XML element. They come as SEVERAL and a JSON array."""
    max_length: int | None = None
    minimum: int | None = None
    maximum: int | None = None
    precision: int | None = None
    scale: int | None = None
    """The digits kept after the point: of a decimal, or of a time stamp's seconds."""
    float_bits: Annotated[Literal[32, 64] | None, _UNLISTED] = None
    """A number that such a float would round fails its record."""
    beyond: Annotated[str | None, _UNLISTED] = None
    """A pattern for what it holds beyond its kind, such as the date `infinity`. A column with any is all text."""
    nests: Annotated[bool, _UNLISTED] = False
    """A list may have more dimensions, and bounds as in `[0:1]=[7,8]`. A column with any such is all JSON text."""

    def as_marked(self, metadata: Mapping[bytes, bytes] | None) -> Self:
        """JSON and decimals travel as text, so for a field of kind `any` the Arrow column's metadata tells them."""
        mark = (metadata or {}).get(b"kind")
        return self.model_copy(update={"kind": mark.decode()}) if mark and self.kind == "any" else self


class Description(BaseModel):
    name: str
    description: str | None = None
    fields: list[Field]
    open_ended: bool = False
    """The object takes fields beyond those listed, as kind `any`."""
    idempotent_create: bool = False
    """Creating again with the same token makes no second record."""
    stable_ids: bool = False
    """An id is never given to another record, so a link needs no proof."""
    can_fetch: bool = True
    """False: `Writer.fetch` cannot tell a counterpart's values."""
    can_find: bool = True
    """False: nothing can be looked up by its fields, so a task has no match."""
    needs_dates: bool = False
    """A task that reads it must give `start_date`."""
    chunk_limit: Annotated[int | None, _UNLISTED] = None
    """The most records in a chunk, so that its look-ups leave enough of a daily quota to write it."""
    usual_chunk: Annotated[int | None, _UNLISTED] = None
    """The records in a chunk unless the task says otherwise, where each chunk waits long for its answers."""
    personal_links: Annotated[bool, _UNLISTED] = False
    """A link is made of what identifies a person, so traces get only its hash."""
    updates_in_part: Annotated[bool, _UNLISTED] = True
    """False: an update may empty the fields that it is not given."""
    takes_bson: Annotated[bool, _UNLISTED] = False
    primary_key: list[str] = []
    unique: list[list[str]] = []
    """Every set of fields that is unique, the primary key included."""
    numbers_in_text: dict[str, list[str]] = {}
    """Of a file: by decimal mark, the text fields whose first rows are mostly numbers written with it."""
