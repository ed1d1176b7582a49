"""A table whose rows belong to the rows of another, and are written with them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Generic, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from syncline_connectors.errors import InvalidTask, TransientError
from syncline_connectors.fields import Description
from syncline_connectors.kit.names import field_named
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.links import LinkKey
from syncline_connectors.protocol import LINK, Refusal
from syncline_connectors.proving import NO_WITNESS
from syncline_connectors.sql.table import Cursor, Table


class _Family(NamedTuple):
    parents: list[str]
    keys: pa.Table
    """For each parent, the child table's columns that refer to it."""
    rows: pa.Table
    """The items, with those columns."""
    owners: list[int]
    """Where items have a key, each one's place in `parents`."""


class ChildTable(Generic[Cursor]):
    def __init__(
        self,
        name: str,
        table: Table[Cursor],
        columns: Sequence[str],
        parent: Table[Cursor],
        item_key: Sequence[str] = (),
    ) -> None:
        self._name, self.description = name, table.description
        key, parent_name = parent.key.names, parent.description.name
        if table.description.name == parent_name:
            raise InvalidTask(f"children.{name} names the destination itself. For a tree, map the parent with ref().")
        if len(columns) != len(key):
            raise InvalidTask(
                f"children.{name}.parent must name one column for each column of the key of {parent_name}, "
                f"in its order: {', '.join(key) or 'it has no key'}."
            )
        if not (table.rolls_back and parent.rolls_back):
            raise InvalidTask(f"children.{name} needs transactions, which {name} or {parent_name} lacks. Use InnoDB.")
        self._by_parent = table.keyed(LinkKey.of(table.description, columns))
        self._unlinked = table.keyed(LinkKey.of(table.description, []))
        self.item_key = list(item_key)
        """With one, `merge` takes the place of `clear` and `fill`."""
        self._by_row = table.keyed(LinkKey(table.description, [*columns, *item_key]))

    def clear(self, cursor: Cursor, parents: Sequence[str]) -> None:
        with self._blamed():
            self._by_parent.clear(cursor, parents)

    def fill(self, cursor: Cursor, parents: Sequence[str | None], lists: pa.ChunkedArray) -> None:
        """Gives each parent the items of its list. Those of a parent that is None are left out."""
        family = self._family(parents, lists)
        if len(family.rows):
            with self._blamed():
                self._unlinked.insert(cursor, family.rows)

    def merge(self, cursor: Cursor, parents: Sequence[str | None], lists: pa.ChunkedArray) -> set[str]:
        """The same, but a row whose key is in the list stays. Returns the parents of which a row has changed."""
        (links, keys, rows, owners), table = self._family(parents, lists), self._by_row
        if not links:
            return set()
        with self._blamed():
            held = table.find(cursor, keys)
            # Without a primary key, rows that share their key cannot be told apart, and are all replaced.
            free = {link for link, count in Counter(chain(*held)).items() if count == 1}
            found = table.find(cursor, rows.select([*keys.column_names, *self.item_key])) if len(rows) else []
            kept: dict[int, str] = {}
            for place, candidates in [*self._spelled_alike(cursor, rows, found), *enumerate(found)]:
                link = next((each for each in candidates if each in free), None)
                if link is not None and place not in kept:
                    free.remove(link)
                    kept[place] = link
            staying, new = set(kept.values()), [place for place in range(len(rows)) if place not in kept]
            gone = {
                link: parent for parent, own in zip(links, held, strict=True) for link in own if link not in staying
            }
            changed = {*gone.values(), *(links[owners[place]] for place in new)}
            if gone:
                table.clear(cursor, list(gone))
            if kept:
                values = rows.drop_columns(keys.column_names).take(list(kept))
                answers = table.update(cursor, list(kept.values()), values, NO_WITNESS)
                if any(answer.effect == "absent" for answer in answers):
                    raise TransientError(f"Another program removed a row of {self._name} while it was being written.")
                changed |= {links[owners[place]] for place, a in zip(kept, answers, strict=True) if a.effect != "equal"}
            if new:
                self._unlinked.insert(cursor, rows.take(new))
        return changed

    def holds(
        self, cursor: Cursor, parents: Sequence[str], lists: pa.ChunkedArray, fields: Sequence[str]
    ) -> list[bool]:
        """Whether each parent has a row for each item, with its values in those fields. NULL stands for any value."""
        rows, owners = self._family(parents, lists).rows, pc.list_parent_indices(lists.combine_chunks()).to_pylist()
        items, lacking = rows.select([*self._by_parent.key.names, *fields]).to_pylist(), set()
        wanted = Counter(map(repr, items))
        by_filled: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for place, item in enumerate(items):
            by_filled[tuple(name for name, value in item.items() if value is not None)].append(place)
        for names, places in by_filled.items():
            found = zip(places, self._by_row.find(cursor, rows.select(names).take(places)), strict=True)
            lacking |= {owners[place] for place, links in found if len(links) < wanted[repr(items[place])]}
        return [place not in lacking for place in range(len(parents))]

    def _spelled_alike(self, cursor: Cursor, rows: pa.Table, found: list[list[str]]) -> list[tuple[int, list[str]]]:
        """A collation may take "a" for "A". Where that leaves a choice, an item gets the row with its very key."""
        claims = Counter(chain(*found))
        unsure = [place for place, own in enumerate(found) if len(own) > 1 or any(claims[link] > 1 for link in own)]
        if not unsure:
            return []
        links = list(dict.fromkeys(link for place in unsure for link in found[place]))
        stored = {row.pop(LINK): row for row in self._by_row.fetch(cursor, links, self.item_key).rows.to_pylist()}
        given = rows.select(self.item_key).to_pylist()
        return [(place, [link for link in found[place] if stored.get(link) == given[place]]) for place in unsure]

    def _family(self, parents: Sequence[str | None], lists: pa.ChunkedArray) -> "_Family":
        kept = {row: link for row, link in enumerate(parents) if link is not None}
        held, key = lists.combine_chunks().take(pa.array(kept, pa.int64())), self._by_parent.key
        parts = zip(key.names, key.columns(list(kept.values())), strict=True)
        keys = pa.table({name: _key_values(texts, name, self.description) for name, texts in parts})
        rows, owners = pa.Table.from_struct_array(held.flatten()), pc.list_parent_indices(held)
        for name in key.names:
            rows = rows.append_column(name, keys[name].take(owners))
        return _Family(list(kept.values()), keys, rows, owners.to_pylist() if self.item_key else [])

    def fetch(self, cursor: Cursor, parents: Sequence[str], fields: Sequence[str]) -> pa.Array:
        """Each parent's rows, as a list."""
        rows = self._by_parent.fetch(cursor, parents, fields).rows
        items, lists = rows.drop_columns([LINK]).to_struct_array(), defaultdict(list)
        for link, item in zip(rows[LINK].to_pylist(), items.to_pylist(), strict=True):
            lists[link].append(item)
        return pa.array([lists[link] for link in parents], pa.list_(items.type))

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Refused as refused:
            message, field, code = refused.refusal
            named = f"{self._name}.{field}" if field else self._name
            raise Refused(Refusal(f"In {self._name}: {message}", named, code)) from None


def _key_values(texts: Sequence[str], name: str, description: Description) -> pa.Array:
    """A link is text, which every database reads as a value of the column, except for binary data."""
    if field_named(name, description).kind == "binary":
        return pa.array([bytes.fromhex(text.removeprefix("\\x")) for text in texts], pa.binary())
    return pa.array(texts, pa.string())
