"""Calls to Xandr, which names its errors in the body, whatever the status."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from syncline_connectors.errors import UnreadableSource
from syncline_connectors.json_records import MISSING, at, dump
from syncline_connectors.kit.http.paging import Content, Paginate, walk
from syncline_connectors.kit.http.replies import Meaning, Reply
from syncline_connectors.kit.http.session import Request, Session, required
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.records.writer import Rejected
from syncline_connectors.shared import Shared
from syncline_connectors.systems.xandr.settings import XandrSettings

PAGE = 100
_PAGES = Paginate(offset="start_element", limit="num_elements", size=PAGE, total_path="response.count")


def _meaning(reply: Reply) -> Meaning:
    error = str(at(reply.document, "response.error_id"))
    if error.startswith("NOAUTH"):
        return "unauthorized"
    if "x-ratelimit-code" in reply.headers and reply.status in (429, 503):
        return "throttled"
    if error == "UNAUTH":
        return "refused"
    return "broken" if error == "SYSTEM" and reply.meaning == "ok" else reply.meaning


class Xandr(Session):
    def __init__(self, settings: XandrSettings, shared: Shared) -> None:
        super().__init__(settings.http(), shared, _meaning)
        self.channel = settings

    def send(self, request: Request) -> Reply:
        """Raises Rejected for an error that Xandr names, unless it is that something does not exist."""
        reply = super().send(request)
        error = at(reply.document, "response.error_id")
        if reply.status == 404 or error == "NOTFOUND":
            return replace(reply, status=404)
        if isinstance(error, str):
            raise Rejected(reply.explained("response.error"))
        return reply

    def request(self, method: str, service: str, params: Mapping[str, Any], body: object = None) -> Request:
        return Request(method, self.url(service, params), None if body is None else dump(body).encode())

    def listed(self, service: str) -> Iterator[list[Record]]:
        def content(reply: Reply) -> Content:
            return Content.of(objects_in(reply, service), reply)

        first = self.request("GET", service, {"sort": "id.asc"})
        return (page.records for page in walk(self, first, content, _PAGES, None))

    def timezone(self) -> str:
        if self.channel.timezone:
            return self.channel.timezone
        try:
            zone = at(objects_in(required(self.send(self.request("GET", "member", {}))), "member"), "0.timezone")
        except Rejected:
            zone = None
        if not isinstance(zone, str):
            raise UnreadableSource("Xandr does not tell this user the member's time zone. Give the channel timezone.")
        return zone


def objects_in(reply: Reply, service: str) -> list[Record]:
    """One object comes under the service's name, and several under its plural."""
    several, one = (at(reply.json(), f"response.{name}") for name in (f"{service}s", service))
    found = (several or []) if several is not MISSING else [one]
    if not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
        raise UnreadableSource(f"The reply has no {service}. Check the channel's url. {reply.explained()}")
    return found
