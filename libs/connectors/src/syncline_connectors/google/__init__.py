"""Google Sheets, and Google Analytics' Measurement Protocol."""

from contextlib import AbstractContextManager

from syncline_connectors.google.settings import AnalyticsSettings, SheetsSettings
from syncline_connectors.protocol import Connection, Connector
from syncline_connectors.shared import Shared, Sharing


def _sheets(settings: SheetsSettings, shared: Shared) -> AbstractContextManager[Connection]:
    from syncline_connectors.google import sheets

    return sheets.connect(settings, shared)


def _analytics(settings: AnalyticsSettings, shared: Shared) -> AbstractContextManager[Connection]:
    from syncline_connectors.google import analytics

    return analytics.connect(settings, shared)


SHEETS = Connector(
    SheetsSettings,
    Sharing(_sheets),
    source_options=frozenset({"object", "columns", "footer_rows"}),
    actions=frozenset({"create", "upsert", "update", "delete", "link", "append"}),
    destination_options=frozenset({"create_table"}),
)
ANALYTICS = Connector(AnalyticsSettings, Sharing(_analytics), actions=frozenset({"append"}), default_action="append")
