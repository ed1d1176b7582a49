from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from syncline_connectors.errors import QuotaExhausted, UnreadableSource
from tests.connectors.examples import SECRET
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.appfigures import FIGURES, Appfigures
from tests.servers.rest_shop import Reply, running_shop

EXAMPLES = [("appfigures", {"url": "http://SERVER", "access_token": SECRET})]
A, B, C = ReadyReportConformance.days


@pytest.fixture
def system():
    with running_shop(Appfigures()) as running:
        running.publish("", {(A, 1): 1, (B, 2): 2, (C, 3): 3})
        yield running


class TestConformance(ReadyReportConformance):
    types, figures = ["appfigures"], FIGURES


def test_examples_on_its_page_run_and_traces_name_no_reviewer(bench, system):
    install(bench, "appfigures.md", system)
    assert (bench.did("app-sales"), bench.did("app-reviews")) == ({"created": 2}, {"created": 3})
    assert "Quill" not in str(list(bench.db.traces.find({"workspace": bench.workspace})))
    assert bench.shop.rows("select distinct reviewer from app_reviews") == [("Quillfeather",)]


def test_long_period_is_read_by_thirty_days_in_the_accounts_currency(report_of):
    rows, _ = report_of("sales", date(2026, 1, 1))
    assert [(r["day"], r["revenue"], r["currency"]) for r in rows] == [(d, Decimal("0.29"), "EUR") for d in (A, B, C)]


def test_average_of_no_ratings_is_empty(report_of):
    assert {row["new_average"] for row in report_of("ratings")[0]} == {None}


def test_reviews_are_those_of_the_days_or_all(report_of):
    assert [row["created_at"] for row in report_of("reviews", B, B)[0]] == [datetime(2026, 5, 31, 23, 30, tzinfo=UTC)]
    assert [row["id"] for row in report_of("reviews", None)[0]] == ["r1", "r2", "r3"]
    assert [row["id"] for row in report_of("products")[0]] == [1, 2, 3]


@pytest.mark.parametrize(
    ("name", "reply", "kind", "message"),
    [
        ("sales", Reply(420, {"message": "Daily limit"}), QuotaExhausted, "Daily limit"),
        ("sales", Reply(200, {"downloads": 3}), UnreadableSource, "not grouped"),
        ("reviews", Reply(200, {"total": 250_001, "reviews": [{}]}), UnreadableSource, "loop by month"),
    ],
)
def test_what_cannot_be_read_whole_fails(system, report_of, name, reply, kind, message):
    system.on("GET", reply)
    with pytest.raises(kind, match=message):
        report_of(name)
