"""What Google's systems have in common."""

import hashlib
import json

import httpx
import pytest

from syncline_connectors.kit.google import faults, people
from syncline_connectors.kit.http.replies import Reply
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.registry import connector_for
from syncline_connectors.systems.campaign_manager.trafficking import LISTS as TRAFFICKING
from syncline_connectors.systems.display_video.lists import LISTS as DISPLAY_VIDEO
from syncline_connectors.systems.google_analytics.management import LISTS as MANAGEMENT
from tests.servers.google import error
from tests.servers.google_ads import ads_error
from tests.servers.google_descriptions import Schemas, document


@pytest.mark.parametrize(
    ("field", "given", "hashed"),
    [
        ("email", " Ann.B+shop@GMail.com ", "annb@gmail.com"),
        ("email", "Ann.B+shop@ Example.com", "ann.b+shop@example.com"),
        ("phone", "+1 (800) 555-0100", "+18005550100"),
        ("phone", "0049 (0)30 123456", "+4930123456"),
        ("first_name", "Mrs. Zoe\u0308  Ann", "zoë ann"),
        ("first_name", "Drew", "drew"),
        ("last_name", "O'Neil, Jr.", "o'neil"),
    ],
)
def test_person_is_normalised_and_hashed_once(field, given, hashed):
    digest = hashlib.sha256(hashed.encode()).hexdigest()
    assert people.identifiers({field: given}) == people.identifiers({field: digest.upper()}) == {field: digest}


def test_campaign_manager_takes_names_without_punctuation():
    given, meant = {"first_name": "Zoe Ann", "last_name": "O'Neil"}, {"first_name": "zoeann", "last_name": "oneil"}
    assert people.identifiers(given, punctuation=False) == people.identifiers(meant)


@pytest.mark.parametrize(
    ("field", "given"),
    [("email", "canary"), ("email", "+canary@gmail.com"), ("phone", "800 555 0100"), ("country", "USA")],
)
def test_value_that_would_match_nobody_is_refused_and_not_quoted(field, given):
    with pytest.raises(Refused) as caught:
        people.identifiers({field: given})
    assert caught.value.refusal.field == field and given not in str(caught.value)


def exhausted(seconds):
    details = {"quotaErrorDetails": {"retryDelay": f"{seconds}s"}}
    return ads_error(429, {"quotaError": "RESOURCE_EXHAUSTED"}, "Too many requests.", details=details)


@pytest.mark.parametrize(
    ("given", "meaning"),
    [
        (error(403, "Rate limit exceeded.", "userRateLimitExceeded"), "throttled"),
        (error(403, "Daily Limit Exceeded", "dailyLimitExceeded"), "over_quota"),
        (error(403, "The caller has no permission.", "forbidden"), "refused"),
        (error(429, "Quota exceeded for limit 'Queries per minute'."), "throttled"),
        (error(429, "Quota exceeded for limit 'Queries per day'."), "over_quota"),
        (error(429, "Exhausted property tokens for a project per hour."), "over_quota"),
        (exhausted(30), "throttled"),
        (exhausted(40_000), "over_quota"),
    ],
)
def test_rate_limit_is_told_from_a_quota_and_from_a_denial(given, meaning):
    reply = Reply("GET", httpx.URL(), given.status, httpx.Headers(), json.dumps(given.body).encode())
    assert faults.meaning_of(reply) == meaning


@pytest.mark.parametrize(
    ("kind", "setting", "name"),
    [
        ("google_ads", "data_manager_url", "datamanager.v1"),
        ("google_analytics", "data_url", "analyticsdata.v1beta"),
        ("google_analytics", "admin_url", "analyticsadmin.v1beta"),
        ("campaign_manager", "url", "dfareporting.v5"),
        ("display_video", "url", "displayvideo.v4"),
        ("display_video", "bid_manager_url", "doubleclickbidmanager.v2"),
        ("search_console", "url", "searchconsole.v1"),
        ("google_sheets", "url", "sheets.v4"),
        ("bigquery", "url", "bigquery.v2"),
    ],
)
def test_default_address_is_the_one_that_google_describes(kind, setting, name):
    assert f"{connector_for(kind).settings.model_fields[setting].default}/" == document(name)["rootUrl"]


@pytest.mark.parametrize(
    ("name", "prefix", "report"),
    [
        *(("dfareporting.v5", "", each) for each in TRAFFICKING),
        *(("displayvideo.v4", "", each) for each in DISPLAY_VIDEO),
        *(("analyticsadmin.v1alpha", "GoogleAnalyticsAdminV1alpha", each) for each in MANAGEMENT),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_every_column_of_a_list_is_in_googles_description(name, prefix, report):
    """A wrong path would only read as empty."""
    schemas = Schemas(document(name))
    for column in report.columns:
        path = (column.path or column.name).split(".")
        owner = path.pop(0).title() if path[0] == "advertiser" else prefix + report.name.title().replace("_", "")[:-1]
        about = schemas.at({"$ref": owner}, path)
        assert about, column.name
        assert not (column.field.writable and about.get("readOnly")), column.name
        assert set(getattr(column, "choices", ())) <= set(about.get("enum", ())), column.name
