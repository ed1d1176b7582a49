"""The members of an audience. Its system never shows them, so a link is all that was sent: its hashed identifiers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence

import pyarrow as pa

from syncline_common.security.redaction import redact
from syncline_connectors.capabilities import Blind
from syncline_connectors.fields import Description, Field
from syncline_connectors.kit.records.calls import answered
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.protocol import LINK, Answer, Batch, Refusal

Member = dict[str, str]


def link_to(member: Member) -> str:
    return json.dumps(member, sort_keys=True, separators=(",", ":"))


class MemberWriter(Blind, ABC):
    def __init__(self, description: Description, *, removes: bool) -> None:
        self.description, self._removes = description, removes

    @abstractmethod
    def identifiers(self, record: Record) -> Member:
        """For each of the record's fields. An empty value gives an empty text. Raises Refused."""

    @abstractmethod
    def send(self, members: Sequence[Member], *, remove: bool = False) -> list[Answer]:
        """`created` with `link_to` the member, or `removed`."""

    def find(self, match: pa.Table) -> Sequence[Sequence[str] | Refusal]:
        """Adding and removing twice do no harm. So whoever is to go is taken to be there, and nobody else."""
        members = map(self._member, match.to_pylist())
        if not self._removes:
            return [[] for _ in members]
        return [each.refusal or [] if isinstance(each, Answer) else [link_to(each)] for each in members]

    def fetch(self, links: Sequence[str], fields: Sequence[str]) -> Batch:
        columns = {name: pa.nulls(len(links), pa.string()) for name in fields} | {LINK: pa.array(links, pa.string())}
        return Batch(pa.table(columns), [Field(name=name) for name in columns], self.description.name)

    def create(self, rows: pa.Table, tokens: Sequence[str]) -> Sequence[Answer]:
        return answered(list(map(self._member, rows.to_pylist())), self.send)

    def update(self, links: Sequence[str], rows: pa.Table) -> Sequence[Answer]:
        """All removals come first, because one record may take over another's address."""
        members = list(zip(links, map(self._member, rows.to_pylist(), links), strict=True))
        moved = [link for link, new in members if isinstance(new, dict) and link_to(new) != link]
        kept = {link: no for link, no in zip(moved, self.delete(moved), strict=True) if no.effect != "removed"}
        answers = answered([kept.get(link, new) for link, new in members], self.send)
        return [answer._replace(effect="modified") if answer.effect == "created" else answer for answer in answers]

    def delete(self, links: Sequence[str]) -> Sequence[Answer]:
        members = list(map(json.loads, links))
        return list(map(_without, members, self.send(members, remove=True)))

    def _member(self, record: Record, link: str = "{}") -> Member | Answer:
        """A field that an update leaves out stays as it was."""
        try:
            member = json.loads(link) | self.identifiers(record)
        except Refused as no:
            return Answer("refused", refusal=no.refusal)
        return {key: text for key, text in member.items() if text} or Answer("refused", refusal=NOBODY)


def _without(member: Member, answer: Answer) -> Answer:
    """The executor masks what a message quotes from a record, and no longer has the record of whoever is removed."""
    if answer.refusal is None:
        return answer
    message = redact(answer.refusal.message, (text for text in member.values() if len(text) > 2))
    return answer._replace(refusal=answer.refusal._replace(message=message))


NOBODY = Refusal("It has no value that identifies a person.")
