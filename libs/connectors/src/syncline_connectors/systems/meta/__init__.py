"""Meta's ad reports, its custom audiences and its Conversions API."""

from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Sharing
from syncline_connectors.systems.meta import events, people
from syncline_connectors.systems.meta.connection import connect
from syncline_connectors.systems.meta.settings import MetaSettings

CONNECTOR = Connector(
    MetaSettings,
    Sharing(connect),
    source_options=frozenset({"object"}),
    actions=frozenset({"append", "upsert", "delete"}),
    default_action="append",
    has_keys=True,
    personal=frozenset({*(field.name for field in people.FIELDS), *events.IDENTIFYING}),
    title="Meta",
    description="Reads ad reports. Sends audiences and conversions.",
)
