"""Where a transfer writes, and how."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from syncline_common.specs.values import FileFormat, Id, Name, Names, Spec

Action = Literal["create", "upsert", "update", "delete", "link", "append", "replace", "sync"]
UNLINKED: frozenset[Action] = frozenset({"append", "replace"})
"""The actions that never look for a counterpart, and so need neither key nor match."""


class Destination(Spec):
    channel: Id
    object: Name
    action: Action = "upsert"
    """Saving fills in the channel's default: `replace` for files, `append` for queues, and otherwise `upsert`."""
    match: Names | None = None
    """The fields that find an existing counterpart. Default: those that the key is mapped to."""
    modified_at: Name | None = None
    """In a sync: the field in which the destination notes a record's last change."""
    drained: bool = False
    """A staging table that its reader empties, so what is gone from it is not sent again."""

    create_table: bool = False
    """Make the table if it is missing, with the source's types, and follow the source's schema changes."""
    comments: dict[Name, Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]] = {}
    """A comment for each column that `create_table` makes. Default: that of the source's field."""
    format: FileFormat | None = None
    """Of a file whose suffix does not tell it."""
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    """The decimal mark in CSV."""
    sheet: Name | None = None
    escape_formulas: bool | None = None
    """Whether CSV text that a spreadsheet would compute gets an apostrophe before it. Unset: yes."""

    @model_validator(mode="after")
    def _table_can_be_created(self) -> Self:
        if self.comments and not self.create_table:
            raise ValueError("comments go on the columns that create_table makes. Add create_table: true")
        if self.create_table and self.action in ("delete", "link"):
            raise ValueError(f'the action "{self.action}" writes no values, so it does not go with create_table')
        return self

    @model_validator(mode="after")
    def _only_upsert_sends_again(self) -> Self:
        if self.drained and self.action != "upsert":
            raise ValueError(f'drained goes only with "upsert". The action "{self.action}" does not refill a table')
        return self
