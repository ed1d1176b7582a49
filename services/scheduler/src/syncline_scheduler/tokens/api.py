"""A token belongs to the workspace of the admin who made it."""

from syncline_common.security.auth import Admin, Viewer
from syncline_common.service.paging import Page, cut_page
from syncline_common.service.problems import Problem
from syncline_common.service.runtime import CurrentRuntime
from syncline_common.stores.sessions import Sessions
from syncline_common.stores.tokens import Tokens
from syncline_common.time import clock
from syncline_scheduler.audit.recording import note
from syncline_scheduler.catalog.journal import open_journal
from syncline_scheduler.routing import BY_ID, Limit, control_router, id_after
from syncline_scheduler.stores.audit import Change
from syncline_scheduler.tokens.issuing import issue_token, valid_admins
from syncline_scheduler.tokens.models import CallerView, CreatedToken, CreateToken, TokenView

router = control_router("tokens")


@router.get("/me")
async def get_caller(caller: Viewer, runtime: CurrentRuntime) -> CallerView:
    """Who the caller is, and whom to ask for more."""
    admins = await valid_admins(runtime, caller.workspace, clock.now())
    groups = [group for group, roles in runtime.settings.oidc_roles.items() if roles.get(caller.workspace) == "admin"]
    return CallerView(
        **dict(caller),
        admins=sorted(set(admins.values())),
        admin_groups=sorted(groups),
        session_id=caller.session_id,
        subject=caller.subject,
    )


@router.post("/tokens", status_code=201)
async def create_token(body: CreateToken, caller: Admin, runtime: CurrentRuntime) -> CreatedToken:
    return await issue_token(runtime.db, caller.workspace, body, clock.now())


@router.get("/tokens")
async def list_tokens(
    caller: Admin, runtime: CurrentRuntime, limit: Limit = 1_000, cursor: str | None = None
) -> Page[TokenView]:
    found = await Tokens(runtime.db).page(caller.workspace, id_after(cursor), limit + 1)
    tokens, following = cut_page(found, limit, BY_ID, lambda token: token.id)
    return Page(items=[TokenView(**dict(token)) for token in tokens], next=following)


@router.delete("/tokens/{token_id}", status_code=204)
async def revoke_token(token_id: str, caller: Admin, runtime: CurrentRuntime) -> None:
    # The journal's lease keeps two admins from revoking each other at once.
    async with open_journal(runtime.db, caller.workspace):
        if list(await valid_admins(runtime, caller.workspace, clock.now())) == [token_id]:
            raise Problem(409, "This is the workspace's last admin token. Make another one before you revoke it.")
        gone = await Tokens(runtime.db).revoke(caller.workspace, token_id)
    if not gone:
        raise Problem(404, f'There is no token with the id "{token_id[:12]}". List the tokens to see their ids.')
    await Sessions(runtime.db).end_of_token(caller.workspace, token_id)
    note([Change(kind="token", id=token_id, effect="deleted", detail=f"{gone.name}, {gone.role}")])
