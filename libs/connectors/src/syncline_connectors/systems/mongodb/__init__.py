"""MongoDB, as source and destination."""

from contextlib import AbstractContextManager, closing

from syncline_connectors.protocol import Connection, Connector
from syncline_connectors.systems.mongodb.settings import MongoSettings


def _connect(settings: MongoSettings) -> AbstractContextManager[Connection]:
    from syncline_connectors.systems.mongodb.connection import MongoConnection

    return closing(MongoConnection(settings))


CONNECTOR = Connector(
    MongoSettings,
    _connect,
    source_options=frozenset({"object", "query", "filter", "cursor", "consume", "capture"}),
    actions=frozenset({"create", "upsert", "update", "delete", "link", "sync"}),
    destination_options=frozenset({"create_table"}),
    has_keys=True,
    title="MongoDB",
    description="Collections of documents.",
)
