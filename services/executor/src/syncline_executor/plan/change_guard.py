"""The change guard: finds out whether a plan would empty one field in many records.

Where the destination can be asked, a sample settles most runs. Elsewhere the ledger counts the filled fields.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import pyarrow as pa

from syncline_common.specs.policies import Guard
from syncline_common.stores.ledger_heads import Filled
from syncline_connectors.protocol import LINK, Refusal, Writer
from syncline_executor.engine import rows, scalar
from syncline_executor.mapping.content import Content
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.plan.changes import ChangeSet
from syncline_executor.plan.guards import emptying, exceeds
from syncline_executor.source.spool import Spool
from syncline_executor.values.sql import literal

EXPECTED_IN_SAMPLE = 60
"""A sample is so large that it holds this many if the guard is just reached. Under a quarter of that, it is not."""
AT_ONCE = 5_000
_LINKED = "link IS NOT NULL AND status <> 'removed'"


def is_empty(value: object) -> bool:
    return value is None or value == [] or (isinstance(value, str) and value.strip() in ("", "[]"))


def sample_size(guard: Guard, due: int, records: int) -> int:
    allowed = max(guard.records, guard.percent * records / 100, 1)
    return min(due, ceil(EXPECTED_IN_SAMPLE * due / allowed))


def filled_now(plan: ChangeSet, mapper: Mapper) -> Filled:
    counts = [f"count(*) FILTER (trim({value.canonical}) NOT IN ('', '[]'))" for value in mapper.mapped.values()]
    sent = f"{mapper.query.giving(*counts)} WHERE __row IN (FROM {plan.sent_rows})"
    ((records, *filled),) = rows(plan.ledger.engine, f"SELECT {', '.join(['count(*)', *counts])} FROM {sent}")
    return Filled(records=records, fields=list(zip(mapper.mapped, filled, strict=True)))


def empty_fields(plan: ChangeSet, mapper: Mapper, *, only_due: bool) -> str:
    """A query for a text for each key and field that is sent without a value."""
    named = (
        f"if(trim({value.canonical}) NOT IN ('', '[]'), NULL, {literal(name)})" for name, value in mapper.mapped.items()
    )
    fields = f"[{', '.join(named)}]"
    sent = f"""SELECT "row" FROM {plan.due_records} WHERE verdict = 'send'""" if only_due else f"FROM {plan.sent_rows}"
    empty = (
        f"SELECT __key, unnest({fields}) AS field FROM {mapper.query.giving('__key', fields)} WHERE __row IN ({sent})"
    )
    return f"SELECT json_array(__key, field) FROM ({empty}) WHERE field IS NOT NULL"


def check_filled(guard: Guard, before: Filled, now: Filled, missing: int) -> None:
    """A record that has left, or fails, takes its values along without emptying them."""
    gone, filled = max(missing, before.records - now.records), dict(now.fields)
    for name, count in before.fields:
        if name in filled and exceeds(guard, emptied := count - filled[name] - gone, before.records):
            raise emptying(name, emptied, before.records)


@dataclass(frozen=True)
class Emptying:
    plan: ChangeSet
    spool: Spool
    mapper: Mapper
    content: Content
    writer: Writer

    def check(self, guard: Guard) -> None:
        """Records that have no link yet may have a counterpart, and are weighed apart."""
        ledger = self.plan.ledger
        ((linked, new),) = rows(ledger.engine, f"SELECT count(link), count(*) - count(link) FROM {self._sending}")
        records = scalar(ledger.engine, f"SELECT count(*) FROM {ledger.sql} WHERE {_LINKED}")
        self._check(guard, "link IS NOT NULL", linked, records)
        self._check(
            guard, "link IS NULL", new if self.mapper.match else 0, records + max(new, self.plan.source.sifted.unlisted)
        )

    @property
    def _sending(self) -> str:
        planned = f"{self.plan.due_records} LEFT JOIN {self.plan.entries} l USING (key)"
        return f"""(SELECT "row", l.link FROM {planned} WHERE verdict = 'send')"""

    def _check(self, guard: Guard, which: str, due: int, records: int) -> None:
        if not exceeds(guard, due, records):
            return
        emptied, looked_at, sample = Counter[str](), 0, sample_size(guard, due, records)
        query = f'FROM {self._sending} WHERE {which} ORDER BY hash("row")'
        parts = (f"{query} LIMIT {sample}", f"{query} OFFSET {sample}")
        for batch in (batch for part in parts for batch in self.plan.ledger.snapshot(part, min(sample, AT_ONCE))):
            self.plan.ledger.context.checkpoint()
            emptied.update(self._emptied(batch.sort_by("row")))
            looked_at += batch.num_rows
            name, most = next(iter(emptied.most_common(1)), ("", 0))
            # The rest is counted too, unless that would keep a person waiting.
            if exceeds(guard, most, records) and (looked_at == due or due - looked_at > AT_ONCE):
                raise emptying(name, most, records, at_least=looked_at < due)
            if looked_at >= sample and most * 4 < EXPECTED_IN_SAMPLE * looked_at / sample and sample < due:
                return

    def _emptied(self, batch: pa.RecordBatch) -> Iterator[str]:
        """A field's name for each record in which it would be emptied."""
        names = list(self.content.written)
        given = self.spool.take(batch["row"].to_pylist()).append_column("__planned", pa.nulls(len(batch), pa.uint64()))
        mapped = self.content.map(given)
        values = pa.table({name: mapped[f"w{number}"] for number, name in enumerate(names)})
        empty: dict[int, list[str]] = {}
        sound = mapped["fault"].is_null().to_pylist()
        for name, column in zip(names, values.columns, strict=True):
            if column.null_count or not pa.types.is_primitive(column.type):
                for row, value in enumerate(column.to_pylist()):
                    if sound[row] and is_empty(value):
                        empty.setdefault(row, []).append(name)
        links = self._links(list(empty), batch["link"].to_pylist(), values)
        if asked := list(dict.fromkeys(name for row in links for name in empty[row])):
            held = self.writer.fetch(list(dict.fromkeys(links.values())), asked).rows.rename_columns([*asked, LINK])
            old = {record[LINK]: record for record in held.to_pylist()}
            for row, link in links.items():
                yield from (name for name in empty[row] if link in old and not is_empty(old[link][name]))

    def _links(self, wanted: Sequence[int], known: Sequence[str | None], values: pa.Table) -> dict[int, str]:
        links = {row: link for row in wanted if (link := known[row]) is not None}
        if new := [row for row in wanted if row not in links]:
            answers = zip(new, self.writer.find(values.select(self.mapper.match).take(new)), strict=True)
            links |= {row: found[0] for row, found in answers if not isinstance(found, Refusal) and len(found) == 1}
        return links


def may_reach(guard: Guard, plan: ChangeSet) -> bool:
    """False for most runs, at the cost of one page of the ledger."""
    if plan.due <= guard.records:
        return False
    ledger = plan.ledger
    if ledger.head.pages == 1:
        return True
    return exceeds(guard, 2 * plan.due, ledger.at_least(_LINKED))
