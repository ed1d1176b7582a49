from datetime import timedelta

import pytest

from syncline_common.specs.source import Source
from syncline_connectors.conformance import ReportConformance, records
from syncline_connectors.protocol import ReadRequest


@pytest.fixture
def publish(system):
    return system.publish


@pytest.fixture
def report_of(connect, tmp_path):
    """Gives the rows and the reading. The keywords are more settings of the channel."""

    def read(name, first=ReportConformance.days[0], last=ReportConformance.days[-1], **settings):
        period = {"start_date": str(first), "end_date": str(last + timedelta(1))} if first else {}
        with connect(**settings).read(
            ReadRequest(Source(channel="c", object=name), tmp_path, params=period)
        ) as reading:
            batches = list(reading.batches)
        assert [bad for batch in batches for bad in batch.bad_rows] == []
        return [row for batch in batches for row in records(batch)], reading

    return read
