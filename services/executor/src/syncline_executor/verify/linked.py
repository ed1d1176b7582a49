"""Verifies a task whose records have links."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

import pyarrow as pa

from syncline_common.specs.policies import Disable
from syncline_common.stores.run_items import Difference
from syncline_connectors.capabilities import Triggered
from syncline_connectors.errors import ObjectNotFound
from syncline_connectors.protocol import Refusal
from syncline_executor.engine import lent, texts
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import LINKED, Entry
from syncline_executor.ledger.witnesses import are_kept, may_be_reused, needs_proof
from syncline_executor.plan.guards import too_many_removals
from syncline_executor.plan.records import Records
from syncline_executor.verify.comparison import Comparison
from syncline_executor.verify.counterparts import Counterparts
from syncline_executor.verify.findings import Finding
from syncline_executor.verify.pairing import AT_ONCE, SETTLED, Expected, Pairing, named
from syncline_executor.verify.reading import Holding
from syncline_executor.write.disabling import disabling_row
from syncline_executor.write.proof import Prover
from syncline_executor.write.upsert.neighbours import Neighbours

_REMOVED = "l.status = 'removed' AND NOT l.open AND l.intent IS NULL"
_UNWANTED = "l.key NOT IN (SELECT key FROM seen WHERE verdict IN ('send', 'invalid'))"
_STRANGER = "The row at its link has other match values, so it may be another record. It is left alone."


class Linked(Comparison):
    def compare(self, prover: Prover, held: Holding | None, sample: int | None) -> None:
        spec, described, destination = self.spec, prover.writer.description, self.strategy.run.destination
        self._prover, self._there = prover, 0
        # The other actions promise that a counterpart is there, or is gone, and not what it holds.
        keeps_values = spec.destination.action in ("upsert", "update")
        self._names = self.without_stamps(self.mapper.mapped) if keeps_values else list(self.mapper.match)
        triggered = cache(partial(_triggered, destination))
        shown = {field.name for field in held.spool.fields} if held else set()
        self._counterparts = Counterparts(prover, self.mapper, self.strategy.masking, triggered, shown)
        pairing, pairs = self.pairing(self._names), bool(held and held.spool.size and self._names)
        if held and type(self.strategy.run.source) is type(destination):
            pairing.take_as_read(held.spool)
        pairing.list_own(digested=pairs)
        among = self._sampled(sample) if sample else "true"
        if held and pairs:
            pairing.list_held(held.spool, described.name)
            pairing.pair_by_match()
        records = self.sift(pairing, among)
        for some in self.suspects(records, "l.link IS NOT NULL"):
            self._look_at(some)
        others = None
        if held and held.whole and not sample:
            others = held.spool.size + held.unreadable - self._owned(pairing if pairs else None)
        if self.staged.in_full or not self.ledger.context.task.transfer.reads_a_part:
            self._find_left(records)
            self._find_enabled()
            back = self._find_back() if others is None or others > 0 else 0
            self.findings.count(**{} if others is None else {"unowned": max(0, others - back)})
        self._resend_groups()
        self._warn(described.name)

    def _sampled(self, size: int) -> str:
        """Another each time."""
        known = f"{SETTLED} AND l.link IS NOT NULL AND {named('l.key')} IN (SELECT name FROM own_rows WHERE sent)"
        self.engine.execute(
            f"CREATE OR REPLACE TABLE sampled AS SELECT {named('l.key')} FROM {self.entries} l WHERE ({known}) "
            f"OR {_REMOVED} AND coalesce(l.link, l.former_link) IS NOT NULL AND {self.staged.in_full} "
            f"ORDER BY NOT ({known}), hash(l.key, {self.ledger.context.token}) LIMIT {size};"
            "DELETE FROM own_rows WHERE name NOT IN (FROM sampled)"
        )
        return f"{named('l.key')} IN (FROM sampled)"

    def _look_at(self, some: Expected) -> None:
        entries, values = some.entries, some.values.select(self._names)
        compared = self._counterparts.compare([entry.link or "" for entry in entries], values)
        links = [entry.link if fields is not None else None for entry, fields in zip(entries, compared, strict=True)]
        strangers = self._strangers(entries, [row for row, fields in enumerate(compared) if fields])
        lost = [row for row, link in enumerate(links) if link is None or row in strangers]
        moved = self._moved(entries, lost, some.values)
        for row in lost:
            links[row], compared[row] = None, None
        again = self._counterparts.compare(list(moved.values()), values.take(pa.array(moved, pa.int64())))
        for (row, link), fields in zip(moved.items(), again, strict=True):
            links[row], compared[row] = link, fields
        found = []
        for row, (entry, fields) in enumerate(zip(entries, compared, strict=True)):
            self._there += fields is not None
            shown = self.ledger.shown_link(links[row] or entry.link, some.hidden[row])
            if fields:
                found.append(Finding(Difference(key=entry.key, link=shown, kind="different", fields=fields)))
            elif fields is not None:
                self.findings.count(matching=1)
            elif self.spec.destination.drained:
                self.findings.count(excused=1)
            else:
                reason = _STRANGER if row in strangers else None
                # Unless a person has asked for the repair, a person is to say whose that row is.
                gives_up = reason and self.strategy.options.purpose == "verify"
                missing = Difference(key=entry.key, link=shown, kind="missing", reason=reason)
                found.append(Finding(missing, "relink" if gives_up else "send"))
        self.findings.add(found)

    def _strangers(self, entries: Sequence[Entry], differing: Sequence[int]) -> set[int]:
        doubted = [row for row in differing if needs_proof(entries[row].link or "", entries[row].witness)]
        proofs = self._prover.prove_entries([entries[row] for row in doubted])
        return {row for row, proof in zip(doubted, proofs, strict=True) if proof == "changed"}

    def _moved(self, entries: Sequence[Entry], lost: list[int], values: pa.Table) -> dict[int, str]:
        """A table that was reloaded has its records under other ids."""
        if not (lost and self.mapper.match):
            return {}
        answers = self._prover.writer.find(values.select(self.mapper.match).take(lost))
        pairs = zip(lost, answers, strict=True)
        return {row: links[0] for row, links in pairs if not isinstance(links, Refusal) and len(links) == 1}

    def _owned(self, pairing: Pairing | None) -> int:
        """How many of the destination's rows are counterparts."""
        has_link = "l WHERE l.link IS NOT NULL"
        owned = self._there + self.number(f"{self.entries} {has_link}") - self.number(f"rest {has_link}")
        unseen = f"rest {has_link} AND l.key NOT IN (SELECT key FROM suspects)" if self.number("suspects") else None
        unseen = unseen or f"rest {has_link}"
        if pairing and self.number(unseen):
            held = pairing.held_links(self._prover.writer.description.primary_key or self.mapper.match)
            self.engine.execute(f"CREATE OR REPLACE TABLE listed_links AS FROM ({held}) WHERE link IS NOT NULL")
            owned += self.number(f"{unseen} AND l.link IN (FROM listed_links)")
            unseen += " AND l.link NOT IN (FROM listed_links)"
        return owned + sum(len(self._holding(entries)) for entries in self._batches(f"FROM {unseen}"))

    def _find_left(self, records: Records) -> None:
        """Records that have left the source, and that no run is going to remove."""
        if self.spec.on_missing == "keep" or not records.complete:
            return
        gone = "l.key NOT IN (SELECT key FROM seen WHERE key IS NOT NULL AND verdict <> 'excluded')"
        left = f"rest l WHERE {LINKED} AND l.status <> 'failed' AND {gone}"
        if not (count := self.number(left)):
            return
        stopped = too_many_removals(count, self.number(f"{self.entries} l WHERE {LINKED}"), self.spec.removal_guard)
        stopped &= self.spec.removal_guard.percent < 100 or self.ledger.context.task.table is None
        why = "The removal guard keeps runs from removing it." if stopped else "The source's log has not named it."
        for entries in self._batches(f"FROM {left} AND ({stopped} OR NOT {self.coming})"):
            there = self._unshared(self._holding(entries))
            self.findings.add([Finding(self._extra(entry, f"It has left the source. {why}"), None) for entry in there])
            count -= len(there)
        self.findings.count(excused=count)

    def _find_enabled(self) -> None:
        if not isinstance(self.spec.on_missing, Disable):
            return
        described, notation = self._prover.writer.description, self.mapper.values.notation
        row = disabling_row(self.engine, self.spec.on_missing.disable, described, notation)
        for some in self._batches(f"FROM rest l WHERE {_REMOVED} AND l.link IS NOT NULL AND {_UNWANTED}"):
            compared = self._counterparts.compare([entry.link or "" for entry in some], row.take([0] * len(some)))
            fields = {entry.key: differing for entry, differing in zip(some, compared, strict=True) if differing}
            enabled = self._unshared(self._holding([entry for entry in some if entry.key in fields]))
            extras = (self._extra(entry, "It is no longer disabled.") for entry in enabled)
            self.findings.add([Finding(it.model_copy(update={"fields": fields[it.key]})) for it in extras])

    def _find_back(self) -> int:
        """Counterparts that were removed, and are there again under the same link and with the same match values."""
        described, match = self._prover.writer.description, self.mapper.match
        link_is_proof = described.stable_ids or (bool(match) and not are_kept(described, match))
        asked_for = "l.key IN (SELECT key FROM seen WHERE verdict = 'remove')"
        unwanted = _UNWANTED if self.spec.on_missing != "keep" else asked_for
        former = f"rest l WHERE {_REMOVED} AND l.link IS NULL AND l.former_link IS NOT NULL AND {unwanted}"
        count, seen = 0, set[str | None]()
        for some in self._batches(f"SELECT * REPLACE (former_link AS link, former_witness AS witness) FROM {former}"):
            provable = [it for it in some if it.witness or link_is_proof or not may_be_reused(it.link or "")]
            back = {it.link: it for it in self._unshared(self._holding(provable)) if it.link not in seen}
            reason = "The task has removed it before."
            self.findings.add([Finding(self._extra(it, reason), "relink", it.link, it.witness) for it in back.values()])
            count, seen = count + len(back), seen | back.keys()
        return count

    def _holding(self, entries: Sequence[Entry]) -> list[Entry]:
        proofs = self._prover.prove_entries(entries)
        return [entry for entry, proof in zip(entries, proofs, strict=True) if proof == "holds"]

    def _unshared(self, entries: Sequence[Entry]) -> list[Entry]:
        """Without those whose row is by now another record's, of this task or of another."""
        if not entries:
            return []
        links = [entry.link or "" for entry in entries]
        wanted = f"l.link IN (FROM doomed_links) AND l.status <> 'removed' AND {named('l.key')} IN "
        with lent(self.engine, "doomed_links", texts(links)):
            query = f"FROM {self.entries} l WHERE {wanted} (SELECT name FROM own_rows WHERE NOT (excluded OR removes))"
            rivals = [entry for some in self._batches(query) for entry in some]
        taken = {entry.link for entry in self._holding(rivals)} | Neighbours(self.ledger, self._prover).keeping(
            links
        ).keys()
        return [entry for entry in entries if entry.link not in taken]

    def _extra(self, entry: Entry, reason: str) -> Difference:
        return Difference(key=entry.key, link=self.ledger.shown_link(entry.link), kind="extra", reason=reason)

    def _resend_groups(self) -> None:
        """A record that is due would be sent without the field groups that the ledger takes for unchanged."""
        if self.findings.repairs and self.spec.field_groups:
            changed = "SELECT key FROM rest JOIN seen USING (key) WHERE groups IS NOT NULL AND print <> fingerprint"
            self.ledger.store(f"SELECT * REPLACE (NULL AS groups) FROM {self.ledger.of_keys(changed)}")

    def _batches(self, query: str) -> Iterator[list[Entry]]:
        for batch in self.ledger.snapshot(query, AT_ONCE) if self.number(f"({query})") else ():
            self.ledger.context.checkpoint()
            yield entry_format.from_table(batch)

    def _warn(self, name: str) -> None:
        counterparts = self._counterparts
        if unshown := sorted(counterparts.unshown - counterparts.shown):
            self.report.warn(f"{name} has shown no value of {', '.join(unshown)}, so those were not compared.")
        if respelled := sorted(counterparts.respelled):
            self.report.warn(
                f"Some values of {', '.join(respelled)} differ only in spaces or letter case. "
                f"{name} has a trigger that may change them, so they count as respelled."
            )


def _triggered(destination: object, name: str, field: str) -> bool:
    with suppress(ObjectNotFound):
        return isinstance(destination, Triggered) and destination.has_trigger_for(name, field)
    return False
