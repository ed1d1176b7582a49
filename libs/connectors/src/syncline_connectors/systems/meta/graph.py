"""Calls to the Graph API, whose errors are told by a code in the body and not by the status."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from syncline_connectors.errors import ConnectionFailed
from syncline_connectors.json_records import at, spell
from syncline_connectors.kit.http.replies import Meaning, Reply
from syncline_connectors.kit.http.session import Request, Session
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.protocol import Refusal
from syncline_connectors.shared import Shared
from syncline_connectors.systems.meta.settings import MetaSettings

_THROTTLED = {4, 17, 341, 613, 80000, 80003, 80004}
_NO_ACCESS = {3, 10, 102, 104, 190, *range(200, 300)}
_HIDDEN = (100, 33)
"""The code and subcode for an object that the token cannot see."""
_BLOCKED = (100, 1713230)
"""For an audience that Meta has flagged, and whose members cannot be changed."""


def meaning_of(reply: Reply) -> Meaning:
    code = at(reply.document, "error.code")
    if not isinstance(code, int):
        return reply.meaning
    if code in _THROTTLED or code in _NO_ACCESS:
        return "throttled" if code in _THROTTLED else "refused"
    return "unavailable" if code in (1, 2) or at(reply.document, "error.is_transient") is True else "refused"


class Graph(Session):
    def __init__(self, settings: MetaSettings, shared: Shared) -> None:
        super().__init__(settings.http(f"/{settings.version}"), shared, meaning_of)
        self.channel = settings
        self._secrets += settings.secrets()

    def call(self, path: str, form: Mapping[str, Any] | None = None, *, reads: bool = False) -> Reply:
        """A POST if there is a form. Raises Refused, and what a session raises."""
        body = urlencode({name: spell(value) for name, value in form.items()}).encode() if form else None
        headers = {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
        reply = self.send(Request("POST" if form else "GET", self.url(path, self.channel.proof), body, headers, reads))
        code = at(reply.document, "error.code")
        if reply.meaning == "ok" and not isinstance(code, int):
            return reply
        for_people = isinstance(at(reply.document, "error.error_user_msg"), str)
        said = reply.explained("error.error_user_msg" if for_people else "error.message")
        codes = code, at(reply.document, "error.error_subcode")
        if codes == _BLOCKED:
            raise ConnectionFailed(
                f"Meta has blocked this audience. Appeal in Audience Manager, or use another. {said}"
            )
        if isinstance(code, int) and (code in _NO_ACCESS or codes == _HIDDEN):
            raise ConnectionFailed(f"Meta denies this. Check access_token, its rights and the object's id. {said}")
        raise Refused(Refusal(said))
