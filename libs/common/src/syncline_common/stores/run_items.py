"""The items of a run's lists: its failures, preview, differences and samples."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

OfTable = Annotated[str | None, Field(exclude_if=lambda table: table is None)]
"""In the lists of a run of many tables: the table, and its transfer."""


class FailedRecord(BaseModel):
    table: OfTable = None
    task: OfTable = None
    chunk: int
    key: str | None
    """None for a row without a usable key, which has no trace."""
    link: str | None = None
    origin: str | None = None
    code: str
    message: str
    field: str | None = None
    value: str | None = None


class FieldChange(BaseModel):
    field: str
    old: Any
    new: Any


class Previewed(BaseModel):
    """What a dry run would do to one record."""

    table: OfTable = None
    task: OfTable = None
    key: str
    link: str | None = None
    action: Literal["create", "modify", "remove", "disable", "link", "skip"]
    reason: str | None = None
    changes: list[FieldChange] = []


class FieldDifference(BaseModel):
    field: str
    expected: Any
    found: Any


class Difference(BaseModel):
    """A record that is not in the destination as it should be."""

    table: OfTable = None
    task: OfTable = None
    key: str
    link: str | None = None
    kind: Literal["missing", "different", "extra"]
    reason: str | None = None
    fields: list[FieldDifference] = []


class Sample(BaseModel):
    table: OfTable = None
    task: OfTable = None
    key: str
    read: Any
    written: Any
