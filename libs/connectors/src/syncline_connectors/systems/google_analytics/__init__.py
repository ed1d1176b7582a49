"""Google Analytics 4: events by the Measurement Protocol, reports by the Data API, and set-up by the Admin API."""

from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Sharing
from syncline_connectors.systems.google_analytics.connection import connect
from syncline_connectors.systems.google_analytics.settings import AnalyticsSettings

CONNECTOR = Connector(
    AnalyticsSettings,
    Sharing(connect),
    source_options=frozenset({"object"}),
    actions=frozenset({"append", "create", "upsert", "update", "delete", "link"}),
    default_action="append",
    has_keys=True,
    personal=frozenset({"client_id", "app_instance_id", "user_id", "ip_override", "user_properties", "user_location"}),
    title="Google Analytics",
    description="Reports of a GA4 property. Takes events, custom definitions, key events and audiences.",
)
