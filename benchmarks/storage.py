"""What MongoDB holds for each record and each run."""

from pymongo import MongoClient

from benchmarks.figures import Figure
from benchmarks.syncs import _own

MOST_ROWS = 100_000


def storage(rig, _timings, options):
    rows = min(options.rows, MOST_ROWS)
    with _own(rig, rows) as sync, MongoClient(sync.syncline.mongo_url) as client:
        sync.load()
        rig.settle()
        (used,) = sync.syncline.api.get("/v1/usage").raise_for_status().json()["items"]
        stats = client.get_default_database().command("dbStats", freeStorage=1)
    work, runs = f"{rows:,} rows, stored after a first load", used["collections"]["runs"]
    parts = ", ".join(f"{part} {used[part] / rows:.0f}" for part in ("traces", "ledger", "undo", "other"))
    yield Figure(work, "bytes for a record, uncompressed", used["bytes"] / rows, behind=parts)
    data, indexes = stats["storageSize"] - stats["freeStorageSize"], stats["indexSize"] - stats["indexFreeStorageSize"]
    yield Figure(work, "bytes for a record, on disk", (data + indexes) / rows, behind=f"indexes {indexes / rows:.0f}")
    yield Figure(work, "bytes for a run, uncompressed", runs["bytes"] / runs["documents"])
