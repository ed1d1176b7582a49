"""`schedule: continuous`. The long tests have the real scheduler, a real executor with its workers, and PostgreSQL."""

from datetime import UTC, datetime, timedelta

import pytest

from syncline_common.stores.run_models import Status
from syncline_common.time import clock
from syncline_common.time.lag import Following, lag_of
from syncline_executor.host.giving_way import Turns
from syncline_executor.run.continuous import is_over
from syncline_executor.service import SERVICE as EXECUTOR
from syncline_scheduler.notify.periodic import notify_periodically
from syncline_scheduler.runs.settler import settle_ended
from syncline_scheduler.schedules.timer import fire_due
from syncline_scheduler.service import SERVICE as SCHEDULER
from syncline_scheduler.settings import SchedulerSettings
from tests.connectors.databases import Postgres
from tests.scheduler.shop import PRICES, SHOP, apply, claim, end, get, start
from tests.servers import databases, logged
from tests.waiting import eventually_async

NOW, SECOND = datetime(2026, 6, 1, tzinfo=UTC), timedelta(seconds=1)
GOOD, PARTLY, BAD = Status.SUCCESS, Status.PARTIAL_SUCCESS, Status.FAILED
LIVE = {
    "id": "live",
    "source": {"channel": "from", "object": "items", "capture": "log"},
    "destination": {"channel": "to", "object": "items", "create_table": True},
    "on_missing": "delete",
    "schedule": "continuous",
}
EVERY_TABLE = {
    "source": {"channel": "from", "objects": ["*"], "capture": "log"},
    "destination": {"channel": "to", "create_table": True},
}
UNREACHED = [{"id": name, "type": "postgres", "url": f"postgresql://127.0.0.1/{name}"} for name in ("from", "to")]


@pytest.mark.parametrize(
    ("told", "state", "seconds", "mended", "over"),
    [
        (None, GOOD, 0, False, True),
        (GOOD, GOOD, 3599, False, False),
        (GOOD, GOOD, 3600, False, True),
        (GOOD, PARTLY, 0, False, True),
        (PARTLY, PARTLY, 600, False, False),
        (PARTLY, PARTLY, 299, True, False),
        (PARTLY, PARTLY, 300, True, True),
        (PARTLY, GOOD, 299, False, False),
        (PARTLY, GOOD, 300, False, True),
        (BAD, GOOD, 29, False, False),
        (BAD, GOOD, 30, False, True),
        (BAD, BAD, 600, False, False),
    ],
)
def test_a_run_ends_at_once_for_bad_news_and_for_good_news_that_has_lasted(told, state, seconds, mended, over):
    assert is_over(told, state, seconds * SECOND, mended=mended) is over


@pytest.mark.parametrize(
    ("checked", "behind", "lag"), [(None, None, 100), (5, None, 0), (60, None, 60), (1, 40, 40), (200, 300, 100)]
)
def test_lag_is_the_age_of_the_oldest_change_or_the_time_since_anyone_looked(checked, behind, lag):
    last = checked and Following(checked_at=NOW - checked * SECOND, behind_since=behind and NOW - behind * SECOND)
    assert lag_of(last, NOW - 100 * SECOND, NOW) == lag * SECOND


def test_the_run_that_has_had_its_slot_longest_gives_way_to_one_that_has_waited():
    turns = Turns({"new": 50, "old": 0})
    assert [turns.to_give_way(waiting, now) for waiting, now in [([], 90), (["x"], 100), (["x"], 110), ([], 111)]] == [
        *(None, None, "old", None)
    ]


@pytest.mark.parametrize(
    ("task", "says"),
    [
        (PRICES | {"schedule": "continuous"}, "tells of its changes"),
        ({"id": "job", "steps": [{"noop": True}], "schedule": "continuous"}, "no source to follow"),
        (LIVE | {"source": {"channel": "events", "object": "items"}, "key": "id"}, "no record can be missing"),
        (LIVE | {"start_date": "2026-01-01"}, "has no period"),
    ],
)
async def test_what_cannot_be_followed_is_refused_with_the_reason(client, task, says):
    supplier = {"id": "supplier", "type": "files", "url": "/srv/inbox"}
    events = {"id": "events", "type": "kafka", "url": "kafka://127.0.0.1:9092"}
    assert says in str(await apply(client, task, channels=[*UNREACHED, supplier, events, SHOP], expect=422))


