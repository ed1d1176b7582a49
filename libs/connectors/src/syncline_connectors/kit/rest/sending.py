"""Sends one record, and judges the reply."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from syncline_common.codes import RecordCode
from syncline_connectors.json_records import MISSING, at
from syncline_connectors.kit.http.replies import Reply, complaint
from syncline_connectors.kit.records.calls import refused, unconfirmed
from syncline_connectors.kit.records.matching import Record, holds, is_an_answer, link_of, same
from syncline_connectors.kit.records.nesting import nested, picked
from syncline_connectors.kit.records.writer import Item, Write, refusal_of
from syncline_connectors.kit.rest.finding import Finder
from syncline_connectors.kit.rest.settings import Create, Get, Update
from syncline_connectors.kit.rest.templates import request_for
from syncline_connectors.protocol import Answer, Taken
from syncline_connectors.watching import Watch


@dataclass(frozen=True)
class Sender:
    finder: Finder
    write: Write
    match: Sequence[str]
    watch: Watch = field(default_factory=Watch)

    def send(self, item: Item) -> Answer:
        call: Get = getattr(self.finder.spec, self.write)
        try:
            present = None
            if isinstance(call, Update) and call.read_first:
                present, tag = self.finder.tagged(item.link or "")
                if present is not None and self._was_edited(item, present, tag):
                    return Answer("changed")
                if present is None or holds(present, item.record):
                    return Answer("absent") if present is None else Answer("equal", item.link)
            values = self.values(item, present if call.put else None)
            body = None if self.write == "delete" or call.get else values["record"]
            request = request_for(self.finder.session, call, values, body)
        except ValueError as error:
            return refused(f"The {self.write} call cannot be made: {error}", code=RecordCode.INVALID_VALUE)
        if isinstance(call, Create) and call.idempotency_key:
            request = replace(request, headers={call.idempotency_key: item.token})
        reply = self.finder.session.send(replace(request, headers={"If-Match": item.tag}) if item.tag else request)
        if item.tag and reply.status == HTTPStatus.PRECONDITION_FAILED:
            if self.finder.tagged(item.link or "")[1] != item.tag:
                return Answer("changed")
            # The record is as it was, so the API does not take its own tag: a weak one, or one that a proxy altered.
            reply = self.finder.session.send(request)
        if reply.meaning != "ok":
            return self._declined(item, reply, call.error_path)
        result = at(reply.document, call.records_path)
        result = result[0] if isinstance(result, list) and result else result
        own = call.records_path.split(".")[:1] if call.records_path else values["record"]
        if said := complaint(reply.document, call.error_path, own):
            message = f"{reply.call} answered {reply.status}: {reply.quote(said)}"
            # With a new id beside the errors, a second attempt could make a second record.
            stored = self.write == "create" and call.records_path and link_of(result, self.finder.spec.id)
            return unconfirmed(message) if stored else refusal_of(message, item)
        if not is_an_answer(reply):
            return unconfirmed(f"The reply does not confirm the record. {reply.explained()}")
        answer = self.confirmed(item, result, reply)
        if answer.link and isinstance(result, dict):
            shown = picked(result, list(item.record))
            self.watch.wrote(answer.link, {name: now for name, now in shown.items() if same(item.record[name], now)})
        return answer

    def _was_edited(self, item: Item, present: Record, tag: str | None) -> bool:
        if item.tag:
            return tag != item.tag
        return bool(self.watch.differences(item.link or "", picked(present, self.watch.fields)))

    def _declined(self, item: Item, reply: Reply, error_path: str | None) -> Answer:
        # A 404 may be about something that the record refers to, or about a mistyped path.
        if reply.meaning == "absent" and item.link and not (self.finder.spec.get and self.finder.get(item.link)):
            return Answer("absent")
        answer = refusal_of(reply.explained(error_path), item)
        return answer._replace(refusal=Taken(*answer.refusal)) if answer.refusal and reply.status == 409 else answer

    def confirmed(self, item: Item, result: Any, reply: Reply, *, alone: bool = True) -> Answer:
        spec = self.finder.spec
        if self.write == "delete":
            return Answer("removed")
        if self.write == "update":
            link = link_of(result, spec.id, self.finder.ids(item.link or "") if len(spec.id) > 1 else None)
            if link in (None, item.link) or link == link_of(item.record, spec.id):
                return Answer("modified", link or item.link)
            return unconfirmed(f"{reply.call} answered about the record {link}, not about {item.link}.")
        # An id that the task chooses need not come back.
        chosen = {*self.match, *(spec.create.names if spec.create else ())}
        known = {name: value for name, value in item.record.items() if name in chosen}
        link = link_of(result, spec.id, {**self.finder.values, **known} if len(spec.id) > 1 else known)
        if link is None and alone and reply.status == 201 and len(spec.id) == 1:
            location = reply.headers.get("location", "").partition("?")[0].rstrip("/")
            link = unquote(location.rpartition("/")[2]) or None
        if link is None:
            said = reply.quote(reply.document if result is MISSING else result) if reply.body.strip() else "nothing"
            return unconfirmed(
                f'{reply.call} gave no id at "{spec.id[-1]}". Check id and records_path. It sent: {said}'
            )
        return Answer("created", link)

    def values(self, item: Item, onto: Record | None = None) -> dict[str, Any]:
        """For a call's placeholders. Raises ValueError."""
        ids = self.finder.ids(item.link) if item.link else {}
        record = nested(item.record, self.finder.spec.fields, onto or item.around)
        return {**self.finder.values, **record, **ids, "record": record}
