"""The writer of a REST object, with the lists of `children`: inside its body, or as child resources."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_connectors.json_records import MISSING, at, revived
from syncline_connectors.kit.records.calls import answered, each, refused, write_each
from syncline_connectors.kit.records.lists import Adopted, items_in
from syncline_connectors.kit.records.matching import Found, Record
from syncline_connectors.kit.records.nesting import nested, picked
from syncline_connectors.kit.records.writer import Item, StoreWriter, Write
from syncline_connectors.kit.rest.children import ChildResource, pair_by_key
from syncline_connectors.kit.rest.finding import Finder
from syncline_connectors.kit.rest.store import RestStore
from syncline_connectors.protocol import Answer

_WRITTEN = ("created", "modified", "equal")


class RestWriter(StoreWriter):
    def __init__(
        self, finder: Finder, description: Description, match: Sequence[str], describe: Callable[[str], Description]
    ) -> None:
        super().__init__(RestStore(finder, description, match), match)
        self._finder, self._describe = finder, describe
        self._lists: dict[str, Adopted] = {}
        self._resources: dict[str, ChildResource] = {}

    def describe_child(self, name: str) -> Description:
        """An object of that name gives the items' types, also for a list inside the body."""
        return (
            self._describe(name) if name in self._finder.objects else Description(name=name, fields=[], open_ended=True)
        )

    def adopt(self, name: str, parent: Sequence[str], fields: Sequence[str], key: Sequence[str] = ()) -> None:
        finder, self._lists[name] = self._finder, Adopted(parent, fields, key)
        if parent and name not in finder.objects:
            raise InvalidTask(
                f'children.{name} has a parent, so it names a child resource, but the channel has no object "{name}". '
                'Add it, or remove "parent" to send the list inside the body.'
            )
        if parent:
            self._resources[name] = ChildResource(finder, self._describe(name), self._lists[name])
        elif key and not (finder.spec.get or finder.spec.listing):
            raise InvalidTask(
                f'children.{name}.key needs the ids of the items. In the channel, give {finder.name} "get".'
            )

    def write(self, write: Write, items: Sequence[Item]) -> list[Answer]:
        if write == "delete" or not (items and self._lists):
            return super().write(write, items)
        keyed = any(own.key and not own.parent and name in items[0].record for name, own in self._lists.items())
        present = self._finder.fetch([item.link or "" for item in items]) if keyed and write == "update" else None
        bodies = [self._with_lists(item, present) for item in items]
        answers = answered(bodies, lambda some: StoreWriter.write(self, write, some))
        return self._with_children(items, answers) if self._resources.keys() & items[0].record.keys() else answers

    def _records(self, rows: pa.Table) -> list[Record]:
        """Decimals and JSON travel as text within an item too."""
        records = super()._records(rows)
        for name in self._lists.keys() & set(rows.column_names):
            kinds = {
                f.name: f.kind for f in self.describe_child(name).fields if f.kind in ("json", "decimal", "integer")
            }
            for item in (item for record in records for item in items_in(record[name])) if kinds else ():
                item |= {n: revived(item[n], kind) for n, kind in kinds.items() if isinstance(item.get(n), str)}
        return records

    def _fetched(self, links: Sequence[str], fields: Sequence[str]) -> Found:
        found = super()._fetched(links, fields)
        for name in self._lists.keys() & set(fields):
            if resource := self._resources.get(name):
                lists = [list(held.values()) for held in each(resource.held, list(found), self._store.concurrency)]
            else:
                lists = [items_in(at(record, name)) for record in found.values()]
            found = {
                link: record | {name: [picked(item, self._lists[name].fields) for item in own]}
                for (link, record), own in zip(found.items(), lists, strict=True)
            }
        return found

    def _with_lists(self, item: Item, present: Found | None) -> Item | Answer:
        """The parent's own call: with the lists that go inside its body, and without the others."""
        if present is not None and item.link not in present:
            return Answer("absent")
        record = {name: value for name, value in item.record.items() if name not in self._resources}
        for name in self._lists.keys() & record.keys():
            stored = at(present[item.link or ""], name) if present and self._lists[name].key else None
            if stored is MISSING:
                return refused(
                    f'{self._finder.name} does not show its "{name}", so the items would lose their ids.', name
                )
            try:
                record[name] = self._items(name, items_in(record[name]), items_in(stored))
            except ValueError as error:
                return refused(f"In {name}: {error}", name, RecordCode.INVALID_VALUE)
        return replace(item, record=record)

    def _items(self, name: str, given: Sequence[Record], stored: Sequence[Record]) -> list[Record]:
        """One that is there has its id, or all its other fields where the update carries the parent's along."""
        spec, flat = self._finder.spec, [field.name for field in self.describe_child(name).fields]
        whole, own_id = spec.update and spec.update.put and spec.update.read_first, spec.item_ids.get(name, "id")
        places = pair_by_key(given, stored, self._lists[name].key)
        held = [{} if place is None else stored[place] for place in places]
        kept = [{n: value for n, value in item.items() if whole or n == own_id} for item in held]
        return [nested(item, flat, onto) for item, onto in zip(given, kept, strict=True)]

    def _with_children(self, items: Sequence[Item], answers: list[Answer]) -> list[Answer]:
        """An answer keeps its parent's link whatever becomes of the children, so no parent is created twice."""

        def write(one: Sequence[int]) -> list[Answer]:
            record, answer = items[one[0]].record, answers[one[0]]
            for name in (name for name in self._resources if name in record):
                result = self._resources[name].write(answer.link or "", items_in(record[name]))
                if result.effect not in _WRITTEN:
                    return [result]
                answer = answer._replace(effect=result.effect) if answer.effect == "equal" else answer
            return [answer]

        written = [place for place, answer in enumerate(answers) if answer.effect in _WRITTEN]
        for place, result in zip(written, write_each(write, written, self._store.concurrency), strict=True):
            effect = "unconfirmed" if result.effect == "unsent" else result.effect
            answers[place] = result._replace(effect=effect, link=answers[place].link)
        return answers
