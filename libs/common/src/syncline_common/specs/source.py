"""Where a transfer reads, and how."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, field_validator, model_validator

from syncline_common.names import caseless
from syncline_common.specs.parameters import SqlText
from syncline_common.specs.values import Duration, FileFormat, Id, Name, Scalar, Spec, between

TypeName = Literal["text", "integer", "decimal", "float", "boolean", "date", "timestamp", "timestamptz", "json"]
Operator = Literal["=", "!=", "<", "<=", ">", ">=", "in", "like", "is null", "is not null"]
DEFAULT_LOG_SIZE = 10 * 10**9
_MARK = r"[!-/:-@\[-`{-~]|none"
"""One of ASCII's punctuation marks, or the word."""


class Condition(Spec):
    field: Name
    op: Operator = "="
    value: Scalar | list[Scalar] = None

    @model_validator(mode="after")
    def _value_suits_operator(self) -> Self:
        if self.op.startswith("is ") != (self.value is None):
            raise ValueError(f'"{self.op}" {"needs a" if self.value is None else "takes no"} value')
        if (self.op == "in") != isinstance(self.value, list):
            raise ValueError('a list of values goes with the operator "in", and only with it')
        return self


class Cursor(Spec):
    field: Name
    """A time, date or number that rises whenever a record changes."""
    lookback: Duration | int = timedelta(minutes=5)
    """How far before the last value a read starts: a duration, or an amount for a numeric field."""
    recheck: Annotated[Duration, between("0s", "366d")] = timedelta(days=7)
    """One run a day reads again from where the cursor stood this long before. `0s`: none does."""


class Consume(Spec):
    archive: Name | None = None
    """Where an item goes when all its records are through. Unset: it is removed."""
    errors: Name | None = None
    """Where an item with a failed record goes, with the message."""


class Source(Spec):
    channel: Id
    object: Name | None = None
    """A file, table, view or resource."""
    query: SqlText | None = None
    """A SELECT to read instead of an object."""
    only: bool = False
    """In PostgreSQL: without the rows of the tables that inherit from it."""
    types: dict[Name, TypeName] = {}
    """Types for fields that arrive as text, for use in expressions."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers written as text."""
    date_format: str | None = None
    """The strptime format of dates written as text, such as `%d.%m.%Y`."""
    format: FileFormat | None = None
    """Of files whose suffix does not tell it."""
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    quote: str | None = None
    """What encloses a cell in CSV, or `none`. Default: `"`."""
    escape: str | None = None
    """What stands before a quote that is text, such as a backslash. `none`: such a quote is doubled."""
    encoding: str | None = None
    """Of text that does not declare its own. Default: the channel's, or UTF-8."""
    columns: list[Name] = []
    """The fields of a table that has no header, in order."""
    footer_rows: int | None = Field(None, ge=0, le=1000)
    """How many rows at a table's end are no records. Default: a row of totals is recognised."""
    sheet: Name | None = None
    """A workbook's sheet. Default: the visible one that has the task's columns."""
    member: Name | None = None
    """The files to read in a zip archive, as a name or a glob. Default: all of a known format."""
    min_age: Duration | None = None
    """A file that was written more recently may still be growing, and is left for a later run."""
    records_path: Name | None = None
    """Where a document has its records, as a dotted path."""
    bad_rows: Literal["fail", "skip"] = "fail"
    """With a transform: whether a row that cannot be read fails the run, or is left out of the results."""
    filter: list[Condition] = []
    """Conditions joined by AND, run in the source."""
    cursor: Cursor | None = None
    bookmark: bool = False
    """Reads only what has changed, by the connector's own record of where it left off."""
    capture: Literal["log"] | None = None
    """Reads only the rows that the database's log names, deleted ones included."""
    max_log_size: Annotated[ByteSize, Field(ge=10**6)] | None = None
    """With `capture` on PostgreSQL: past this much log, the slot is dropped. Default: `10GB`."""
    version: Name | None = None
    """Of pushed records: a number or time that rises with each change, so that a late call undoes nothing."""
    modified_at: Name | None = None
    """In a sync: the field in which the source notes a record's last change."""
    consume: Consume | None = None
    """Treats the source as a work list. `true` stands for the defaults."""

    @field_validator("consume", mode="before", json_schema_input_type=bool | Consume | None)
    @classmethod
    def _switch(cls, given: Any) -> Any:
        return {} if given is True else None if given is False else given

    @field_validator("quote", "escape", mode="before", json_schema_input_type=str | None)
    @classmethod
    def _mark_or_none(cls, given: Any) -> Any:
        if isinstance(given, str) and given and not re.fullmatch(_MARK, given):
            raise ValueError('give one punctuation mark, or "none"')
        return "none" if given == "" or given is False else given

    @field_validator("columns")
    @classmethod
    def _distinct(cls, columns: list[str]) -> list[str]:
        if len(set(map(caseless, columns)) - {""}) < len(columns):
            raise ValueError("give each column a name of its own")
        return columns

    @model_validator(mode="after")
    def _object_or_query(self) -> Self:
        if (self.object is None) == (self.query is None):
            raise ValueError('give either "object" or "query"')
        if self.only and (self.query or self.consume):
            raise ValueError('"only" is for an object that is not consumed. In a query, write FROM ONLY')
        if self.consume and self.incremental:
            raise ValueError(f'a consumed source holds only what is still to do, so it takes no "{self.incremental}"')
        if self.capture and (other := "query" if self.query else "consume" if self.consume else self.incremental):
            raise ValueError(f'capture follows the changes of a table, so it takes no "{other}"')
        if self.max_log_size and not self.capture:
            raise ValueError('"max_log_size" goes with "capture: log"')
        if self.cursor and self.bookmark:
            raise ValueError('give either "cursor" or "bookmark"')
        return self

    @property
    def incremental(self) -> Literal["cursor", "bookmark"] | None:
        """The key that makes it read only what has changed."""
        return "cursor" if self.cursor else "bookmark" if self.bookmark else None
