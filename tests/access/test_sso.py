"""Single sign-on through the API, against a provider on loopback."""

from datetime import timedelta

import jwt
import pytest
from prometheus_client import REGISTRY
from pydantic import SecretStr

from syncline_common.time import clock
from syncline_scheduler.sessions.keeping import end_unmapped
from tests.access.conftest import SERVICES
from tests.access.test_sessions import holding, listed, works
from tests.servers.oidc import OLD_AUTHLIB, oidc_provider, query_of
from tests.servers.settings import settings_on

CALLBACK = "https://syncline.test/signin/callback"
DISCOVERY = "/.well-known/openid-configuration"
pytestmark = OLD_AUTHLIB
ROLES = {"data": {"default": "operator", "north": "admin"}, "staff": {"default": "viewer"}, "far": {"south": "admin"}}


@pytest.fixture(scope="module")
def running_provider():
    with oidc_provider() as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.edits.clear()
    return running_provider


@pytest.fixture
def settings(mongo_url, redis_url, provider):
    own = provider.settings(CALLBACK) | {"oidc_roles": ROLES, "public_url": "https://syncline.test/"}
    return settings_on(mongo_url, redis_url, **own)


async def come_back(client, provider, subject):
    """What the console would send to finish."""
    started = (await client.post("/v1/sso/start", json={}, headers={"Authorization": ""})).raise_for_status().json()
    return query_of(provider.authorize(started["url"], subject)) | {"flow": started["flow"]}


async def finish(client, answer):
    return await client.post("/v1/sso/finish", json=answer, headers={"Authorization": ""})


async def sign_in(client, provider, subject):
    return await finish(client, await come_back(client, provider, subject))


def failed():
    return REGISTRY.get_sample_value("syncline_sign_ins_failed_total", {"way": "sso"}) or 0


async def test_groups_give_the_highest_role_in_each_workspace_and_the_audit_log_names_the_person(
    client, provider, bearer
):
    for workspace in ("north", "west"):
        await client.post("/v1/workspaces", json={"id": workspace})
    started = (await sign_in(client, provider, provider.person("one", "staff", "data", "far", "chess"))).json()
    assert (started["workspace"], started["workspaces"]) == ("default", {"default": "operator", "north": "admin"})
    here, north, west = (holding(started) | {"Syncline-Workspace": name} for name in ("", "north", "west"))
    assert [(await client.get("/v1/tokens", headers=it)).status_code for it in (here, north)] == [403, 200]
    assert (await client.get("/v1/workspaces", headers=north)).status_code == 403
    assert (await client.get("/v1/traces", headers=west)).status_code == 403

    await client.post("/v1/workspace/pause", headers=north)
    paused, signed_in = (await client.get("/v1/audit?by=ONE@example.com", headers=north)).json()["items"]
    assert (paused["path"], signed_in["changes"][0]["effect"]) == ("/v1/workspace/pause", "started")
    by = {"name": "one@example.com", "subject": "one", "role": "admin", "session_id": started["id"]}
    assert paused["by"] == signed_in["by"] == by | {"workspace": "north", "id": started["owner_id"]}

    strangers, admins = [await bearer("admin", workspace=name) for name in ("west", "north")]
    assert (await client.get("/v1/sessions", headers=strangers)).json()["items"] == []
    assert (await client.delete(f"/v1/sessions/{started['id']}", headers=strangers)).status_code == 404
    assert (await client.delete(f"/v1/sessions/{started['id']}", headers=admins)).status_code == 204
    assert not await works(client, started)


async def test_nobody_gets_in_without_a_role_in_a_workspace_that_exists(client, provider, db):
    before = failed()
    for groups, said in ((["chess", "Data"], "'chess', 'Data'"), (["far"], "'far'"), ([], 'in the claim "groups"')):
        reply = await sign_in(client, provider, provider.person("two", *groups))
        assert reply.status_code == 403 and said in reply.json()["detail"]
    assert (await db.sessions.count_documents({}), failed() - before) == (0, 3)
    entries = (await client.get("/v1/audit")).json()["items"]
    assert [(it["by"]["name"], it["by"]["role"], it["status"]) for it in entries] == [
        ("two@example.com", None, 403)
    ] * 3


async def test_a_changed_mapping_counts_for_those_who_are_signed_in(client, provider, serve, settings):
    started = (await sign_in(client, provider, provider.person("three", "data"))).json()

    async def restarted(**changes):
        return await serve(*SERVICES, settings=settings.model_copy(update=changes))

    lowered = await restarted(oidc_roles={"data": {"default": "viewer"}})
    await end_unmapped(lowered.app.state.runtime)
    assert (await lowered.get("/v1/me", headers=holding(started))).json()["role"] == "viewer"
    assert not await works(await restarted(oidc_issuer=f"{provider.url}/other"), started)
    dropped = await restarted(oidc_roles={"staff": {"default": "viewer"}})
    assert not await works(dropped, started) and await listed(dropped) == set()
    await end_unmapped(dropped.app.state.runtime)
    assert not await works(client, started), "it came back with its mapping"


