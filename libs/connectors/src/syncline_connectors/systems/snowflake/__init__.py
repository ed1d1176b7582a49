"""Snowflake, as source and destination."""

from contextlib import AbstractContextManager, closing

from syncline_connectors.kit.extras import require_extra
from syncline_connectors.protocol import Connection, Connector
from syncline_connectors.shared import Shared, Sharing
from syncline_connectors.sql import ACTIONS
from syncline_connectors.sql.warehouse import SOURCE_OPTIONS, STRUCTURE
from syncline_connectors.systems.snowflake.settings import SnowflakeSettings


def _connect(settings: SnowflakeSettings, shared: Shared) -> AbstractContextManager[Connection]:
    require_extra("snowflake", "snowflake.connector")
    from syncline_connectors.sql.warehouse.connection import WarehouseConnection
    from syncline_connectors.systems.snowflake.driver import Snowflake

    return closing(WarehouseConnection(Snowflake(settings, shared)))


CONNECTOR = Connector(
    SnowflakeSettings,
    Sharing(_connect),
    SOURCE_OPTIONS,
    ACTIONS,
    runs_sql=True,
    destination_options=STRUCTURE,
    has_keys=True,
    title="Snowflake",
    description="Tables, views and queries.",
)
