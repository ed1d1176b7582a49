"""Takes a batch of writes to one table back, the last one first. A record's rows go back together, or not at all."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from syncline_common.bus.outcomes import State
from syncline_common.codes import RecordCode
from syncline_connectors.images import OWNER, Images, Row, TableChange
from syncline_connectors.kit.records.isolation import Refused, isolate
from syncline_connectors.protocol import Orphan, Refusal, Taken
from syncline_executor.columns import columns_of, with_columns
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.kept import About, Kept
from syncline_executor.write.change import Failure
from syncline_executor.write.undo.books import BY_SOMEONE, LOCKED, RENAMED, Undone, cannot
from syncline_executor.write.undo.moves import (
    Address,
    Move,
    address_of,
    are_same,
    may_be_renamed,
    moves_of,
    owned_rows,
    taken_back,
    to_image,
)

MOST_LOCKED_SECONDS = 15.0
_REFERRED_TO = BY_SOMEONE._replace(message="Another row refers to it by now, so it is left alone.")
_MADE_AGAIN = BY_SOMEONE._replace(message="Another row has taken its place since the run, so it is not brought back.")
_UNSEEN = cannot(
    "Its removal could take along what the channel's user cannot see: it is in a view, "
    "or that user lacks SELECT on a table that refers to it."
)
Keyed = list[tuple[str, Move]]


@dataclass
class Table:
    """What one write did to it."""

    images: Images
    address: Sequence[str]
    columns: list[str]
    """Those that were kept, and that it still has."""
    moves: dict[str, list[Move]]
    """By key."""
    judged: list[str]
    """The columns in which a difference means that someone has changed the row."""

    def of(self, keys: Collection[str]) -> Keyed:
        return [(key, move) for key in keys for move in self.moves.get(key, ())]

    def at(self, cursor: Any, rows: Sequence[Row], *, lock: bool = False) -> list[list[Row]]:
        """What is at the address of each by now."""
        found: list[list[Row]] = [[] for _ in rows]
        if rows:
            for place, row in owned_rows(
                self.images.read(cursor, to_image(rows, self.address), self.columns, lock=lock)
            ):
                found[place].append(row)
        return found


class Write(NamedTuple):
    about: About
    tables: list[Table]
    renamed: set[str]
    """The records that need a column which is no longer there."""


class _Again(Exception):
    """A record is to be left alone of which a later write is already taken back."""


def spelled(images: Images, cursor: Any, change: TableChange) -> pa.Table:
    """The whole of `after`."""
    if change.given is None or not len(change.given):
        return change.after
    given = change.given.select([name for name in change.given.column_names if images.has(name)])
    return (
        with_columns(change.after, **columns_of(images.spelled(cursor, given))) if given.num_columns else change.after
    )


@dataclass
class Reversal:
    images: Images
    dry_run: bool
    is_alone: bool
    """No other undo comes before this one. In a dry run, those would have removed rows that are still there."""
    _gone: dict[str, set[Address]] = field(default_factory=dict)
    """In a dry run: the rows that would have gone by now, where that can matter."""
    _others: dict[str, Images] = field(default_factory=dict)

    def take_back(
        self, parts: Sequence[Kept], names: Mapping[str, str], due: Mapping[str, Entry], met: Collection[str]
    ) -> dict[str, Undone | Failure]:
        """`parts` has the newest first. `names` gives the key for an alias. A dry run takes `met` for unchanged."""
        with self.images.transaction(writes=False) as cursor:
            self._writes = [self._write(cursor, part, names) for part in parts]
        self._of: dict[str, list[int]] = {}
        for place, write in enumerate(self._writes):
            for key in filter(due.__contains__, reversed(write.tables[0].moves)):
                self._of.setdefault(key, []).append(place)
        self._met, self._waited = met, 0.0
        results: dict[str, Failure | bool] = {}
        results |= {key: RENAMED for write in self._writes for key in write.renamed if key in self._of}
        pending = [key for key in self._of if key not in results]
        while pending:
            # A row may have been refused for one that has gone back since.
            found = dict(isolate(pending, self._attempt, lambda keys, refusal: [(k, _failure(refusal)) for k in keys]))
            refused = [
                key for key, it in found.items() if isinstance(it, Failure) and it.code == RecordCode.NOT_UNDOABLE
            ]
            results, pending = results | found, refused if len(refused) < len(pending) else []
        return {k: it if isinstance(it, Failure) else self._undone(k, due[k], wrote=it) for k, it in results.items()}

    def _write(self, cursor: Any, part: Kept, names: Mapping[str, str]) -> Write:
        keys, tables = [names.get(key, key) for key in part.records["key"].to_pylist()], list[Table]()
        renamed: set[str] = set()
        for change in part.changes:
            images = self._other(cursor, change.table)
            before, after = change.before, spelled(images, cursor, change)
            columns = [n for n in (before if len(before) else after).column_names if n != OWNER and images.has(n)]
            if not all(map(images.has, change.address)):
                renamed.update(keys)
            moves: dict[str, list[Move]] = {}
            for owner, own in moves_of(before, after, change.address if tables else None).items():
                moves.setdefault(keys[owner], []).extend(own)
            written = {*part.about.fields, *change.address}
            is_update = not tables and len(before) and len(after)
            judged = [name for name in columns if name in written or not (is_update or name in images.stamps)]
            kept = {name for image in (before, after, change.given) if image for name in image.column_names} - {OWNER}
            if is_update and (lost := [name for name in kept if not images.has(name)]):
                renamed.update(key for key, own in moves.items() if any(move.changes(lost) for move in own))
            elif not is_update and may_be_renamed(kept, images):
                renamed.update(moves)
            tables.append(Table(images, change.address, columns, moves, judged))
        main = tables[0].moves
        for key, moves_ in list(main.items()):
            if all(move.before == move.after for move in moves_) and not any(key in it.moves for it in tables[1:]):
                del main[key]
        return Write(part.about, tables, renamed)

    def _other(self, cursor: Any, name: str) -> Images:
        if name not in self._others:
            self._others[name] = self.images if name == self.images.name else self.images.other(cursor, name)
        return self._others[name]

    def _attempt(self, keys: list[str]) -> list[tuple[str, Failure | bool]]:
        """For each, whether it was written, or why it is left alone."""
        if self._waited >= MOST_LOCKED_SECONDS:
            raise Refused(Refusal("", code=RecordCode.DESTINATION_UNAVAILABLE))
        began, settled = time.monotonic(), dict[str, Failure | bool]()
        while True:
            try:
                with self.images.transaction(writes=not self.dry_run) as cursor:
                    self._go_back(cursor, keys, settled)
                return [(key, settled.get(key, True)) for key in keys]
            except _Again:
                continue
            except Refused as refused:
                self._waited += (time.monotonic() - began) * (refused.refusal.code == LOCKED.code)
                raise

    def _go_back(self, cursor: Any, keys: list[str], settled: dict[str, Failure | bool]) -> None:
        by_write: dict[int, list[str]] = {}
        for key in keys:
            for place in self._of[key]:
                by_write.setdefault(place, []).append(key)
        begun: set[str] = set()
        for place in sorted(by_write):
            write, wanted = self._writes[place], [key for key in by_write[place] if key not in settled]
            asked = [key for key in wanted if not (self.dry_run and (key in begun or key in self._met))]
            present, changed = self._judge(cursor, write, asked)
            # A write that was rolled back left them as they were before it, and so does an undo that was cut off.
            never = self._as_before(cursor, write, list(changed))
            for key in never:
                if key not in begun and place == self._of[key][-1]:
                    settled[key] = False
            for key in changed.keys() - never:
                first = self._writes[self._of[key][-1]]
                is_back = key not in begun and first is not write and self._as_before(cursor, first, [key])
                settled[key] = False if is_back else changed[key]
            if not self.dry_run and not begun.isdisjoint(changed.keys() - never):
                raise _Again
            going = [key for key in wanted if key not in changed]
            begun.update(going)
            if self.dry_run:
                self._note_gone(write, going)
            elif going:
                _apply(cursor, write, going, present)

    def _judge(self, cursor: Any, write: Write, keys: list[str]) -> tuple[dict[int, list[Row]], dict[str, Failure]]:
        """The rows that are at each move's address, by its id, and the records that are not as the write left them."""
        present, changed = {}, dict[str, Failure]()
        for table in write.tables:
            moves = table.of(keys)
            found = table.at(cursor, [(move.after or move.before)[0] for _, move in moves], lock=not self.dry_run)
            for (key, move), rows in zip(moves, found, strict=True):
                is_gone = (
                    self._gone and rows and address_of(rows[0], table.address) in self._gone.get(table.images.name, ())
                )
                present[id(move)] = rows
                if not are_same(move.after, [] if is_gone else rows, table.judged):
                    changed[key] = BY_SOMEONE if move.after else _MADE_AGAIN
            if new := [key for key, move in moves if not move.before and key not in changed]:
                reaching = (it for it in table.images.references(cursor) if it.on_delete != "refuses")
                if not all(it.readable and set(it.parent_columns) <= set(table.columns) for it in reaching):
                    changed |= dict.fromkeys(new, _UNSEEN)
        changed |= dict.fromkeys(
            self._replaced(cursor, write, [key for key in keys if key not in changed]), _MADE_AGAIN
        )
        while held := self._referred_to(cursor, write, [key for key in keys if key not in changed]):
            changed |= dict.fromkeys(held, _REFERRED_TO)
        return present, changed

    def _as_before(self, cursor: Any, write: Write, keys: list[str]) -> set[str]:
        same = set(keys)
        for table in write.tables:
            moves = table.of(keys)
            found = table.at(cursor, [(move.before or move.after)[0] for _, move in moves])
            pairs = zip(moves, found, strict=True)
            same -= {key for (key, move), rows in pairs if not are_same(move.before, rows, table.judged)}
        return same

    def _replaced(self, cursor: Any, write: Write, keys: list[str]) -> set[str]:
        """The removed records for which someone has made another row."""
        table, match = write.tables[0], write.about.match
        removed = [(key, move.before[0]) for key, move in table.of(keys) if not move.after]
        if not (removed and match and set(match) <= set(table.columns)) or set(match) == set(table.address):
            return set()
        found = table.images.read(cursor, to_image([row for _, row in removed], match), table.address)
        gone = self._gone.get(table.images.name, ())
        return {removed[place][0] for place, row in owned_rows(found) if address_of(row, table.address) not in gone}

    def _referred_to(self, cursor: Any, write: Write, keys: list[str]) -> set[str]:
        """The records of which a row would have to go that another refers to. A cascade would take that along."""
        held: set[str] = set()
        for table in write.tables:
            references = table.images.references(cursor)
            new = (
                [(key, row) for key, move in table.of(keys) if not move.before for row in move.after]
                if references
                else []
            )
            for name, columns, parent_columns, _, readable in references if new else ():
                own = [each for each in write.tables if each.images.name == name]
                unforeseen = self.dry_run and not (self.is_alone or own)
                if unforeseen or not (readable and set(parent_columns) <= set(table.columns)):
                    continue
                other = self._other(cursor, name)
                address = own[0].address if own else other.address
                going = {address_of(row, address) for each in own for _, move in each.of(keys) for row in move.after}
                by = to_image([row for _, row in new], parent_columns).rename_columns(list(columns))
                for place, row in owned_rows(other.read(cursor, by, address)):
                    if (at := address_of(row, address)) not in going and at not in self._gone.get(name, ()):
                        held.add(new[place][0])
        return held

    def _note_gone(self, write: Write, keys: list[str]) -> None:
        for table in write.tables:
            new = (row for _, move in table.of(keys) if not move.before for row in move.after)
            self._gone.setdefault(table.images.name, set()).update(address_of(row, table.address) for row in new)

    def _undone(self, key: str, was: Entry, *, wrote: bool) -> Undone:
        last, first = (self._writes[self._of[key][place]] for place in (0, -1))
        before, after = first.tables[0].moves[key][0].before, last.tables[0].moves[key][0].after
        state: State = "removed" if not before else "modified" if after else "created"
        old, new = (self.images.shown(rows[0]) if rows and before else {} for rows in (after, before))
        return Undone(was, first.about, state, old, new, wrote)


