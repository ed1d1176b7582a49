"""A token's sessions: what starts them, and all that ends them."""

from datetime import timedelta

from pydantic import SecretStr

from syncline_common.stores.sessions import Sessions
from syncline_common.time import clock
from syncline_scheduler.sessions import keeping
from tests.access.conftest import SERVICES


def holding(started):
    return {"Authorization": f"Bearer {started['secret']}"}


async def start(client, headers=None):
    return (await client.post("/v1/sessions", headers=headers)).raise_for_status().json()


async def works(client, started):
    statuses = {(await client.get(path, headers=holding(started))).status_code for path in ("/v1/me", "/v1/traces")}
    assert statuses in ({200}, {401})
    return statuses == {200}


async def listed(client):
    return {session["id"] for session in (await client.get("/v1/sessions")).json()["items"]}


async def test_a_session_acts_as_its_token_until_it_signs_out_and_both_are_in_the_audit_log(client, db, bearer):
    token = await bearer("viewer", "guest")
    first, second = await start(client, token), await start(client, token)
    assert first["secret"] not in str(await db.sessions.find().to_list())
    assert (await client.post("/v1/workspace/pause", headers=holding(first))).status_code == 403
    assert (await client.post("/v1/sessions", headers=holding(first))).status_code == 409
    assert (await client.post("/v1/signout", headers=holding(first))).status_code == 204
    assert [await works(client, each) for each in (first, second)] == [False, True]
    entries = (await client.get("/v1/audit?by=guest")).json()["items"]
    assert [(entry["path"], entry["by"]["session_id"]) for entry in entries] == [
        ("/v1/signout", first["id"]),
        ("/v1/workspace/pause", first["id"]),
        ("/v1/sessions", None),
        ("/v1/sessions", None),
    ]


async def test_an_admin_ends_one_session_or_all_of_a_name_and_revoking_ends_the_tokens(client, db, bearer):
    guest, other = await bearer("viewer", "guest"), await bearer("viewer", "other")
    one, two, three, kept = [await start(client, token) for token in (guest, guest, guest, other)]
    assert await listed(client) == {each["id"] for each in (one, two, three, kept)}
    await client.delete(f"/v1/sessions/{one['id']}")
    assert [await works(client, each) for each in (one, two)] == [False, True]
    assert (await client.post("/v1/sessions/end", json={"of": "Guest"})).json() == {"ended": 2}
    assert [await works(client, each) for each in (two, three, kept)] == [False, False, True]

    stored = await db.sessions.find_one()
    await client.delete(f"/v1/tokens/{kept['owner_id']}")
    assert await db.sessions.count_documents({}) == 0
    await db.sessions.insert_one(stored)  # as by a sign-in that was under way
    assert not await works(client, kept) and await listed(client) == set()


async def test_a_session_outlasts_neither_its_time_nor_its_token(client, monkeypatch):
    brief = (await client.post("/v1/tokens", json={"name": "brief", "expires_in": "1d"})).json()
    sessions = [await start(client, {"Authorization": f"Bearer {brief['token']}"}), await start(client)]
    assert sessions[0]["expires_at"] == brief["expires_at"]
    now = clock.now()
    for days, expected in ((0, [True, True]), (2, [False, True]), (15, [False, False])):
        monkeypatch.setattr(clock, "now", lambda days=days: now + timedelta(days=days))
        assert [await works(client, each) for each in sessions] == expected


async def test_the_first_tokens_sessions_outlive_a_restart_but_not_its_replacement(client, serve, settings):
    started = await start(client)
    replaced = settings.model_copy(update={"admin_token": SecretStr("another-admin-token")})
    assert await works(await serve(*SERVICES), started)
    assert not await works(await serve(*SERVICES, settings=replaced), started)


async def test_the_oldest_sessions_give_way_and_a_backup_holds_none(client, db, monkeypatch):
    monkeypatch.setattr(keeping, "MOST_OF_ONE_OWNER", 2)
    sessions, now = [], clock.now()
    for seconds in range(3):
        monkeypatch.setattr(clock, "now", lambda seconds=seconds: now + timedelta(seconds=seconds))
        sessions.append(await start(client))
    assert [await works(client, each) for each in sessions] == [False, True, True]
    assert [each async for each in Sessions(db).for_backup(None)] == []
