"""Xandr's Digital Platform API: reports, line items, segments, and the users in segments."""

from syncline_connectors.kit.http.hosted import ACTIONS
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Sharing
from syncline_connectors.systems.xandr.connection import connect
from syncline_connectors.systems.xandr.settings import XandrSettings

CONNECTOR = Connector(
    XandrSettings,
    Sharing(connect),
    source_options=frozenset({"object"}),
    actions=ACTIONS,
    has_keys=True,
    personal=frozenset({"user_id"}),
    title="Xandr",
    description="Reads reports. Writes line items, segments and their users.",
)
