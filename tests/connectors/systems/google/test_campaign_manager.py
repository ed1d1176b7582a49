import hashlib
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from syncline_common.time import clock
from syncline_connectors.conformance import AppendConformance, ListConformance, effects
from syncline_connectors.errors import InvalidTask, ObjectNotFound
from syncline_connectors.systems.campaign_manager.reports import REPORTS
from tests.connectors.examples import GOOGLE
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.google_marketing import CampaignManager
from tests.servers.rest_shop import running_shop

EXAMPLES = [("campaign_manager", {"url": "http://SERVER", "profile_id": 1, **GOOGLE})]
DAY, NOON = clock.now().date() - timedelta(days=3), datetime(2026, 5, 1, 12, 0, 0, 1, UTC)


@pytest.fixture
def system():
    with running_shop(CampaignManager()) as running:
        yield running


class TestReports(ReadyReportConformance):
    types, figures = ["campaign_manager"], {report.name: "clicks" for report in REPORTS}


class TestCampaigns(ListConformance):
    types, name, match, field = ["campaign_manager"], "campaigns", "name", "comment"
    values, refused_value = ["a", "Größe 🧵"], "x" * 256

    @pytest.fixture
    def existing(self, system):
        return [system.add("campaigns", name=name)["name"] for name in ("A", "a", "B*")]


class TestConversions(AppendConformance):
    types, name, codes, refused_code = ["campaign_manager"], "conversions/555", ["a", "b", "Größe"], "invalid"

    def rows(self, codes):
        return pa.table({"gclid": pa.array(codes, pa.string()), "timestamp": [NOON] * len(codes)})

    @pytest.fixture
    def received(self, system):
        return lambda: [each["gclid"] for each in system.conversions]


def test_examples_of_the_manual_run(bench, system, recent):
    install(bench, "campaign-manager.md", system)
    system.publish("", {(recent, 1): 3})
    assert bench.did("placement-figures") == {"created": 1}

    header = "name,advertiser_id,start_date,end_date,default_landing_page_id"
    bench.file(header, "Spring,1,2026-03-01,2026-05-31,9", name="campaigns.csv")
    assert bench.did("plan-campaigns") == {"created": 1}
    bench.file(header, "Spring,1,2026-03-01,2026-06-30,9", name="campaigns.csv")
    assert bench.did("plan-campaigns") == {"modified": 1}
    assert [(each["name"], each["endDate"]) for each in system.held["campaigns"].values()] == [("Spring", "2026-06-30")]

    bench.shop.run("create table orders (id, dclid, paid_at, total, email)")
    bench.shop.run("insert into orders values (1, 'd1', '2026-05-01T14:00:00+02:00', '19.90', 'Ann@shop.example')")
    assert bench.did("floodlight-sales") == {"created": 1}
    (sent,) = system.conversions
    assert (sent["timestampMicros"], sent["value"], sent["floodlightConfigurationId"]) == (
        "1777636800000000",
        19.9,
        "44",
    )
    assert sent["userIdentifiers"] == [{"hashedEmail": hashlib.sha256(b"ann@shop.example").hexdigest()}]
    assert "shop.example" not in str(list(bench.db.traces.find({"workspace": bench.workspace})))


def test_each_conversion_has_its_own_answer_across_calls(system, writing):
    clicks = ["invalid", *["a"] * 1000, "unlucky", None]
    rows = pa.table({"gclid": clicks, "timestamp": [NOON] * 1003, "custom_variables": ['{"u2": 5}'] * 1003})
    keys = list(map(str, range(1003)))
    answers = writing("conversions/555", action="append").append(rows, keys, keys)
    assert effects(answers) == ["refused", *["created"] * 1000, "unconfirmed", "refused"]
    assert len({each["ordinal"] for each in system.conversions}) == 1000
    assert system.conversions[0]["customVariables"] == [{"type": "U2", "value": "5"}]


def test_placement_and_ad_are_made_and_a_change_keeps_the_rest_of_its_object(system, writing):
    placement = {"name": "Top", "campaign_id": 1, "site_id": 2, "size_id": 3, "compatibility": "DISPLAY"}
    placement |= {"payment_source": "PLACEMENT_AGENCY_PAID", "tag_formats": '["PLACEMENT_TAG_STANDARD"]'}
    placement |= {"start_date": date(2026, 5, 1), "end_date": date(2026, 5, 2), "pricing_type": "PRICING_TYPE_CPM"}
    writer = writing("placements", "campaign_id", "name")
    (made,) = writer.create(pa.Table.from_pylist([placement]), [""])
    assert writer.find(pa.table({"campaign_id": [1, 2], "name": ["Top"] * 2})) == [[made.link], []]
    assert effects(writer.update([made.link], pa.Table.from_pylist([placement]))) == ["equal"]
    changes = pa.table({"end_date": [date(2026, 6, 1)] * 2, "campaign_id": [1, 5]})
    assert effects(writer.update([made.link] * 2, changes)) == ["modified", "refused"]
    schedule = {"startDate": "2026-05-01", "endDate": "2026-06-01", "pricingType": "PRICING_TYPE_CPM"}
    assert system.held["placements"][made.link]["pricingSchedule"] == schedule

    ad = {"name": "Ad", "advertiser_id": 1, "campaign_id": 1, "type": "AD_SERVING_STANDARD_AD", "active": True}
    ad |= {"start_time": NOON, "end_time": NOON, "priority": "AD_PRIORITY_01", "impression_ratio": 1}
    ad |= {"placement_assignments": f'[{{"placementId": "{made.link}", "active": true}}]'}
    writer, rows = writing("ads", "name"), pa.Table.from_pylist([ad])
    assert effects(writer.update([writer.create(rows, [""])[0].link], rows)) == ["equal"]


def test_saved_report_is_read_for_the_tasks_days_with_its_filters(system, report_of):
    only = [{"dimensionName": "advertiser", "id": "1"}]
    criteria = {
        "dimensions": [{"name": "date"}, {"name": "country"}],
        "metricNames": ["clickRate"],
        "dimensionFilters": only,
    }
    system.saved = {"7": {"criteria": criteria}, "8": {"type": "REACH"}}
    system.publish("", {(DAY, 1): 3, (DAY, 2): "-", (DAY, 3): "1.5%"})
    assert [(row["country"], row["click_rate"]) for row in report_of("reports/7", DAY)[0]] == [
        ("1", 3),
        ("2", None),
        ("3", Decimal("0.015")),
    ]
    assert system.calls[-1].json["dimensionFilters"] == only
    with pytest.raises(InvalidTask, match="no standard report"):
        report_of("reports/8", DAY)


@pytest.mark.parametrize(
    ("name", "action", "fault"),
    [
        ("conversions/555", "upsert", InvalidTask),
        ("conversions/ID", "append", ObjectNotFound),
        ("ads", "append", InvalidTask),
    ],
)
def test_object_takes_only_its_own_actions(writing, name, action, fault):
    with pytest.raises(fault):
        writing(name, action=action)