async def test_one_run_follows_another_and_the_rest_after_failures_grows(client, runtime, db):
    await apply(client, LIVE, channels=UNREACHED)
    now, rests = clock.now(), []
    for status in ("success", "failed", "failed", "failed", "failed", "cancelled"):
        await fire_due(runtime, now)
        [run] = await db.runs.find({"status": "queued"}).to_list(None)
        await claim(db, run["_id"])
        await fire_due(runtime, now + timedelta(minutes=1))
        assert run["continuous"] and not await db.runs.count_documents({"status": "queued"})
        await end(db, run["_id"], status, at=(now := now + SECOND))
        await settle_ended(db, now, SchedulerSettings())
        again = datetime.fromisoformat((await get(client, "/v1/tasks/live"))["next_due_at"])
        rests.append(round((again - now).total_seconds()))
        now = again
    assert rests == [0, 2, 3, 7, 15, 300]


async def test_a_rule_tells_once_of_a_task_that_is_behind_and_not_of_a_paused_one(client, runtime, db):
    rules = {"ops": {"email": "ops@example.com", "events": ["lag"], "lag_over": "10m"}}
    await apply(client, LIVE, LIVE | {"id": "paused"}, channels=UNREACHED, workspace={"notifications": rules})
    await client.post("/v1/tasks/paused/pause")
    told, now = [], clock.now()
    for minutes in (9, 11, 11):
        await notify_periodically(runtime, now + timedelta(minutes=minutes))
        told.append([each["message"]["subject"] for each in (await get(client, "/v1/notifications"))["items"]])
    assert told == [[], *[["[Syncline] live is more than 10m behind its source"]] * 2]


class Live:
    def __init__(self, client, source, destination):
        self.client, self.source, self.destination = client, source, destination

    async def apply(self, *tasks):
        ends = {"from": self.source, "to": self.destination}
        await apply(
            self.client, *tasks, channels=[{"id": n, "type": "postgres", "url": e.url} for n, e in ends.items()]
        )

    async def runs(self):
        return (await get(self.client, "/v1/runs", task="live"))["items"][::-1]

    async def following(self, after=None):
        """The id of the run that follows the source, once it has nothing left to do."""

        async def caught_up():
            task, runs = await get(self.client, "/v1/tasks/live"), await self.runs()
            assert task["status"] and task["running_run"] not in (None, after), [run["error"] for run in runs]
            stored = await self.client.app.state.runtime.db.runs.find_one({"_id": task["running_run"]})
            return task["lag_seconds"] == 0 and stored["following"] and task["running_run"]

        return await eventually_async(caught_up, timeout=60)

    async def arrives(self, *statements, query="select * from items order by id"):
        for statement in statements:
            self.source.run(statement)
        await eventually_async(lambda: self.destination.rows(query) == self.source.rows(query), timeout=60)


@pytest.fixture(scope="module")
def logged_postgres():
    with logged.postgres() as url:
        yield url


@pytest.fixture
def live(logged_postgres, monkeypatch):
    monkeypatch.setenv("SYNCLINE_SLOTS", "1")
    monkeypatch.setenv("SYNCLINE_LOOK_EVERY", "100ms")
    with databases.in_postgres(logged_postgres) as source, databases.in_postgres(logged_postgres) as destination:
        source = Postgres(source)
        source.run(
            "create table items (id integer primary key, name text); insert into items values (1, 'a'), (2, 'b')"
        )
        yield source, Postgres(destination)


@pytest.fixture
async def system(live, serve):
    return Live(await serve(SCHEDULER, EXECUTOR), *live)


