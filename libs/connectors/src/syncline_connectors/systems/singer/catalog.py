"""Rules for a tap's catalog: what a stream's schema means, and which of its fields are selected."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic import Field as Setting

from syncline_connectors.fields import Description, Field
from syncline_connectors.kit.names import field_named
from syncline_connectors.kit.programs.schemas import fields_of, words_of
from syncline_connectors.systems.singer.settings import Stream


class Note(BaseModel):
    breadcrumb: list[str]
    metadata: dict[str, Any] = {}


class Entry(BaseModel):
    """One stream. Whatever else the tap says of it is handed back as it came."""

    model_config = ConfigDict(extra="allow")

    tap_stream_id: str
    stream: str | None = None
    json_schema: dict[str, Any] = Setting(alias="schema")
    key_properties: list[str] | None = None
    metadata: list[Note] | None = None

    @property
    def names(self) -> set[str]:
        """Its messages carry one of these."""
        return {self.tap_stream_id, *filter(None, (self.stream, (self.model_extra or {}).get("stream_alias")))}

    @property
    def parent(self) -> str | None:
        said = self._about().get("parent-tap-stream-id")
        return said if isinstance(said, str) else None

    @property
    def description(self) -> Description:
        fields = [
            field
            for field in fields_of(self.json_schema)
            if self._about("properties", field.name).get("inclusion") != "unsupported"
        ]
        key = self.key_properties or self._about().get("table-key-properties") or []
        return Description(
            name=self.tap_stream_id,
            description=words_of(self.json_schema),
            fields=fields,
            open_ended=not fields or bool(self.json_schema.get("additionalProperties")),
            primary_key=key,
            unique=[key] if key else [],
        )

    def chosen(self, options: Stream, wanted: Sequence[str]) -> list[Field]:
        """A tap that marks its default fields may have hundreds more, which cannot all be asked for at once."""
        description = self.description
        about = {field.name: self._about("properties", field.name) for field in description.fields}
        if options.fields:
            names = {field_named(name, description).name for name in options.fields}
        else:
            marks = any(each.get("selected-by-default") for each in about.values())
            used = {name.casefold() for name in wanted}
            names = {
                n for n, each in about.items() if each.get("selected-by-default", not marks) or n.casefold() in used
            }
        names |= {name for name, each in about.items() if each.get("inclusion") == "automatic"}
        names |= {*description.primary_key, options.replication_key or ""}
        return [field for field in description.fields if field.name in names]

    def selecting(self, fields: Sequence[Field] | None, options: Stream) -> dict[str, Any]:
        """The entry for the tap's input. Without `fields`, the stream is not selected."""
        entry = self.model_dump(by_alias=True, exclude_unset=True)
        notes = {tuple(note.breadcrumb): note.metadata for note in self.metadata or ()}
        own: dict[str, Any] = {"selected": fields is not None}
        if fields is not None:
            names = {field.name for field in fields}
            for name in self._properties:
                notes["properties", name] = notes.get(("properties", name), {}) | {"selected": name in names}
            # Older taps look for these in the schema and the entry, and newer ones in the metadata.
            entry["schema"] = self.json_schema | {"selected": True}
            if options.replication_key:
                key = field_named(options.replication_key, self.description).name
                own |= {"replication-method": "INCREMENTAL", "replication-key": key}
                entry |= {"replication_method": "INCREMENTAL", "replication_key": key}
            own |= options.metadata
        notes[()] = notes.get((), {}) | own
        return entry | {"metadata": [{"breadcrumb": crumb, "metadata": said} for crumb, said in notes.items()]}

    @property
    def _properties(self) -> dict[str, Any]:
        properties = self.json_schema.get("properties")
        return properties if isinstance(properties, dict) else {}

    def _about(self, *breadcrumb: str) -> dict[str, Any]:
        return next((note.metadata for note in self.metadata or () if tuple(note.breadcrumb) == breadcrumb), {})


class Catalog(BaseModel):
    streams: list[Entry]
