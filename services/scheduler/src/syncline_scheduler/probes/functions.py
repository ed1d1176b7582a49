"""Learns a workspace's Python functions from an executor. The scheduler never has their code."""

from syncline_common.security.auth import Operator
from syncline_common.security.policy.policy import Policy
from syncline_common.service.problems import Problem
from syncline_common.service.runtime import CurrentRuntime, Runtime
from syncline_common.specs.functions import Offer
from syncline_common.stores.pools import Pools
from syncline_scheduler.probes.asking import answer_to
from syncline_scheduler.routing import control_router

LISTING_SECONDS, SAVING_SECONDS = 30, 10

router = control_router("functions")


@router.get("/functions")
async def list_functions(caller: Operator, runtime: CurrentRuntime) -> Offer:
    """The Python functions that tasks can call, and what keeps others from being used. An executor answers."""
    if (offer := await _offer(runtime, caller.workspace, LISTING_SECONDS)) is None:
        raise Problem(503, "No executor has listed the functions. Check that one is running.")
    return offer


async def offer_for_saving(runtime: Runtime, workspace: str) -> Offer | None:
    return await _offer(runtime, workspace, SAVING_SECONDS)


async def _offer(runtime: Runtime, workspace: str, seconds: float) -> Offer | None:
    """None if there may be functions, and no executor tells which."""
    code = Policy.of(runtime.settings, workspace).code
    # `up` applies its project while its executor is still starting.
    starting = runtime.settings.own_machine and code.folder is not None
    if offer := await _asked(runtime, workspace, LISTING_SECONDS if starting else seconds, starting=starting):
        return offer
    return None if code.folder or code.packages or code.shared else Offer()


async def _asked(runtime: Runtime, workspace: str, seconds: float, *, starting: bool) -> Offer | None:
    if not (starting or await Pools(runtime.db).live()):
        return None
    _, answer = await answer_to(runtime.db, workspace=workspace, kind="functions", seconds=seconds)
    return Offer.model_validate_json(answer) if answer else None
