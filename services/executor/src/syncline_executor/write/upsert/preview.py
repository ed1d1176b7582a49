"""A dry run's stand-in for the delivery: it finds and compares as a real run would, and writes nothing."""

from collections.abc import Sequence

from syncline_common.stores.run_items import Previewed
from syncline_connectors.fields import Field
from syncline_connectors.protocol import LINK
from syncline_executor.ledger.transitions import TRANSITIONS
from syncline_executor.mapping.mapper import Mapper, field_of
from syncline_executor.plan.previewed import field_changes
from syncline_executor.ports.report import Report
from syncline_executor.values.comparison import Cell, cells
from syncline_executor.values.masking import Masking
from syncline_executor.write.change import Change, Result
from syncline_executor.write.chunk import Chunk
from syncline_executor.write.upsert.delivery import Delivery


class Preview:
    def __init__(self, delivery: Delivery, mapper: Mapper, masking: Masking, report: Report) -> None:
        self._delivery, self._mapper, self._masking, self._report = delivery, mapper, masking, report
        self._engine, self._shown_link = mapper.query.engine, delivery.ledger.shown_link

    def deliver(self, chunk: Chunk) -> None:
        delivery, fields = self._delivery, list(self._mapper.fields.values())
        delivery.take_all_apart(chunk)
        changes, values = chunk.changes, chunk.values
        pending = [change for change in changes if change.result is None]
        delivery.locator.verify([change for change in pending if change.verdict == "send" or change.witness])
        unplaced = pending
        while unplaced:
            delivery.locator.locate(unplaced, values)
            delivery.comparer.judge(chunk, unplaced, delivery.locator)
            unplaced = [change for change in unplaced if change.disproven and not (change.result or change.intent)]
        if any(change.verdict == "missing" for change in pending) and delivery.disabling is not None:
            fields = [
                field_of(delivery.writer.description, name, "on_missing") for name in delivery.disabling.column_names
            ]
            values = delivery.disabling
        old = self._fetch([change for change in pending if change.intent], fields)
        new = cells(self._engine, values, fields) if values.num_rows else []
        listed = [self._previewed(change, old.get(change.link or "", {}), new) for change in changes]
        self._report.preview([item for item in listed if item])

    def _previewed(self, change: Change, old: dict[str, Cell], new: list[dict[str, Cell]]) -> Previewed | None:
        intent, change.intent, change.owed = change.intent, None, None
        item = Previewed(key=change.entry.key or "", link=self._shown_link(change.link), action="skip")
        if intent == "remove" and not (new and change.verdict == "missing"):
            change.result, item.action, change.link = Result("removed"), "remove", None
        elif intent is not None:
            resting = {field for group in change.resting_groups for field in self._mapper.groups[group]}
            sent = {name: cell for name, cell in new[max(change.index, 0)].items() if name not in resting}
            item.changes = field_changes(old, sent, self._masking, self._is_masked)
            if intent == "create":
                change.result, item.action = Result("created"), "create"
            elif intent == "remove":
                change.result, item.action = Result("disabled"), "disable"
            elif item.changes:
                change.result, item.action = Result("modified"), "modify"
            else:
                change.result, item.reason = Result("equal"), "The destination already has these values."
        elif change.result is None or change.result.effect == "failed":
            return None
        elif change.result.effect == "linked":
            item.action = "link"
        else:
            item.reason = change.result.reason or TRANSITIONS[change.result.effect].reason
        return item

    def _fetch(self, changes: Sequence[Change], fields: Sequence[Field]) -> dict[str, dict[str, Cell]]:
        links = list({change.link: None for change in changes if change.link is not None})
        if not links:
            return {}
        batch = self._delivery.writer.fetch(links, [field.name for field in fields])
        return dict(zip(batch.rows[LINK].to_pylist(), cells(self._engine, batch.rows, fields), strict=True))

    def _is_masked(self, name: str) -> bool:
        return name in self._mapper.mapped and self._masking.covers(self._mapper.mapped[name].inputs)
