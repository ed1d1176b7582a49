"""The version of the stored data as a whole, and the steps that lead from each version to the next."""

import logging
from collections.abc import Awaitable, Callable, Sequence

from syncline_common.stores.counters import Counters
from syncline_common.stores.installation import Installation, Stamp
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.mongo import Database

log = logging.getLogger(__name__)

Step = Callable[[Database], Awaitable[None]]


async def _to_version_2(db: Database) -> None:
    """A ledger gains what it lacks in its task's next run. Version 1 would misread that."""
    await Counters(db).shut_out_version_1()
    # A large file's version is now spelled otherwise. One that was possibly cut short must not pass for a new one.
    await Heads(db).keep_doubting_file_ends()


STEPS: Sequence[Step] = (_to_version_2,)
"""The first leads from version 1 to 2. Append only. A step may run twice, and in two processes at once."""


class UnusableData(Exception):
    """Its text says what to do."""


def latest(steps: Sequence[Step] = STEPS) -> int:
    return len(steps) + 1


def refusal(stamp: Stamp, known: int) -> str | None:
    """Why a release that knows this version must leave the data alone."""
    if stamp.restoring:
        return "A restore into this database has not finished. Run `syncline restore` again."
    if stamp.version > known:
        return (
            f"The data has version {stamp.version}, from a newer Syncline, and this release reads up to {known}. "
            "Run the newer release, or restore a backup from before the upgrade."
        )
    return None


async def migrate(db: Database, steps: Sequence[Step] = STEPS) -> tuple[int, int]:
    """Gives the versions before and after. An empty database starts at the latest."""
    installation = Installation(db)
    while (stamp := await installation.stamp()) is None:
        await installation.add(Stamp(version=latest(steps)))
    if reason := refusal(stamp, latest(steps)):
        raise UnusableData(reason)
    for version in range(stamp.version, latest(steps)):
        log.info("Migrating the data from version %d to %d", version, version + 1)
        await steps[version - 1](db)
        await installation.raise_version(version + 1)
    return stamp.version, latest(steps)
