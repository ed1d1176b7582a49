import asyncio
import json
import secrets

import pytest

from syncline_connectors.conformance import (
    AppendConformance,
    SourceConformance,
)
from syncline_connectors.systems.kafka import CONNECTOR
from tests.connectors.examples import LOGIN
from tests.servers.topics import consumed, create_topic, produce
from tests.waiting import eventually

EXAMPLES = [
    ("kafka", {"url": "kafka://SERVER", "sasl": LOGIN}),
]


@pytest.fixture
def topic(kafka_url):
    asyncio.run(create_topic(kafka_url.removeprefix("kafka://"), name := f"things-{secrets.token_hex(4)}"))
    return name


@pytest.fixture
def connection(kafka_url):
    with CONNECTOR.connect(CONNECTOR.settings(url=kafka_url)) as opened:
        yield opened


class TestConformance(AppendConformance):
    types, refused_code = ["kafka"], "9" * 3000

    @pytest.fixture(autouse=True)
    def _topic(self, connection, topic):
        self.name = topic
        eventually(lambda: topic in [each.name for each in connection.objects()])

    @pytest.fixture
    def received(self, kafka_url, topic):
        server = kafka_url.removeprefix("kafka://")
        return lambda: [json.loads(message.value)["code"] for message in asyncio.run(consumed(server, topic))]


class TestReading(SourceConformance):
    types = ["kafka"]

    @pytest.fixture
    def fill(self, connection, kafka_url, topic):
        self.name, server = topic, kafka_url.removeprefix("kafka://")
        eventually(lambda: topic in [each.name for each in connection.objects()])
        return lambda given: asyncio.run(
            produce(server, topic, [(None, json.dumps(it).encode()) for it in given], compression_type="gzip")
        )
