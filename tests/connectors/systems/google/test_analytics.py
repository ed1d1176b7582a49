import json
from datetime import timedelta
from functools import partial

import pyarrow as pa
import pytest
from pydantic import ValidationError

from syncline_common.time import clock
from syncline_connectors.conformance import ListConformance, effects
from syncline_connectors.errors import InvalidTask, TransientError
from syncline_connectors.systems.google_analytics import AnalyticsSettings
from syncline_connectors.systems.google_analytics.reports import REPORTS
from tests.connectors.examples import GOOGLE, SECRET
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.google_marketing import Property
from tests.servers.rest_shop import running_shop

_PROPERTY = {"property_id": 1, **dict.fromkeys(["url", "data_url", "admin_url"], "http://SERVER"), **GOOGLE}
EXAMPLES = [
    ("google_analytics", _PROPERTY),
    ("google_analytics", _PROPERTY | {"measurement_id": "G-1", "api_secret": SECRET}),
]
DAY = clock.now().date() - timedelta(days=2)


@pytest.fixture
def system():
    with running_shop(Property()) as running:
        yield running


class TestReports(ReadyReportConformance):
    types = ["google_analytics"]
    figures = {report.name: report.columns[-2].name for report in REPORTS if report.name != "daily_report"}


class TestDimensions(ListConformance):
    types, name, match, field = ["google_analytics"], "custom_dimensions", "parameter_name", "description"
    values, refused_value = ["a", "Größe 🧵"], "x" * 151

    @pytest.fixture
    def existing(self, system):
        return [system.define("customDimensions", parameterName=name)["parameterName"] for name in ("A", "a", "b")]


def test_examples_of_the_manual_run(bench, system, recent):
    system.channel = partial(system.channel, api_secret="secret")
    bench.channels["partner"] = bench.channels["supplier"]
    install(bench, "google-analytics.md", system)
    system.publish("", {(recent, 1): 3})
    assert bench.did("traffic") == {"created": 1}

    header = "parameter_name,scope,display_name"
    bench.file(header, "plan,event,Plan", "plan,user,Own plan", name="dimensions.csv")
    assert bench.did("dimensions") == {"created": 2}
    bench.file(header, "plan,event,Tariff", name="dimensions.csv")
    assert bench.did("dimensions") == {"modified": 1}
    assert [each["displayName"] for each in system.defined["customDimensions"].values()] == ["Tariff", "Own plan"]

    bench.shop.run("create table orders (id, ga_client_id, paid_at, total)")
    bench.shop.run(f"insert into orders values (1, '1.2', '{clock.now().isoformat()}', 5)")
    assert bench.did("purchases") == {"created": 1}
    assert system.received("POST /mp/")[0].query == {"measurement_id": "G-ABC123DEF4", "api_secret": "secret"}
    assert "Authorization" not in system.received("POST /mp/")[0].headers

    bench.shop.run("create table ad_costs (day, campaign_id, campaign, cost, clicks, impressions)")
    bench.shop.run("insert into ad_costs values ('2026-05-01', 7, 'Spring', 12.5, 3, 40)")
    assert bench.did("cost-import") == {"created": 1}
    assert (bench.folder / "ga4-costs.csv").read_text().splitlines() == [
        "date,utm_id,utm_campaign,utm_source,utm_medium,cost,clicks,impressions",
        "2026-05-01,7,Spring,bing,cpc,12.5,3,40",
    ]


def test_report_of_ones_own_takes_types_and_descriptions_from_the_property(system, connect, report_of):
    own = {"plans": {"dimensions": ["customEvent:plan"], "metrics": ["sessions"]}, "wrong": {"metrics": ["visits"]}}
    connection = connect(reports=own)
    system.publish("", {(DAY, item): item for item in range(5)})
    described = connection.describe("plans")
    assert [(field.name, field.kind) for field in described.fields[-2:]] == [
        ("custom_event_plan", "text"),
        ("sessions", "integer"),
    ]
    assert (described.fields[-2].description, described.primary_key[-1]) == ("The plan.", "custom_event_plan")
    rows, _ = report_of("plans", DAY, connection)
    assert [(row["sessions"], row["time_zone"]) for row in rows] == [(item, "Asia/Tokyo") for item in range(5)]
    with pytest.raises(InvalidTask, match='no "visits" among its metrics'):
        connection.describe("wrong")


