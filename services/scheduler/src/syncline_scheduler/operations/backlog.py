"""How much work waits in MongoDB, and for how long. The gauges and the checkup both read this."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from syncline_common.service import telemetry
from syncline_common.stores.deliveries import Deliveries
from syncline_common.stores.mongo import Database
from syncline_common.stores.outbox import OutboxBatches
from syncline_common.stores.parked import ParkedMessages
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Tasks
from syncline_scheduler.operations.slots import report_slots
from syncline_scheduler.schedules.lag import report_lag

Kind = Literal["runs", "deliveries", "outcomes", "parked"]


class Backlog(NamedTuple):
    waiting: int
    age: timedelta
    """Of the oldest."""


async def measure(db: Database, now: datetime) -> dict[Kind, Backlog]:
    found: dict[Kind, tuple[int, datetime | None]] = {
        "runs": await Runs(db).backlog(),
        "deliveries": await Deliveries(db).backlog(),
        "outcomes": await OutboxBatches(db).backlog(),
        "parked": await ParkedMessages(db).backlog(),
    }
    return {kind: Backlog(count, max(now - (since or now), timedelta())) for kind, (count, since) in found.items()}


async def report_backlog(db: Database, now: datetime) -> None:
    for kind, backlog in (await measure(db, now)).items():
        telemetry.BACKLOG.labels(kind).set(backlog.waiting)
        telemetry.BACKLOG_AGE.labels(kind).set(backlog.age.total_seconds())
    await report_slots(db)
    await report_lag(db, now)
    verified = (await Runs(db).last_differences()).values()
    for difference in ("missing", "different", "extra"):
        telemetry.DIFFERING.labels(difference).set(sum(counts.get(difference) or 0 for counts in verified))
    telemetry.FAILING_TASKS.set(await Tasks(db).count_failing())
