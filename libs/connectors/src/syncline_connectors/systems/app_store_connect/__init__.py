"""App Store Connect's sales, subscription, finance and analytics reports, and its reviews."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Shared, Sharing
from syncline_connectors.systems.app_store_connect import analytics, finance, reviews, sales
from syncline_connectors.systems.app_store_connect.api import Apple, AppStoreConnectSettings

REPORTS = [*sales.REPORTS, finance.REPORT, *analytics.REPORTS, *reviews.REPORTS]


@contextmanager
def connect(settings: AppStoreConnectSettings, shared: Shared) -> Iterator[ReportConnection[Apple]]:
    with closing(Apple(settings, shared)) as api:
        api.reach()
        yield ReportConnection(api, REPORTS, Apple.test)


CONNECTOR = Connector(
    AppStoreConnectSettings,
    Sharing(connect),
    source_options=frozenset({"object"}),
    has_keys=True,
    personal=frozenset({"reviewer"}),
    title="App Store Connect",
    description="Reads sales, subscription, finance and analytics reports, and reviews.",
)
