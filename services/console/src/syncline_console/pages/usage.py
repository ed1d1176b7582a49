"""The workspace's limits, and what its tasks store."""

from fastapi import APIRouter, Response

from syncline_console.visit import Visit

router = APIRouter()
LISTED = 200


@router.get("/usage")
async def show_usage(visit: Visit) -> Response:
    return visit.page("usage.html", usage=await visit.api.get("/v1/usage"), listed=LISTED)
