"""What the uploads of offline conversions share."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC

import pyarrow as pa

from syncline_connectors.json_records import records_of
from syncline_connectors.kit.records.appending import AppendOnly
from syncline_connectors.kit.records.calls import answered, invalid, unsendable
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.protocol import Answer


def order_id(key: str, record: Record) -> str:
    """Google counts a conversion once under one id, even if its task is restarted. The key may be personal."""
    digest = hashlib.sha256(f"{key}\0{record['timestamp'].astimezone(UTC).isoformat()}".encode()).hexdigest()
    return str(int(digest[:15], 16))


class ConversionWriter(AppendOnly, ABC):
    @abstractmethod
    def conversion(self, record: Record, key: str) -> Record:
        """The record has a timestamp, and no empty value. Raises Refused."""

    @abstractmethod
    def send(self, conversions: Sequence[Record]) -> Sequence[Answer]: ...

    def append(self, rows: pa.Table, keys: Sequence[str], tokens: Sequence[str]) -> Sequence[Answer]:
        return answered(list(map(self._prepared, records_of(rows, self.description.fields), keys)), self.send)

    def _prepared(self, record: Record, key: str) -> Record | Answer:
        trimmed = {name: value.strip() if isinstance(value, str) else value for name, value in record.items()}
        given = {name: value for name, value in trimmed.items() if value not in (None, "")}
        try:
            if "timestamp" not in given:
                raise invalid("timestamp", "is empty")
            return unsendable(given) or self.conversion(given, key)
        except Refused as no:
            return Answer("refused", refusal=no.refusal)
