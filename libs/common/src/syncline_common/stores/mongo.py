"""Connections to MongoDB, and questions about the server itself.

MongoDB has retired Motor in favour of PyMongo's async client, so only this module imports it.
"""

from datetime import UTC, datetime
from typing import Any, TypeAlias

from motor.motor_asyncio import AsyncIOMotorClient, AsyncIOMotorDatabase
from pymongo import MongoClient
from pymongo.database import Database as PyMongoDatabase

from syncline_common.stores.durability import lasting

Database: TypeAlias = AsyncIOMotorDatabase[dict[str, Any]]
BlockingDatabase: TypeAlias = PyMongoDatabase[dict[str, Any]]

_OPTIONS: dict[str, Any] = {
    "tz_aware": True,
    "tzinfo": UTC,
    "w": "majority",
    "serverSelectionTimeoutMS": 10_000,
    "appname": "syncline",
}


def connect(url: str) -> Database:
    """It does not wait for the server. Pass it through `durable` before writing."""
    client: AsyncIOMotorClient[dict[str, Any]] = AsyncIOMotorClient(url, **_OPTIONS)
    return client.get_default_database("syncline")


async def durable(db: Database) -> Database:
    return db.client.get_database(db.name, write_concern=lasting(await db.command("hello"), db.write_concern))


def connect_blocking(url: str) -> BlockingDatabase:
    """For a run's own process, which has no event loop."""
    client: MongoClient[dict[str, Any]] = MongoClient(url, **_OPTIONS)
    try:
        concern = lasting(client.admin.command("hello"), client.write_concern)
    except BaseException:
        client.close()
        raise
    return client.get_default_database("syncline", write_concern=concern)


async def server_time(db: Database) -> datetime:
    # Unless told otherwise, a command's answer has times without a zone.
    now: datetime = (await db.command("hello", codec_options=db.codec_options))["localTime"]
    return now


async def describe_server(db: Database) -> tuple[str, int | None]:
    """Its version, and how many members its replica set has. None is a sharded cluster."""
    hello, build = await db.command("hello"), await db.command("buildInfo")
    return build["version"], None if hello.get("msg") == "isdbgrid" else len(hello.get("hosts", []))


async def collection_names(db: Database) -> list[str]:
    return sorted(name for name in await db.list_collection_names() if not name.startswith("system."))
