"""How close a REST upload comes to what `concurrency` allows, against a server that takes 50 ms a call.

It is a whole run on the real services, timed from its start to its end: reading, planning, a look-up and a
creation for each record, and the ledger's commit.
"""

import json
import time
from datetime import datetime

from benchmarks.figures import Figure
from tests.aging import age
from tests.servers.rest_shop import Reply, running_shop

CALL_SECONDS = 0.05
IDEAL_SECONDS = 15


def slowly(call):
    time.sleep(CALL_SECONDS)
    # The shop would scan all its products for every look-up, and that is not what is measured.
    return Reply(200, {"data": []}) if call.method == "GET" else None


def upload(stack, name, concurrency, records):
    """The calls that the shop got, and the run's seconds."""
    project = stack.folder / name
    with running_shop() as shop:
        shop.on("", slowly)
        source, destination = {"channel": f"{name}-list", "object": "list.csv"}, {"channel": name, "object": "products"}
        files = {
            f"channels/{name}.yaml": json.dumps({"type": "rest"} | shop.channel(concurrency=concurrency)),
            f"channels/{name}-list.yaml": json.dumps({"type": "files", "url": "."}),
            f"tasks/{name}.yaml": json.dumps({"source": source, "destination": destination, "key": "sku"}),
            "list.csv": "\n".join(["sku,price", *(f"SKU-{number},{number}.99" for number in range(records))]),
        }
        for path, text in files.items():
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_text(text)
        age(project)
        stack.cli("apply", project, status=0)
        run = stack.json("run", name)
    assert run["counts"]["created"] == len(shop.tables["products"]) == records, run
    began, ended = (datetime.fromisoformat(run[moment]) for moment in ("started_at", "ended_at"))
    return len(shop.calls), (ended - began).total_seconds()


def rest(rig, _timings, _options):
    figures = []
    with rig.syncline() as syncline:
        upload(syncline.stack, "warm-up", 1, 1)
        for concurrency in (1, 4, 16):
            allowed = concurrency / CALL_SECONDS
            records = round(allowed * IDEAL_SECONDS / 2)
            calls, seconds = upload(syncline.stack, f"at-{concurrency}", concurrency, records)
            work, rate = f"REST, 50 ms a call, concurrency {concurrency}", calls / seconds
            behind = f"{rate:.1f} of {allowed:.0f} calls a second"
            figures.append(Figure(work, "share of the allowed rate", rate / allowed, 0.8, None, behind))
    return figures
