"""Kafka and SQS as sources. Kafka is a real broker, and SQS is moto's stand-in."""

import asyncio
import json
import secrets
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from unittest.mock import patch

import botocore.session
import pytest

from syncline_connectors.kit.aws.receiving import SqsConnection
from syncline_connectors.kit.records.received import record_of
from syncline_executor.host.execution import execute
from syncline_executor.ports.interruptions import LeaseLost
from tests.connectors.examples import AWS_KEYS
from tests.servers.topics import create_topic, produce


def change(op, before=None, after=None):
    return {"op": op, "before": before, "after": after, "source": {"connector": "postgresql"}}


def as_bytes(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def typed(name, value, **more):
    return {"schema": {"type": "struct", "fields": [{"field": "x", "name": name, **more}]}, "payload": {"x": value}}


@pytest.mark.parametrize(
    ("body", "key", "record", "deleted"),
    [
        ({"id": 1, "op": "d"}, None, {"id": 1, "op": "d"}, False),
        ({"n": 2}, {"id": 1}, {"id": 1, "n": 2}, False),
        ({"n": 2}, b"1", {"n": 2}, False),
        (None, b"007", {"id": "007"}, True),
        (None, b"7", {"id": 7}, True),
        (None, {"schema": {}, "payload": {"id": 7}}, {"id": 7}, True),
        (change("u", {"id": 1}, {"id": 1, "n": 2}), None, {"id": 1, "n": 2}, False),
        (change("d", {"id": 1}), None, {"id": 1}, True),
        (change("d"), {"id": 1}, {"id": 1}, True),
        ({"id": 1, "__deleted": "true"}, None, {"id": 1}, True),
        ({"Type": "Notification", "TopicArn": "t", "Message": '{"id": 1}'}, None, {"id": 1}, False),
        (typed("io.debezium.time.Date", 1), None, {"x": date(1970, 1, 2)}, False),
        (
            typed("io.debezium.time.MicroTimestamp", -1),
            None,
            {"x": datetime.fromisoformat("1969-12-31T23:59:59.999999")},
            False,
        ),
        (
            typed("org.apache.kafka.connect.data.Decimal", "+x4=", parameters={"scale": "2"}),
            None,
            {"x": Decimal("-12.50")},
            False,
        ),
    ],
)
def test_a_message_gives_its_record_and_says_whether_that_is_removed(body, key, record, deleted):
    assert record_of(as_bytes(body), as_bytes(key), ["id"]) == record | {"__deleted": deleted}


@pytest.mark.parametrize(
    ("body", "key", "says"),
    [
        (b"\0\0\0\0\x01\xff", None, "Avro"),
        ([1], None, "not a JSON object"),
        (None, None, "does not give id"),
        (None, b"\0\0\0\x07", "does not give id"),
        (change("t"), None, "truncated"),
        (change("u", None, {"id": 1, "text": "__debezium_unavailable_value"}), None, "REPLICA IDENTITY FULL"),
        (typed("io.debezium.time.Date", 10**9), None, "out of range"),
    ],
)
def test_a_message_that_cannot_be_read_says_why(body, key, says):
    with pytest.raises(ValueError, match=says):
        record_of(as_bytes(body), key, ["id"])


class Feed:
    def __init__(self, bench, name, send):
        self.bench, self.name, self._send = bench, name, send
        bench.products()
        self.task()

    def task(self, **spec):
        self.bench.task(source={"channel": "events", "object": self.name}, **spec)

    def send(self, *values, key=None):
        self._send([(key, as_bytes(value)) for value in values])


@pytest.fixture
def kafka(bench, kafka_url):
    server, name = kafka_url.removeprefix("kafka://"), f"prices-{secrets.token_hex(4)}"
    asyncio.run(create_topic(server, name))
    bench.channel("events", "kafka", url=kafka_url)
    return Feed(bench, name, lambda messages: asyncio.run(produce(server, name, messages, compression_type="zstd")))


@pytest.fixture
def sqs(bench, aws_url):
    login = {"endpoint_url": aws_url, "aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
    with closing(botocore.session.Session().create_client("sqs", AWS_KEYS["region"], **login)) as client:
        url = client.create_queue(QueueName=(name := f"prices-{secrets.token_hex(4)}"))["QueueUrl"]
        bench.channel("events", "sqs", url=aws_url, **AWS_KEYS)
        feed = Feed(
            bench, name, lambda all: [client.send_message(QueueUrl=url, MessageBody=it.decode()) for _, it in all]
        )
        feed.client, feed.url = client, url
        yield feed


def price(sku, price):
    return {"sku": sku, "price": price}


def test_a_field_that_a_message_lacks_is_emptied_even_if_it_comes_alone(bench, kafka):
    kafka.send(price("A", 1) | {"stray": 1}, price("B", 2))
    bench.run()
    for sku in "AB":
        kafka.send({"sku": sku})
        assert not bench.run().warnings
    assert bench.shop.rows("select sku, price from products order by sku") == [("A", None), ("B", None)]


def test_a_topic_is_read_once_its_last_message_wins_and_a_tombstone_removes(bench, kafka):
    kafka.task(where="price > 0")
    kafka.send(price("A", 1), b"{oops", price("B", 2), change("u", None, price("A", 3)), price("C", 4))
    assert bench.did(dry_run=True)["created"] == 3
    run = bench.run()
    [failure] = bench.listed(run)
    assert (failure["origin"], failure["message"][-15:]) == (f"{kafka.name}/0:1", "It reads: {oops")
    assert bench.shop_prices() == [("A", 3), ("B", 2), ("C", 4)]
    kafka.send(b"canary")
    kafka.task(where="price > 0", mask=["price"])
    assert "canary" not in bench.listed(bench.run())[0]["message"]
    assert bench.did() == {}

    bench.refuse("old.sku = 'B'", ["delete"])
    kafka.send(None, key=b"B")
    kafka.send(change("d", {"sku": "C"}))
    assert bench.did() == {"removed": 1, "failed": 1}
    bench.accept()
    assert (bench.did(), bench.shop_prices()) == ({"removed": 1}, [("A", 3)])
    bench.run(full=True)
    assert bench.shop_prices() == [("A", 3)]


def test_equal_messages_are_each_appended_once(bench, kafka):
    kafka.task(key=[], destination={"action": "append"})
    for rows in (2, 4):
        kafka.send(price("A", 1), price("A", 1), None, key=b"A")
        bench.did()
        assert bench.shop_prices() == [("A", 1)] * rows


@pytest.mark.parametrize("kind", ["kafka", "sqs"])
def test_a_continuous_run_sends_each_message_as_it_comes(bench, request, tmp_path, kind):
    feed, coming = request.getfixturevalue(kind), [price("B", 2), price("A", 3)]
    feed.task(schedule="continuous")
    feed.send(price("A", 1))
    (tmp_path / "run").mkdir()
    context, seen = bench.claim(tmp_path / "run", trigger="scheduled", continuous=True), []
    context.task.last_run = type("Last", (), {"status": "success"})

    def between_batches():
        if (now := bench.shop_prices()) not in seen:
            seen.append(now)
            if not coming:
                return True
            feed.send(coming.pop(0))
        return False

    assert execute(replace(context, between_batches=between_batches)).status == "success"
    assert seen == [[("A", 1)], [("A", 1), ("B", 2)], [("A", 3), ("B", 2)]]
    assert bench.db.runs.find_one({"_id": context.run.id})["counts"]["created"] == 2


def test_a_message_leaves_its_queue_only_once_the_ledger_has_it(bench, sqs):
    def left():
        counts = sqs.client.get_queue_attributes(QueueUrl=sqs.url, AttributeNames=["All"])["Attributes"]
        return int(counts["ApproximateNumberOfMessages"]) + int(counts["ApproximateNumberOfMessagesNotVisible"])

    sqs.send(*(price(f"S{n}", n) for n in range(12)), b"{oops", {"price": 1})
    assert (bench.did(dry_run=True)["created"], left()) == (12, 14)
    with patch.object(SqsConnection, "acknowledge", side_effect=LeaseLost):
        bench.run()
    assert left() == 14
    bench.db.runs.delete_many({"workspace": bench.workspace})
    with patch("syncline_connectors.kit.aws.receiving.MOST_MESSAGES", 10):
        assert (bench.did(), left()) == ({"neutral": 12, "failed": 2}, 2)


def test_a_message_that_comes_late_does_not_undo_a_newer_one(bench, sqs):
    sqs.send(price("A", 1))
    [old] = sqs.client.receive_message(QueueUrl=sqs.url)["Messages"]
    sqs.send(price("A", 2))
    bench.did()
    sqs.client.change_message_visibility(QueueUrl=sqs.url, ReceiptHandle=old["ReceiptHandle"], VisibilityTimeout=0)
    assert (bench.did(), bench.shop_prices()) == ({"neutral": 1}, [("A", 2)])
