"""MySQL and MariaDB, as source and destination."""

from contextlib import AbstractContextManager, closing

from syncline_connectors.protocol import Connection, Connector
from syncline_connectors.shared import Shared, Sharing
from syncline_connectors.sql import ACTIONS, SOURCE_OPTIONS, STRUCTURE
from syncline_connectors.systems.mysql.settings import MysqlSettings


def _connect(settings: MysqlSettings, shared: Shared) -> AbstractContextManager[Connection]:
    from syncline_connectors.systems.mysql.connection import MysqlConnection

    return closing(MysqlConnection(settings, shared))


CONNECTOR = Connector(
    MysqlSettings,
    Sharing(_connect),
    SOURCE_OPTIONS | {"capture"},
    ACTIONS,
    runs_sql=True,
    destination_options=STRUCTURE,
    has_keys=True,
    title="MySQL",
    description="Tables, views and queries.",
)
