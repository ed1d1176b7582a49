"""Sends events by the Measurement Protocol.

Its endpoint answers 2xx even to an event that it drops. So each event first goes to the validation server.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_common.time import clock
from syncline_connectors import fields
from syncline_connectors.fields import Description
from syncline_connectors.json_records import at, dump, records_of
from syncline_connectors.kit.http.session import Request, Session
from syncline_connectors.kit.records.appending import APPENDED, AppendOnly
from syncline_connectors.kit.records.calls import answered, refused, unconfirmed, unsendable, write_each
from syncline_connectors.protocol import Answer
from syncline_connectors.systems.google_analytics.settings import AnalyticsSettings

OLDEST = timedelta(hours=72)
MOST_BYTES = 130_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OF_THE_REQUEST = [
    fields.Field(name="user_id"),
    fields.Field(name="ip_override"),
    *(fields.Field(name=name, kind="json") for name in ("user_properties", "consent", "user_location", "device")),
]


def payload_of(event: str, record: dict[str, Any], client: str, now: datetime) -> dict[str, Any] | Answer:
    """Whatever does not describe the user or the request is a parameter of the event."""
    params = {name: value for name, value in record.items() if value is not None}
    if not params.get(client):
        return refused(f"{client} is empty, and Analytics needs it to tell the user.", client, RecordCode.INVALID_VALUE)
    payload = {name: params.pop(name) for name in (client, *(f.name for f in _OF_THE_REQUEST)) if name in params}
    if moment := params.pop("timestamp", None):
        if now - moment > OLDEST:
            message = "timestamp is more than 72 hours ago, and Analytics would move or drop the event."
            return refused(message, "timestamp", RecordCode.INVALID_VALUE)
        payload["timestamp_micros"] = (moment - _EPOCH) // timedelta(microseconds=1)
    payload["events"] = [{"name": event, "params": params}]
    if len(dump(payload).encode()) >= MOST_BYTES:
        return refused("The event is larger than Analytics' 130 kB.", code=RecordCode.INVALID_VALUE)
    return payload


class Stream:
    def __init__(self, session: Session, settings: AnalyticsSettings) -> None:
        self._session = session
        self._stream = settings.model_dump(include={"measurement_id", "firebase_app_id"}, exclude_none=True)
        self.client = "client_id" if settings.measurement_id else "app_instance_id"

    def test(self) -> None:
        """No call tells whether the secret is right."""
        self._session.reach()

    def describe(self, name: str) -> Description:
        own = [
            fields.Field(name=self.client, required=True),
            fields.Field(name="timestamp", kind="timestamptz"),
            *_OF_THE_REQUEST,
        ]
        return Description(name=name, fields=own, open_ended=True, can_find=False)

    def send(self, payloads: Sequence[dict[str, Any]]) -> list[Answer]:
        return write_each(self._send_one, payloads, self._session.settings.concurrency)

    def _send_one(self, payloads: Sequence[dict[str, Any]]) -> list[Answer]:
        (payload,), session = payloads, self._session
        strict = dump(payload | {"validation_behavior": "ENFORCE_RECOMMENDATIONS"}).encode()
        verdict = session.send(Request("POST", session.url("debug/mp/collect", self._stream), strict, reads=True))
        faults = at(verdict.document, "validationMessages")
        if verdict.meaning != "ok":
            return [refused(verdict.explained())]
        if not isinstance(faults, list):
            return [unconfirmed(f"The validation server gave no verdict. {verdict.explained()}", sent=False)]
        if faults:
            return [refused(verdict.quote([each.get("description", each) for each in faults]))]
        reply = session.send(Request("POST", session.url("mp/collect", self._stream), dump(payload).encode()))
        return [APPENDED if reply.meaning == "ok" else refused(reply.explained())]


@dataclass(frozen=True)
class EventWriter(AppendOnly):
    stream: Stream

    def append(self, rows: pa.Table, keys: Sequence[str], tokens: Sequence[str]) -> Sequence[Answer]:
        prepare = partial(payload_of, self.description.name, client=self.stream.client, now=clock.now())
        records = records_of(rows, self.description.fields)
        return answered([unsendable(record) or prepare(record) for record in records], self.stream.send)
