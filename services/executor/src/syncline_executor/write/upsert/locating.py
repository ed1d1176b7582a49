"""Finds each record's counterpart, and decides by the task's action what to do about it. It only reads."""

from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_common.specs.destination import Action, Destination
from syncline_connectors.protocol import Refusal
from syncline_executor.columns import rows_at
from syncline_executor.ledger import transitions
from syncline_executor.ledger.entry import Entry, Intent
from syncline_executor.ledger.witnesses import needs_proof
from syncline_executor.mapping.faults import SHOWN_LENGTH
from syncline_executor.values.comparison import Cell
from syncline_executor.write.change import Change, Failure, Result, failed
from syncline_executor.write.correcting import relinked
from syncline_executor.write.holders import Holder, Holders
from syncline_executor.write.proof import Prover
from syncline_executor.write.upsert.neighbours import Neighbours

_STEPS: dict[tuple[Action, bool], Intent | Result] = {
    ("create", False): "create",
    ("create", True): Result("exists"),
    ("upsert", False): "create",
    ("upsert", True): "update",
    ("update", False): Result("absent"),
    ("update", True): "update",
    ("delete", False): Result("absent"),
    ("delete", True): "remove",
    ("link", False): Result("absent"),
    ("link", True): Result("linked"),
    ("append", False): "create",
}
"""By action, and by whether there is a counterpart."""
_STRANGER_STAYS = Result("absent", reason="Its counterpart is gone, and the one that has its id now was not touched.")


def rows_of(changes: Sequence[Change], values: pa.Table) -> pa.Table:
    return rows_at(values, [change.index for change in changes])


def outcome_unknown(cause: str) -> Result:
    return failed(
        RecordCode.OUTCOME_UNKNOWN,
        f"It may or may not have been created, and without a match it cannot be looked up ({cause.rstrip('.')}). "
        "Look in the destination: restart the record if it is not there, or resolve the failure if it is.",
    )


def counterpart_changed(differences: Mapping[str, tuple[str | None, str | None]]) -> Result:
    """From the last written and the present value of each match field that differs."""

    def listed(side: int) -> str:
        values = ((name, pair[side]) for name, pair in differences.items())
        return " and ".join(f"{name} empty" if text is None else f'{name} "{text}"' for name, text in values)

    name, (_, present) = next(iter(differences.items()))
    message = (
        f"Its counterpart had {listed(0)}, and the one at its link now has {listed(1)}. It was not touched. "
        "If that is the same record, restart this one with --keep-link. If not, restart it by its key for a new one."
    )
    return Result("failed", Failure(RecordCode.COUNTERPART_CHANGED, message, name, present))


