"""Kafka topics."""

from contextlib import AbstractContextManager

from syncline_connectors.protocol import Connection, Connector
from syncline_connectors.systems.kafka.settings import KafkaSettings


def _connect(settings: KafkaSettings) -> AbstractContextManager[Connection]:
    from syncline_connectors.systems.kafka.consumer import connect

    return connect(settings)


CONNECTOR = Connector(
    KafkaSettings,
    _connect,
    source_options=frozenset({"object", "version"}),
    queue="ordered",
    actions=frozenset({"append"}),
    default_action="append",
    title="Kafka",
    description="Reads a topic's messages, or publishes changes to one.",
)
