"""A queue's messages as records: plain JSON, Debezium's envelope, and tombstones."""

import base64
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from syncline_connectors import json_records
from syncline_connectors.capabilities import DELETED, MESSAGE, SENT_AT
from syncline_connectors.protocol import BadRow, Batch, ReadRequest

QUOTED = 4_000
_UNAVAILABLE = "__debezium_unavailable_value"
_PLACEHOLDERS = (_UNAVAILABLE, base64.b64encode(_UNAVAILABLE.encode()).decode())
_EPOCH = datetime.min.replace(year=1970)


class Received(NamedTuple):
    id: str
    line: int
    """Its offset, or its number in the read."""
    sent_at: int
    """In milliseconds since 1970."""
    body: bytes | None
    key: bytes | None = None

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(max(0, min(self.sent_at / 1000, 2**33)), UTC)


class Decoder:
    """For one read."""

    def __init__(self, request: ReadRequest) -> None:
        self._request = request
        self._tabulator = json_records.Tabulator({DELETED: "boolean", MESSAGE: "text", SENT_AT: "integer"})

    def batch(self, messages: Sequence[Received], origin: str) -> Batch:
        """Its lines are those of the messages that gave a record."""
        records, lines, bad_rows, skipped = [], [], [], []
        for message in messages:
            try:
                record = record_of(message.body, message.key, self._request.key)
            except ValueError as error:
                bad_rows.append(self._bad(message, str(error)))
                continue
            if record is None:
                skipped.append(BadRow(message.id, "It is one of Debezium's own messages, and no change of a row."))
            else:
                records.append(record | {MESSAGE: message.id, SENT_AT: message.sent_at})
                lines.append(message.line)
        batch = self._tabulator.batch(records, origin, lines)
        if batch.bad_rows:
            by_place = {f"{origin}:{message.line}": message for message in messages}
            bad_rows += [self._bad(by_place[at], why) for at, why in batch.bad_rows]
        batch.bad_rows, batch.skipped = bad_rows, skipped
        return batch

    def _bad(self, message: Received, why: str) -> BadRow:
        text = (message.body or b"").decode(errors="backslashreplace").replace("\0", "\\x00")
        quoted = f" It reads: {text[:QUOTED]}{'…' * (len(text) > QUOTED)}" if text and self._request.may_quote else ""
        return BadRow(message.id, why + quoted)


def record_of(body: bytes | None, key: bytes | None, key_fields: Sequence[str]) -> dict[str, Any] | None:
    """With the field DELETED. None if the message is about no record. Raises ValueError, with a sentence."""
    if body is None:
        return _named_by(key, key_fields) | {DELETED: True}
    try:
        value = json_records.parse(body)
        if isinstance(value, dict) and value.get("Type") == "Notification" and "TopicArn" in value:
            value = json_records.parse(str(value.get("Message")))  # as SNS hands it to a queue
    except ValueError as error:
        avro = " It may be Avro or Protobuf, which cannot be read." * body.startswith(b"\0")
        raise ValueError(f"This message is not JSON: {error}.{avro}") from None
    value = _without_schema(value)
    if value is None:
        return _named_by(key, key_fields) | {DELETED: True}
    if not isinstance(value, dict) or not value:
        raise ValueError("This message is not a JSON object with fields.")
    deleted = value.get(DELETED) in (True, "true")
    if isinstance(value.get("source"), dict) and "op" in value and "connector" in value["source"]:
        if value["op"] == "m":
            return None
        if value["op"] == "t":
            raise ValueError("The source's table was truncated. That is not carried over: remove the rows yourself.")
        deleted = value["op"] == "d"
        value = value.get("before") or _named_by(key, key_fields) if deleted else value.get("after")
        if not isinstance(value, dict):
            raise ValueError("This change event holds no row as a JSON object.")
    if not deleted and (lacking := next((name for name, it in value.items() if it in _PLACEHOLDERS), None)):
        raise ValueError(f"Debezium has left the value of {lacking} out. Give its table REPLICA IDENTITY FULL.")
    named = _parsed_key(key) if any(value.get(name) is None for name in key_fields) else None
    given = {name: named[name] for name in key_fields if name in named} if isinstance(named, dict) else {}
    return value | given | {DELETED: deleted}


def _parsed_key(key: bytes | None) -> Any:
    with suppress(ValueError):
        return _without_schema(json_records.parse(key or b""))
    return None


def _named_by(key: bytes | None, key_fields: Sequence[str]) -> dict[str, Any]:
    """The fields of a removed record, from its message's key."""
    named = _parsed_key(key)
    if isinstance(named, dict) and named:
        return named
    if isinstance(named, list) and len(named) == len(key_fields) > 1:
        return dict(zip(key_fields, named, strict=True))
    if key and len(key_fields) == 1:
        with suppress(UnicodeDecodeError):
            text = key.decode()
            # Control characters are the sign of a binary number, which would name another record.
            if not re.search(r"[\x00-\x1f]", text):
                as_json = isinstance(named, str) or (type(named) is int and str(named) == text)
                return {key_fields[0]: named if as_json else text}
    if not key_fields:
        return {}
    raise ValueError(f"This message removes a record, but its key does not give {', '.join(key_fields)}.")


def _without_schema(value: Any) -> Any:
    """Kafka Connect's wrapper says which numbers are dates, and which bytes are decimals."""
    if not (isinstance(value, dict) and value.keys() == {"schema", "payload"}):
        return value
    try:
        return _typed(value["payload"], value["schema"] or {})
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError):
        raise ValueError("A value of this message does not fit its schema, or is out of range.") from None


def _typed(value: Any, schema: dict[str, Any]) -> Any:
    name = str(schema.get("name", "")).removeprefix("io.debezium.").removeprefix("org.apache.kafka.connect.")
    if value is None or value in _PLACEHOLDERS:
        return value
    if name == "data.Decimal" and isinstance(value, str):
        return _decimal(value, schema["parameters"]["scale"])
    if name == "data.VariableScaleDecimal":
        return _decimal(value["value"], value["scale"])
    if name in _READERS:
        return _READERS[name](value)
    if schema.get("type") == "struct":
        fields = {each["field"]: each for each in schema["fields"]}
        return {field: _typed(item, fields.get(field, {})) for field, item in value.items()}
    return [_typed(item, schema["items"]) for item in value] if schema.get("type") == "array" else value


def _decimal(text: str, scale: str | int) -> Decimal:
    return Decimal(f"{int.from_bytes(base64.b64decode(text), signed=True)}E{-int(scale)}")


def _moment(per_second: int) -> Callable[[int], datetime]:
    return lambda count: _EPOCH + timedelta(microseconds=count * 10**6 // per_second)


def _time(per_second: int) -> Callable[[int], object]:
    def read(count: int) -> object:
        if not 0 <= count < 86_400 * per_second:
            raise ValueError("no time of day")
        return _moment(per_second)(count).time()

    return read


_READERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("time.Date", "data.Date"), lambda days: date(1970, 1, 1) + timedelta(days=days)),
    **dict.fromkeys(("time.Timestamp", "data.Timestamp"), _moment(10**3)),
    **dict.fromkeys(("time.Time", "data.Time"), _time(10**3)),
    "time.MicroTimestamp": _moment(10**6),
    "time.NanoTimestamp": _moment(10**9),
    "time.MicroTime": _time(10**6),
    "time.NanoTime": _time(10**9),
    "data.Json": json_records.parse,
}
