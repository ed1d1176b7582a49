"""Messages on AWS. Sending them is the same for SQS and SNS."""

from contextlib import AbstractContextManager

from syncline_connectors.kit.aws.settings import AwsSettings
from syncline_connectors.kit.extras import require_extra
from syncline_connectors.protocol import Connection
from syncline_connectors.shared import Shared


def connect(settings: AwsSettings, shared: Shared) -> AbstractContextManager[Connection]:
    require_extra("aws", "botocore")
    from syncline_connectors.kit.aws import messages, receiving

    return messages.connect(
        settings, shared, receiving.SqsConnection if settings.service == "sqs" else messages.AwsConnection
    )