async def test_changes_arrive_within_one_run_which_takes_no_slot_and_gives_way_when_it_has_to(system):
    other = LIVE | {"id": "other", "schedule": "manual", "source": {"channel": "from", "object": "items"}}
    other["destination"] = LIVE["destination"] | {"object": "others"}
    await system.apply(LIVE, other)
    first = await system.following()
    await system.arrives("insert into items values (3, 'c')")
    await system.arrives("update items set name = 'B' where id = 2", "delete from items where id = 1")
    # As a rescue does. The run goes on under another token, and keeps its counts.
    runs = system.client.app.state.runtime.db.runs
    await eventually_async(lambda: runs.find_one({"_id": first, "counts.removed": 1}))
    lost = await runs.find_one_and_update(
        {"_id": first}, {"$set": {"status": "queued", "token": None, "lease_until": None}}
    )
    taken_over = {"task_uid": lost["task_uid"], "token": {"$gt": lost["token"]}}
    await eventually_async(lambda: runs.database.ledger_heads.find_one(taken_over))
    await system.arrives("update items set id = 4 where id = 3")

    async def succeeds(run_id):
        return (await get(system.client, f"/v1/runs/{run_id}"))["status"] == "success"

    beside = await start(system.client, "other")
    await eventually_async(lambda: succeeds(beside))
    assert await system.following() == first

    by_hand = await start(system.client, "live")
    second = await system.following(after=first)
    load, followed, manual, _ = await system.runs()
    assert (load["counts"]["created"], manual["id"], manual["status"]) == (2, by_hand, "success")
    assert [followed["counts"][name] for name in ("created", "modified", "removed")] == [2, 1, 2]

    await system.client.post("/v1/tasks/live/pause")
    await eventually_async(lambda: succeeds(second))
    system.source.run("insert into items values (5, 'e')")
    await system.client.post("/v1/tasks/live/resume")
    await system.arrives()
    third = await system.following(after=second)

    await system.apply(LIVE | {"mapping": {"id": "id", "name": "name || '!'"}}, other)
    await system.following(after=third)
    assert system.destination.rows("select name from items order by id") == [("B!",), ("c!",), ("e!",)]


async def test_many_tables_are_followed_in_their_order_and_one_that_fails_holds_no_other_up(system):
    system.source.run("create table lines (id integer primary key, item integer not null references items)")
    await system.apply(LIVE | EVERY_TABLE)
    first, both = await system.following(), "select * from items left join lines on item = items.id order by 1, 3"
    await system.arrives("insert into items values (3, 'c'); insert into lines values (1, 3), (2, 1)", query=both)
    await system.arrives("delete from lines where id = 1; delete from items where id = 3", query=both)
    await system.arrives("insert into lines select n, 1 from generate_series(10, 30) n", query=both)
    assert await system.following() == first and len(await system.runs()) == 2

    system.source.run("truncate lines")

    async def goes_on_without_lines():
        return len(runs := await system.runs()) == 4 and runs[-1]["status"] == "running" and runs

    stopped = (await eventually_async(goes_on_without_lines, timeout=60))[1]
    assert (stopped["error"]["code"], stopped["error"]["message"][:6]) == ("removal_guard", "lines:")
    await system.arrives("insert into items values (7, 'g')")
    assert system.destination.rows("select count(*) from lines") == [(22,)]
    assert (await get(system.client, "/v1/tasks/live"))["lag_seconds"] > 0


@pytest.mark.parametrize("ends", [{}, EVERY_TABLE], ids=["one table", "many"])
async def test_a_verification_and_a_repair_take_their_turn_and_the_task_follows_on(system, ends):
    async def verified(**body):
        before = await system.following()
        asked = (await system.client.post("/v1/tasks/live/verify", json=body)).json()["id"]
        await system.following(after=before)
        run = await get(system.client, f"/v1/runs/{asked}")
        assert run["status"] == "success", run["error"]
        return [run["counts"].get(name, 0) for name in ("matching", "different", "modified")]

    await system.apply(LIVE | ends)
    await system.following()
    system.destination.run("update items set name = 'by hand' where id = 1")
    assert [await verified(), await verified(repair=True), await verified()] == [[1, 1, 0], [1, 1, 1], [2, 0, 0]]
    await system.arrives("insert into items values (3, 'c')")
