"""The members of a custom audience."""

from collections.abc import Sequence
from functools import partial
from secrets import randbelow

from syncline_connectors.errors import TransientError
from syncline_connectors.fields import Description
from syncline_connectors.json_records import at
from syncline_connectors.kit.records.calls import grouped, write_in_order
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.records.members import Member, MemberWriter, link_to
from syncline_connectors.protocol import Answer, Refusal
from syncline_connectors.systems.meta import people
from syncline_connectors.systems.meta.graph import Graph

MOST_MEMBERS = 10_000


def described(name: str) -> Description:
    return Description(name=name, fields=people.FIELDS, personal_links=True)


class AudienceWriter(MemberWriter):
    def __init__(self, graph: Graph, name: str, audience_id: str, *, removes: bool) -> None:
        super().__init__(described(name), removes=removes)
        self._graph, self._path = graph, f"{audience_id}/users"

    def identifiers(self, record: Record) -> Member:
        return people.identifiers(record, audience=True)

    def send(self, members: Sequence[Member], *, remove: bool = False) -> list[Answer]:
        return write_in_order(partial(self._call, remove=remove), grouped(members, MOST_MEMBERS))

    def _call(self, members: Sequence[Member], *, remove: bool) -> list[Answer]:
        schema = sorted({key for member in members for key in member})
        data = [[member.get(key, "") for key in schema] for member in members]
        session = {"session_id": randbelow(2**53) + 1, "batch_seq": 1, "last_batch_flag": True}
        form = {"payload": {"schema": schema, "is_raw": True, "data": data}, "session": session}
        reply = self._graph.call(self._path, form | ({"method": "DELETE"} if remove else {}))
        received, faulty = (at(reply.document, name) for name in ("num_received", "num_invalid_entries"))
        if isinstance(faulty, int) and faulty:
            raise Refused(Refusal(f"Meta finds the entry invalid. {reply.explained('invalid_entry_samples')}"))
        if received != len(members):
            raise TransientError(f"The reply does not count each member. {reply.explained()}")
        return [Answer("removed") if remove else Answer("created", link_to(member)) for member in members]