async def test_a_code_works_once_with_its_own_flow_and_in_time(client, provider, monkeypatch):
    mine, other = [await come_back(client, provider, provider.person("four", "staff")) for _ in range(2)]
    wrong = [{"flow": other["flow"]}, {"flow": "é"}, {"flow": ""}, {"state": "é"}, {"code": other["code"]}]
    assert [(await finish(client, mine | change)).status_code for change in wrong] == [401] * 5
    assert [(await finish(client, mine)).status_code for _ in range(2)] == [201, 401]
    later = clock.now() + timedelta(minutes=11)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert "10 minutes" in (await finish(client, other)).text


async def test_what_the_id_token_lacks_comes_from_the_user_info_of_the_same_person(client, provider):
    provider.http.put("/users/five", json={"email": "five@example.com"})
    provider.edits["/userinfo"] = lambda info: info | {"groups": ["staff"], "email": "else@example.com"}
    assert (await sign_in(client, provider, "five")).json()["name"] == "five@example.com"
    provider.edits["/userinfo"] = lambda info: info | {"groups": ["staff"], "sub": "else"}
    assert (await sign_in(client, provider, "five")).status_code == 401


async def test_an_id_token_that_was_altered_lets_nobody_in(client, provider):
    def promoted(tokens):
        head, _, signature = tokens["id_token"].split(".")
        claims = jwt.decode(tokens["id_token"], options={"verify_signature": False}) | {"groups": ["data"]}
        return tokens | {"id_token": f"{head}.{jwt.encode(claims, None, 'none').split('.')[1]}.{signature}"}

    provider.edits["/oauth2/token"] = promoted
    reply = await sign_in(client, provider, provider.person("six"))
    assert (reply.status_code, "bad signature" in reply.text) == (401, True)


async def test_the_client_signs_in_the_way_that_the_provider_offers(provider, serve, settings):
    own = provider.settings(CALLBACK, method="client_secret_post")
    own["oidc_client_secret"] = SecretStr(own["oidc_client_secret"])
    provider.edits[DISCOVERY] = lambda found: found | {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    client = await serve(*SERVICES, settings=settings.model_copy(update=own))
    assert (await sign_in(client, provider, provider.person("seven", "staff"))).status_code == 201

    wrong = await serve(*SERVICES, settings=settings.model_copy(update=own | {"oidc_client_secret": SecretStr("x!")}))
    reply = await sign_in(wrong, provider, "seven")
    assert (reply.status_code, "SYNCLINE_OIDC_CLIENT_SECRET" in reply.text) == (503, True)


async def test_a_provider_that_is_at_fault_is_named_and_no_failed_sign_in(client, provider):
    before, descriptions = (
        failed(),
        {
            "Set SYNCLINE_OIDC_ISSUER": lambda found: found | {"issuer": f"{provider.url}/"},
            "no https address": lambda found: found | {"authorization_endpoint": "javascript:alert(1)"},
            "PKCE": lambda found: found | {"code_challenge_methods_supported": ["plain"]},
            'no valid "jwks_uri"': lambda found: found | {"jwks_uri": 7},
            "JSON object": lambda found: [found],
            "more than 1,048,576 bytes": lambda found: found | {"more": "x" * 2**20},
        },
    )
    for said, provider.edits[DISCOVERY] in descriptions.items():
        reply = await client.post("/v1/sso/start", json={})
        assert reply.status_code == 503 and said in reply.json()["detail"]
    for path, said in (("/oauth2/token", "no ID token"), ("/jwks", "no key")):
        provider.edits = {path: lambda _: {"keys": [7, {}, {"kty": "new"}]}}
        reply = await sign_in(client, provider, provider.person("eight", "staff"))
        assert reply.status_code == 503 and said in reply.json()["detail"]
    assert failed() == before


async def test_the_doctor_reads_the_provider_and_misses_mapped_workspaces(client, provider):
    async def finding():
        items = (await client.get("/v1/checkup")).json()["items"]
        return next(f"{item['status']} {item['message']}" for item in items if item["check"] == "sign-on")

    await client.post("/v1/workspaces", json={"id": "north"})
    assert await finding() == "warning SYNCLINE_OIDC_ROLES names workspaces that do not exist: south."
    await client.post("/v1/workspaces", json={"id": "south"})
    assert (await finding()).startswith("ok ")
    provider.edits["/jwks"] = lambda _: {}
    assert (await finding()).startswith("failed ")
