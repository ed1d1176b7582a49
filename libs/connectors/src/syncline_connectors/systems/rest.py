"""Any HTTP API as source and destination."""

from syncline_common.specs.children import Children
from syncline_common.specs.destination import Destination
from syncline_connectors.kit.rest.connection import connect
from syncline_connectors.kit.rest.settings import RestSettings
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Sharing


def _children_fault(destination: Destination, children: Children) -> str | None:
    if children.parent and destination.action == "create":
        return (
            'a child resource takes calls of its own, and "create" would not finish them after an interruption. '
            'Use the action "upsert"'
        )
    return None


CONNECTOR = Connector(
    RestSettings,
    Sharing(connect),
    source_options=frozenset({"object", "cursor", "bookmark"}),
    actions=frozenset({"create", "upsert", "update", "delete", "link", "sync"}),
    destination_options=frozenset({"children"}),
    children_fault=_children_fault,
    title="REST API",
    description="Any HTTP API, described by its calls: JSON, GraphQL, CSV, XML and reports.",
)
