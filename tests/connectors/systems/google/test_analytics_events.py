import pyarrow as pa
import pytest

from syncline_connectors.conformance import (
    AppendConformance,
)
from tests.connectors.examples import SECRET
from tests.servers.google import Analytics
from tests.servers.rest_shop import running_shop

EXAMPLES = [
    ("google_analytics", {"url": "http://SERVER", "measurement_id": "G-1", "api_secret": SECRET}),
]


@pytest.fixture
def system():
    with running_shop(Analytics()) as running:
        yield running


class TestConformance(AppendConformance):
    types, refused_code = ["google_analytics"], "x" * 101

    def rows(self, codes):
        return pa.table({"client_id": ["1.2"] * len(codes), "code": codes})

    @pytest.fixture
    def received(self, system):
        return lambda: [payload["events"][0]["params"]["code"] for payload in system.collected]
