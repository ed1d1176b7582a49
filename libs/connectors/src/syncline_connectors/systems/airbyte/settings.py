"""The settings of an Airbyte channel."""

from syncline_common.specs.values import Name
from syncline_connectors.kit.programs.settings import ProgramName, ProgramSettings


class AirbyteSettings(ProgramSettings):
    source: ProgramName
    """The program to read from, such as `source-faker`, by its name in the operator's folder."""
    cursor_fields: dict[Name, Name] = {}
    """By stream, for a source that must be told: the field by which it keeps its state."""

    @property
    def program(self) -> str:
        return self.source
