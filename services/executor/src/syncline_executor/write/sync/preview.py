"""A dry run's stand-in for the exchange: it reads and merges as a real run would, and writes nothing."""

from typing import Any

from syncline_common.stores.run_items import Previewed
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.plan.previewed import field_changes
from syncline_executor.ports.report import Report
from syncline_executor.values.masking import Masking
from syncline_executor.write.change import Result
from syncline_executor.write.sync.deciding import Write
from syncline_executor.write.sync.exchange import Exchange
from syncline_executor.write.sync.pair import Pair, fields_of
from syncline_executor.write.sync.units import DESTINATION, OTHER, Side

_ACTIONS: dict[str, Any] = {"create": "create", "update": "modify", "remove": "remove", "disable": "disable"}


class Preview:
    def __init__(self, ledger: Ledger, masking: Masking, report: Report) -> None:
        self._shown_link, self._masking, self._report = ledger.shown_link, masking, report

    def deliver(self, exchange: Exchange) -> None:
        exchange.prepare([pair for pair in exchange.chunk if pair.result is None])
        listed = []
        for pair in exchange.chunk:
            pair.owed = None
        for pair, writes in exchange.writes(exchange.chunk).items():
            for side, write in writes.items():
                listed.append(self._previewed(exchange, pair, side, write))
                exchange.judge.landed(pair, side, write.step, [])
                pair.result = Result("removed" if pair.owed == "removed" else "equal")
            pair.result = pair.result or Result("equal")
            if not writes and pair.result.effect != "failed":
                reason = " ".join(filter(None, pair.notes)) if pair.result.effect == "excluded" else None
                listed.append(self._item(pair, "skip", reason or "Both sides already have these values."))
        self._report.preview(listed)

    def _previewed(self, exchange: Exchange, pair: Pair, side: Side, write: Write) -> Previewed:
        item = self._item(pair, _ACTIONS[write.step], f"In the {side}. {write.note}".strip())
        old = pair.records[side].own if side in pair.records else {}
        new = exchange.disabling[side].cells if write.step == "disable" else {}
        if write.units:
            new = {name: pair.records[OTHER[side]].mapped[name] for name in fields_of(write.units, side)}
        item.changes = field_changes(old, new, self._masking, lambda name: self._masking.covers([name]))
        return item

    def _item(self, pair: Pair, action: Any, reason: str) -> Previewed:
        link = self._shown_link(pair.links.get(DESTINATION), pair.hidden)
        return Previewed(key=pair.entry.key, link=link, action=action, reason=reason)
