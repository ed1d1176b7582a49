"""Looks and inline queries, from version 4.0 of Looker's API."""

from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Sharing
from syncline_connectors.systems.looker.connection import connect
from syncline_connectors.systems.looker.settings import LookerSettings

CONNECTOR = Connector(
    LookerSettings,
    Sharing(connect),
    source_options=frozenset({"object"}),
    has_keys=True,
    title="Looker",
    description="Reads a Look, or a query on an Explore.",
)
