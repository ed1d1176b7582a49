import json
import secrets
from contextlib import closing

import botocore.session
import pytest

from syncline_connectors.conformance import (
    AppendConformance,
    SourceConformance,
)
from syncline_connectors.registry import connector_for
from tests.connectors.examples import AWS_KEYS

EXAMPLES = [
    ("sqs", {"url": "http://SERVER", **AWS_KEYS}),
    ("sns", {"url": "http://SERVER", **AWS_KEYS}),
]


@pytest.fixture(scope="module", params=["sqs", "sns"])
def connection(aws_url, request):
    connector = connector_for(request.param)
    with connector.connect(connector.settings(url=aws_url, **AWS_KEYS)) as opened:
        yield opened


@pytest.fixture(scope="module")
def clients(aws_url):
    login = {"endpoint_url": aws_url, "aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
    session = botocore.session.Session()
    sqs, sns = (session.create_client(each, AWS_KEYS["region"], **login) for each in ("sqs", "sns"))
    with closing(sqs), closing(sns):
        yield sqs, sns


class TestConformance(AppendConformance):
    types, refused_code = ["sqs", "sns"], "9" * 2**20

    @pytest.fixture(autouse=True)
    def received(self, clients):
        """A queue, and a topic of the same name that feeds it."""
        (sqs, sns), self.name = clients, f"things-{secrets.token_hex(4)}"
        queue = sqs.create_queue(QueueName=self.name)["QueueUrl"]
        arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
        topic = sns.create_topic(Name=self.name)["TopicArn"]
        sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn, Attributes={"RawMessageDelivery": "true"})

        def codes():
            messages = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10)["Messages"]
            return [json.loads(message["Body"])["code"] for message in messages]

        return codes


class TestReading(SourceConformance):
    types = ["sqs"]

    @pytest.fixture
    def connection(self, aws_url, monkeypatch):
        monkeypatch.setattr("syncline_connectors.kit.aws.receiving.MOST_SECONDS", 300)  # moto is slow
        connector = connector_for("sqs")
        with connector.connect(connector.settings(url=aws_url, **AWS_KEYS)) as opened:
            yield opened

    @pytest.fixture
    def fill(self, clients):
        self.name = f"things-{secrets.token_hex(4)}"
        queue = clients[0].create_queue(QueueName=self.name)["QueueUrl"]

        def send(given):
            entries = [{"Id": str(n), "MessageBody": json.dumps(record)} for n, record in enumerate(given)]
            for start in range(0, len(entries), 10):
                clients[0].send_message_batch(QueueUrl=queue, Entries=entries[start : start + 10])

        return send
