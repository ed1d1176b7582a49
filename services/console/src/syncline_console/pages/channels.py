"""Channels: the list, one channel with its objects, the connection test, and the form."""

import asyncio
from collections import Counter

from fastapi import APIRouter, Response

from syncline_console import channel_form, forms
from syncline_console.apis import Json, Refused, route
from syncline_console.forms import Input
from syncline_console.rendering import url
from syncline_console.visit import Form, Visit, Visiting, text

router = APIRouter()


@router.get("/channels")
async def list_channels(visit: Visit) -> Response:
    channels, tasks = await asyncio.gather(visit.api.every("/v1/channels"), visit.api.every("/v1/tasks"))
    uses = Counter(end for task in tasks for end in {task["source_channel"], task["channel"]})
    return visit.page("channels.html", channels=channels, uses=uses)


@router.get("/channels/{channel_id}")
async def show_channel(visit: Visit, channel_id: str) -> Response:
    channel, tasks = await asyncio.gather(
        visit.api.get(route("channels", channel_id)), visit.api.every("/v1/tasks", channel=channel_id)
    )
    return await visit.page_with_tasks("channel.html", channel=channel, tasks=tasks)


@router.post("/channels/{channel_id}/test")
async def test_channel(visit: Visit, channel_id: str) -> Response:
    return visit.page("tested.html", result=await visit.api.post(route("channels", channel_id, "test")))


@router.post("/channels/{channel_id}/objects")
async def list_objects(visit: Visit, channel_id: str) -> Response:
    return visit.page("objects.html", objects=await visit.api.every(route("channels", channel_id, "objects")))


@router.post("/channels/{channel_id}/delete")
async def delete_channel(visit: Visit, channel_id: str) -> Response:
    await visit.api.call("DELETE", route("channels", channel_id))
    return visit.go("/channels", f'The channel "{channel_id}" is deleted.')


async def _form_for(visit: Visiting, type_name: str) -> Json:
    visit.require("admin", "create or change a channel")
    channel_id = visit.request.path_params.get("channel_id")
    channel = await visit.api.get(route("channels", channel_id)) if channel_id else None
    types = {each["type"]: each for each in await visit.api.every("/v1/channel-types")}
    chosen = types.get(channel["type"] if channel else type_name)
    document = channel_form.document_of(channel) if channel else {}
    settings = channel_form.inputs(chosen["settings"], document) if chosen else []
    main = [
        Input(("id",), "Id", "code", "Tasks name the channel by it.", required=True, locked=bool(channel)),
        Input(("name",), "Name", hint="For people. Optional."),
        *(each for each in settings if each.required or forms.at(document, each.path) is not None),
    ]
    development = Input(("development",), "Development", "yaml", "Settings that replace these in a development run.")
    more = [*(each for each in settings if each not in main), development]
    return {"channel": channel, "types": types, "chosen": chosen, "document": document, "main": main, "more": more}


@router.get("/new-channel")
@router.get("/channels/{channel_id}/edit")
async def edit_channel(visit: Visit, type: str = "") -> Response:
    return visit.page("channel_form.html", **await _form_for(visit, type))


@router.post("/new-channel")
@router.post("/channels/{channel_id}/edit")
async def save_channel(visit: Visit, form: Form, type: str = "") -> Response:
    """A refusal gives only the faults, so that no credential comes back in a reply."""
    shown = await _form_for(visit, type)
    if shown["chosen"] is None:
        raise Refused(400, "Choose one of the channel types first.")
    document = shown["document"]
    faults = forms.edit(document, [*shown["main"], *shown["more"]], form)
    if faults:
        return visit.page("faults.html", faults=faults, skip=0)
    name, moved = document.get("id", ""), text(form, "moved")
    request = {"edit": True, "channels": [document | {"type": shown["chosen"]["type"]}]}
    request |= {moved: [name]} if moved in ("same_system", "drop_links") else {}
    try:
        if not shown["channel"] and name and await visit.api.find(route("channels", name)):
            raise Refused(409, f'There is already a channel "{name}". Choose another id.')
        applied = await visit.api.post("/v1/apply", request)
    except Refused as refusal:
        return visit.page("faults.html", faults=refusal.faults, skip=2)
    warnings = [warning["message"] for warning in applied["warnings"]]
    return visit.go(url("channels", name), "The channel is saved.", warnings=warnings)
