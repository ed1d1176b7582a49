"""The traces API. It only reads."""

import re
from typing import Annotated

from fastapi import APIRouter, Query

from syncline_common.bus.outcomes import FailureStatus, State
from syncline_common.ids import TRACE_ID_BYTES
from syncline_common.security.auth import Caller, Viewer
from syncline_common.security.masks import mask_key
from syncline_common.service.paging import Page
from syncline_common.service.problems import Problem
from syncline_common.service.runtime import CurrentRuntime, Runtime
from syncline_common.stores.documents import Mode
from syncline_common.stores.traces import Traces
from syncline_tracer import lists
from syncline_tracer.derive import trace_view
from syncline_tracer.diff import diff
from syncline_tracer.records import read_record
from syncline_tracer.scopes import Selection, select
from syncline_tracer.search import finding
from syncline_tracer.views import Diff, Failure, FailureCount, Record, Trace, TracePage

router = APIRouter(prefix="/v1", tags=["traces"])
Limit = Annotated[int, Query(ge=1, le=1000)]


def _selection(runtime: Runtime, caller: Caller, mode: Mode, **names: str | None) -> Selection:
    return Selection(caller.workspace, mode, **names, mask_key=mask_key(runtime.vault, caller.workspace))


@router.get("/traces")
async def list_traces(
    runtime: CurrentRuntime,
    caller: Viewer,
    q: Annotated[
        str | None,
        Query(
            max_length=finding.LONGEST_TEXT,
            description="The start of a key, a link, or the value of a match field or of a field in `searchable`.",
        ),
    ] = None,
    task: str | None = None,
    channel: Annotated[str | None, Query(description="As source or destination.")] = None,
    record: str | None = None,
    key: Annotated[str | None, Query(description="A composite key is a JSON array.")] = None,
    state: State | None = None,
    mode: Mode = "production",
    cursor: str | None = None,
    limit: Limit = lists.PAGE_SIZE,
) -> TracePage:
    """Newest first, by the time of each record's latest outcome. With `q`, the closest matches are first."""
    selection = _selection(runtime, caller, mode, task=task, channel=channel, record=record)
    if q is None:
        listed = await lists.list_traces(runtime.db, selection, key=key, state=state, cursor=cursor, limit=limit)
        return TracePage(items=listed.items, next=listed.next)
    if key is not None:
        raise Problem(422, "Give either a text to search for or a whole key, not both.")
    if not q.strip():
        raise Problem(422, "The text to search for is empty.")
    ways = finding.ways_for(q, mask_key(runtime.vault, caller.workspace))
    return await finding.search(runtime.db, selection, ways, state=state, cursor=cursor, limit=limit)


@router.get("/traces/{id}")
async def get_trace(runtime: CurrentRuntime, caller: Viewer, id: str) -> Trace:
    if re.fullmatch(f"[0-9a-f]{{{2 * TRACE_ID_BYTES}}}", id):
        for stored in await Traces(runtime.db).with_ids(caller.workspace, [bytes.fromhex(id)]):
            selection = _selection(runtime, caller, stored["mode"], task_uid=stored["task_uid"])
            if "latest" in stored and (scopes := await select(runtime.db, selection)):
                return trace_view(stored, scopes[0])
    raise Problem(404, f'There is no trace "{id}". To find one by its key, use /v1/traces?task=&key=.')


@router.get("/traces/{id}/diff")
async def diff_trace(
    runtime: CurrentRuntime,
    caller: Viewer,
    id: str,
    from_: Annotated[int | None, Query(alias="from", description="Default: the content before `to`.")] = None,
    to: Annotated[int | None, Query(description="A content's number. Default: the newest.")] = None,
) -> Diff:
    return diff(await get_trace(runtime, caller, id), from_, to)


# A record type defaults to an object's name, which may be a path.
@router.get("/records/{type:path}")
async def get_record(
    runtime: CurrentRuntime,
    caller: Viewer,
    type: str,
    key: str,
    mode: Mode = "production",
    task: Annotated[str | None, Query(description="With `field`: follow the value that it wrote there.")] = None,
    field: str | None = None,
) -> Record:
    """Every task that touched the record, in the order in which data flows."""
    if (task is None) != (field is None):
        raise Problem(422, "To follow a value, name both the task and the field that it wrote.")
    followed = None if task is None or field is None else (task, field)
    return await read_record(runtime.db, _selection(runtime, caller, mode, record=type), key, followed)


@router.get("/failures")
async def list_failures(
    runtime: CurrentRuntime,
    caller: Viewer,
    task: str | None = None,
    status: FailureStatus | None = None,
    code: str | None = None,
    mode: Mode = "production",
    cursor: str | None = None,
    limit: Limit = lists.PAGE_SIZE,
) -> Page[Failure]:
    """Each record's last failure, newest first."""
    selection = _selection(runtime, caller, mode, task=task)
    return await lists.list_failures(runtime.db, selection, status=status, code=code, cursor=cursor, limit=limit)


@router.get("/failures/counts")
async def count_failures(
    runtime: CurrentRuntime, caller: Viewer, task: str | None = None, mode: Mode = "production"
) -> Page[FailureCount]:
    """By task and code, on one page."""
    return Page(items=await lists.count_failures(runtime.db, Selection(caller.workspace, mode, task)))
