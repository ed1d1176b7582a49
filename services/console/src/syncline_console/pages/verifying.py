"""Starts a verification or a repair, and hands out its list. The run's own page shows what it has found."""

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from syncline_console.apis import Json, route
from syncline_console.rendering import url
from syncline_console.visit import Form, Visit

router = APIRouter()


@router.post("/tasks/{task_id}/verify")
async def verify_task(visit: Visit, task_id: str) -> Response:
    return visit.go(url("runs", (await visit.api.post(route("tasks", task_id, "verify")))["id"]))


@router.post("/runs/{run_id}/verify")
async def verify_again(visit: Visit, run_id: str, form: Form) -> Response:
    """With that run's parameters and mode. A repair looks at all records, since another sample would be other ones."""
    before = await visit.api.get(route("runs", run_id))
    asked: Json = {name: name in form for name in ("repair", "allow_removals", "allow_changes")}
    asked |= {"params": before["params"], "mode": before["mode"]}
    asked["sample"] = None if asked["repair"] else before["options"]["sample"]
    return visit.go(url("runs", (await visit.api.post(route("tasks", before["task"], "verify"), asked))["id"]))


@router.get("/runs/{run_id}/differences.csv")
async def download_differences(visit: Visit, run_id: str) -> Response:
    run = await visit.api.get(route("runs", run_id))
    saved_as = {"Content-Disposition": f'attachment; filename="differences-{run["id"]}.csv"'}
    content = visit.api.download(route("runs", run["id"], "differences.csv"))
    return StreamingResponse(content, media_type="text/csv; charset=utf-8", headers=saved_as)
