"""A child resource, such as /orders/7/lines: the calls that make one parent's children equal to a list.

They begin with a look at what is there, so after an interruption the same list just finishes the work.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from uuid import uuid4

from syncline_common.specs import params
from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.fields import Description
from syncline_connectors.json_records import MISSING, at
from syncline_connectors.kit.records.lists import Adopted, items_in, paired
from syncline_connectors.kit.records.matching import Found, Record, holds, link_of, loosely, same
from syncline_connectors.kit.records.writer import Item, StoreWriter, Write
from syncline_connectors.kit.rest.finding import Finder
from syncline_connectors.kit.rest.reading import Reader
from syncline_connectors.kit.rest.settings import RestObject
from syncline_connectors.kit.rest.store import RestStore
from syncline_connectors.protocol import Answer, OverQuota, Refusal

_THROUGH = ("created", "modified", "equal", "removed")


def pair_by_key(given: Sequence[Record], stored: Sequence[Record], key: Sequence[str]) -> list[int | None]:
    return paired(given, stored, lambda item: loosely(item, key), lambda ours, it: holds(it, {n: ours[n] for n in key}))


@dataclass(frozen=True)
class ChildResource:
    parents: Finder
    description: Description
    adopted: Adopted

    def __post_init__(self) -> None:
        name, spec, (parent, _, key), owner = self.description.name, self._spec, self.adopted, self.parents
        if name == owner.name:
            raise InvalidTask(f"children.{name} names the destination itself. For a tree, map the parent with ref().")
        if len(parent) != len(owner.spec.id) or (len(spec.id) == 1 and "id" in parent):
            raise InvalidTask(
                f"children.{name}.parent must name one placeholder, other than id, for each part of the id of "
                f"{owner.name}, in its order: {', '.join(owner.spec.id_fields)}."
            )
        taken = spec.parent.fields if spec.parent and spec.parent.object == owner.name else {}
        for own, part in zip(parent, owner.spec.id_fields, strict=True):
            if taken.get(own, part).rpartition(".")[2] != part:
                raise InvalidTask(
                    f"children.{name}.parent gives {own} the parent's {part}, but in the channel it is {taken[own]}."
                )
        if not (spec.listing and (bool(taken) if spec.listing.is_nested else spec.listing.names.issuperset(parent))):
            raise InvalidTask(
                f"children.{name} has to see one parent's items. In the channel, give {name} a call such as "
                f'list: {{get: "/{owner.name}/{{{{ {parent[-1]} }}}}/{name}"}}.'
            )
        needed: list[Write] = ["create", "update", "delete"] if key else ["create", "delete"]
        if lacking := [write for write in needed if not spec.can(write)]:
            raise InvalidTask(
                f'children.{name} needs a call that {name} lacks. In the channel, give it "{lacking[0]}".'
            )

    @property
    def _spec(self) -> RestObject:
        return self.parents.objects[self.description.name]

    def held(self, parent: str) -> Found:
        finder, listing, scope = self._finder(parent), self._spec.listing, self._scope(parent)
        assert listing is not None
        if listing.is_nested:
            records = at((self.parents.fetch([parent]) or {}).get(parent), listing.records_path)
            if not isinstance(records, list | None):
                raise UnreadableSource(f'{self.parents.name} {parent} shows no list at "{listing.records_path}".')
        else:
            pages = Reader(finder.session, finder.objects, finder.values).pages(finder.name)
            records = [record for page in pages for record in page]
        in_path = params.names_in(listing.path.partition("?")[0])
        found: Found = {}
        for record in items_in(records):
            # An API may ignore a parameter, and the others' children must not be taken for this parent's.
            asked = {} if listing.is_nested else {name: value for name, value in scope.items() if name not in in_path}
            if unseen := [name for name in asked if at(record, name) is MISSING]:
                raise InvalidTask(
                    f'The records that {finder.name} lists have no "{unseen[0]}" to tell their parent by.'
                )
            if all(same(value, at(record, name)) for name, value in asked.items()):
                if (link := link_of(record, finder.spec.id, scope)) is None:
                    raise UnreadableSource(
                        f'A record of {finder.name} has no id at "{finder.spec.id[-1]}". Check "id".'
                    )
                found[link] = record
        return found

    def write(self, parent: str, given: Sequence[Record]) -> Answer:
        """`equal` or `modified`, or else the first answer that is not a success."""
        held, finder, key = self.held(parent), self._finder(parent), self.adopted.key
        links, stored = list(held), list(held.values())
        places = pair_by_key(given, stored, key) if key else _same_beginning(given, stored)
        pairs, kept = list(zip(given, places, strict=True)), set(places)
        creating = finder.spec.batch_for("create") or finder.spec.create
        in_body = {
            name: value for name, value in self._scope(parent).items() if creating and name not in creating.names
        }
        calls: dict[Write, list[Item]] = {
            "update": [Item(it, links[n]) for it, n in pairs if n is not None and not holds(stored[n], it)],
            "create": [Item(in_body | it, token=uuid4().hex) for it, n in pairs if n is None],
            "delete": [Item({}, link) for n, link in enumerate(links) if n not in kept],
        }
        store = RestStore(finder, self.description, ())
        store.concurrency = 1  # the items keep their order, and several parents are written at a time
        writer = StoreWriter(store, ())
        # With a key, nothing is removed unless the rest went through. Without one, old and new items may be the same.
        order: Sequence[Write] = ("update", "create", "delete") if key else ("delete", "create")
        for write in filter(calls.get, order):
            items = calls[write]
            answers = (
                writer.delete([it.link or "" for it in items]) if write == "delete" else writer.write(write, items)
            )
            through = (*_THROUGH, "absent") if write == "delete" else _THROUGH
            if failed := [answer for answer in answers if answer.effect not in through]:
                return self._blamed(next((it for it in failed if isinstance(it.refusal, OverQuota)), failed[0]))
        return Answer("modified" if any(calls.values()) else "equal")

    def _blamed(self, answer: Answer) -> Answer:
        name, refusal = self.description.name, answer.refusal
        if refusal is None:
            return Answer("unconfirmed", refusal=Refusal(f"In {name}: an item went away while it was being written."))
        if answer.effect != "refused":
            return answer
        named = f"{name}.{refusal.field}" if refusal.field else name
        return answer._replace(refusal=Refusal(f"In {name}: {refusal.message}", named, refusal.code))

    def _scope(self, parent: str) -> Record:
        return dict(zip(self.adopted.parent, self.parents.ids(parent).values(), strict=True))

    def _finder(self, parent: str) -> Finder:
        """For an object that holds just this parent's children."""
        name, spec = self.description.name, self._spec
        nested = spec.listing and spec.listing.is_nested
        alone = spec.model_copy(update={"parent": None, "listing": None if nested else spec.listing})
        return replace(
            self.parents, objects={name: alone}, name=name, values={**self.parents.values, **self._scope(parent)}
        )


def _same_beginning(given: Sequence[Record], stored: Sequence[Record]) -> list[int | None]:
    pairs = enumerate(zip(given, stored, strict=False))
    count = next((place for place, (ours, theirs) in pairs if not holds(theirs, ours)), min(len(given), len(stored)))
    return [place if place < count else None for place in range(len(given))]
