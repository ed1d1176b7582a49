"""Amazon SQS queues."""

from syncline_connectors.kit.aws import connect
from syncline_connectors.kit.aws.settings import AwsSettings
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Sharing


class SqsSettings(AwsSettings):
    service = "sqs"


CONNECTOR = Connector(
    SqsSettings,
    Sharing(connect),
    source_options=frozenset({"object", "version"}),
    queue="unordered",
    actions=frozenset({"append"}),
    default_action="append",
    title="Amazon SQS",
    description="Reads a queue's messages, or sends changes to one.",
)
