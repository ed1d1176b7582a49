"""Reads an SQS queue. A message stays in it, hidden from other readers, until it is acknowledged."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import datetime
from typing import Any

from syncline_connectors.errors import ConnectionFailed, ConnectorError, ObjectNotFound
from syncline_connectors.kit.aws.messages import BATCH, AwsConnection
from syncline_connectors.kit.aws.settings import AwsSettings
from syncline_connectors.kit.names import table_named
from syncline_connectors.kit.records.received import Decoder, Received
from syncline_connectors.protocol import Batch, Reading, ReadRequest

MOST_MESSAGES, MOST_BYTES, MOST_SECONDS = 5_000, 64 * 2**20, 10
"""Of one read, which should be through before its first messages become visible again."""
WAIT_SECONDS = 5


class SqsConnection(AwsConnection):
    def __init__(self, client: Any, settings: AwsSettings) -> None:
        super().__init__(client, settings)
        self._url = ""
        self._held: dict[str, tuple[Received, str]] = {}
        """By id, what is received and not yet acknowledged, with its receipt."""
        self._rows: list[str] = []
        self._skipped: list[str] = []

    def read(self, request: ReadRequest) -> AbstractContextManager[Reading]:
        return nullcontext(Reading(self._batches(request), open_ended=True, complete=False))

    def oldest(self, name: str, bookmark: str | None) -> datetime | None:
        if not self._held:
            self._receive(name, min(WAIT_SECONDS, int(self._settings.timeout.total_seconds() / 2)))
        return min((message.time for message, _ in self._held.values()), default=None)

    def acknowledge(self, but_rows: Collection[int]) -> bool:
        done = [message_id for row, message_id in enumerate(self._rows) if row not in but_rows] + self._skipped
        receipts = [self._held[message_id][1] for message_id in done]
        self._held, self._rows, self._skipped = {}, [], []
        for failed in self._each("delete_message_batch", receipts):
            # A receipt that has lapsed is of a message which comes again, and is then found unchanged.
            if failed.get("Code") not in ("ReceiptHandleIsInvalid", "InvalidParameterValue"):
                raise ConnectionFailed(f"SQS did not delete a message: {failed.get('Code')}: {failed.get('Message')}")
        return bool(done)

    def close(self) -> None:
        """What was only looked at is visible again at once."""
        with suppress(ConnectorError):
            receipts = [receipt for _, receipt in self._held.values()]
            list(self._each("change_message_visibility_batch", receipts, VisibilityTimeout=0))

    def _batches(self, request: ReadRequest) -> Iterator[Batch]:
        name, began = request.source.object or "", time.monotonic()
        # Without a wait, SQS may answer that there is nothing though there is. After `oldest`, it is soon asked again.
        wait, size = 0 if self._held else 1, 0
        while len(self._held) < MOST_MESSAGES and size < MOST_BYTES and time.monotonic() - began < MOST_SECONDS:
            if not (received := self._receive(name, wait)):
                break
            size += received
        messages = [message._replace(line=n) for n, (message, _) in enumerate(self._held.values(), 1)]
        batch = Decoder(request).batch(messages, name)
        assert batch.lines is not None
        self._rows = [messages[line - 1].id for line in batch.lines.to_pylist()]
        self._skipped = [each.origin for each in batch.skipped]
        yield batch

    def _receive(self, name: str, wait: int) -> int:
        """Returns the bytes of those that are new."""
        self._url, size = self._url or self._queue(name), 0
        with self._classed():
            reply = self._client.receive_message(
                QueueUrl=self._url, MaxNumberOfMessages=BATCH, WaitTimeSeconds=wait, AttributeNames=["SentTimestamp"]
            )
        for each in reply.get("Messages", ()):
            body, sent_at = each["Body"].encode(errors="surrogatepass"), int(each["Attributes"]["SentTimestamp"])
            size += len(body) * (each["MessageId"] not in self._held)
            self._held[each["MessageId"]] = Received(each["MessageId"], 0, sent_at, body), each["ReceiptHandle"]
        return size

    def _queue(self, name: str) -> str:
        try:
            return self._target(name)
        except ObjectNotFound:
            with suppress(ConnectionFailed):  # it may not be allowed to list them
                table_named(name, self._targets(), f"SQS in {self._settings.region}", called="queue")
            raise

    def _each(self, call: str, receipts: Sequence[str], **more: object) -> Iterator[dict[str, Any]]:
        """Gives the entries that failed."""
        for start in range(0, len(receipts), BATCH):
            entries = [
                {"Id": str(n), "ReceiptHandle": it} | more for n, it in enumerate(receipts[start : start + BATCH])
            ]
            with self._classed():
                reply = getattr(self._client, call)(QueueUrl=self._url, Entries=entries)
            yield from reply.get("Failed", ())
