"""The settings of a Singer channel."""

from typing import Any, Literal, Self

from pydantic import model_validator

from syncline_common.specs.values import Name, Names, Spec
from syncline_connectors.kit.programs.settings import ProgramName, ProgramSettings


class Stream(Spec):
    fields: Names | None = None
    """Of a tap: the fields to select, beside those that it always gives."""
    replication_key: Name | None = None
    """Of a tap that must be told: the field by which it keeps its state."""
    parent: Name | None = None
    """Of a tap whose catalog does not say: the stream that must be selected for this one to give records."""
    metadata: dict[str, Any] = {}
    """Of a tap: more of the stream's metadata in the catalog, such as `replication-method`."""
    key_properties: Names | None = None
    """Of a target: the fields by which it tells a record that it already has."""


class SingerSettings(ProgramSettings):
    tap: ProgramName | None = None
    """The program to read from, by its name in the operator's folder."""
    target: ProgramName | None = None
    """The program to write to."""
    streams: dict[Name, Stream] = {}
    """Settings for single streams. A task can use any stream, listed here or not."""
    catalog: Literal["catalog", "properties", "none"] = "catalog"
    """The option by which the tap takes its catalog. `none` is for a tap without discovery."""

    @model_validator(mode="after")
    def _is_one_program(self) -> Self:
        if (self.tap is None) == (self.target is None):
            raise ValueError('give either "tap" or "target"')
        if self.target and self.catalog != "catalog":
            raise ValueError('a target takes no "catalog"')
        taken = {"key_properties"} if self.target else set(Stream.model_fields) - {"key_properties"}
        for name, stream in self.streams.items():
            for option in stream.model_fields_set - (set() if self.catalog == "none" else taken):
                raise ValueError(f'streams.{name}: {self.program} cannot be given "{option}". Remove it')
        return self

    @property
    def program(self) -> str:
        return self.tap or self.target or ""
