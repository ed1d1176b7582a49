"""Records moved over time, summed from the runs. No trace is read for it."""

from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from fastapi import Query
from pydantic import BaseModel

from syncline_common.security.auth import Viewer
from syncline_common.service.paging import Page
from syncline_common.service.runtime import CurrentRuntime
from syncline_common.specs.times import Zone
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Tasks
from syncline_common.time import clock
from syncline_scheduler.catalog.loading import find_task
from syncline_scheduler.routing import control_router

router = control_router("runs")
Unit = Literal["hour", "day"]


class Period(BaseModel):
    start: datetime
    runs: int = 0
    created: int = 0
    modified: int = 0
    removed: int = 0
    failed: int = 0
    """A record counts in each run in which it fails."""


def edges(now: datetime, unit: Unit, count: int, zone: str) -> list[datetime]:
    """The starts of the last periods, and the end of the present one. Days follow the zone's clock changes."""
    local, steps = now.astimezone(ZoneInfo(zone)), range(1 - count, 2)
    if unit == "hour":
        begun = local.replace(minute=0, second=0, microsecond=0).astimezone(UTC)
        return [begun + timedelta(hours=step) for step in steps]
    return [datetime.combine(local.date() + timedelta(step), time(), local.tzinfo).astimezone(UTC) for step in steps]


@router.get("/activity")
async def list_activity(
    caller: Viewer,
    runtime: CurrentRuntime,
    task: str | None = None,
    unit: Unit = "hour",
    count: Annotated[int, Query(ge=1, le=168)] = 24,
    timezone: Zone = "UTC",
) -> Page[Period]:
    """Oldest first, by when each run was queued. Only the real production runs of transfers count."""
    db, bounds = runtime.db, edges(clock.now(), unit, count, timezone)
    uids = list(
        await Tasks(db).saved_ids(caller.workspace)
        if task is None
        else [(await find_task(db, caller.workspace, task)).uid]
    )
    found = await Runs(db).activity(caller.workspace, uids, bounds)
    return Page(items=[Period(start=start, **found.get(start, {})) for start in bounds[:-1]])
