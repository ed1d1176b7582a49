"""How much sooner 2 and 4 executors get through many tasks than one, when the destination is what takes the time."""

import time

from pymongo import MongoClient

from benchmarks.figures import Figure
from syncline_executor.settings import ExecutorSettings
from tests.aging import age
from tests.servers.rest_shop import Reply, running_shop

TASKS, FULL_SIZE = 200, 1_000_000
EXECUTORS = (1, 2, 4)
SLOTS = ExecutorSettings.model_fields["slots"].default
CALL_SECONDS = 1.2
"""A task has one new record, which takes a look-up and a creation."""
PATIENCE_SECONDS = 240


def slowly(call):
    time.sleep(CALL_SECONDS)
    return Reply(200, {"data": []}) if call.method == "GET" else None


def _work_off(syncline, shop, runs, name, count):
    """Runs so many new tasks. Gives the seconds from the first request to the last run's end, and the CPU time."""
    names, before = [f"{name}-{number}" for number in range(count)], set(shop.column("sku"))
    for each in names:
        (syncline.inbox / f"{each}.csv").write_text(f"sku,price\n{each},1.99\n")
    age(syncline.inbox)
    ends = {"destination": {"channel": "shop", "object": "products"}, "key": "sku"}
    tasks = {each: {"source": {"channel": "inbox", "object": f"{each}.csv"}} | ends for each in names}
    syncline.apply({}, tasks)
    deadline, cpu = time.monotonic() + min(syncline.patience, PATIENCE_SECONDS), syncline.cpu()
    ids = [syncline.api.post(f"/v1/tasks/{each}/runs").raise_for_status().json()["id"] for each in names]
    while left := runs.count_documents({"_id": {"$in": ids}, "ended_at": None}):
        assert time.monotonic() < deadline, f"{left} of {count} runs have not ended in time"
        time.sleep(0.5)
    ended = list(runs.find({"_id": {"$in": ids}}))
    assert not [run["error"] for run in ended if run["status"] != "success"], "a run has failed"
    assert shop.column("sku") == sorted([*before, *names]), "a record is missing, or was written twice"
    took = max(run["ended_at"] for run in ended) - min(run["queued_at"] for run in ended)
    return took.total_seconds(), syncline.cpu(cpu)


def executors(rig, _timings, options):
    """In one round. The destination sets the time, so it varies little."""
    count, seconds, cpu = max(SLOTS * max(EXECUTORS), min(TASKS, TASKS * options.rows // FULL_SIZE)), {}, {}
    with rig.syncline() as syncline, running_shop() as shop, MongoClient(syncline.mongo_url) as client:
        shop.on("", slowly)
        syncline.api.put("/v1/channels/shop", json={"type": "rest"} | shop.channel()).raise_for_status()
        runs = client.get_default_database().runs
        for number in EXECUTORS:
            for _ in range(number - max(seconds, default=1)):
                syncline.stack.add_replica("executor")
            _work_off(syncline, shop, runs, f"warm-up-{number}", number * SLOTS)
            seconds[number], cpu[number] = _work_off(syncline, shop, runs, f"on-{number}", count)
    work, waited = f"{count} tasks, a slow destination", count * 2 * CALL_SECONDS / SLOTS
    behind = f"{seconds[1]:.1f} s, of which the destination takes {waited:.0f} s"
    yield Figure(
        work, "a slot's seconds for a run, beside waiting", (seconds[1] - waited) * SLOTS / count, behind=behind
    )
    each = {name: spent / count for name, spent in cpu[1].items() if name != "PostgreSQL"}
    behind = ", ".join(f"{name} {spent:.3f}" for name, spent in each.items())
    yield Figure(work, "CPU seconds for a run", sum(each.values()), behind=behind)
    for number in EXECUTORS[1:]:
        what, behind = f"{number} executors, times as fast as 1", f"{seconds[number]:.1f} s against {seconds[1]:.1f} s"
        yield Figure(work, what, seconds[1] / seconds[number], at_least=0.8 * number, behind=behind)
