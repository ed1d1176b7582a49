"""What happens to one received message: it is handled, tried again, or parked."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from pymongo.errors import PyMongoError

from syncline_common.bus.events import Event
from syncline_common.bus.parking import park
from syncline_common.bus.protocol import Subscription
from syncline_common.service import spans, telemetry
from syncline_common.service.outages import is_outage
from syncline_common.stores.mongo import Database

log = logging.getLogger(__name__)

BACKOFF_SECONDS = (0.1, 0.5, 2.0, 5.0)
OUTAGE_PAUSE_SECONDS = 1.0
HANDLER_SECONDS = 120


async def handle(db: Database, subscription: Subscription[Any], body: bytes, backoff: Sequence[float]) -> None:
    """Returns once the message's effect, or the message itself, is stored."""
    try:
        event = subscription.event.decode(body)
    except Exception as error:
        await _park(db, subscription, body, error)
        return
    with spans.about_run(event.run_id):
        if failure := await _attempt(subscription, event, backoff):
            await _park(db, subscription, body, failure)


async def _attempt(subscription: Subscription[Any], event: Event, backoff: Sequence[float]) -> Exception | None:
    """The last error, if every attempt failed."""
    topic, group = subscription.event.topic, subscription.group
    delays = iter(backoff)
    while True:
        try:
            async with asyncio.timeout(HANDLER_SECONDS):
                await subscription.handler(event)
        except Exception as error:
            delay = OUTAGE_PAUSE_SECONDS if is_outage(error) else next(delays, None)
            if delay is None:
                return error
            log.warning("%s failed on a message of %s, and tries again in %s s: %r", group, topic, delay, error)
            telemetry.BUS_RETRIED.labels(topic, group).inc()
            await asyncio.sleep(delay)
        else:
            telemetry.BUS_HANDLED.labels(topic, group).inc()
            return None


async def _park(db: Database, subscription: Subscription[Any], body: bytes, error: Exception) -> None:
    topic, group = subscription.event.topic, subscription.group
    log.error("%s cannot handle a message of %s, and parks it", group, topic, exc_info=error)
    while True:
        try:
            return await park(db, topic, group, body, error)
        except PyMongoError as refusal:
            log.warning("A message of %s cannot be parked yet: %r", topic, refusal)
            await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
