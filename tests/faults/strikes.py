"""Carries faults out. Each is a context manager that strikes on entry and, on exit, does what a platform would.

That is to start a process again, and nothing else.
"""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress

import bson
import psutil
import redis
from aiokafka import AIOKafkaProducer
from pymongo import MongoClient

from syncline_common.bus.protocol import EVENTS
from tests.faults.disks import filled
from tests.faults.load import TAMPERING
from tests.faults.rig import BUS_PREFIX, LEASE_SECONDS

AIM_SECONDS = 15


class Striker:
    def __init__(self, rig, load):
        self._rig, self._load = rig, load
        self.unreadable = {}
        """By topic and body: whether it has to be parked. A Kafka that is wiped may lose it."""
        self.second_starts = 0
        self._actions = {
            "kill": self._kill,
            "terminate": self._terminate,
            "freeze": self._freeze,
            "restart": self._restart,
            "wipe": self._restart,
            "elect": self._elect,
            "fill": self._fill,
            "cut": self._cut,
            "unreadable": self._garble,
            **dict.fromkeys(TAMPERING, self._tamper),
        }

    def play(self, episode):
        """Returns, once all services are ready again, whether the faults struck in the middle of a write."""
        with self._rig.proxy.holding(episode.moment) if episode.moment else nullcontext() as hold:
            writer = self._executor_at(hold.port) if hold and hold.caught.wait(AIM_SECONDS) else None
            # A write that stays held until its executor wakes is one that it was just about to send.
            stays_held = any(fault.kind == "freeze executor" and fault.dice < 0.5 for fault in episode.faults)
            stays_held &= not any(fault.target == "tables" for fault in episode.faults)
            struck = threading.Barrier(len(episode.faults), hold.released.set if hold and not stays_held else None)

            def play_one(fault):
                pair = self._rig.replicas.get(fault.target)
                replica = writer if writer and fault.target == "executor" else pair and pair[round(fault.dice)]
                with self._actions[fault.kind.split()[0]](fault, replica):
                    struck.wait(60)

            with ThreadPoolExecutor(len(episode.faults)) as pool:
                list(pool.map(play_one, episode.faults))
        for replica in self._rig.all_replicas:
            self._await(replica, episode)
        return writer is not None

    def _await(self, replica, episode):
        """A service that loses MongoDB while it starts ends with a message, and a platform then starts it again."""
        try:
            replica.wait_until_ready()
        except RuntimeError as error:
            lost_mongo = any(fault.target == "mongo" for fault in episode.faults)
            if not (lost_mongo and "The services cannot run" in str(error).rstrip().splitlines()[-1]):
                raise
            self.second_starts += 1
            replica.start()

    def send_unreadable(self, topic, *, as_bson):
        number = len(self.unreadable)
        body = bson.encode({"format": 999, "number": number}) if as_bson else b"\xff not a message %d" % number

        async def send():
            async with AIOKafkaProducer(bootstrap_servers=self._rig.servers["kafka"].url.split("//")[1]) as producer:
                await producer.send_and_wait(f"{BUS_PREFIX}.{topic}", body)

        asyncio.run(send())
        self.unreadable[topic, body] = True

    @contextmanager
    def _kill(self, _fault, replica):
        replica.kill()
        yield
        replica.launch()

    @contextmanager
    def _terminate(self, fault, replica):
        replica.ask_to_stop()
        yield
        status = replica.wait()
        assert status in (0, 143), f"On SIGTERM a {fault.target} ended with the status {status}."
        replica.launch()

    @contextmanager
    def _freeze(self, fault, replica):
        replica.pause()
        # Workers have sessions of their own, which a pause does not reach.
        frozen = _descendants(replica)
        try:
            _each(frozen, psutil.Process.suspend)
            yield
            # Long enough for the other executor to have done the same writes.
            time.sleep(LEASE_SECONDS + 2 + 4 * (fault.dice % 0.5))
        finally:
            # Workers wake first, or their executor would kill them before they could do harm.
            _each(frozen[1:], psutil.Process.resume)
            time.sleep(0.2)
            replica.resume()

    @contextmanager
    def _restart(self, fault, _replica):
        server, wiped = self._rig.servers[fault.target], fault.kind.startswith("wipe")
        if fault.kind == "restart redis":
            with redis.from_url(server.url) as client:
                client.save()
        server.kill()
        yield
        if wiped:
            server.wipe()
        if fault.kind == "wipe kafka":
            self.unreadable = dict.fromkeys(self.unreadable, False)
        # MongoDB is away for less than a lease or for more.
        time.sleep(fault.dice * (LEASE_SECONDS if fault.target == "mongo" else 1))
        server.start()

    @contextmanager
    def _elect(self, fault, _replica):
        """The primary steps down, or is killed and comes back once there is another."""
        members = self._rig.servers["mongo"]
        old = members.primary()
        if fault.dice < 0.3:
            with MongoClient(old.url, directConnection=True) as client:
                client.admin.command("replSetStepDown", 5, secondaryCatchUpPeriodSecs=2, force=True)
            yield
            members.primary()
        else:
            old.kill()
            yield
            assert members.primary() is not old
            old.start()

    @contextmanager
    def _fill(self, fault, _replica):
        with filled(self._rig.disks[fault.target]) as top_up:
            yield
            # Longer than MongoDB goes without a checkpoint.
            until = time.monotonic() + 6 + 3 * fault.dice
            while time.monotonic() < until:
                top_up()
                time.sleep(0.01)
        if fault.target == "mongo":
            # It ends itself when it cannot write.
            self._rig.servers["mongo"].kill()
            self._rig.servers["mongo"].start()

    @contextmanager
    def _cut(self, fault, _replica):
        with self._rig.proxy.cut_off():
            yield
            # From less than one retry's wait to more than all of them.
            time.sleep(5 * fault.dice**2)

    @contextmanager
    def _garble(self, fault, _replica):
        choice = int(fault.dice * 2 * len(EVENTS))
        self.send_unreadable(sorted(EVENTS)[choice // 2], as_bson=choice % 2)
        yield

    @contextmanager
    def _tamper(self, fault, _replica):
        """It waits for the locks of a write that is held, so that has to go on first."""
        with ThreadPoolExecutor(1) as pool:
            done = pool.submit(self._load.tamper, fault.kind.split()[0], fault.dice)
            yield
            done.result()

    def _executor_at(self, port):
        for replica in self._rig.replicas["executor"]:
            for process in _descendants(replica):
                with suppress(psutil.NoSuchProcess):
                    if any(connection.laddr.port == port for connection in process.net_connections("tcp")):
                        return replica
        return None


def _descendants(replica):
    """The service's own process, and then its workers."""
    return psutil.Process(replica.keeper_id).children(recursive=True)


def _each(processes, action):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            action(process)