def _apply(cursor: Any, write: Write, keys: list[str], present: Mapping[int, list[Row]]) -> None:
    def is_update(table: Table, move: Move) -> bool:
        return move.is_update and (table is write.tables[0] or table.address == table.images.address)

    for table in reversed(write.tables):
        if rows := [present[id(m)][0] for _, m in table.of(keys) if m.after and not is_update(table, m)]:
            table.images.delete(cursor, table.address, to_image(rows, table.columns))
    for table in write.tables:
        moves = [move for _, move in table.of(keys)]
        updates = [(present[id(m)][0], taken_back(m, present[id(m)][0])) for m in moves if is_update(table, m)]
        if updates := [(now, then) for now, then in updates if now != then]:
            names = [name for name in table.columns if any(now[name] != then[name] for now, then in updates)]
            were, will = zip(*updates, strict=True)
            table.images.update(cursor, table.address, to_image(were, table.columns), to_image(will, names))
        if rows := [row for move in moves if not is_update(table, move) for row in move.before]:
            table.images.insert(cursor, to_image(rows, table.columns))


def _failure(refusal: Refusal) -> Failure:
    """The database's own words may quote a column that the task does not use."""
    if refusal.code == LOCKED.code:
        return LOCKED
    if isinstance(refusal, Taken):
        return cannot("Another row has one of its old values by now, which must be unique.")
    if isinstance(refusal, Orphan):
        return cannot("A foreign key forbids it: a row that it referred to is gone, or another row refers to it.")
    return cannot(
        "The destination refuses to have it as it was. Look for a new constraint, trigger or required column."
    )
