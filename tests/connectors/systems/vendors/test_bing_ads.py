import json
from datetime import date
from decimal import Decimal

import pytest

from syncline_connectors.errors import ConnectionFailed, TransientError, UnreadableSource
from tests.connectors.examples import SECRET
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.bing_ads import BingAds, fault
from tests.servers.contracts import held_to
from tests.servers.rest_shop import Reply, running_shop
from tests.servers.vendor_clients import microsoft_advertising

_SECRETS = dict.fromkeys(("developer_token", "client_secret", "refresh_token"), SECRET)
_ADDRESSES = {"url": "http://SERVER", "token_url": "http://SERVER/token"}
EXAMPLES = [("bing_ads", {"customer_id": 1, "accounts": [2], "client_id": "a"} | _SECRETS | _ADDRESSES)]
A, B, C = ReadyReportConformance.days
CALLS = "POST /Reporting/v13/GenerateReport"


def stand_in():
    return running_shop(held_to(BingAds(), microsoft_advertising, unless=["/token", "/files"]))


@pytest.fixture
def system():
    with stand_in() as running:
        running.publish("", {(A, 1): 3})
        yield running


class TestConformance(ReadyReportConformance):
    types = ["bing_ads"]
    figures = {f"{of}_report": "clicks" for of in ("campaign", "account", "ad_group", "ad", "keyword", "search_term")}


def test_example_on_its_page_runs(bench, system):
    install(bench, "bing-ads.md", system)
    assert bench.did("bing-campaigns") == {"created": 1}


@pytest.mark.parametrize("term", ["total", 'a, "b"', "007"])
def test_text_and_amounts_arrive_exactly_and_the_file_gets_no_credential(system, report_of, term):
    system.publish("", {(A, 1): 3, (B, 2): 3}, SearchQuery=term)
    rows, _ = report_of("search_term_report")
    assert [(r["search_term"], r["spend"], r["revenue"]) for r in rows] == [(term, Decimal("0.29"), 1234.5)] * 2
    assert [(c.headers["Authorization"], c.headers["DeveloperToken"]) for c in system.received("GET")] == [(None, None)]


def test_period_ends_today_at_the_latest(report_of):
    assert len(report_of("campaign_report", last=date(2040, 1, 1))[0]) == 1


def test_expired_token_and_limits_are_told_by_their_codes(system, report_of, waits):
    for code, name in [(109, "AuthenticationTokenExpired"), (117, "CallRateExceeded"), (207, "ConcurrentRequest")]:
        system.on(f"{CALLS}/Submit", fault(400, code, name), times=1)
    assert (len(report_of("campaign_report")[0]), system.tokens, waits[:2]) == (1, 2, [1, 2])


def test_channel_test_notices_an_account_that_is_not_the_users(connect):
    with pytest.raises(ConnectionFailed, match="UserIsNotAuthorized"):
        connect(accounts=[1]).test()


@pytest.mark.parametrize(
    ("call", "reply", "kind", "message"),
    [
        (f"{CALLS}/Poll", {"ReportRequestStatus": {"Status": "Error"}}, UnreadableSource, 'status "Error"'),
        (f"{CALLS}/Poll", {"ReportRequestStatus": {"Status": "Pending"}}, TransientError, "report_timeout"),
        ("GET /files", b"TimePeriod,AccountId\n2026-05-30,1\n", UnreadableSource, 'no column "AccountName"'),
    ],
)
def test_report_that_is_not_whole_fails_the_read(system, report_of, call, reply, kind, message):
    system.on(call, Reply(200, reply))
    with pytest.raises(kind, match=message):
        report_of("campaign_report", report_timeout="5s")


@pytest.mark.parametrize("slip", [{"Columns": ["Klicks"]}, {"Agregation": "Daily"}, {"Scope": {"AccountIds": [1]}}])
def test_microsofts_description_notices_a_slip(connection, system, slip):
    connection.test()
    (call,) = system.received(CALLS)
    wrong = call._replace(body=json.dumps({"ReportRequest": call.json["ReportRequest"] | slip}))
    with pytest.raises((ValueError, AssertionError)):
        assert not list(microsoft_advertising(wrong, Reply(200, {"ReportRequestId": "1"})))
