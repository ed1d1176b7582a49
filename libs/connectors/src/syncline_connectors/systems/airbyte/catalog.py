"""Rules for a source's catalog: what a stream is called, and how it is asked for."""

from collections import Counter
from typing import Any

from pydantic import BaseModel, ConfigDict

from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_connectors.kit.names import field_named
from syncline_connectors.kit.programs.schemas import fields_of, words_of


class Stream(BaseModel):
    """Whatever else the source says of it is handed back as it came."""

    model_config = ConfigDict(extra="allow")

    name: str
    namespace: str | None = None
    json_schema: dict[str, Any]
    supported_sync_modes: list[str] | None = None
    source_defined_cursor: bool | None = None
    default_cursor_field: list[str] | None = None
    source_defined_primary_key: list[list[str]] | None = None

    def is_named_in(self, told: object, member: str = "name") -> bool:
        """Many sources leave the namespace out of their messages. Only one stream is asked for, so that is safe."""
        if not isinstance(told, dict):
            return False
        return told.get(member) == self.name and told.get("namespace") in (None, self.namespace)

    def described(self, name: str) -> Description:
        fields, paths = fields_of(self.json_schema), self.source_defined_primary_key or []
        # A part of the key that lies within an object is no field.
        key = [path[0] for path in paths] if all(len(path) == 1 for path in paths) else []
        return Description(
            name=name,
            description=words_of(self.json_schema),
            fields=fields,
            open_ended=not fields or bool(self.json_schema.get("additionalProperties")),
            primary_key=key,
            unique=[key] if key else [],
        )

    def configured(self, name: str, *, bookmarked: bool, cursor_field: str | None) -> dict[str, Any]:
        modes, cursor = self.supported_sync_modes or ["full_refresh"], self.default_cursor_field or []
        if bookmarked and "incremental" not in modes:
            raise InvalidTask(f"{name} can only be read in full. Remove source.bookmark.")
        if cursor_field and self.source_defined_cursor:
            raise InvalidTask(f"{name} chooses its cursor itself. Remove it from the channel's cursor_fields.")
        if cursor_field:
            cursor = [field_named(cursor_field, self.described(name)).name]
        if bookmarked and not (cursor or self.source_defined_cursor):
            raise InvalidTask(f"{name} has no cursor of its own. In the channel, set cursor_fields: {{{name}: FIELD}}.")
        incremental = bookmarked or "full_refresh" not in modes
        return {
            "stream": self.model_dump(exclude_unset=True) | {"supported_sync_modes": modes},
            "sync_mode": "incremental" if incremental else "full_refresh",
            "destination_sync_mode": "append" if incremental else "overwrite",
            "cursor_field": cursor,
            "primary_key": self.source_defined_primary_key or [],
        }


class Catalog(BaseModel):
    streams: list[Stream]

    def by_name(self) -> dict[str, Stream]:
        """Two schemas of one database may each have a table of a name."""
        counts = Counter(stream.name for stream in self.streams)
        return {f"{s.namespace}.{s.name}" if counts[s.name] > 1 and s.namespace else s.name: s for s in self.streams}
