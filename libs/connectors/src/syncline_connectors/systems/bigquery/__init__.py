"""Google BigQuery, as source and destination."""

from contextlib import AbstractContextManager, closing

from pydantic import Field

from syncline_connectors.kit.extras import require_extra
from syncline_connectors.kit.google.settings import AccountSettings
from syncline_connectors.kit.http.hosted import SiteUrl
from syncline_connectors.protocol import Connection, Connector
from syncline_connectors.shared import Shared, Sharing
from syncline_connectors.sql import ACTIONS
from syncline_connectors.sql.warehouse import SOURCE_OPTIONS, STRUCTURE

DATASET = r"^[A-Za-z0-9_]{1,1024}$"


class BigQuerySettings(AccountSettings):
    project: str = Field(pattern=r"^[a-z0-9][a-z0-9.:-]{0,99}$")
    """The id of the project that holds the dataset, and pays for the queries."""
    dataset: str = Field(pattern=DATASET)
    """Where a table is, unless its name says otherwise."""
    url: SiteUrl = "https://bigquery.googleapis.com"

    def _resource(self) -> str:
        return f"{self.project}/{self.dataset}"


def _connect(settings: BigQuerySettings, shared: Shared) -> AbstractContextManager[Connection]:
    require_extra("bigquery", "google.cloud.bigquery")
    from syncline_connectors.sql.warehouse.connection import WarehouseConnection
    from syncline_connectors.systems.bigquery.driver import BigQuery

    return closing(WarehouseConnection(BigQuery(settings, shared)))


CONNECTOR = Connector(
    BigQuerySettings,
    Sharing(_connect),
    SOURCE_OPTIONS,
    ACTIONS,
    runs_sql=True,
    destination_options=STRUCTURE,
    has_keys=True,
    title="BigQuery",
    description="The tables of a dataset, and queries.",
)
