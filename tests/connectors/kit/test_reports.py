"""A hosted system as little more than a description, and the rules that all reports share."""

from contextlib import closing, contextmanager
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from syncline_connectors import registry
from syncline_connectors.errors import InvalidTask
from syncline_connectors.kit.http.auth import Auth
from syncline_connectors.kit.http.hosted import SystemSettings
from syncline_connectors.kit.http.paging import Paginate, pages
from syncline_connectors.kit.http.session import Request, Session
from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.kit.reports.days import Days, days_of
from syncline_connectors.kit.reports.money import from_micros, to_micros
from syncline_connectors.kit.reports.report import Column, Report, micros
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Sharing
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.contracts import OpenApi, held_to
from tests.servers.rest_shop import MisbehavingShop, Reply, running_shop


class AdsSettings(SystemSettings):
    token: str = Field(repr=False)

    def _auth(self):
        return Auth(bearer=self.token)


def spending(session, asked):
    url = session.url("spend", {"from": str(asked.days.first), "to": str(asked.days.last)})
    return pages(session, Request("GET", url), "rows", Paginate(offset="skip"))


SPEND = Report(
    "spend",
    "What each campaign cost, by day.",
    [
        Column("day", "date", "The day, in the account's time zone."),
        Column("campaign_id", "integer", "The campaign.", "campaign.id"),
        Column("owner", "text", "The address of who runs it.", "campaign.owner"),
        Column("clicks", "integer", "Clicks on its ads.", default=0),
        micros("cost", "In the account's currency.", "costMicros"),
    ],
    ["day", "campaign_id"],
    spending,
    day="day",
    days_a_call=2,
)


@contextmanager
def connect(settings, shared):
    with closing(Session(settings.http(), shared)) as session:
        yield ReportConnection(session, [SPEND], test=Session.reach)


CONNECTOR = Connector(
    AdsSettings, Sharing(connect), source_options=frozenset({"object"}), has_keys=True, personal=frozenset({"owner"})
)


def _object(**properties):
    return {"type": "object", "properties": properties}


_DAY, _TEXT, _COUNT = {"type": "string", "format": "date"}, {"type": "string"}, {"type": "integer"}
_ROWS = _object(rows={"type": "array", "items": {"$ref": "#/components/schemas/Row"}})
_PARAMETERS = [{"name": name, "in": "query", "required": True, "schema": _DAY} for name in ("from", "to")]
_GET = {
    "parameters": [*_PARAMETERS, {"name": "skip", "in": "query", "schema": _COUNT}],
    "responses": {"200": {"content": {"application/json": {"schema": _ROWS}}}},
}
_ROW = _object(day=_DAY, campaign=_object(id=_COUNT, owner=_TEXT), clicks=_COUNT, costMicros=_TEXT)
DESCRIPTION = {"paths": {"/spend": {"get": _GET}}, "components": {"schemas": {"Row": _ROW}}}


class Ads(MisbehavingShop):
    type, rows = "ads", ()

    def channel(self):
        return {"url": self.origin, "token": "secret"}

    def publish(self, _report, figures, **more):
        self.rows = [
            {"day": str(day), "campaign": {"id": item, "owner": "ann@shop.example"}, "clicks": clicks} | more
            for (day, item), clicks in figures.items()
        ]

    def properly(self, call):
        rows = [row for row in self.rows if call.query.get("from", "") <= row["day"] <= call.query.get("to", "")]
        return Reply(200, {"rows": rows[int(call.query.get("skip", 0)) :][:2]})


@pytest.fixture
def system(monkeypatch):
    class Point:
        def load(self):
            return CONNECTOR

    found = registry.entry_points
    monkeypatch.setattr(registry, "entry_points", lambda **asked: [Point()] if "name" in asked else found(**asked))
    with running_shop(held_to(Ads(), OpenApi(DESCRIPTION))) as running:
        yield running
    registry.connector_for.cache_clear()


class TestAds(ReadyReportConformance):
    figures = {"spend": "clicks"}

    @pytest.fixture
    def publish(self, system):
        return system.publish

    @pytest.fixture
    def connection(self, system):
        with CONNECTOR.connect(AdsSettings(**system.channel())) as opened:
            yield opened


@pytest.fixture
def load(bench, system):
    def task(**spec):
        ends = {"source": {"channel": "ads", "object": "spend"}, "destination": {"create_table": True}}
        bench.task(**ends | {"key": [], "start_date": "2026-05-01", "end_date": "2026-05-03"} | spec)

    bench.shop.run("create table other (id)")
    bench.channel("ads", "ads", **system.channel())
    system.publish("spend", {(date(2026, 5, 2), 7): 3}, costMicros="9007199254740993")
    return task


def shown(bench, task="import"):
    bench.did(task)
    return str(list(bench.db.traces.find({"workspace": bench.workspace})))


def test_personal_data_is_masked_in_traces_unless_the_task_unmasks_it(bench, load):
    load()
    assert "ann@" not in shown(bench)
    assert bench.shop.rows("select owner from products") == [("ann@shop.example",)]
    bench.request("restart")
    assert bench.run(kind="upkeep").error is None and all(segment.sealed for segment in bench.head().segments)
    load(unmask=["owner"], id="open", destination={"object": "open", "create_table": True})
    assert "ann@" in shown(bench, "open")
    assert not any(segment.sealed for segment in bench.head("open").segments)


