"""MongoDB, as source and destination."""

from contextlib import AbstractContextManager, closing

from syncline_common.specs.children import Children
from syncline_common.specs.destination import Destination
from syncline_connectors.protocol import Connection, Connector
from syncline_connectors.systems.mongodb.settings import MongoSettings


def _connect(settings: MongoSettings) -> AbstractContextManager[Connection]:
    from syncline_connectors.systems.mongodb.connection import MongoConnection

    return closing(MongoConnection(settings))


def _children_fault(_destination: Destination, children: Children) -> str | None:
    return 'in MongoDB the list is a field of its document. Remove "parent"' if children.parent else None


CONNECTOR = Connector(
    MongoSettings,
    _connect,
    source_options=frozenset({"object", "query", "filter", "cursor", "consume", "capture"}),
    actions=frozenset({"create", "upsert", "update", "delete", "link", "sync"}),
    destination_options=frozenset({"create_table", "children"}),
    has_keys=True,
    title="MongoDB",
    description="Collections of documents.",
    children_fault=_children_fault,
)
