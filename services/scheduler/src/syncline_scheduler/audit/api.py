"""Reading the audit log. No route changes or deletes an entry."""

from typing import Annotated

from fastapi import Query

from syncline_common.security.auth import Admin
from syncline_common.service.paging import Page, cut_page
from syncline_common.service.runtime import CurrentRuntime
from syncline_scheduler.routing import BY_ID, Limit, control_router, id_after
from syncline_scheduler.stores.audit import AuditLog, AuditView

router = control_router("audit")


@router.get("/audit")
async def list_audit(
    caller: Admin,
    runtime: CurrentRuntime,
    by: Annotated[str | None, Query(description="A person or a token: its id, or its name in any case.")] = None,
    by_id: Annotated[str | None, Query(description="Only the one with this id. Several may share a name.")] = None,
    limit: Limit = 100,
    cursor: str | None = None,
) -> Page[AuditView]:
    """Newest first."""
    found = await AuditLog(runtime.db).page(caller.workspace, by, by_id, id_after(cursor), limit + 1)
    entries, following = cut_page(found, limit, BY_ID, lambda entry: entry.id)
    return Page(items=[AuditView(**dict(entry)) for entry in entries], next=following)
