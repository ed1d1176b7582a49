"""SQLite files, as source and destination."""

import os
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from syncline_connectors.protocol import ChannelSettings, Connection, Connector
from syncline_connectors.shared import Shared, Sharing
from syncline_connectors.sql import ACTIONS, SOURCE_OPTIONS, STRUCTURE


class SqliteSettings(ChannelSettings):
    url: str = Field(min_length=1)
    """The path of an existing database file, such as `./shop.db`."""

    @field_validator("url")
    @classmethod
    def _is_a_path(cls, url: str) -> str:
        if "://" in url or "\0" in url:
            raise ValueError("write the path of the database file, such as ./shop.db")
        return url

    def address(self) -> str:
        return self.url

    @classmethod
    def anchored(cls, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
        url = settings.get("url")
        if not isinstance(url, str) or not url or "://" in url or "\0" in url:
            return settings
        # Path's own raise for an unknown user, and for a loop of links.
        return settings | {"url": os.path.realpath(folder / os.path.expanduser(url))}  # noqa: PTH111


def _connect(settings: SqliteSettings, shared: Shared) -> AbstractContextManager[Connection]:
    from syncline_connectors.systems.sqlite.connection import SqliteConnection

    return closing(SqliteConnection(settings.local_path(settings.url), shared))


CONNECTOR = Connector(
    SqliteSettings,
    Sharing(_connect),
    SOURCE_OPTIONS,
    ACTIONS,
    runs_sql=True,
    destination_options=STRUCTURE,
    has_keys=True,
    title="SQLite",
    description="A database in one file.",
)
