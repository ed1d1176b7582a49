"""Sends each record to an SQS queue or an SNS topic, ten to a call.

botocore writes, signs and reads the calls. They travel through Syncline's own session, which keeps the operator's
policy, the rate limit and the deadline.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import botocore.session
import httpx
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError

from syncline_common.specs.destination import Destination
from syncline_connectors.errors import ConnectionFailed, ObjectNotFound
from syncline_connectors.fields import Description
from syncline_connectors.kit.aws.settings import AwsSettings
from syncline_connectors.kit.http.faults import Broken
from syncline_connectors.kit.http.replies import Meaning, Reply
from syncline_connectors.kit.http.session import Request, Session
from syncline_connectors.kit.http.settings import HttpSettings, Limits
from syncline_connectors.kit.records.appending import APPENDED, Message, QueueWriter, described
from syncline_connectors.kit.records.calls import refused, unconfirmed, write_each
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.protocol import Answer, Refusal, Writer
from syncline_connectors.shared import Shared

BATCH = 10


@contextmanager
def connect(settings: AwsSettings, shared: Shared, kind: type["AwsConnection"]) -> Iterator["AwsConnection"]:
    if not settings.access_key_id:
        settings.require_own_machine("this machine's own AWS credentials")
    try:
        client = botocore.session.Session().create_client(
            settings.service,
            region_name=settings.region,
            endpoint_url=settings.url,
            aws_access_key_id=settings.access_key_id,
            aws_secret_access_key=settings.secret_access_key,
            aws_session_token=settings.session_token,
            config=Config(retries={"total_max_attempts": 1}, ignore_configured_endpoint_urls=True),
        )
    except (BotoCoreError, ValueError) as error:
        raise ConnectionFailed(f"The {settings.service} channel cannot be set up: {error}") from None
    limits = {name: getattr(settings, name) for name in Limits.model_fields}
    http = HttpSettings(url=client.meta.endpoint_url, **limits).under(settings.policy)
    with closing(client), closing(Session(http, shared, _meaning)) as session:
        client.meta.events.register("before-send", partial(_carry, session))
        session.reach()
        with closing(kind(client, settings)) as connection:
            yield connection


def _meaning(reply: Reply) -> Meaning:
    if reply.status in (400, 403) and b"Throttl" in reply.body:
        return "throttled"
    return "unauthorized" if reply.status == 403 else reply.meaning


def _carry(session: Session, request: Any, **_: object) -> AWSResponse:
    texts = {name: value.decode() if isinstance(value, bytes) else value for name, value in request.headers.items()}
    body = request.body.encode() if isinstance(request.body, str) else request.body
    reply = session.send(Request(request.method, httpx.URL(request.url), body, texts))
    return AWSResponse(request.url, reply.status, dict(reply.headers), SimpleNamespace(stream=lambda: [reply.body]))


class AwsConnection:
    def __init__(self, client: Any, settings: AwsSettings) -> None:
        self._client, self._settings, self._is_sqs = client, settings, settings.service == "sqs"

    def close(self) -> None:
        """Sending leaves nothing open."""

    def test(self) -> None:
        self._targets()

    def objects(self) -> list[Description]:
        return [described(name) for name in sorted(self._targets())]

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        send = partial(self._send, self._target(destination.object))
        each = partial(write_each, send, concurrency=self._settings.concurrency, size=BATCH)
        yield QueueWriter(described(destination.object), each)

    def _targets(self) -> dict[str, str]:
        with self._classed():
            if self._is_sqs:
                urls = self._client.get_paginator("list_queues").paginate(MaxResults=1000).search("QueueUrls[]")
                return {url.rpartition("/")[2]: url for url in urls if url}
            arns = self._client.get_paginator("list_topics").paginate().search("Topics[].TopicArn")
            return {arn.rpartition(":")[2]: arn for arn in arns if arn}

    def _target(self, name: str) -> str:
        """A queue's URL or a topic's ARN needs no permission to look it up."""
        if name.startswith(("https://", "http://") if self._is_sqs else "arn:"):
            return name
        target = None if self._is_sqs else self._targets().get(name)
        if self._is_sqs:
            with self._classed(), suppress(self._client.exceptions.QueueDoesNotExist):
                target = self._client.get_queue_url(QueueName=name)["QueueUrl"]
        if target is None:
            what = "queue" if self._is_sqs else "topic"
            raise ObjectNotFound(f'There is no {what} "{name}" in {self._settings.region}. Create it first.')
        return target

    def _send(self, target: str, messages: Sequence[Message]) -> Sequence[Answer]:
        entries = [self._entry(place, message, fifo=target.endswith(".fifo")) for place, message in enumerate(messages)]
        try:
            if self._is_sqs:
                reply = self._client.send_message_batch(QueueUrl=target, Entries=entries)
            else:
                reply = self._client.publish_batch(TopicArn=target, PublishBatchRequestEntries=entries)
        except ClientError as error:
            # Together they may be too large, or one of them is.
            raise Refused(Refusal(str(error))) from None
        except (BotoCoreError, ResponseParserError) as error:
            raise Broken(f"The reply of {self._settings.service} cannot be used ({type(error).__name__}).") from None
        answers = {entry.get("Id"): APPENDED for entry in reply.get("Successful", ())}
        for entry in reply.get("Failed", ()):
            said = f"{entry.get('Code')}: {entry.get('Message', 'the message was not taken')}"
            answers[entry.get("Id")] = refused(said) if entry.get("SenderFault") else unconfirmed(said)
        return [
            answers.get(entry["Id"]) or unconfirmed("The reply does not confirm this message.") for entry in entries
        ]

    def _entry(self, place: int, message: Message, *, fifo: bool) -> dict[str, Any]:
        entry = {
            "Id": str(place),
            "MessageBody" if self._is_sqs else "Message": message.body,
            "MessageAttributes": {
                "syncline-id": {"DataType": "String", "StringValue": message.id},
                "syncline-key": {"DataType": "String", "StringValue": message.key},
            },
        }
        # A group's id allows few characters, and a key may have any.
        group = hashlib.sha256(message.key.encode()).hexdigest()[:32]
        return entry | {"MessageGroupId": group, "MessageDeduplicationId": message.id} if fifo else entry

    @contextmanager
    def _classed(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, ResponseParserError) as error:
            raise ConnectionFailed(f"{self._settings.service} cannot be used: {str(error)[:500]}") from None
