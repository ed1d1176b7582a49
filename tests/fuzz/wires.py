"""What other systems send: APIs' replies, webhook calls, queues' messages, and databases' logs."""

import json
import struct
from datetime import UTC, datetime
from pathlib import Path

import httpx

from syncline_common.service.problems import Problem
from syncline_common.specs.source import Source
from syncline_common.specs.webhook import Webhook
from syncline_connectors.errors import UnreadableSource
from syncline_connectors.fields import Field
from syncline_connectors.kit.http import replies
from syncline_connectors.kit.records import received
from syncline_connectors.logs import TableChanges
from syncline_connectors.protocol import ReadRequest
from syncline_connectors.systems.mysql import events
from syncline_connectors.systems.mysql.columns import Column
from syncline_connectors.systems.postgres import pgoutput
from syncline_gateway import contents
from tests.fuzz.running import Target

BETWEEN = b"\xfe\xfd"
"""Separates the messages of a log."""
_TYPES = [
    {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
    {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTime"},
]
_CHANGE = {"op": "u", "source": {"connector": "mysql"}, "after": {"sku": "A", "price": "AJY=", "day": 20000, "at": 5}}
MESSAGES = [
    {"sku": "A", "price": 1.5, "tags": [{"a": None}]},
    {
        "schema": {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": _TYPES}]},
        "payload": _CHANGE,
    },
    {"Type": "Notification", "TopicArn": "a", "Message": json.dumps(_CHANGE | {"op": "d"})},
]
POSTGRES = [
    b"B" + struct.pack("!QqI", 1, 10**14, 7),
    b"R\0\0\0\7s\0t\0d\0\2" + b"\1id\0" + struct.pack("!Ii", 1042, -1) + b"\0n\0" + struct.pack("!Ii", 25, -1),
    b"I\0\0\0\7N\0\2t\0\0\0\2a n",
    b"U\0\0\0\7K\0\2t\0\0\0\1anN\0\2t\0\0\0\1bu",
    b"T\0\0\0\1\0\0\0\0\7",
    b"C" + struct.pack("!BQQq", 0, 1, 2, 10**14),
]
_ROW = b"\0\7\0\0\0\1a\x80\x01\x32\x99\xb8\xfe\x80\0"
MYSQL = [
    b"\x13\1\0\0\0\0\0\0\0\1s\0\1t\0\4\3\x0f\xf6\x12\5\x28\0\6\2\0\0",
    b"\x1e\1\0\0\0\0\0\0\0\2\0\4\x0f" + _ROW,
    b"\x1f\1\0\0\0\0\0\0\0\2\0\4\x0f\x0f" + _ROW * 2,
    b"\2" + bytes(8) + b"\1\0\0\0\0s\0ALTER TABLE t ADD a int",
]


def reply(body):
    answer = replies.Reply("GET a", httpx.URL(), 200, httpx.Headers(), body)
    answer.explained("errors.0.message"), answer.objection("data.items"), answer.json()


def header(value):
    """No longer than httpx lets one be."""
    headers = httpx.Headers([(name, value[:100_000]) for name in (b"link", b"content-type")])
    answer = replies.Reply("GET a", httpx.URL(), 200, headers, b"a")
    replies.asked_wait(headers["link"], datetime(2026, 1, 31, tzinfo=UTC))
    return answer.next_link, answer.opening


def webhook(body):
    contents.is_ping(Webhook.model_validate({"ping": {"field": "a.b", "equals": "ping"}}), {}, body)
    contents.params_in(body, Webhook(), {"n": 1, "flag": True, "start_date": None})
    contents.records_text(body, "a.items")


def message(body):
    request = ReadRequest(Source(channel="queue", object="a"), Path(), key=["sku"], may_quote=True)
    messages = [received.Received("1", 1, 0, body, b'{"sku": "A"}'), received.Received("2", 2, 0, None, body)]
    received.Decoder(request).batch(messages, "a").rows.validate(full=True)


def postgres_log(data):
    pgoutput.Decoder({7: [pgoutput.Listener(TableChanges(), ["id"])]}, bool).feed(data.split(BETWEEN))


def mysql_log(data):
    kinds = {"int": "integer", "varchar": "text", "decimal": "decimal", "datetime": "timestamp"}
    columns = [Column(Field(name=name, kind=kind), name, "utf8mb4_bin") for name, kind in kinds.items()]
    table = events.Watched(columns, [(changes := TableChanges(), [0, 1, 2, 3])])
    decoder, keys = events.Decoder({("s", "t"): table}, folds_names=False), None
    for event in filter(None, data.split(BETWEEN)):
        decoder.feed(event[0], 0, event[1:])
        keys = changes.keys or keys
    return keys


_CALL = b'{"n": 2, "flag": "true", "start_date": "yesterday", "a": {"b": 1.50, "items": [{"sku": "A"}]}}'
_REPLY = b'{"data": {"items": [1.5]}, "errors": [{"message": "no", "code": 7}]}'
_HEADERS = [
    b'</a?b=1;c>; title="x, y"; crossorigin; rel="prev next", </z>; rel=last',
    b"text/csv; charset=latin-1",
    b"Sat, 31 Jan 2026 08:00:00 +0100",
    b"3, 4.5",
]
TARGETS = {
    "reply": Target(reply, lambda: [_REPLY], (UnreadableSource,)),
    "header": Target(header, lambda: _HEADERS),
    "webhook": Target(webhook, lambda: [_CALL], (Problem,)),
    "message": Target(message, lambda: [json.dumps(each).encode() for each in MESSAGES]),
    "postgres_log": Target(postgres_log, lambda: [BETWEEN.join(POSTGRES)], (UnreadableSource,)),
    "mysql_log": Target(mysql_log, lambda: [BETWEEN.join(MYSQL)], (UnreadableSource,)),
}
