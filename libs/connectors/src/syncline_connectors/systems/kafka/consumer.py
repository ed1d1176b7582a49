"""Reads a Kafka topic. Its offsets are the reading's bookmark, and so are stored with the ledger, and in no group.

A read goes on to the topic's end. So one that is repeated has all that the last had, and a key's newest message wins.
"""

import asyncio
import json
from collections.abc import Collection, Coroutine, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from datetime import datetime
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from syncline_connectors.errors import ConnectionFailed, InvalidTask, ObjectNotFound
from syncline_connectors.kit.names import table_named
from syncline_connectors.kit.records.received import Decoder, Received
from syncline_connectors.protocol import Batch, Reading, ReadRequest
from syncline_connectors.systems.kafka.producer import STOP_SECONDS, CheckedLoop, KafkaProducing
from syncline_connectors.systems.kafka.settings import KafkaSettings

AT_ONCE = 10_000
WAIT_MS = 500
Result = TypeVar("Result")
Offsets = dict[TopicPartition, int]


@contextmanager
def connect(settings: KafkaSettings) -> Iterator["KafkaConnection"]:
    loop = CheckedLoop(settings)
    with (
        asyncio.Runner(loop_factory=lambda: loop) as runner,
        closing(KafkaConnection(settings, runner, loop)) as connection,
    ):
        connection.test()
        yield connection


class KafkaConnection(KafkaProducing):
    _consumer: AIOKafkaConsumer | None = None
    _watched: tuple[str, str | None] | None = None
    """The topic and the bookmark after which `oldest` has found nothing so far."""

    def read(self, request: ReadRequest) -> AbstractContextManager[Reading]:
        topic, self._watched = request.source.object or "", None
        offsets, ends, warnings = self._call(self._start(topic, request.bookmark))

        def batches() -> Iterator[Batch]:
            decoder = Decoder(request)
            yield decoder.batch([], topic)
            while any(offsets[each] < ends[each] for each in ends):
                for each, messages in self._call(self._next(offsets, ends)).items():
                    yield decoder.batch(messages, f"{topic}/{each.partition}")

        def bookmark() -> str:
            return json.dumps({each.partition: offsets[each] for each in sorted(offsets)}, separators=(",", ":"))

        return nullcontext(Reading(batches(), warnings=warnings, open_ended=True, complete=False, bookmark=bookmark))

    def oldest(self, name: str, bookmark: str | None) -> datetime | None:
        async def first() -> datetime | None:
            if self._watched != (name, bookmark):
                await self._start(name, bookmark)
            assert self._consumer is not None
            found = await self._consumer.getmany(timeout_ms=2 * WAIT_MS, max_records=1)
            self._watched = None if found else (name, bookmark)
            return min((_received(messages[0]).time for messages in found.values()), default=None)

        return self._call(first())

    def acknowledge(self, but_rows: Collection[int]) -> bool:
        """The bookmark has done that."""
        return False

    def close(self) -> None:
        consumer, self._consumer, self._watched = self._consumer, None, None
        if consumer:
            with suppress(errors.KafkaError, OSError, asyncio.CancelledError):
                self._runner.run(_within(STOP_SECONDS, consumer.stop()))

    async def _start(self, topic: str, bookmark: str | None) -> tuple[Offsets, Offsets, list[str]]:
        """Where each partition is read from, where it ends, and warnings."""
        if self._consumer is None:
            self._consumer = AIOKafkaConsumer(
                **self._options(),
                enable_auto_commit=False,
                auto_offset_reset="none",
                isolation_level="read_committed",
                fetch_max_wait_ms=WAIT_MS,
            )
            await self._consumer.start()
        consumer = self._consumer
        if {each.topic for each in consumer.assignment()} != {topic}:
            # Asking for a mistyped topic would make a broker with the default settings create it.
            known = await consumer._client.fetch_all_metadata()
            if not (numbers := known.partitions_for_topic(topic)):
                meant = table_named(topic, {each: each for each in known.topics()}, "Kafka", called="topic")
                raise ObjectNotFound(f'Kafka has no topic "{topic}". Write "{meant}".')
            consumer.assign([TopicPartition(topic, number) for number in numbers])
        partitions, saved, warnings = sorted(consumer.assignment()), json.loads(bookmark or "{}"), []
        offsets, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
        for each in partitions:
            at, first = saved.get(str(each.partition), offsets[each]), offsets[each]
            if at < first:
                lost = f"the offsets {at} to {first - 1} of {topic}/{each.partition}"
                warnings.append(f"Kafka has deleted {lost} before they were read. Raise the topic's retention.")
            elif at > ends[each]:
                warnings.append(f"{topic}/{each.partition} has become shorter, so it is read from its start.")
            else:
                offsets[each] = at
            consumer.seek(each, offsets[each])
        return offsets, ends, warnings

    async def _next(self, offsets: Offsets, ends: Offsets) -> dict[TopicPartition, list[Received]]:
        """Moves the offsets on, also over what is no message: a transaction's marker, or one that was aborted."""
        assert self._consumer is not None
        behind = [each for each in ends if offsets[each] < ends[each]]
        while True:
            found = await self._consumer.getmany(*behind, timeout_ms=WAIT_MS // 5, max_records=AT_ONCE)
            reached = {each: await self._consumer.position(each) for each in behind}
            if any(reached[each] != offsets[each] for each in behind):
                offsets.update(reached)
                return {each: list(map(_received, messages)) for each, messages in found.items()}

    def _call(self, work: Coroutine[Any, Any, Result]) -> Result:
        try:
            return self._runner.run(_within(self._seconds + 1, work))
        except errors.UnsupportedCodecError as error:
            raise InvalidTask(f"The topic's messages cannot be unpacked: {error}.") from None
        except (errors.KafkaError, OSError) as error:
            self.close()
            raise self._loop.denial or ConnectionFailed(
                f"Kafka at {self._settings.address()} cannot be read: {str(error) or 'it timed out'}."
            ) from None


async def _within(seconds: float, work: Coroutine[Any, Any, Result]) -> Result:
    async with asyncio.timeout(seconds):
        return await work


def _received(message: Any) -> Received:
    at = f"{message.topic}/{message.partition}:{message.offset}"
    return Received(at, message.offset, message.timestamp or 0, message.value, message.key)
