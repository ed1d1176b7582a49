"""Takes the images of what a write is about to overwrite or remove, and of what it leaves, within its transaction."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from syncline_connectors.fields import Description
from syncline_connectors.images import NO_ROWS, OWNER, Images, Keep, Step, TableChange
from syncline_connectors.kit.names import field_named
from syncline_connectors.kit.records.links import LinkKey
from syncline_connectors.protocol import Answer
from syncline_connectors.proving import Answers

FEWEST_UNREAD = 500
"""From this many rows on, the written values are kept in place of a reading back, where the two are sure to agree."""
_EMPTIED_AT_ONCE = 20_000
_TOUCHED = pa.array(["modified", "removed", "absent"])
"""A row is absent if the removal of an earlier one has taken it along."""


class SqlImages(Images, Protocol):
    description: Description
    defaulted: set[str]
    """The columns in which a new row may have a value that it was not given."""

    def keeps_as_given(self, names: Collection[str]) -> bool:
        """No trigger or the like changes a written row, and `spelled` is exact for these columns."""

    def at(self, cursor: Any, key: LinkKey, links: Sequence[str], columns: Sequence[str], *, lock: bool) -> pa.Table:
        """Like `read`."""

    def address_of(self, key: LinkKey, links: pa.Array) -> dict[str, pa.Array]:
        """The image of keys that the database has made."""


class _Rows(NamedTuple):
    images: SqlImages
    address: Sequence[str]
    rows: pa.Table


class Recording:
    def __init__(self, images: Callable[[Any], SqlImages], key: LinkKey, keep: Keep) -> None:
        self._images, self._key, self._keep = images, key, keep
        self._children: dict[str, tuple[SqlImages, list[str]]] = {}
        self._others: dict[str, SqlImages] = {}

    def _begin(self, cursor: Any) -> SqlImages:
        """Most runs write nothing, and need not ask the catalog."""
        if not self._others:
            self._main = self._images(cursor)
            self._match, self._others = self._own(self._key.match), {self._main.name: self._main}
        return self._main

    def adopt(self, cursor: Any, name: str, parent: Sequence[str]) -> None:
        self._begin(cursor)
        child = self._other(cursor, name)
        self._children[name] = child, [field_named(column, child.description).name for column in parent]

    def create(self, cursor: Any, places: range, rows: pa.Table, answers: Sequence[Answer]) -> None:
        """After the rows and their children are written."""
        main, key, given = self._begin(cursor), self._key, self._given(rows)
        links = Answers.columns(answers)[1]
        if not key.names or links.null_count:
            self._keep(Step([TableChange(main.name, (), NO_ROWS, NO_ROWS, given)], None, given.column_names))
            return
        if self._is_unread(given):
            rest = [name for name in main.columns if name not in given.column_names]
            if any(name in main.defaulted and name not in key.names for name in rest):
                after = main.at(cursor, key, links.to_pylist(), rest, lock=False).sort_by(OWNER)
            else:
                made = main.address_of(key, links) if set(rest) & set(key.names) else {}
                empty = {name: made.get(name, pa.nulls(len(links), pa.string())) for name in rest}
                after = pa.table(empty | {OWNER: pa.arange(0, len(links))})
            changes = [TableChange(main.name, key.names, NO_ROWS, after, given.take(after[OWNER]))]
        else:
            after = main.at(cursor, key, links.to_pylist(), main.columns, lock=False)
            changes = [TableChange(main.name, key.names, NO_ROWS, after)]
            for child, address, children in self._children_of(cursor, after, self._children).values():
                changes.append(TableChange(child.name, address, NO_ROWS, children))
        self._keep(Step(changes, places, given.column_names, self._match))

    def change(
        self, cursor: Any, links: Sequence[str], rows: pa.Table | None, write: Callable[[], Sequence[Answer]]
    ) -> Sequence[Answer]:
        """Around an update, or around a removal, which has no rows."""
        main, key, given = self._begin(cursor), self._key, None if rows is None else self._given(rows)
        written = [] if given is None else given.column_names
        lists = [name for name in self._children if rows is None or name in rows.column_names]
        narrow = given is not None and main.keeps_as_given(())
        columns = list(dict.fromkeys([*key.names, *written] if narrow else [*main.columns, *filter(main.has, written)]))
        before = main.at(cursor, key, links, columns, lock=True)
        children = self._children_of(cursor, before, lists)
        doomed = [*children.values(), *([_Rows(main, key.names, before)] if rows is None else [])]
        dependents, complete = self._dependents(cursor, doomed)

        answers = write()

        effects, now = Answers.columns(answers)
        touched = pc.indices_nonzero(pc.is_in(effects, _TOUCHED)).cast(pa.int64())
        if not len(before := _of(before, touched)):
            return answers
        if given is None:
            change = TableChange(main.name, key.names, before, NO_ROWS)
        elif self._is_unread(given):
            rest = before.drop_columns(written)
            change = TableChange(main.name, key.names, before, rest, given.take(before[OWNER]))
        else:
            owners = before[OWNER].filter(now.take(before[OWNER]).is_valid())
            after = _owned(main.at(cursor, key, now.take(owners).to_pylist(), columns, lock=False), owners)
            change = _without_equal_columns(TableChange(main.name, key.names, before, after), written)
        changes, left = [change], self._children_of(cursor, change.after, lists)
        for name, (child, address, were) in children.items():
            after = left[name].rows if name in left else NO_ROWS
            changes.append(TableChange(child.name, address, _of(were, touched), after))
        for other, address, were in dependents:
            were = _of(were, touched)
            places = were.group_by(list(address), use_threads=False).aggregate([(OWNER, "min")])
            after = _owned(other.read(cursor, places.select(address), other.columns), places[f"{OWNER}_min"])
            changes.append(TableChange(other.name, address, were, after))
        complete &= given is not None or main.is_readable
        self._keep(Step(changes, links, written, self._match, _moved(links, now), complete))
        return answers

    def empty(self, cursor: Any) -> None:
        """Before all rows of the table are replaced. Their owners count them, from 0."""
        main = self._begin(cursor)
        rows = main.read(cursor, None, main.columns).drop_columns(OWNER)
        rows = rows.append_column(OWNER, pa.arange(0, len(rows)))
        for start in range(0, max(1, len(rows)), _EMPTIED_AT_ONCE):
            change = TableChange(main.name, (), rows.slice(start, _EMPTIED_AT_ONCE), NO_ROWS)
            self._keep(Step([change], None, complete=main.is_readable))

    def fill(self, rows: pa.Table) -> None:
        given = self._given(rows)
        self._keep(Step([TableChange(self._main.name, (), NO_ROWS, NO_ROWS, given)], None, given.column_names))

    def _is_unread(self, given: pa.Table) -> bool:
        return len(given) >= FEWEST_UNREAD and not self._children and self._main.keeps_as_given(given.column_names)

    def _given(self, rows: pa.Table) -> pa.Table:
        own = rows.drop_columns([name for name in self._children if name in rows.column_names])
        return own.rename_columns(self._own(own.column_names)) if own.num_columns else own

    def _own(self, names: Sequence[str]) -> list[str]:
        known = {field.name for field in self._main.description.fields}
        return [name if name in known else field_named(name, self._main.description).name for name in names]

    def _other(self, cursor: Any, name: str) -> SqlImages:
        if name not in self._others:
            self._others[name] = self._main.other(cursor, name)
        return self._others[name]

    def _children_of(self, cursor: Any, parents: pa.Table, names: Collection[str]) -> dict[str, _Rows]:
        found = {}
        for name in names if len(parents) else ():
            child, columns = self._children[name]
            rows = child.read(cursor, parents.select(self._key.names).rename_columns(columns), child.columns)
            found[name] = _Rows(child, child.address or columns, _owned(rows, parents[OWNER]))
        return found

    def _dependents(self, cursor: Any, doomed: Sequence[_Rows]) -> tuple[list[_Rows], bool]:
        """The rows that a removal of these would take along or change, and whether that is all of them."""
        if not any(each.on_delete != "refuses" for some in doomed for each in some.images.references(cursor)):
            return [], True
        seen: dict[str, set[tuple[Any, ...]]] = {}
        for some in doomed:
            seen.setdefault(some.images.name, set()).update(_tuples(some.rows))
        found, waiting, complete = [], list(doomed), True
        for images, _, parents in waiting:
            for table, columns, parent_columns, on_delete, readable in images.references(cursor):
                if on_delete == "refuses" or not len(parents):
                    continue
                if not (readable and set(parent_columns) <= set(parents.column_names)):
                    complete = False
                    continue
                other, known = self._other(cursor, table), seen.setdefault(table, set())
                by = parents.select(parent_columns).rename_columns(list(columns))
                rows = _owned(other.read(cursor, by, other.columns), parents[OWNER])
                tuples = list(_tuples(rows))
                rows = rows.filter(pa.array([each not in known for each in tuples], pa.bool_()))
                if len(rows) and not (other.is_readable and (other.address or on_delete == "removes")):
                    complete = False
                elif len(rows):
                    known.update(tuples)
                    found.append(_Rows(other, other.address or columns, rows))
                    waiting += found[-1:] * (on_delete == "removes")
        return found, complete


def _tuples(rows: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in rows.drop_columns(OWNER).columns), strict=True)


def _of(rows: pa.Table, owners: pa.Array) -> pa.Table:
    return rows.filter(pc.is_in(rows[OWNER], owners))


def _owned(rows: pa.Table, owners: pa.ChunkedArray) -> pa.Table:
    """From the places of what found them to the owners of those."""
    return rows.set_column(rows.schema.get_field_index(OWNER), OWNER, owners.take(rows[OWNER]))


def _moved(links: Sequence[str], now: pa.Array) -> Mapping[str, str]:
    places = pc.indices_nonzero(pc.not_equal(pa.array(links, pa.string()), now)).to_pylist()
    return {links[place]: now[place].as_py() for place in places}


def _without_equal_columns(change: TableChange, written: Sequence[str]) -> TableChange:
    """Of the columns that were not written, only those are kept that a trigger or the like has changed."""
    before, after = change.before.sort_by(OWNER), change.after.sort_by(OWNER)
    needed = {OWNER, *change.address, *written}
    same = [name for name in before.column_names if name not in needed and before[name].equals(after[name])]
    return change._replace(before=before.drop_columns(same), after=after.drop_columns(same))
