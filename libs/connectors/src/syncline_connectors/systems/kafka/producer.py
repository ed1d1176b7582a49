"""Produces each record to a Kafka topic, under its key, so that one record's messages stay in order."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer, errors

from syncline_common.security.policy.dialing import dial_async
from syncline_common.specs.destination import Destination
from syncline_connectors.errors import ConnectionFailed, ObjectNotFound
from syncline_connectors.fields import Description
from syncline_connectors.kit.records.appending import APPENDED, Message, QueueWriter, described
from syncline_connectors.kit.records.calls import refused, unconfirmed
from syncline_connectors.kit.records.isolation import Refused, as_answers, isolate
from syncline_connectors.protocol import Answer, Writer
from syncline_connectors.systems.kafka.settings import KafkaSettings

STOP_SECONDS = 2
_ABOUT_THE_RECORD = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError, errors.CorruptRecordException)


class CheckedLoop(asyncio.SelectorEventLoop):
    """Brokers name further brokers, and aiokafka connects to them unasked. Every connection passes through here."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__()
        self._settings = settings
        self.denial: ConnectionFailed | None = None

    async def create_connection(self, factory: Any, host: str, port: int, **options: Any) -> Any:  # type: ignore[override]
        try:
            addresses = await asyncio.to_thread(self._settings.resolve, host, port)
        except ConnectionFailed as denial:
            self.denial = denial
            raise OSError(str(denial)) from None
        options |= {"server_hostname": host} if options.get("ssl") else {}
        create = super().create_connection
        return await dial_async(addresses, lambda address: create(factory, address, port, **options))


class KafkaProducing:
    """A producer lives for one call. Between calls its loop stands still, and so could not keep it healthy."""

    def __init__(self, settings: KafkaSettings, runner: asyncio.Runner, loop: CheckedLoop) -> None:
        self._settings, self._runner, self._loop = settings, runner, loop
        self._seconds = settings.timeout.total_seconds()

    def test(self) -> None:
        self.objects()

    def objects(self) -> list[Description]:
        return [described(topic) for topic in sorted(self._runner.run(self._topics()))]

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        topic = destination.object
        # Producing to a mistyped topic would make a broker with the default settings create it.
        if topic not in self._runner.run(self._topics()):
            raise ObjectNotFound(f'Kafka has no topic "{topic}" that this channel may see. Create it first.')
        yield QueueWriter(described(topic), partial(self._send, topic))

    async def _topics(self) -> set[str]:
        async with self._producer() as producer:
            return set((await producer.client.fetch_all_metadata()).topics())

    def _send(self, topic: str, messages: Sequence[Message]) -> list[Answer]:
        """A broker refuses a whole batch for one message's sake, and then whatever else that producer sends it."""
        delivered: set[int] = set()
        outage: Answer | None = None

        def attempt(places: Sequence[int]) -> list[Answer]:
            nonlocal outage
            due = {place: messages[place] for place in places if place not in delivered}
            if outage or not due:
                return [outage or APPENDED] * len(places)
            answers = dict(zip(due, self._runner.run(self._produce(topic, list(due.values()))), strict=True))
            delivered.update(place for place, answer in answers.items() if answer == APPENDED)
            for answer in answers.values():
                if answer.effect == "refused" and answer.refusal:
                    raise Refused(answer.refusal)
            outage = next((answer for answer in answers.values() if answer.refusal), None)
            return [answers.get(place, APPENDED) for place in places]

        answers = isolate(range(len(messages)), attempt, as_answers)
        return [APPENDED if place in delivered else answer for place, answer in enumerate(answers)]

    async def _produce(self, topic: str, messages: Sequence[Message]) -> list[Answer]:
        """An idempotent producer tries for ever, so the time-out is kept here. It starts anew with each step."""
        deliveries: list[asyncio.Future[Any]] = []
        fault = f"Kafka did not confirm the message within {self._seconds:g} s."
        try:
            async with self._producer() as producer:
                for message in messages:
                    async with asyncio.timeout(self._seconds):
                        deliveries.append(await _hand_over(producer, topic, message))
                if deliveries:
                    await asyncio.wait(deliveries, timeout=self._seconds)
        except ConnectionFailed as error:
            fault = str(error)
        unsent = [unconfirmed(fault, sent=False)] * (len(messages) - len(deliveries))
        return [*(_answer(delivery, fault) for delivery in deliveries), *unsent]

    def _options(self) -> dict[str, Any]:
        settings, sasl = self._settings, self._settings.sasl
        protocol = "SSL" if settings.tls else "PLAINTEXT"
        return {
            "bootstrap_servers": settings.brokers,
            "client_id": "syncline",
            "request_timeout_ms": int(self._seconds * 1000),
            "security_protocol": f"SASL_{protocol}" if sasl else protocol,
            "ssl_context": ssl.create_default_context() if settings.tls else None,
            "sasl_mechanism": sasl.mechanism if sasl else "PLAIN",
            "sasl_plain_username": sasl and sasl.username,
            "sasl_plain_password": sasl and sasl.password,
        }

    @asynccontextmanager
    async def _producer(self) -> AsyncIterator[AIOKafkaProducer]:
        settings, producer = self._settings, AIOKafkaProducer(**self._options(), enable_idempotence=True)
        try:
            async with asyncio.timeout(self._seconds):
                await producer.start()
            yield producer
        except (errors.KafkaError, OSError) as error:
            raise self._loop.denial or ConnectionFailed(
                f"Kafka at {settings.address()} fails: {str(error) or 'it timed out'}. Check url, tls and sasl."
            ) from None
        finally:
            try:
                async with asyncio.timeout(STOP_SECONDS):
                    await producer.stop()
            except (errors.KafkaError, OSError):
                await producer.client.close()
            # What is left would go on sending during the next call, and overtake newer messages.
            for task in (left := asyncio.all_tasks() - {asyncio.current_task()}):
                task.cancel()
            if left:
                await asyncio.wait(left, timeout=STOP_SECONDS)


async def _hand_over(producer: AIOKafkaProducer, topic: str, message: Message) -> "asyncio.Future[Any]":
    headers = [("content-type", b"application/json"), ("syncline-id", message.id.encode())]
    try:
        delivery: asyncio.Future[Any] = await producer.send(
            topic, message.body.encode(), message.key.encode(), headers=headers
        )
    except errors.MessageSizeTooLargeError as error:
        delivery = asyncio.Future()
        delivery.set_exception(error)
    return delivery


def _answer(delivery: "asyncio.Future[Any]", otherwise: str) -> Answer:
    if not delivery.done() or delivery.cancelled():
        return unconfirmed(otherwise)
    if (error := delivery.exception()) is None:
        return APPENDED
    return (
        refused(f"Kafka refused it: {error}")
        if isinstance(error, _ABOUT_THE_RECORD)
        else unconfirmed(f"Kafka: {error}")
    )
