"""The Python functions that an expression can call."""

from fastapi import APIRouter, Response

from syncline_console.apis import Refused
from syncline_console.visit import Visit

router = APIRouter()


@router.get("/functions")
async def list_functions(visit: Visit) -> Response:
    try:
        offer, unanswered = await visit.api.get("/v1/functions"), None
    except Refused as refusal:
        if refusal.status != 503:
            raise
        offer, unanswered = {"items": [], "faults": []}, refusal.detail
    return visit.page("functions.html", functions=offer["items"], faults=offer["faults"], unanswered=unanswered)
