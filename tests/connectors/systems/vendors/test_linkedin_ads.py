from decimal import Decimal

import pytest
from pydantic import ValidationError

from syncline_connectors.errors import ConnectionFailed, QuotaExhausted, UnreadableSource
from syncline_connectors.systems import linkedin_ads
from tests.connectors.examples import GOOGLE, SECRET
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.linkedin_ads import LinkedInAds, error
from tests.servers.rest_shop import running_shop

EXAMPLES = [
    ("linkedin_ads", {"url": "http://SERVER", "accounts": [1], "access_token": SECRET}),
    ("linkedin_ads", {"url": "http://SERVER", "accounts": [1]} | GOOGLE),
]
A, B, C = ReadyReportConformance.days


@pytest.fixture
def system():
    with running_shop(LinkedInAds()) as running:
        running.publish("", {(A, 1): 1, (B, 2): 2, (B, 3): 3, (C, 4): 4})
        yield running


class TestConformance(ReadyReportConformance):
    types = ["linkedin_ads"]
    figures = {f"{of}_report": "clicks" for of in ("campaign", "campaign_group", "creative")}


def test_example_on_its_page_runs(bench, system):
    install(bench, "linkedin-ads.md", system)
    assert bench.did("linkedin-campaigns") == {"created": 3}


def test_row_has_its_account_its_currency_and_amounts_without_noise(report_of):
    ([row], _), names = report_of("account_report", last=A), ("day", "account_id", "currency", "cost", "leads")
    assert [row[name] for name in names] == [A, 1234567, "EUR", Decimal("19.91"), 0]


def test_lists_are_read_to_their_last_page(report_of):
    assert [(r["id"], r["campaign_group_id"]) for r in report_of("campaigns")[0]] == [(1, 9), (2, 9), (3, 9), (4, 9)]
    assert len(report_of("campaign_groups")[0]) == 4


def test_report_that_linkedin_cuts_off_is_asked_for_in_halves_or_fails(system, report_of, monkeypatch):
    monkeypatch.setattr(linkedin_ads, "MOST_ROWS", 3)
    system.most_rows = 3
    assert [row["clicks"] for row in report_of("creative_report")[0]] == [1, 2, 3, 4]
    system.publish("", {(B, item): 1 for item in range(5)})
    with pytest.raises(UnreadableSource, match="3 rows or more on 2026-05-31"):
        report_of("creative_report")


def test_report_that_is_cut_at_a_lower_limit_is_not_taken_for_whole(system, report_of, monkeypatch):
    monkeypatch.setattr(linkedin_ads, "ROUND_ROWS", 3)
    system.most_rows = 3
    rows, reading = report_of("creative_report")
    assert (len(rows), reading.complete) == (4, True)
    system.publish("", {(B, item): 1 for item in range(5)})
    assert not report_of("creative_report")[1].complete


@pytest.mark.parametrize(
    ("settings", "message"), [({"accounts": [1]}, "permissions"), ({"version": 202401}, "Set a newer version")]
)
def test_account_that_is_hidden_or_a_retired_version_is_an_error_and_no_empty_report(report_of, settings, message):
    with pytest.raises(ConnectionFailed, match=message):
        report_of("campaign_report", **settings)


def test_days_limit_ends_the_run_and_a_shorter_one_is_waited_for(system, report_of):
    system.on("GET /rest/adAnalytics", error(429, "Too many metric values"), times=1)
    assert len(report_of("campaign_report")[0]) == 4
    system.on("GET", error(429, "Resource level throttle APPLICATION DAY limit for calls to this resource is reached."))
    with pytest.raises(QuotaExhausted):
        report_of("campaign_report")


@pytest.mark.parametrize("settings", [{"access_token": "a"}, {"client_secret": None}, {"accounts": ["1),urn:2"]}])
def test_settings_that_cannot_work_are_refused(connect, settings):
    with pytest.raises(ValidationError, match=r"either|digits"):
        connect(**settings)
