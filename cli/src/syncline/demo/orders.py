"""The demo's web shop: orders in a MongoDB of their own, whose log a continuous task follows."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pymongo import MongoClient
from pymongo.collection import Collection

from syncline.project.schemas import modeline
from syncline.stack import servers
from syncline.stack.data import claimed
from syncline.stack.machine import LOOPBACK
from syncline.stack.programs import MONGOD, locate

TASK, ORDER = "orders-live", "A-1002"
_TASK = """\
source: {channel: webshop, object: orders, capture: log}
destination: {channel: shop, object: orders, create_table: true}
key: _id
mapping: {number: _id, sku: sku, status: status}
on_missing: delete
schedule: continuous
"""


@dataclass(frozen=True)
class Orders:
    url: str
    collection: Collection[dict[str, Any]]

    def add_to(self, project: Path) -> None:
        self.collection.insert_many(
            {"_id": f"A-{1000 + number}", "sku": f"SKU-{number:05}", "status": "paid"} for number in (1, 2, 3)
        )
        # The starter's maintenance window would hold the task up, if the demo is played at night.
        files = {
            "syncline.yaml": "version: 1\ntimezone: UTC\n",
            "channels/webshop.yaml": f"type: mongodb\nurl: {self.url}\n",
            f"tasks/{TASK}.yaml": _TASK,
        }
        for name, text in files.items():
            (project / name).write_text(f"{modeline(name)}\n{text}", encoding="utf-8")

    def ship(self) -> None:
        self.collection.update_one({"_id": ORDER}, {"$set": {"status": "shipped"}})


@contextmanager
def web_shop(folder: Path) -> Iterator[Orders]:
    """Only a replica set has a log, and its member needs a port."""
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    with claimed(folder) as data, servers.socket_folder(data) as sockets:
        launch = servers.mongod(locate(MONGOD), data, sockets)
        command = [f"{LOOPBACK},{part}" if part == launch.socket else part for part in launch.command]
        command += ["--port", str(port), "--replSet", "webshop", "--oplogSize", "50", "--noscripting"]
        command += ["--setParameter", "shutdownTimeoutMillisForSignaledShutdown=0"]
        with servers.started(replace(launch, command=command), data) as server:
            server.wait_until_listening()
            url = f"mongodb://{LOOPBACK}:{port}/webshop"
            with MongoClient[dict[str, Any]](url, directConnection=True) as direct:
                member = {"_id": 0, "host": f"{LOOPBACK}:{port}"}
                direct.admin.command("replSetInitiate", {"_id": "webshop", "members": [member]})
                with MongoClient[dict[str, Any]](url, replicaSet="webshop") as primary:
                    yield Orders(url, primary.webshop.orders)