def test_a_personal_key_is_refused_unless_it_is_unmasked_or_the_traces_have_it_already(bench, load):
    load(key=["owner"])
    for dry_run in (True, False):
        assert "or set unmask: [owner]" in bench.run(dry_run=dry_run).error.message
    load(key=["owner"], unmask=["owner"])
    assert bench.did() == {"created": 1}
    load(key=["owner"])
    run = bench.run()
    assert run.error is None and "key field owner holds personal data" in run.warnings[0]


def test_no_guess_can_be_checked_against_the_key_of_a_task_that_has_none(bench, load):
    def keys(task, **spec):
        load(id=task, destination={"channel": "supplier", "object": f"{task}.csv", "action": "replace"}, **spec)
        bench.did(task)
        return set(bench.traces(task))

    secret = keys("masked")
    assert keys("open", unmask=["owner"]) != secret == keys("masked", unmask=["owner"])


def test_a_default_mask_changes_no_key_of_a_task_that_has_none(bench, load):
    for unmask, created in ((["owner"], 1), ([], 0)):
        load(destination={"channel": "supplier", "object": "out.csv", "action": "replace"}, unmask=unmask)
        assert bench.run().counts.created == created


def test_failed_row_is_tried_again_after_its_day_unless_it_has_vanished(bench, load, system):
    second = date(2026, 5, 2)
    system.publish("spend", {(second, 1): 1})
    load(on_missing="delete")
    bench.did()
    bench.refuse("true")
    for items, failed in (((1, 2, 3), 2), ((1, 2), 1)):
        system.publish("spend", {(second, item): 1 for item in items})
        assert bench.did()["failed"] == failed
    bench.accept()
    load(on_missing="delete", start_date="2026-05-03")
    assert (bench.did(), bench.shop.rows("select campaign_id from products")) == ({"created": 1}, [(1,), (2,)])


def test_default_key_has_to_be_mapped(bench, load):
    load(mapping={"clicks": "clicks"})
    assert "takes the key of spend: day, campaign_id. But the key is not mapped" in bench.run().error.message


def test_amount_that_is_no_number_fails_its_row_alone(bench, load, system):
    system.rows.append(system.rows[0] | {"day": "2026-05-03", "costMicros": "n/a"})
    load()
    run = bench.run()
    assert (run.counts.created, [each["message"] for each in bench.listed(run)]) == (
        1,
        ["Record 1 cannot be read: cost is not a number."],
    )


@given(st.integers(-(10**35), 10**35))
def test_micros_come_back_exactly(amount):
    assert to_micros(f"{from_micros(str(amount)):f}") == amount


def test_micros_are_millionths_and_nothing_finer_is_sent():
    assert (from_micros("9007199254740993"), to_micros(Decimal("0.29"))) == (Decimal("9007199254.740993"), 290_000)
    for amount in ("0.0000001", "NaN", True, "1_0"):
        with pytest.raises(ValueError, match=r"digits|number"):
            to_micros(amount)


@pytest.mark.parametrize(
    ("start", "end", "last"),
    [
        ("2026-05-01", "2026-05-04", 3),
        ("2026-05-01T08:00:00+02:00", "2026-05-04T00:00:00+02:00", 3),
        ("2026-05-01T23:00:00-07:00", "2026-05-04T00:00:01-07:00", 4),
        ("2026-05-01", None, 9),
    ],
)
def test_report_is_asked_for_every_day_that_the_period_touches(start, end, last):
    params = {"start_date": start, "end_date": end, "trigger_date": "2026-05-09T23:30:00-07:00"}
    assert days_of(params, "spend") == Days(date(2026, 5, 1), date(2026, 5, last))


def test_report_without_dates_says_which_to_give():
    with pytest.raises(InvalidTask, match="start_date"):
        days_of({}, "spend")


@pytest.mark.parametrize(
    ("path", "row", "fault"),
    [
        ("spent?from=2026-05-01&to=2026-05-01", {}, "no such call"),
        ("spend?from=2026-05-01", {}, "lacks the parameter to"),
        ("spend?from=2026-05-01&to=2026-05-01&top=1", {}, "no parameter top"),
        ("spend?from=2026-05-01&to=May", {}, "the parameter to.*date"),
        ("spend?from=2026-05-01&to=2026-05-01", {"costMicros": 1}, "rows.0.costMicros"),
        ("spend?from=2026-05-01&to=2026-05-01", {"cost": "1"}, "rows.0.*cost"),
    ],
)
def test_stand_in_fails_its_test_when_it_or_its_caller_leaves_the_description(path, row, fault):
    with pytest.raises(AssertionError, match=fault), running_shop(held_to(Ads(), OpenApi(DESCRIPTION))) as ads:
        ads.publish("spend", {(date(2026, 5, 1), 1): 1}, **row)
        with CONNECTOR.connect(AdsSettings(**ads.channel())) as connection:
            connection.api.json("GET", path)
