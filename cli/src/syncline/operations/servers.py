"""Runs a command's work against the servers that SYNCLINE_* variables name, and words what goes wrong."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TypeVar

from pydantic import SecretStr, ValidationError
from pymongo.errors import PyMongoError

from syncline.errors import CommandError
from syncline.stack.hosting import without_passwords, wrong_settings
from syncline_common.service.settings import EnvSettings
from syncline_common.stores import mongo
from syncline_common.stores.migrations import UnusableData
from syncline_common.stores.mongo import Database

Result = TypeVar("Result")


class _MongoOnly(EnvSettings):
    mongo_url: SecretStr


def on_database(work: Callable[[Database], Awaitable[Result]]) -> Result:
    """Needs SYNCLINE_MONGO_URL alone, so that a backup job is given no other secret."""

    async def connected(url: str) -> Result:
        try:
            db = mongo.connect(url)
        except ValueError:
            raise CommandError("SYNCLINE_MONGO_URL is not a MongoDB URL, such as mongodb://host/syncline.") from None
        with closing(db.client):
            return await work(await mongo.durable(db))

    try:
        url = _MongoOnly().mongo_url
        return asyncio.run(connected(url.get_secret_value()))
    except ValidationError as error:
        raise wrong_settings(error) from None
    except UnusableData as error:
        raise CommandError(str(error)) from None
    except PyMongoError as error:
        raise CommandError(
            f"MongoDB failed: {without_passwords(error, [url])} ({type(error).__name__}). Check SYNCLINE_MONGO_URL."
        ) from None
