import json
from decimal import Decimal

import pytest

from syncline_common.specs.source import Source
from syncline_connectors.errors import InvalidTask, ObjectNotFound, UnreadableSource
from syncline_connectors.protocol import ReadRequest
from tests.connectors.examples import SECRET
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.looker import checked
from tests.servers.rest_shop import running_shop

EXAMPLES = [("looker", {"url": "http://SERVER", "client_id": "key", "client_secret": SECRET})]
SHARE = json.dumps([{"table_calculation": "share", "label": "Share", "_type_hint": "number"}])


@pytest.fixture
def system():
    with running_shop(checked()) as running:
        yield running


def row(day="2026-05-31", status="paid", count=1):
    values = {"created_date": day, "status": status, "is_gift": "No", "count": count, "revenue": 0.1}
    return {f"orders.{name}": value for name, value in values.items()}


class TestConformance(ReadyReportConformance):
    types, figures = ["looker"], {"daily": "orders_count"}

    @pytest.fixture
    def publish(self, system):
        def given(_report, figures):
            # One row has no status.
            system.rows = [row(str(day), f"s{n}" if n != 2 else None, count) for (day, n), count in figures.items()]

        return given


def test_the_manuals_examples_run(bench, system):
    system.rows = [row(), row(status="open"), row("2025-01-01")]
    install(bench, "looker.md", system)
    assert {task: bench.did(task)["created"] for task in bench.tasks} == {"look": 3, "revenue": 1}
    assert system.queries[-1]["filters"] == {"orders.status": "paid", "orders.created_date": "2026/05/24 to 2026/06/01"}


def test_a_look_is_read_whole_and_flat_with_the_explores_types(system, connection, rows):
    system.look |= {"fields": list(row()), "pivots": ["orders.status"], "sorts": ["orders.count desc 0"]}
    system.rows = [row(), row(status=None)]
    first, second = rows("looks/42")
    assert (first["orders_is_gift"], first["orders_revenue"], second["orders_status"]) == (False, Decimal("0.1"), None)
    assert system.queries[0].keys() == {"model", "view", "fields", "filters", "limit"}
    assert connection.describe("looks/42").fields[2].description == "Orders Status: How far it has come."
    assert [each.name for each in connection.objects()] == ["daily", "looks/42"]


def test_the_tasks_dates_replace_the_looks_own(system, rows):
    system.look["filters"] = {"orders.created_month": "3 months", "orders.status": "paid"}
    rows("daily", {"params": {"start_date": "2026-01-01", "end_date": "2026-02-10"}})
    assert [query["filters"] for query in system.queries] == [
        {"orders.status": "paid", "orders.created_date": period}
        for period in ("2026/01/01 to 2026/02/01", "2026/02/01 to 2026/02/10")
    ]


@pytest.mark.parametrize(("count", "look"), [(5_000, {}), (1, {"dynamic_fields": SHARE})])
def test_a_result_that_ends_at_one_of_lookers_limits_is_not_complete(system, connection, tmp_path, count, look):
    system.look |= look
    system.rows = [row(status=str(number)) | {"share": 1} for number in range(count)]
    with connection.read(ReadRequest(Source(channel="c", object="looks/42"), tmp_path)) as reading:
        assert (sum(len(batch.rows) for batch in reading.batches), reading.complete) == (count, False)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ([row(), {"looker_error": "No such table"}], "No such table"),
        ([{"orders.count": 1}], "left orders.created_date out"),
    ],
)
def test_an_error_or_a_gap_among_the_rows_fails_the_read(system, rows, given, said):
    system.rows = given
    with pytest.raises(UnreadableSource, match=said):
        rows("looks/42")


@pytest.mark.parametrize(
    ("look", "name", "said"),
    [
        ({"fields": ["orders.cuont"]}, "looks/42", "nearest: orders.count"),
        ({"filters": {"orders.state": "paid"}}, "looks/42", "no field .orders.state"),
        ({"fields": ["orders.count"]}, "daily", "has to be a date among"),
        ({"dynamic_fields": SHARE, "pivots": ["orders.status"]}, "looks/42", "table calculations"),
        ({}, "looks/43", "404"),
        ({}, "looks/../user", "no object"),
    ],
)
def test_what_looker_would_pass_over_is_refused(system, connection, look, name, said):
    system.look |= look
    with pytest.raises((InvalidTask, ObjectNotFound), match=said):
        connection.describe(name)
