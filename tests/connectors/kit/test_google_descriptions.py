"""The checks against Google's descriptions can fail."""

from email.message import Message
from types import SimpleNamespace
from urllib.parse import parse_qsl

import httpx
import pytest

from syncline_connectors.kit.google.api import scopes
from tests.servers.google import Sheets, error
from tests.servers.google_descriptions import AdsProtocol, Discovery, mask_paths, masked
from tests.servers.rest_shop import Reply, running_shop

DISCOVERY = Discovery(
    ["drive.v3", "datamanager.v1", "analyticsadmin.v1beta"], scopes("drive", "datamanager", "analytics.edit")
)
ADS = AdsProtocol("v26")
SEARCH, MUTATE = (f"POST /v26/customers/1234567890/googleAds:{kind}" for kind in ("search", "mutate"))
INGEST, KEY_EVENT = "POST /v1/events:ingest", "/v1beta/properties/1/keyEvents"
QUERY = {"query": "SELECT campaign.id, ad_group_criterion.type FROM campaign WHERE campaign.name = 'a.b'"}


def faults(contract, line, body=None, reply=None):
    method, target = line.split(" ", 1)
    headers, (path, _, query) = Message(), target.partition("?")
    headers.target = target
    asked = {"method": method, "path": path, "query": dict(parse_qsl(query)), "headers": headers}
    call = SimpleNamespace(**asked, body=body, json=body)
    return " ".join(contract(call, reply if isinstance(reply, Reply) else Reply(200, reply or {})))


def updating(mask, **campaign):
    return {"mutateOperations": [{"campaignOperation": {"update": campaign, "updateMask": mask}}]}


@pytest.mark.parametrize(
    ("line", "body", "reply", "fault"),
    [
        ("GET /drive/v3/files?pageSize=9&fields=files(id,name)", None, {"files": [{"size": "1"}]}, ""),
        (INGEST, {"events": [{"eventTimestamp": "2026-01-01T00:00:00Z"}]}, error(400, "No"), ""),
        ("GET /drive/v3/file", None, None, "no such call"),
        ("PUT /drive/v3/files/a", None, None, "no such call"),
        ("GET /drive/v3/files?size=9", None, None, "no parameter size"),
        ("GET /drive/v3/files?pageSize=1001", None, None, "out of range"),
        ("GET /drive/v3/files?supportsAllDrives=yes", None, None, "is no boolean"),
        ("GET /drive/v3/files?supportsTeamDrives=true", None, None, "deprecated"),
        ("GET /drive/v3/files?fields=files(id,title)", None, None, "no files.title"),
        ("GET /drive/v3/files/a/export", None, Reply(200, b"x"), "lacks the parameter mimeType"),
        ("GET /drive/v3/files", None, {"items": []}, "reply has no items"),
        ("GET /drive/v3/files", None, {"files": [{"size": 1}]}, "size is no string"),
        ("GET /drive/v3/files", None, Reply(403, {"error": {"code": 403, "why": "x"}}), "the error"),
        (INGEST, {"events": [{"gclid": "a"}]}, None, "events[0] has no gclid"),
        (INGEST, {"events": [{"eventTimestamp": "2026-01-01 00:00"}]}, None, "eventTimestamp cannot be"),
        (INGEST, {"encoding": "hex"}, None, "encoding cannot be"),
        (f"POST {KEY_EVENT}", {"eventName": "a"}, None, "lacks countingMethod"),
        (f"PATCH {KEY_EVENT}/2?updateMask=counting_method", {"custom": True}, None, "output only"),
        (f"PATCH {KEY_EVENT}/2?updateMask=counting", {"eventName": "a"}, None, "mask has no counting"),
    ],
)
def test_discovery_document_finds_what_is_wrong(line, body, reply, fault):
    found = faults(DISCOVERY, line, body, reply)
    assert fault in found and bool(found) == bool(fault)


def test_call_needs_one_of_its_scopes():
    assert "scopes" in faults(Discovery(["drive.v3"], scopes("drive.readonly")), "DELETE /drive/v3/files/a")


@pytest.mark.parametrize(
    ("line", "body", "reply", "fault"),
    [
        (SEARCH, QUERY, {"results": [{"campaign": {"id": "1"}}]}, ""),
        (MUTATE, updating("status", status="PAUSED"), None, ""),
        (SEARCH.replace("v26", "v9"), QUERY, None, "no such call"),
        (SEARCH, QUERY | {"pageSize": 10}, None, "page_size"),
        (SEARCH, {"query": "SELECT metrics.cost FROM campaign"}, None, "no field metrics.cost"),
        (SEARCH, {"query": "SELECT campaign.id FROM campaigns"}, None, "no resource"),
        (SEARCH, QUERY, {"results": [{"campaign": {"title": "a"}}]}, "title"),
        (SEARCH, QUERY, {"results": [{"campaign": {"id": 1}}]}, "Google would write"),
        (MUTATE, updating("status", status="STOPPED"), None, "STOPPED"),
        (MUTATE, updating("state", status="PAUSED"), None, "mask has no state"),
    ],
)
def test_ads_protocol_finds_what_is_wrong(line, body, reply, fault):
    found = faults(ADS, line, body, reply)
    assert fault in found and bool(found) == bool(fault)


def test_reply_keeps_only_the_fields_that_were_asked_for():
    assert masked({"a": [{"b": 1, "c": {"d": 2, "e": 3}}], "f": 4}, mask_paths("a(c/d),g")) == {"a": [{"c": {"d": 2}}]}


def test_wrong_request_fails_the_test_although_the_stand_in_answers_it():
    with pytest.raises(AssertionError, match="no parameter range"), running_shop(Sheets()) as google:
        url = f"{google.origin}/v4/spreadsheets/book?range=A1"
        httpx.get(url, headers={"Authorization": "Bearer granted"}, trust_env=False).raise_for_status()
