"""The calls that all of Google's JSON APIs have in common."""

from collections.abc import Iterator, Mapping
from typing import Any

from syncline_connectors.errors import ConnectionFailed, InvalidTask, ObjectNotFound, UnreadableSource
from syncline_connectors.json_records import at, dump
from syncline_connectors.kit.google import faults
from syncline_connectors.kit.google.session import GoogleSession
from syncline_connectors.kit.google.settings import AccountSettings
from syncline_connectors.kit.http.replies import Reply
from syncline_connectors.kit.http.session import Request
from syncline_connectors.kit.records.calls import unconfirmed
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.records.writer import Item, Rejected, refusal_of
from syncline_connectors.protocol import Answer
from syncline_connectors.shared import Shared

Params = Mapping[str, Any]


def scopes(*names: str) -> str:
    return " ".join(f"https://www.googleapis.com/auth/{name}" for name in names)


class GoogleApi(GoogleSession):
    def __init__(self, settings: AccountSettings, shared: Shared, scope: str, **changes: object) -> None:
        super().__init__(settings, shared, scope, faults.meaning_of, **changes)

    def asked_wait(self, reply: Reply) -> float | None:
        return super().asked_wait(reply) or faults.delay_in(reply)

    def request(
        self, method: str, path: str, body: object = None, params: Params | None = None, *, reads: bool = False
    ) -> Request:
        given = {name: value for name, value in (params or {}).items() if value is not None}
        return Request(method, self.url(path, given), None if body is None else dump(body).encode(), reads=reads)

    def read(self, path: str, body: object = None, params: Params | None = None) -> Record:
        """A call that can be repeated, and must succeed: a GET, or with a body a POST."""
        return object_in(self.send(self.request("GET" if body is None else "POST", path, body, params, reads=True)))

    def write(self, method: str, path: str, body: object = None, params: Params | None = None) -> Reply:
        """Gives a reply that is `ok` or `absent`. Raises Rejected."""
        reply = self.send(self.request(method, path, body, params))
        if reply.meaning == "refused" and reply.status != 403:
            raise Rejected(faults.explained(reply))
        return reply if reply.meaning == "absent" else accepted(reply)

    def pages(self, path: str, body: Record | None = None, params: Params | None = None) -> Iterator[Record]:
        """The token goes into the body, if there is one. A page may be empty although others follow."""
        seen: set[str] = set()
        more: Record = {}
        while True:
            page = self.read(path, body | more, params) if body else self.read(path, None, {**(params or {}), **more})
            yield page
            if not (token := page.get("nextPageToken")):
                return
            if str(token) in seen:
                raise UnreadableSource(f"Google gives the same page of {path} again and again. Run again later.")
            seen.add(str(token))
            more = {"pageToken": token}

    def listed(self, path: str, name: str, params: Params | None = None) -> Iterator[list[Record]]:
        return (records_in(page, name) for page in self.pages(path, params=params))


def accepted(reply: Reply) -> Reply:
    """For a call without which the run cannot go on."""
    if reply.meaning == "ok":
        return reply
    if reply.status == 403:
        advice = "Check that the account has access, and that the API is enabled in its Cloud project."
        raise ConnectionFailed(f"{faults.explained(reply)} {advice}")
    raise (ObjectNotFound if reply.meaning == "absent" else InvalidTask)(faults.explained(reply))


def object_in(reply: Reply) -> Record:
    found = accepted(reply).json()
    if not isinstance(found, dict) or "error" in found:
        raise UnreadableSource(f"The reply is not Google's. Check the channel's url. {reply.explained()}")
    return found


def records_in(page: Record, name: str) -> list[Record]:
    """Google leaves an empty list out."""
    found = page.get(name, [])
    if not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
        raise UnreadableSource(f'A reply has something other than records at "{name}". Check the channel\'s url.')
    return found


def confirmed(reply: Reply, item: Item, id_field: str) -> Answer:
    """For a creation or an update, to which Google answers with the record. An id may end a resource name."""
    if reply.meaning == "absent":
        # The record itself was just seen, so it is one that this refers to.
        return refusal_of(faults.explained(reply), item)
    if not isinstance(found := at(reply.document, id_field), str):
        return unconfirmed(f"The reply does not have the record. {reply.explained()}")
    return Answer("modified" if item.link else "created", found.rpartition("/")[2])
