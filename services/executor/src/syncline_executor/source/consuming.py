"""Tells a consumed source what came of its items. The ledger is the only witness, so no item goes before its time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_common.specs.source import Source
from syncline_connectors.capabilities import Consumable, Settled
from syncline_connectors.errors import UnreadableItem
from syncline_connectors.protocol import BadRow, Batch
from syncline_executor.engine import lent
from syncline_executor.ledger.ledger import BATCH, Ledger
from syncline_executor.mapping.faults import first_of
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.ports.context import RunContext
from syncline_executor.source.overtaking import Standing, put_away
from syncline_executor.source.spool import Spool

MOST_MESSAGES = 1000
"""For one item."""
MOST_ATTEMPTS_AHEAD = 3
"""For a record whose file holds up a loop. Then the file is rejected, and the ledger retries the record."""
_STARTS = pa.schema([("item", pa.string()), ("start", pa.int64())])


class WorkList:
    """Which staged rows belong to which item. Only a source with `consume` has any."""

    def __init__(self, context: RunContext, source: Source, connection: object) -> None:
        options = context.run.options
        self._context, self._source = context, source
        consuming = source.consume and not options.dry_run and options.limit is None
        self._connection = connection if consuming and isinstance(connection, Consumable) else None
        self._starts = [_STARTS.empty_table()]
        self._wholes: dict[str, list[str]] = {}
        """The items that hold many records, each with the messages of its failures."""

    def note(self, batch: Batch, first_row: int) -> None:
        count = batch.rows.num_rows
        if self._connection is None or batch.items is None:
            return
        if isinstance(batch.items, str):
            messages = self._wholes.setdefault(batch.items, [])
            messages += [f"{origin}: {why}" for origin, why in batch.bad_rows[: MOST_MESSAGES - len(messages)]]
            if count:
                self._starts.append(pa.table([[batch.items], [first_row]], schema=_STARTS))
        else:
            self._starts.append(pa.table([batch.items, pa.arange(first_row, first_row + count)], schema=_STARTS))

    def note_failure(self, row: int, failure: BadRow) -> None:
        """Of a row that was read as a record, in an item that holds many."""
        if self._connection is not None:
            item = [each["item"] for each in pa.concat_tables(self._starts).to_pylist() if each["start"] <= row][-1]
            self._wholes[item].append(f"{failure.origin}: {failure.message}")

    @contextmanager
    def rejecting_unreadable(self) -> Iterator[None]:
        """The run fails, but the item must not block the list for ever."""
        try:
            yield
        except UnreadableItem as error:
            if self._connection is not None:
                self._context.check_lease()
                self._connection.consume(self._source, [Settled(error.item, [str(error)])])
            raise

    def settle(self, ledger: Ledger, mapper: Mapper | None, spool: Spool, read: int) -> dict[str, int]:
        """Returns the counts of items. There is no mapper if there are no rows."""
        if (connection := self._connection) is None:
            return {}
        counts = Counter[str]()

        def counted(items: Iterable[Settled]) -> Iterator[Settled]:
            for settled in items:
                self._context.check_lease()
                counts["rejected" if settled.failures else "consumed"] += 1
                yield settled

        standings = self._judged(ledger, mapper, spool, read)
        stayed = put_away(standings, lambda items: connection.consume(self._source, counted(items)) or ())
        if (turn := self._context.turn) and turn.file:
            turn.stays = bool(stayed)
        return counts

    def _judged(self, ledger: Ledger, mapper: Mapper | None, spool: Spool, read: int) -> Iterator[Standing]:
        rowless = dict(self._wholes)
        for row in self._standings(ledger, mapper, read) if mapper else ():
            item, whole = row["item"], row["item"] in self._wholes
            messages = rowless.pop(item, []) + [
                f"{spool.origin_of(failure['origin'], failure['line'])}: " * whole + failure["message"]
                for failure in row["failures"] or ()
            ]
            # A row that `where` does not select may be another task's work.
            if whole or not row["excluded"]:
                yield Standing(Settled(item, messages[:MOST_MESSAGES]), not row["unsettled"], row["overtaken_by"] or ())
        yield from (Standing(Settled(item, messages)) for item, messages in rowless.items())

    def _standings(self, ledger: Ledger, mapper: Mapper, read: int) -> Iterator[dict[str, Any]]:
        """An outage is not the item's fault, so it stays where it is."""
        turn = self._context.turn
        patient = f"l.attempts < {MOST_ATTEMPTS_AHEAD}" if turn and turn.file and not turn.is_last else "true"
        query = f"""
            SELECT item, bool_and(verdict = 'excluded') AS excluded, bool_or(unsettled) AS unsettled,
                arg_min(struct_pack(origin, line, message), "row", {MOST_MESSAGES})
                    FILTER (message IS NOT NULL) AS failures,
                list(DISTINCT last_item) FILTER (last_item <> item AND verdict NOT IN ('excluded', 'unkeyed'))
                    AS overtaken_by
            FROM (
                SELECT s.*, item, coalesce(unkeyed, if(l.status = 'failed', l.error_message, NULL)) AS message,
                    unkeyed IS NULL AND (l.key IS NULL OR l.open OR l.status = 'failed'
                        AND l.error_code = '{RecordCode.DESTINATION_UNAVAILABLE}' AND {patient}) AS unsettled,
                    arg_max(item, "row") OVER (PARTITION BY s.key, verdict = 'excluded') AS last_item
                FROM (
                    SELECT __row AS "row", __key AS key, __verdict AS verdict, __origin AS origin, __line AS line,
                        CASE WHEN __verdict = 'unkeyed' THEN ({first_of(mapper.faults)})[2] END AS unkeyed
                    FROM {mapper.query.over()} WHERE __row < {read}
                ) s ASOF JOIN starts ON s."row" >= starts.start LEFT JOIN {ledger.sql} l ON l.key = s.key
            ) GROUP BY item ORDER BY min("row")"""
        with lent(ledger.engine, "starts", pa.concat_tables(self._starts)):
            for batch in ledger.snapshot(query, BATCH):
                yield from batch.to_pylist()
