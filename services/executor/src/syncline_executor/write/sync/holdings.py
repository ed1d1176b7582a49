"""Which key holds which records. Each record of either side belongs to one key, so that none overwrites another."""

from collections.abc import Sequence
from typing import Any

from syncline_executor.engine import lent, table, texts
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger import transitions
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.update import Note, Update
from syncline_executor.write.holders import Holders
from syncline_executor.write.sync.ends import UNBORN, End
from syncline_executor.write.sync.pair import Pair
from syncline_executor.write.sync.units import DESTINATION, SOURCE, Side


class Holdings:
    def __init__(self, ledger: Ledger, source: End) -> None:
        self._ledger, self._masking = ledger, source.masking
        self.hides_links = source.masking.covers(source.layout.link_fields[DESTINATION])
        self.holders = Holders(ledger, "key IN (SELECT key FROM seen)" if source.complete else None)
        self.given_up: set[str] = set()
        """The keys that have left the source, and whose counterpart another has taken over in this run."""
        self._released: dict[str, tuple[Entry, Note | None]] = {}
        self._listed: set[str] = set()
        self._outdated: set[str] = set()
        """The keys whose entries a chunk has changed besides its own, so that the plan may have older ones."""

    def up_to_date(self, listed: Sequence[Entry]) -> list[Entry]:
        """For the next chunk's entries, as the plan found them."""
        self._listed = {entry.key for entry in listed}
        newer = self.entries(list(self._listed & self._outdated))
        return [newer.get(entry.key, entry) for entry in listed]

    def entries(self, keys: Sequence[str]) -> dict[str, Entry]:
        """As they are by now. A key that the ledger lacks has a blank one."""
        found = {key: Entry(key) for key in keys}
        if keys and self._ledger.head.segments:
            with lent(self._ledger.engine, "asked", texts(keys)):
                stored = table(self._ledger.engine, f"FROM {self._ledger.of_keys('FROM asked')}")
            found |= {entry.key: entry for entry in entry_format.from_table(stored)}
        return found

    def mark_in_doubt(self, pairs: Sequence[Pair]) -> None:
        marks = {key: entry for key, (entry, _) in self._released.items()} | {p.entry.key: p.mark() for p in pairs}
        self._ledger.mark_in_doubt(entry_format.to_table(list(marks.values())))

    def about(self, pairs: Sequence[Pair], side: Side) -> None:
        """Before they are written."""
        self._ledger.kept.about([pair.entry for pair in pairs], [pair.links.get(side) for pair in pairs])

    def update(self, entries: Sequence[Entry]) -> Update:
        """These entries, and then those that were released since the last commit."""
        keys = {entry.key for entry in entries}
        others = [released for key, released in self._released.items() if key not in keys]
        if self._listed:
            # Records without a key are listed last, so then no other entry is asked for again.
            prefix = UNBORN if all(key.startswith(UNBORN) for key in self._listed) else ""
            self._outdated.update(key for key in {*keys, *self._released} - self._listed if key.startswith(prefix))
        update, self._released = Update.of(entries).plus(Update.of_each(others)), {}
        self.holders.learn(update.entries)
        return update

    def commit(self, entries: Sequence[Entry], **head: Any) -> None:
        self._ledger.commit(self.update(entries), **head)

    def release(self, entry: Entry, *, taken_over: bool = True) -> None:
        """Its records have gone over to another key."""
        if entry.key.startswith(UNBORN):
            erased, outcome = transitions.erased(entry)
            self._released[entry.key] = erased, outcome if entry.state else None
            return
        emptied = entry._replace(link=None, groups=None, intent=None, owed=None, fingerprint=0)
        self._released[entry.key] = transitions.left(emptied, 0, entry.token)
        if taken_over:
            self.given_up.add(entry.key)

    def unlink(self, entry: Entry) -> None:
        """The destination has given the id of its deleted counterpart to another record."""
        self._released[entry.key] = entry._replace(link=None), None

    def follow_keys(self, pairs: Sequence[Pair], chunk: Sequence[Pair]) -> None:
        """Moves each pair to the key that its record in the source has."""
        keys = {pair: key for pair in pairs if (key := pair.records[SOURCE].key) and key != pair.entry.key}
        entries = self.entries(list(keys.values()))
        working = {pair.entry.key: pair for pair in chunk} if keys else {}
        for pair, key in keys.items():
            former = working.get(key)
            if former is None or former.entry.key != key:
                former = None
            self.release(pair.entry)
            if pair.unborn:
                self._ledger.kept.aliases[key] = pair.entry.key
            pair.entry = entries[key]._replace(open=False)
            if former is not None and former not in keys:
                former.links.pop(SOURCE, None)
                former.entry = self.unborn(former.links.get(DESTINATION, key))
            elif former is None and entries[key].link not in (None, pair.links.get(DESTINATION)):
                self._displace(Pair.of(entries[key]))

    def _displace(self, former: Pair) -> None:
        """The source has given a deleted record's key to a new one. The old counterpart must not count as new."""
        former.links.pop(SOURCE, None)
        blank = self.unborn(former.links[DESTINATION])
        former.entry = blank._replace(status="skipped", fingerprint=former.base.fingerprint)
        self._released[blank.key] = former.mark(), None

    def unborn(self, link: str) -> Entry:
        return Entry(UNBORN + (self._masking.hashed(link) if self.hides_links else link))
