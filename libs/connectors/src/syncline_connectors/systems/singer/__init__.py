"""Any Singer tap as a source, and any Singer target as a destination."""

from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Sharing
from syncline_connectors.systems.singer.connection import connect
from syncline_connectors.systems.singer.settings import SingerSettings

CONNECTOR = Connector(
    SingerSettings,
    Sharing(connect),
    source_options=frozenset({"object", "bookmark"}),
    actions=frozenset({"append"}),
    default_action="append",
    has_keys=True,
    title="Singer",
    description="A tap or a target that is installed.",
)
