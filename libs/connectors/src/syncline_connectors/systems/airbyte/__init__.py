"""Any of Airbyte's source connectors that installs as a program."""

from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Sharing
from syncline_connectors.systems.airbyte.connection import connect
from syncline_connectors.systems.airbyte.settings import AirbyteSettings

CONNECTOR = Connector(
    AirbyteSettings,
    Sharing(connect),
    source_options=frozenset({"object", "bookmark"}),
    has_keys=True,
    title="Airbyte",
    description="A source connector that is installed.",
)
