"""Asks the source and the staged rows for what the rules of `cursor` need."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from syncline_common.specs.source import Cursor
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.ledger_heads import CursorHistory, Head
from syncline_connectors.capabilities import Horizon, Transactional
from syncline_connectors.errors import InvalidTask
from syncline_connectors.protocol import ReadRequest
from syncline_executor.engine import scalar
from syncline_executor.mapping.values import Values
from syncline_executor.ports.context import RunContext
from syncline_executor.source import cursor
from syncline_executor.values import canonical
from syncline_executor.values.sql import literal

SHORT_TRANSACTION_SECONDS = 1.0


@dataclass(frozen=True)
class CursorRead:
    spec: Cursor
    history: CursorHistory
    horizon: Horizon
    now: datetime

    @classmethod
    def before(
        cls, context: RunContext, spec: Cursor, source: object, request: ReadRequest, head: Head
    ) -> "CursorRead":
        now = context.now()
        history, horizon = cursor.history_of(head.cursor, head.cursor_history, now), Horizon()
        if isinstance(source, Transactional):
            horizon = source.horizon(request, [each.transaction for each in history.awaited])
            if history.reached is None and horizon.open:
                # One that is open during a first read costs a second full read, and most are over in a moment.
                context.wait(SHORT_TRANSACTION_SECONDS)
                if (still := source.horizon(request, horizon.open).open) is not None:
                    horizon = horizon._replace(open=horizon.open & still)
        return cls(spec, history, horizon, now)

    @property
    def since(self) -> str | None:
        return cursor.start(self.history, self.spec, self.horizon.open, self.now)

    def after(self, highest: str | None, present_time: str | None) -> dict[str, Any]:
        """The fields of the ledger's head, once all that was read is in the ledger."""
        reached = cursor.advanced(self.history.reached, highest, self.horizon.ceiling or present_time, self.now)
        history = cursor.moved(self.history, self.spec, reached, self.horizon.open, self.now)
        return {"cursor": cursor.position_of(history), "cursor_history": history}


def highest_position(spec: Transfer, values: Values, present_time: str | None) -> str | None:
    """The cursor field's highest value. Text is compared as what it spells: `12:00+02:00` is before `10:30Z`."""
    if spec.source.cursor is None:
        return None
    name, query = spec.source.cursor.field, values.query
    value = values.source_field(name, "source.cursor")
    if not scalar(query.engine, f"SELECT count(nullif({value.canonical}, '')) FROM {query.giving(value.canonical)}"):
        return None
    as_text = str(value.type) in ("VARCHAR", "JSON")
    kinds = ("decimal", "timestamptz", "timestamp")
    for candidate in (values.as_kind(name, value, kind) for kind in kinds) if as_text else [value]:  # type: ignore[arg-type]
        column, spelled = candidate.column, canonical("highest", candidate.type)
        finite = "true" if candidate.type.id == "decimal" else f"isfinite({column})"
        rows = f"FROM {query.giving(column)} WHERE {finite}"
        if not (found := scalar(query.engine, f"SELECT {spelled} FROM (SELECT max({column}) AS highest {rows})")):
            continue
        if present_time is None or not cursor.may_be_any_zone(str(found), present_time):
            return str(found)
        past = f"SELECT {column} AS highest {rows} AND {column} <= CAST({literal(present_time)} AS TIMESTAMP)"
        last_witness = f"{past} ORDER BY 1 DESC LIMIT 1 OFFSET {cursor.WITNESSES - 1}"
        witnessed = scalar(query.engine, f"SELECT (SELECT {spelled} FROM ({last_witness}))")
        return cursor.believed(str(found), witnessed, present_time)
    raise InvalidTask(f'source.cursor uses "{name}", which holds neither times nor numbers. Choose a field that does.')
