"""How the slots of `capture: log` stand in their sources. The gauges and the checkup both read this."""

from typing import Literal, get_args

from syncline_common.service import telemetry
from syncline_common.stores.log_slots import LogSlot, LogSlots
from syncline_common.stores.mongo import Database

State = Literal["ok", "filling", "dropped", "unreachable"]


def state_of(slot: LogSlot) -> State:
    if slot.error:
        return "unreachable"
    if slot.dropped_at:
        return "dropped"
    return "filling" if slot.held and 2 * slot.held > slot.limit else "ok"


def concern(slot: LogSlot) -> str | None:
    """What a person should hear of it."""
    own = f"The slot {slot.name} of {slot.id} in {slot.channel_id}"
    return {
        "unreachable": f"{own} cannot be looked after, and may be holding log back. {slot.error}",
        "dropped": f"{own} held more than max_log_size, and was dropped. The task's next run compares in full.",
        "filling": f"{own} holds {(slot.held or 0) / 10**6:,.0f} MB of log, over half of max_log_size. Run the task, "
        "and look for a transaction that stays open in the source.",
    }.get(state_of(slot))


async def report_slots(db: Database) -> None:
    slots = [slot for slot in await LogSlots(db).all() if slot.held is not None or slot.error]
    telemetry.LOG_HELD.set(max((slot.held or 0 for slot in slots), default=0))
    for state in get_args(State):
        telemetry.LOG_SLOTS.labels(state).set(sum(state_of(slot) == state for slot in slots))
