from datetime import UTC, datetime
from decimal import Decimal

import pytest

from syncline_connectors.errors import ConnectionFailed, InvalidTask, UnreadableSource
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.contracts import held_to
from tests.servers.meta import Meta, error
from tests.servers.rest_shop import Reply, running_shop
from tests.servers.vendor_clients import meta_insights

A, B, C = ReadyReportConformance.days
START = "POST /v27.0/act_1234567/insights"


@pytest.fixture
def system():
    with running_shop(held_to(Meta(), meta_insights)) as running:
        running.publish("", {(A, 1): 1, (B, 2): 2, (C, 3): 3})
        yield running


class TestConformance(ReadyReportConformance):
    types = ["meta"]
    figures = {
        f"{of}_report": "clicks" for of in ("campaign", "account", "adset", "ad", "age_gender", "country", "placement")
    }


def test_examples_on_its_page_run_and_traces_show_no_address(bench, system):
    install(bench, "meta.md", system)
    assert bench.did("meta-campaigns") == {"created": 2}
    bench.shop.run(
        "create table customers (id int, email text, phone text, country text);"
        "create table orders (id int, email text, paid_at text, total numeric);"
        "insert into customers values (1, 'quill@shop.example', '+31205550100', 'NL');"
        f"insert into orders values (1, 'quill@shop.example', '{datetime.now(UTC).isoformat()}', 9.9)"
    )
    assert (bench.did("buyers-audience"), bench.did("conversions")) == ({"created": 1}, {"created": 1})
    assert "quill@" not in str(list(bench.db.traces.find({"workspace": bench.workspace})))


@pytest.mark.parametrize(
    ("destination", "mapping"),
    [
        ({"object": "audiences/1", "action": "upsert", "match": "email"}, {}),
        ({"object": "events/2", "action": "append"}, {"event_name": "sku", "event_time": "ts", "action_source": "via"}),
    ],
)
def test_what_was_sent_unmasked_is_not_sent_again_once_it_is_masked(bench, system, destination, mapping):
    bench.channel("meta", "meta", **system.channel())
    bench.file("sku,email,ts,via", f"A,a@shop.example,{datetime.now(UTC)},email")
    for unmask, done in [(["email"], {"created": 1}), ([], {"neutral": 1})]:
        bench.task(destination={"channel": "meta"} | destination, mapping={"email": "email"} | mapping, unmask=unmask)
        assert bench.did() == done
    assert len(system.received("POST")) == 1


def test_key_of_a_breakdown_is_not_taken_for_personal_data(bench, system):
    install(bench, "meta.md", system)
    ends = {"source": {"channel": "meta", "object": "country_report"}, "destination": {"create_table": True}}
    bench.task(**ends, key=[], start_date=str(A), end_date=str(C))
    run = bench.run()
    assert (run.counts.created, run.warnings) == (3, [])


def test_archived_ads_keep_their_figures(system, report_of):
    system.archived = {2}
    rows, _ = report_of("ad_report")
    purchases = ("json", [{"action_type": "purchase", "value": "2"}])
    assert [(r["ad_id"], r["spend"], r["actions"]) for r in rows] == [
        (n, Decimal("0.29"), purchases) for n in (1, 2, 3)
    ]


def test_limit_of_the_insights_is_waited_for(system, report_of):
    system.on(START, error(80000, "Too many calls"), times=2)
    assert len(report_of("campaign_report")[0]) == 3


@pytest.mark.parametrize(
    ("call", "reply", "message"),
    [
        (START, error(3018, "The start date cannot be beyond 37 months"), "37 months"),
        ("GET /v27.0/900", Reply(200, {"async_status": "Job Failed", "async_percent_completion": 100}), "Job Failed"),
        ("GET /v27.0/900/insights", error(100, "Reduce the data"), "Reduce the data"),
    ],
)
def test_report_that_is_not_whole_fails_the_read(system, report_of, call, reply, message):
    system.on(call, reply)
    with pytest.raises(UnreadableSource, match=message):
        report_of("campaign_report")


def test_accounts_must_be_given_and_visible(connect, report_of):
    with pytest.raises(InvalidTask, match="accounts"):
        report_of("campaign_report", accounts=None)
    with pytest.raises(ConnectionFailed, match="denies"):
        connect(accounts=[5]).test()


@pytest.mark.parametrize(
    "slip", [(b"level=campaign", b"level=campain"), (b"spend", b"spent"), (b"time_range", b"days")]
)
def test_metas_description_notices_a_slip(system, report_of, slip):
    report_of("campaign_report")
    (call,) = system.received(START)
    with pytest.raises((ImportError, AssertionError)):
        assert not list(meta_insights(call._replace(body=call.body.replace(*slip)), Reply(200)))
