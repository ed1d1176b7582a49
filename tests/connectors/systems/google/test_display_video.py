from datetime import date, timedelta
from decimal import Decimal

import pytest

from syncline_common.time import clock
from syncline_connectors.errors import UnreadableSource
from syncline_connectors.systems.display_video.lists import LISTS
from syncline_connectors.systems.display_video.reports import REPORTS, rows_in
from tests.connectors.examples import GOOGLE
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.google_marketing import DisplayVideo
from tests.servers.rest_shop import running_shop

_ADDRESSES = {"url": "http://SERVER", "bid_manager_url": "http://SERVER"}
EXAMPLES = [("display_video", {"partner_id": 1, **_ADDRESSES, **GOOGLE})]
DAY = clock.now().date() - timedelta(days=3)


@pytest.fixture
def system():
    with running_shop(DisplayVideo()) as running:
        yield running


class TestConformance(ReadyReportConformance):
    types, figures = ["display_video"], {report.name: "clicks" for report in REPORTS}


def test_examples_of_the_manual_run(bench, system, recent):
    install(bench, "display-video.md", system)
    system.publish("", {(recent, 1): 3, (recent, 2): 4})
    assert [bench.did(task) for task in ("line-item-costs", "dv-countries")] == [{"created": 2}] * 2
    assert bench.shop.rows("select country from dv_countries order by 1") == [("1",), ("2",)]


def test_report_is_waited_for_and_its_query_is_deleted_even_if_it_fails(system, report_of, waits):
    system.publish("", {(DAY, 1): 3})
    system.states = ["QUEUED", "RUNNING", "DONE", "FAILED"]
    assert [row["date"] for row in report_of("campaign_report", DAY)[0]] == [DAY]
    with pytest.raises(UnreadableSource, match="FAILED"):
        report_of("campaign_report", DAY)
    assert (waits, system.queries) == ([1, 2], {})


def test_channel_with_advertisers_reads_only_those(system, connect, report_of):
    connection = connect(partner_id=None, advertiser_ids=[1])
    assert report_of("advertisers", None, connection)[0][0]["time_zone"] == "Asia/Tokyo"
    report_of("campaign_report", DAY, connection)
    assert system.received("POST /v2/queries")[0].json["params"]["filters"] == [
        {"type": "FILTER_ADVERTISER", "value": "1"}
    ]


@pytest.mark.parametrize("report", LISTS[1:], ids=lambda report: report.name)
def test_list_is_read_to_its_end_with_what_is_archived(system, report_of, report):
    system.publish("", {(DAY, item): item for item in range(1, 6)})
    rows, _ = report_of(report.name, None)
    assert [(row[report.key[0]], row["currency"]) for row in rows] == [(item, "JPY") for item in range(1, 6)]
    assert "ARCHIVED" in system.calls[-1].query["filter"]


@pytest.mark.parametrize(("unit", "budget"), [("CURRENCY", (Decimal("2.5"), None)), ("IMPRESSIONS", (None, 2_500_000))])
def test_budget_is_money_or_impressions_by_its_unit(system, report_of, unit, budget):
    system.publish("", {(DAY, 1): 1})
    flight = {"dateRange": {"startDate": {"year": 2026, "month": 5, "day": 1}}}
    system.more = {"budget": {"budgetUnit": f"BUDGET_UNIT_{unit}", "maxAmount": "2500000"}, "flight": flight}
    (row,), _ = report_of("line_items", None)
    assert (row["budget"], row["budget_impressions"], row["start_date"]) == (*budget, date(2026, 5, 1))


@pytest.mark.parametrize(
    ("content", "outcome"),
    [
        ('\ufeffDate,Name\r\n2026/05/01,"a\n\nb,"\r\n,9\r\n', ["a\n\nb,"]),
        ("Date,Name\n2026/05/01,Total\n\nReport Time:,now,PST\n", ["Total"]),
        ("No data returned by the reporting service.\n", []),
        ("Date,Name\n2026/05/01,a\n", "ends before its last row"),
        ('Date,Name\n2026/05/01,"a', "damaged"),
        ("Date,Name\n2026/05/01,a,b\n\n", "3 values for 2 columns"),
        ("Date,Title\n\n", 'no column "Name"'),
        ("", 'no column "Date"'),
    ],
)
def test_file_gives_its_rows_without_its_footer_or_says_what_is_wrong(tmp_path, content, outcome):
    (file := tmp_path / "report").write_bytes(content.encode())
    if isinstance(outcome, list):
        assert [row["Name"] for row in rows_in(file, ["Date", "Name"])] == outcome
    else:
        with pytest.raises(UnreadableSource, match=outcome):
            list(rows_in(file, ["Date", "Name"]))
