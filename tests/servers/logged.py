"""Servers whose logs can be read. They are apart from the shared ones, where other tests' writes would be in them."""

from contextlib import contextmanager

from pymongo import MongoClient

from tests.servers import mariadb as mariadb_server
from tests.servers import mysql as mysql_server
from tests.servers import native
from tests.waiting import eventually


def postgres(port=None, **where):
    return native.postgres(
        port, "--wal_level=logical", "--synchronous_commit=on", "--max_replication_slots=50", **where
    )


def mysql(port=None, **where):
    return mysql_server.mysql(port, "--log-bin=binlog", **where)


def mariadb(port=None, **where):
    return mariadb_server.mariadb(port, "--log-bin=binlog", "--binlog-format=ROW", **where)


@contextmanager
def mongodb(port=None, **where):
    with native.mongo(port, "--replSet", "logged", **where) as url, MongoClient(url, directConnection=True) as client:
        if client.local.system.replset.find_one() is None:
            member = {"_id": 0, "host": url.removeprefix("mongodb://")}
            client.admin.command("replSetInitiate", {"_id": "logged", "members": [member]})
        eventually(lambda: client.admin.command("hello")["isWritablePrimary"], "a primary", timeout=60)
        yield url