class Locator:
    def __init__(
        self,
        prover: Prover,
        destination: Destination,
        match: Sequence[str],
        holders: Holders,
        neighbours: Neighbours,
        hidden: Callable[[str, str], str],
    ) -> None:
        """`hidden` gives a field's value as a message may show it."""
        self._prover, self._writer, self.match, self.holders = prover, prover.writer, list(match), holders
        self._action, self._drained, self._neighbours = destination.action, destination.drained, neighbours
        self._hidden = hidden
        self.can_create_again = bool(match) or self._action == "append" or self._writer.description.idempotent_create
        self.evicted: dict[str, Entry] = {}
        """Entries whose link another key has taken over, to be stored in the same commit as that key's."""
        self.claimed: dict[str | bytes, str] = {}
        """The links and match values that this chunk's changes have asked for, each with the first one's key."""

    def begin_chunk(self) -> None:
        self.evicted, self.claimed = {}, {}

    def locate(self, changes: Sequence[Change], values: pa.Table) -> None:
        """Gives each change a result, or the intent to write."""
        if self._action in ("create", "link"):
            self.verify([change for change in changes if change.verdict == "send"])
        self.verify(self._contested([change for change in changes if change.verdict != "send"]))
        unplaced = self._match_again([change for change in changes if change.disproven])
        self._find([c for c in changes if c.link is None and not c.verified and c.result is None], values)
        self._settle([(change, link) for change, link in unplaced if change.link is None])
        self._spare_held([change for change in changes if change.verdict != "send" and change.result is None])
        for change in changes:
            if change.result is not None:
                change.intent = None
                continue
            step = _STEPS[self._action if change.verdict == "send" else "delete", change.link is not None]
            if isinstance(step, Result):
                change.intent, change.result = None, step
                continue
            if step != "update":
                change.resting_groups = frozenset()
            change.intent = step

    def verify(self, changes: Sequence[Change]) -> None:
        """Proves links through which nothing is written. A write proves its own."""
        linked = [change for change in changes if change.link is not None and not change.verified]
        proofs = self._prover.prove([change.link or "" for change in linked], [change.witness for change in linked])
        for change, proof in zip(linked, proofs, strict=True):
            change.verified, change.disproven = proof == "holds", None if proof == "holds" else proof

    def evict_stale_holders(self, claims: pa.Table) -> None:
        """A destination may give a record the id of one that was deleted by hand."""
        if not self.holders.began_empty:
            self._relink([holder for holders in self.holders.others(claims).values() for holder in holders])

    def _contested(self, removals: Sequence[Change]) -> list[Change]:
        """Those whose link another key has too. They would be spared unproven, though their rows may be elsewhere."""
        unproven = [c for c in removals if c.link and not (c.result or c.disproven) and needs_proof(c.link, c.witness)]
        rivals = self.holders.others([(change.entry.key, change.link or "") for change in unproven])
        return [change for change in unproven if change.entry.key in rivals]

    def _match_again(self, changes: Sequence[Change]) -> list[tuple[Change, str]]:
        """Looks for the values that were last written. Returns those that it does not place, with their old links."""
        if not changes:
            return []
        old = [(change, change.link or "") for change in changes]
        last = self._prover.find([change.witness for change in changes])
        # A write that was never confirmed may have given the counterpart the new values already.
        new = self._prover.find([c.match if c.disproven == "changed" else None for c in changes])
        found = []
        for (change, link), with_last, with_new in zip(old, last, new, strict=True):
            if change.disproven == "changed" and link in (*with_last, *with_new):
                change.witness, change.disproven, change.verified = (
                    change.match if link in with_new else None,
                    None,
                    True,
                )
                continue
            change.link, change.verified = None, False
            if len(with_last) == 1 and self.claimed.setdefault(with_last[0], change.entry.key) == change.entry.key:
                found.append((change, with_last[0]))
        for change, link, owner in self._take(found):
            if owner is None:
                change.link, change.disproven, change.verified = link, None, True
            else:
                del self.claimed[link]
        return [(change, link) for change, link in old if change.link is None]

    def _settle(self, lost: Sequence[tuple[Change, str]]) -> None:
        """For records whose link does not hold, and that no match has found."""
        changed = [(change, link) for change, link in lost if change.disproven == "changed" and not self._drained]
        differing = self._prover.differences([link for _, link in changed], [change.witness for change, _ in changed])
        for (change, link), differences in zip(changed, differing, strict=True):
            if differences == {} and change.result is None:  # the destination has respelled what was written
                change.link, change.witness = link, None
            elif differences and change.verdict != "send":
                change.result = change.result or _STRANGER_STAYS
            elif differences:
                shown = {n: (self._shown(n, was), self._shown(n, now)) for n, (was, now) in differences.items()}
                change.link, change.result = link, change.result or counterpart_changed(shown)
        for change, _ in lost:
            if change.link is None and change.verdict != "send" and change.disproven == "absent":
                change.result = change.result or Result("removed")
            change.owed, change.disproven = change.owed if change.link is not None else None, None

    def _shown(self, name: str, cell: Cell) -> str | None:
        return None if cell.shown is None else self._hidden(name, str(cell.shown))[:SHOWN_LENGTH]

    def _find(self, changes: Sequence[Change], values: pa.Table) -> None:
        asked = []
        for change in changes:
            if not self.match or change.verdict == "missing":
                change.verified = True
            elif change.match is None:
                message = f"{' or '.join(self.match)} is empty, so its counterpart cannot be looked for."
                change.result = failed(RecordCode.EMPTY_MATCH, message, self.match[0])
            elif self._claim(change, change.match):
                asked.append(change)
        answers = self._writer.find(rows_of(asked, values).select(self.match)) if asked else []
        found = []
        for change, links in zip(asked, answers, strict=True):
            change.verified = True
            if isinstance(links, Refusal):
                change.result = Result("failed", Failure(links.code, links.message, links.field))
            elif len(links) > 1:
                message = f"{len(links)} records in the destination have this {' and '.join(self.match)}."
                change.result = failed(RecordCode.AMBIGUOUS_MATCH, f"{message} None was touched.", self.match[0])
            elif links and self._claim(change, links[0]):
                found.append((change, links[0]))
        for change, link, owner in self._take(found):
            if owner is None:
                change.link, change.witness, change.disproven = link, change.next_witness, None
            else:
                change.result = self._clash(owner)._replace(blocked=True)
                del self.claimed[link]

    def _take(self, found: Sequence[tuple[Change, str]]) -> list[tuple[Change, str, str | None]]:
        """Takes each link from the keys that have no more use for it. Adds the key that keeps it, if one does."""
        rivals = self._rivals([] if self._action == "link" else [(change.entry.key, link) for change, link in found])
        taken = []
        for change, link in found:
            holders = rivals.get(change.entry.key, [])
            owner = next((holder.entry.key for holder in holders if holder.present), None)
            if owner is None:
                self.evicted |= {holder.entry.key: transitions.unlinked(holder.entry)[0] for holder in holders}
                change.resting_groups = frozenset()
            taken.append((change, link, owner))
        return taken

    def _rivals(self, claims: Sequence[tuple[str, str]]) -> dict[str, list[Holder]]:
        """By key, the other keys whose link to the same counterpart is proven. The rest are matched again."""
        rivals = self.holders.others(claims)
        doubtful = {
            holder.entry.key: holder
            for holders in rivals.values()
            for holder in holders
            if needs_proof(holder.entry.link or "", holder.entry.witness)
        }
        held = self._prover.still_held([holder.entry for holder in doubtful.values()])
        stale = {key for key, holds in zip(doubtful, held, strict=True) if not holds}
        self._relink([doubtful[key] for key in stale])
        return {key: [each for each in holders if each.entry.key not in stale] for key, holders in rivals.items()}

    def _relink(self, stale: Sequence[Holder]) -> None:
        sends_again = self._action != "create" and not self._drained
        for holder, entry in zip(stale, relinked([holder.entry for holder in stale], self._prover), strict=True):
            after = transitions.unlinked(entry)[0] if entry.link == holder.entry.link else entry
            self.evicted[entry.key] = after if sends_again else after._replace(open=holder.entry.open)

    def _spare_held(self, changes: Sequence[Change]) -> None:
        """A counterpart that a present key links to is never removed. For a missing record, nor another task's."""
        linked = [change for change in changes if change.link is not None]
        rivals = self._rivals([(change.entry.key, change.link or "") for change in linked])
        kept = self._neighbours.keeping([change.link or "" for change in linked if change.verdict == "missing"])
        for change in linked:
            if any(holder.present for holder in rivals.get(change.entry.key, ())):
                change.link, change.owed = None, None
            elif change.verdict == "missing" and (task := kept.get(change.link or "")):
                reason = f'It has left the source, but the task "{task}" still has it, so its counterpart stays.'
                change.link, change.owed, change.result = None, None, Result("spared", reason=reason)

    def _claim(self, change: Change, what: str | bytes) -> bool:
        """Within a chunk, the first record to ask for a match value or a link has it."""
        owner = self.claimed.setdefault(what, change.entry.key)
        if owner != change.entry.key and self._action != "link":
            change.result = self._clash(owner)
        return change.result is None

    def _clash(self, owner: str) -> Result:
        fields = " and ".join(self.match)
        message = (
            f'Its {fields} finds the counterpart of the record "{owner}", which it would overwrite. '
            "Correct one of the two. If that one has left the source, run with --full."
        )
        return failed(RecordCode.MATCH_CLASH, message, self.match[0])
