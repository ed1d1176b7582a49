"""Testing a channel, and describing its objects. Each call waits for an executor's answer."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, ValidationError

from syncline_common.codes import RunCode
from syncline_common.security.auth import Operator
from syncline_common.service.faults import in_words
from syncline_common.service.paging import Page
from syncline_common.service.problems import Problem
from syncline_common.service.runtime import CurrentRuntime, Runtime
from syncline_common.specs.source import Source
from syncline_common.stores.channels import Channel
from syncline_common.stores.documents import Mode
from syncline_common.stores.run_models import Error
from syncline_common.stores.tokens import Token
from syncline_connectors import registry
from syncline_connectors.fields import Description
from syncline_scheduler.catalog.loading import find_channel
from syncline_scheduler.catalog.views import show_channel
from syncline_scheduler.probes.asking import Answered, ask
from syncline_scheduler.routing import control_router

router = control_router("channels")


class Asking(BaseModel):
    mode: Mode = "production"
    """`development` uses the channel's development settings."""
    timeout: float = Query(20, ge=1, le=100, description="Seconds to wait for the channel.")


class Testing(Asking):
    capture: bool = False
    """Also check what `capture: log` needs. That is done anyway if a task uses it on this channel."""


class AskingAbout(Asking):
    """The other keys are those of a task's `source`, for a file that needs them."""

    format: str | None = None
    sheet: str | None = None
    records_path: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    member: str | None = None
    quote: str | None = None
    escape: str | None = None
    columns: list[str] | None = None
    footer_rows: int | None = None


class ChannelTest(BaseModel):
    channel: str
    ok: bool
    error: Error | None


@router.post("/channels/{channel_id}/test")
async def test_channel(
    channel_id: str, caller: Operator, runtime: CurrentRuntime, asking: Annotated[Testing, Query()]
) -> ChannelTest:
    """Connects and signs in. A channel that does not work is an answer, so the status is 200 then too."""
    channel = await _channel(runtime, caller, channel_id, asking)
    answered = await _ask(runtime, channel, asking, kind="test", capture=asking.capture)
    return ChannelTest(channel=channel_id, ok=answered.error is None, error=answered.error)


@router.get("/channels/{channel_id}/objects")
async def list_objects(
    channel_id: str, caller: Operator, runtime: CurrentRuntime, asking: Annotated[Asking, Query()]
) -> Page[Description]:
    """Every table, collection, file or resource, on one page. 424 if the channel fails."""
    channel = await _channel(runtime, caller, channel_id, asking)
    return Page(items=_descriptions(await _ask(runtime, channel, asking, kind="objects")))


@router.get("/channels/{channel_id}/objects/{name:path}")
async def describe_object(
    channel_id: str, name: str, caller: Operator, runtime: CurrentRuntime, asking: Annotated[AskingAbout, Query()]
) -> Description:
    """One object, or the first file that a pattern selects. 404 if there is none, and 424 if the channel fails."""
    channel = await _channel(runtime, caller, channel_id, asking)
    options = asking.model_dump(exclude={"mode", "timeout"}, exclude_none=True)
    if foreign := sorted(options.keys() - registry.connector_for(channel.type).source_options):
        raise Problem(422, f'A {channel.type} channel does not take "{foreign[0]}".')
    try:
        source = Source(channel=channel_id, object=name, **options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Problem(422, f"{'.'.join(map(str, fault['loc'][:1]))}: {in_words(fault)}.") from None
    return _descriptions(await _ask(runtime, channel, asking, kind="describe", sources=[source]))[0]


async def _channel(runtime: Runtime, caller: Token, channel_id: str, asking: Asking) -> Channel:
    channel = await find_channel(runtime.db, caller.workspace, channel_id)
    if asking.mode == "development" and show_channel(runtime.vault, channel).development is None:
        raise Problem(409, f'The channel "{channel_id}" has no development settings. Add them, or leave the mode out.')
    return channel


async def _ask(runtime: Runtime, channel: Channel, asking: Asking, **question: Any) -> Answered:
    answered = await ask(runtime.db, channel, asking.timeout, mode=asking.mode, **question)
    if answered is None:
        raise Problem(503, f"No executor took the question within {asking.timeout:g} s. Check that one is running.")
    return answered


def _descriptions(answered: Answered) -> list[Description]:
    if answered.error:
        raise Problem(404 if answered.error.code == RunCode.OBJECT_NOT_FOUND else 424, answered.error.message)
    return list(answered.descriptions)
