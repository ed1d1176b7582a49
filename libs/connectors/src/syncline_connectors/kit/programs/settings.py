"""The settings that every program's channel has, and which of them are credentials."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from syncline_common.security.redaction import HIDDEN
from syncline_common.specs.secret_file import SECRET_NAME
from syncline_common.specs.values import Duration, between
from syncline_connectors.protocol import ChannelSettings

ProgramName = Annotated[str, Field(pattern=f"^{SECRET_NAME.pattern}$")]
_CREDENTIAL = re.compile(r"secret|token|passw|passphrase|credential|(api|access|private)_?key", re.IGNORECASE)
SHORTEST_SECRET = 8


def _texts(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, part in value.items():
            yield from _texts(part, name)
    elif isinstance(value, list):
        for part in value:
            yield from _texts(part, key)


def credentials_in(config: dict[str, Any]) -> list[str]:
    """The texts whose keys say that they are credentials."""
    return [text for key, text in _texts(config) if _CREDENTIAL.search(key) and len(text) > 3]


def secrets_in(config: dict[str, Any]) -> list[str]:
    """Only the program knows what its config means, so every longer text but a date is kept out of messages."""
    longer = [text for _, text in _texts(config) if len(text) >= SHORTEST_SECRET]
    return [*credentials_in(config), *(text for text in longer if not re.fullmatch(r"\d{4}-[\d:.+TZ -]{5,}", text))]


class ProgramSettings(ChannelSettings):
    config: dict[str, Any] = Field({}, repr=False)
    """The program's own settings. They all count as credentials."""
    folder: str | None = Field(None, min_length=1, pattern=r"^[^\x00]*$")
    """Where the program runs, and so where relative paths in its config start. Unset: an empty, temporary folder."""
    timeout: Annotated[Duration, between("1s", "24h")] = timedelta(hours=1)
    """How long the program may print nothing at all."""

    @property
    @abstractmethod
    def program(self) -> str: ...

    def address(self) -> str:
        return self.program

    def secrets(self) -> list[str]:
        return secrets_in(self.config)

    def shown(self) -> dict[str, Any]:
        return super().shown() | {"config": dict.fromkeys(self.config, HIDDEN)}

    @classmethod
    def anchored(cls, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
        given = settings.get("folder")
        return settings | {"folder": str(folder / given)} if isinstance(given, str) and given else settings
