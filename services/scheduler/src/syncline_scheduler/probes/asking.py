"""Stores a probe, and waits for its answer or its time limit."""

import asyncio
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from syncline_common.codes import RunCode
from syncline_common.ids import new_uid
from syncline_common.stores.channels import Channel
from syncline_common.stores.mongo import Database
from syncline_common.stores.probes import Probe, Probes
from syncline_common.stores.run_models import Error
from syncline_common.time import clock
from syncline_connectors.fields import Description

LOOK_SECONDS = 0.05
_DESCRIPTIONS = TypeAdapter(list[Description])


class Answered(NamedTuple):
    descriptions: Sequence[Description] = ()
    error: Error | None = None


async def ask(db: Database, channel: Channel, seconds: float, **question: Any) -> Answered | None:
    """None if no executor took the probe in time."""
    probe, answer = await answer_to(
        db, workspace=channel.workspace, channel_uid=channel.uid, seconds=seconds, **question
    )
    if probe.state == "taken":
        message = f'"{channel.id}" gave no answer within {seconds:g} s. Check its address, or allow more time.'
        return Answered(error=Error(code=RunCode.TIMEOUT, message=message))
    if answer is not None:
        return Answered(_DESCRIPTIONS.validate_json(answer))
    return Answered(error=probe.error) if probe.error else None


async def answer_to(db: Database, **question: Any) -> tuple[Probe, bytes | None]:
    """The probe as it was at the end, and its answer as JSON."""
    probe = Probe(id=new_uid(), asked_at=clock.now(), **question)
    probes = Probes(db)
    await probes.add(probe)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(probe.seconds):
                while not await probes.is_answered(probe):
                    await asyncio.sleep(LOOK_SECONDS)
    finally:
        probe = await probes.withdraw(probe)
    return probe, None if probe.answer is None else zlib.decompress(probe.answer)
