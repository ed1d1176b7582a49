"""How data flows between channels and tasks."""

import asyncio
from collections import Counter

from fastapi import APIRouter, Response

from syncline_console import flow
from syncline_console.pages.overview import is_named
from syncline_console.visit import Visit

router = APIRouter()


@router.get("/flow")
async def show_flow(
    visit: Visit, q: str = "", channel: str = "", health: str = "", source: str = "", destination: str = ""
) -> Response:
    """`source` and `destination` open the box of the tasks between two channels."""
    tasks, channels = await asyncio.gather(visit.api.every("/v1/tasks"), visit.api.every("/v1/channels"))
    transfers = [task for task in tasks if task["channel"]]
    chosen = [
        task
        for task in transfers
        if is_named(task, q.strip())
        and channel in ("", *flow.channels_of(task))
        and source in ("", task["source_channel"])
        and destination in ("", task["channel"])
        and (not health or flow.health(task) in (flow.TROUBLED if health == "troubled" else [health]))
    ]
    counts = Counter(map(flow.health, chosen))
    return visit.page(
        "flow.html",
        picture=flow.picture(chosen, apart=bool(source and destination)),
        counts=[(name, counts[name]) for name in flow.HEALTHS if counts[name]],
        healths=flow.HEALTHS,
        types={each["id"]: each["type"] for each in channels},
        used=sorted({name for task in transfers for name in flow.channels_of(task)}),
        size=(flow.WIDTH, flow.HEIGHT),
    )