@pytest.mark.parametrize(
    ("metadata", "warning", "complete", "revenue"),
    [
        ({"samplingMetadatas": [{"samplesReadCount": "1"}]}, "sample", True, 3),
        ({"dataLossFromOtherRow": True}, "(other)", True, 3),
        ({"dataTruncationReasons": [{"dataTruncationMessage": "Too old."}]}, "Too old.", False, 3),
        (
            {"schemaRestrictionResponse": {"activeMetricRestrictions": [{"metricName": "totalRevenue"}]}},
            "may not see",
            True,
            None,
        ),
    ],
)
def test_inexact_figures_warn_and_withheld_ones_are_not_zeros(system, report_of, metadata, warning, complete, revenue):
    system.publish("", {(DAY, 1): 3})
    system.metadata = metadata
    (row,), reading = report_of("daily_report", DAY)
    assert (row["total_revenue"], reading.complete, warning in reading.warnings[0]) == (revenue, complete, True)


def test_day_that_changes_between_its_pages_fails_the_read(system, report_of):
    def grow(call):
        system.figures[DAY, len(system.figures)] = 1

    system.publish("", {(DAY, item): 1 for item in range(3)})
    system.on("POST /v1beta", grow)
    with pytest.raises(TransientError, match="changed while"):
        report_of("event_report", DAY)


_CLAUSE = {
    "clauseType": "INCLUDE",
    "simpleFilter": {"scope": "AUDIENCE_FILTER_SCOPE_ACROSS_ALL_SESSIONS", "filterExpression": {}},
}


@pytest.mark.parametrize(
    ("name", "record", "change", "fixed"),
    [
        (
            "custom_metrics",
            {"parameter_name": "size", "scope": "event", "display_name": "Size", "measurement_unit": "meters"},
            {"measurement_unit": "FEET"},
            {"parameter_name": "length"},
        ),
        (
            "key_events",
            {
                "event_name": "lead",
                "counting_method": "ONCE_PER_EVENT",
                "default_value": 1.5,
                "default_currency": "EUR",
            },
            {"default_value": 2.5},
            {"event_name": "sale"},
        ),
        (
            "audiences",
            {
                "display_name": "A",
                "description": "a",
                "membership_duration_days": 30,
                "filter_clauses": json.dumps([_CLAUSE]),
            },
            {"description": "b"},
            {"filter_clauses": json.dumps([_CLAUSE | {"clauseType": "EXCLUDE"}])},
        ),
    ],
)
def test_definition_is_made_changed_and_removed_but_keeps_what_google_fixes(writing, rows, name, record, change, fixed):
    writer = writing(name, next(iter(record)))
    (made,) = writer.create(pa.Table.from_pylist([record]), [""])
    answers = [writer.update([made.link], pa.Table.from_pylist([record | each]))[0] for each in ({}, change, fixed)]
    assert (effects(answers), answers[2].refusal.field) == (["equal", "modified", "refused"], *fixed)
    (row,) = rows(name)
    assert row.items() >= change.items() and None not in map(row.get, record)
    assert effects([*writer.delete([made.link]), *writer.delete([made.link])]) == ["removed", "absent"]


def test_channel_says_which_half_it_lacks(connect, writing):
    with pytest.raises(InvalidTask, match="measurement_id"):
        writing("purchase", action="append")
    with pytest.raises(InvalidTask, match="upsert"):
        writing("audiences", action="append")
    events = {"property_id": None, "service_account": None, "measurement_id": "G-1", "api_secret": "secret"}
    with pytest.raises(InvalidTask, match="property_id"):
        connect(**events).report_for(None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "for reports, or"),
        ({"property_id": 1}, "service_account"),
        ({"measurement_id": "G-1"}, "api_secret"),
        ({"api_secret": "a"}, "firebase_app_id"),
        (_PROPERTY | {"reports": {"a": {"dimensions": ["date"], "metrics": ["sessions"]}}}, "two columns named date"),
    ],
)
def test_settings_are_checked(settings, message):
    with pytest.raises(ValidationError, match=message):
        AnalyticsSettings(**settings)


def test_property_leaves_the_address_of_a_channel_for_events_as_it_was():
    both = AnalyticsSettings(measurement_id="G-1", api_secret="a", property_id=1, service_account="{}")
    assert both.address() == "https://www.google-analytics.com/G-1"
