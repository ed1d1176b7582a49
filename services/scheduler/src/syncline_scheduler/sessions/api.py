"""An admin sees and ends every session that can act in the workspace."""

from syncline_common.security.auth import Admin, Viewer, caller_in
from syncline_common.security.roles import groups_in
from syncline_common.service.paging import Page, cut_page
from syncline_common.service.problems import Problem
from syncline_common.service.runtime import CurrentRuntime
from syncline_common.stores.sessions import Sessions
from syncline_common.time import clock
from syncline_scheduler.audit.recording import note
from syncline_scheduler.routing import BY_ID, Limit, control_router, id_after
from syncline_scheduler.sessions.keeping import change_of, start_session
from syncline_scheduler.sessions.models import EndedSessions, EndSessions, SessionView, StartedSession

router = control_router("sessions")


@router.post("/sessions", status_code=201)
async def sign_in_with_token(caller: Viewer, runtime: CurrentRuntime) -> StartedSession:
    """So that a browser need not hold the token."""
    if caller.session:
        raise Problem(409, "This is a session, and it cannot start another. Sign in with a token.")
    started = await start_session(runtime, caller, "console", clock.now())
    note([change_of(started, "started")])
    return started


@router.post("/signout", status_code=204)
async def sign_out(caller: Viewer, runtime: CurrentRuntime) -> None:
    """Ends the caller's own session, in all its workspaces."""
    if not caller.session:
        raise Problem(409, "This is a token, and has no session to end. An admin can revoke it.")
    await Sessions(runtime.db).delete(caller.session.digest)
    note([change_of(caller.session, "ended")])


@router.get("/sessions")
async def list_sessions(
    caller: Admin, runtime: CurrentRuntime, limit: Limit = 1_000, cursor: str | None = None
) -> Page[SessionView]:
    groups = groups_in(caller.workspace, runtime.settings.oidc_roles)
    found = await Sessions(runtime.db).page(caller.workspace, groups, clock.now(), id_after(cursor), limit + 1)
    sessions, following = cut_page(found, limit, BY_ID, lambda session: session.id)
    owners = [(session, await caller_in(runtime, session, caller.workspace)) for session in sessions]
    return Page(items=[SessionView.of(session, owner) for session, owner in owners if owner], next=following)


@router.delete("/sessions/{session_id}", status_code=204)
async def end_session(session_id: str, caller: Admin, runtime: CurrentRuntime) -> None:
    groups = groups_in(caller.workspace, runtime.settings.oidc_roles)
    if not (ended := await Sessions(runtime.db).end(caller.workspace, groups, clock.now(), session_id=session_id)):
        raise Problem(404, f'There is no session with the id "{session_id[:12]}". List the sessions to see their ids.')
    note(change_of(session, "ended") for session in ended)


@router.post("/sessions/end")
async def end_sessions(body: EndSessions, caller: Admin, runtime: CurrentRuntime) -> EndedSessions:
    """All of one person or token."""
    groups = groups_in(caller.workspace, runtime.settings.oidc_roles)
    ended = await Sessions(runtime.db).end(caller.workspace, groups, clock.now(), owner=body.of.strip())
    note(change_of(session, "ended") for session in ended)
    return EndedSessions(ended=len(ended))
