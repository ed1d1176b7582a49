"""PostgreSQL, as source and destination."""

from contextlib import AbstractContextManager, closing

from syncline_connectors.protocol import Connection, Connector
from syncline_connectors.shared import Shared, Sharing
from syncline_connectors.sql import ACTIONS, SOURCE_OPTIONS, STRUCTURE
from syncline_connectors.systems.postgres.settings import PostgresSettings


def _connect(settings: PostgresSettings, shared: Shared) -> AbstractContextManager[Connection]:
    from syncline_connectors.systems.postgres.connection import PostgresConnection

    return closing(PostgresConnection(settings, shared))


CONNECTOR = Connector(
    PostgresSettings,
    Sharing(_connect),
    SOURCE_OPTIONS | {"only", "capture", "max_log_size"},
    ACTIONS,
    runs_sql=True,
    destination_options=STRUCTURE,
    has_keys=True,
    title="PostgreSQL",
    description="Tables, views and queries.",
)
