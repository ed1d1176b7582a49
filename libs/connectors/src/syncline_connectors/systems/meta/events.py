"""Conversions. Meta refuses a whole call for one event, so what can be told beforehand fails alone and unsent."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from syncline_common.time import clock
from syncline_connectors.errors import TransientError
from syncline_connectors.fields import Description, Field
from syncline_connectors.json_records import at, records_of
from syncline_connectors.kit.records.appending import APPENDED, AppendOnly
from syncline_connectors.kit.records.calls import answered, grouped, invalid, refused, unsendable, write_in_order
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.protocol import Answer
from syncline_connectors.systems.meta import people
from syncline_connectors.systems.meta.graph import Graph

MOST_EVENTS = 1000
OLDEST_DAYS, OLDEST_DAYS_IN_A_STORE = 7, 62
_REQUIRED = [
    Field(name="event_name", required=True),
    Field(name="event_time", kind="timestamptz", required=True),
    Field(name="action_source", required=True),
]
_OF_THE_EVENT = [
    *(Field(name=name) for name in ("event_id", "event_source_url", "referrer_url")),
    Field(name="opt_out", kind="boolean"),
    Field(name="data_processing_options", kind="json"),
    Field(name="data_processing_options_country", kind="integer"),
    Field(name="data_processing_options_state", kind="integer"),
    Field(name="app_data", kind="json"),
]
IDENTIFYING = ("client_ip_address", "client_user_agent", "fbc", "fbp", "subscription_id", "lead_id")
_UNHASHED = [Field(name=name) for name in IDENTIFYING]
_CUSTOM = [
    Field(name="value", kind="decimal"),
    *(Field(name=name) for name in ("currency", "order_id", "content_name", "content_type")),
    *(Field(name=name, kind="json") for name in ("content_ids", "contents")),
]


def described(name: str) -> Description:
    """It is closed, or a mistyped `email` would go out unhashed as a custom field."""
    fields = [*_REQUIRED, *_OF_THE_EVENT, *people.FIELDS, *_UNHASHED, *_CUSTOM, Field(name="custom_data", kind="json")]
    return Description(name=name, fields=fields, can_find=False)


def event_of(record: dict[str, Any], token: str, now: datetime) -> dict[str, Any] | Answer:
    def given(fields: Sequence[Field]) -> dict[str, Any]:
        return {field.name: record[field.name] for field in fields if record.get(field.name) not in (None, "")}

    event, custom = given([*_REQUIRED, *_OF_THE_EVENT]), record.get("custom_data") or {}
    days = OLDEST_DAYS_IN_A_STORE if event.get("action_source") == "physical_store" else OLDEST_DAYS
    try:
        for field in _REQUIRED:
            if field.name not in event:
                raise invalid(field.name, "is empty, and Meta needs it")
        if now - event["event_time"] > timedelta(days=days):
            raise invalid("event_time", f"is more than {days} days ago, and Meta takes no such event")
        if not isinstance(custom, dict):
            raise invalid("custom_data", "must be a JSON object or a struct")
        user = {key: text for key, text in people.identifiers(record, audience=False).items() if text}
    except Refused as no:
        return Answer("refused", refusal=no.refusal)
    if not (user := user | given(_UNHASHED)):
        return refused("It has no value that identifies a person.")
    event = {"event_id": token} | event | {"event_time": int(event["event_time"].timestamp()), "user_data": user}
    return event | ({"custom_data": custom} if (custom := custom | given(_CUSTOM)) else {})


@dataclass(frozen=True)
class EventWriter(AppendOnly):
    graph: Graph
    dataset_id: str
    test_code: str | None

    def append(self, rows: pa.Table, keys: Sequence[str], tokens: Sequence[str]) -> Sequence[Answer]:
        records, now = zip(records_of(rows, self.description.fields), tokens, strict=True), clock.now()
        events = [unsendable(record) or event_of(record, token, now) for record, token in records]
        return answered(events, lambda due: write_in_order(self._call, grouped(due, MOST_EVENTS)))

    def _call(self, events: Sequence[dict[str, Any]]) -> list[Answer]:
        test = {"test_event_code": self.test_code} if self.test_code else {}
        reply = self.graph.call(f"{self.dataset_id}/events", {"data": events, **test})
        if at(reply.document, "events_received") != len(events):
            raise TransientError(f"The reply does not count each event. {reply.explained()}")
        return [APPENDED] * len(events)
