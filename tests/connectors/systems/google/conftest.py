from datetime import timedelta

import pytest

from syncline_common.specs.source import Source
from syncline_connectors.conformance import records
from syncline_connectors.protocol import ReadRequest


@pytest.fixture
def publish(system):
    return system.publish


@pytest.fixture
def report_of(connection, tmp_path):
    """The rows of one day, and the reading."""

    def read(name, day, through=connection, params=None, **source):
        period = {"start_date": str(day), "end_date": str(day + timedelta(days=1))} if day else {}
        request = ReadRequest(Source(channel="c", object=name, **source), tmp_path, params=period | (params or {}))
        with through.read(request) as reading:
            return [row for batch in reading.batches for row in records(batch)], reading

    return read


@pytest.fixture
def recent(bench):
    """A day that the manual's examples read."""
    return bench.now.date() - timedelta(days=2)
