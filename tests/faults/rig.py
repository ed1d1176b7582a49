"""Servers that belong to one run of the suite, and two replicas of each service on them."""

import itertools
import os
import shutil
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from pymongo import MongoClient

from tests.e2e.stack import SERVICES, SYNCLINE, Replica
from tests.faults.disks import small_disk
from tests.faults.proxy import Proxy
from tests.servers import kafka, native
from tests.servers.ports import free_port
from tests.servers.process import scratch_folder
from tests.servers.settings import ADMIN_TOKEN, SECRET_KEY
from tests.waiting import eventually

LEASE_SECONDS = 3
BUS_PREFIX = "faults"
SETTINGS = {
    "SYNCLINE_BUS_PREFIX": BUS_PREFIX,
    "SYNCLINE_SECRET_KEY": SECRET_KEY,
    "SYNCLINE_ADMIN_TOKEN": ADMIN_TOKEN,
    "SYNCLINE_OWN_MACHINE": "true",
    "SYNCLINE_KAFKA_PARTITIONS": "2",
    "SYNCLINE_SLOTS": "2",
    # The checks look at every run, also at those that had nothing to do.
    "SYNCLINE_KEEP_IDLE_RUNS": "1000000",
    # Waits are short, so that a fault is over in seconds.
    "SYNCLINE_LEASE": f"{LEASE_SECONDS}s",
    "SYNCLINE_SWEEP_EVERY": "1s",
    "SYNCLINE_REPUBLISH_AFTER": "3s",
    "SYNCLINE_RETRY_DELAY": "200ms",
    "SYNCLINE_BACKOFF_DELAY": "2s",
}
DISK_MEGABYTES = {"executor": 64, "mongo": 3_000}
# A broker that was killed cannot register again until its old session has run out.
QUICK_RETURN = "broker.session.timeout.ms=2000\nbroker.heartbeat.interval.ms=250\n"


class Server:
    """It keeps its address when it is killed and started again."""

    def __init__(self, start, folder):
        self._start, self._folder, self._running = partial(start, free_port(), folder=folder), folder, ExitStack()
        self.url = None

    def start(self):
        self._folder.mkdir(exist_ok=True)
        self.url = self._running.enter_context(self._start())

    def kill(self):
        self._running.close()

    def wipe(self):
        shutil.rmtree(self._folder)


class ReplicaSet:
    """Three MongoDB servers, which are killed and started together."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._members = [Server(_member, folder / str(number)) for number in range(3)]
        self.url = None

    def start(self):
        for member in self._members:
            member.start()
        if self.url is None:
            hosts = [urlsplit(member.url).netloc for member in self._members]
            members = [{"_id": number, "host": host} for number, host in enumerate(hosts)]
            quick = {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500}
            with MongoClient(hosts[0], directConnection=True) as client:
                client.admin.command("replSetInitiate", {"_id": "faults", "members": members, "settings": quick})
            self.url = f"mongodb://{','.join(hosts)}/?replicaSet=faults"
        self.primary()

    def kill(self):
        for member in self._members:
            member.kill()

    def primary(self):
        """Waits for one."""
        with MongoClient(self.url) as client:
            host = eventually(lambda: client.admin.command("hello").get("primary"), timeout=60)
        return next(member for member in self._members if member.url.endswith(host))


def _member(port, folder):
    return native.mongo(port, "--replSet", "faults", "--oplogSize", 100, folder=folder)


@dataclass
class Rig:
    folder: Path
    servers: dict[str, Server | ReplicaSet]
    disks: dict[str, Path]
    """Those that can be filled, by who writes to them."""
    replicas: dict[str, list[Replica]]
    proxy: Proxy
    postgres_url: str

    def __post_init__(self):
        self._turns = itertools.count()

    @property
    def proxied_url(self):
        direct = f":{urlsplit(self.postgres_url).port}/"
        # The proxy has to read the statements.
        return self.postgres_url.replace(direct, f":{self.proxy.port}/") + "?sslmode=disable&gssencmode=disable"

    @property
    def all_replicas(self):
        return [replica for pair in self.replicas.values() for replica in pair]

    def any(self, service):
        """Its replicas in turn, as behind a load balancer that knows nothing of their health."""
        return self.replicas[service][next(self._turns) % 2]

    def get(self, service, path, **params):
        try:
            reply = self.any(service).http.get(path, params=params)
        except httpx.TransportError as error:
            raise AssertionError(f"A {service} does not answer {path}: {error!r}") from None
        assert reply.is_success, f"{path}: {reply.status_code} {reply.text}"
        return reply.json()

    def listed(self, service, path, **params):
        page = self.get(service, path, limit=1_000, **params)
        return page["items"] + (self.listed(service, path, **params | {"cursor": page["next"]}) if page["next"] else [])


@contextmanager
def running_rig(folder, kinds=(), command=SYNCLINE):
    """With what these kinds of fault need. The services' logs stay in `folder`."""
    with ExitStack() as held:
        data = held.enter_context(scratch_folder("faults"))
        disks = {
            user: held.enter_context(small_disk(data / user, megabytes))
            for user, megabytes in DISK_MEGABYTES.items()
            if f"fill {user}" in kinds
        }
        servers = {
            "kafka": Server(partial(kafka.kafka, further_properties=QUICK_RETURN), data / "kafka"),
            "mongo": ReplicaSet(data / "mongo") if "elect mongo" in kinds else Server(native.mongo, data / "mongo"),
            "redis": Server(native.redis, data / "redis"),
        }
        for server in servers.values():
            held.callback(server.kill)
            server.start()
        postgres_url = held.enter_context(native.postgres())
        proxy = held.enter_context(closing(Proxy(urlsplit(postgres_url).port)))
        env = {name: value for name, value in os.environ.items() if not name.startswith(("SYNCLINE_", "OTEL_"))}
        env |= SETTINGS | {
            "SYNCLINE_MONGO_URL": servers["mongo"].url,
            "SYNCLINE_REDIS_URL": servers["redis"].url,
            "SYNCLINE_BUS_URL": servers["kafka"].url,
            "SYNCLINE_WORK_FOLDER": str(disks.get("executor", data)),
        }
        replicas = {
            service: [
                held.enter_context(closing(Replica(service, folder, free_port(), env, command))) for _ in range(2)
            ]
            for service in SERVICES
        }
        rig = Rig(folder, servers, disks, replicas, proxy, postgres_url)
        for replica in rig.all_replicas:
            replica.launch()
        for replica in rig.all_replicas:
            replica.wait_until_ready()
        yield rig
