"""The console's only way to know or change anything: the two APIs, called with the reader's own session."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import httpx

from syncline_common.security.bearers import WORKSPACE_HEADER
from syncline_common.service.faults import Fault
from syncline_common.service.throttling import wait_asked
from syncline_console.advice import in_console

Json = dict[str, Any]
THROTTLED_SECONDS = 5
"""How long a call waits for its turn, while the workspace makes too many."""
_OF_THE_TRACER = re.compile(r"/v1/(traces|records|failures)\b")


class Refused(Exception):
    """What an API answered, or why a page cannot be given. The text is for the reader."""

    def __init__(self, status: int, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.status, self.detail = status, in_console(detail)
        told = faults or [Fault(path=[], message=detail)]
        self.faults = [Fault(path=fault.path, message=in_console(fault.message)) for fault in told]


def _as_a_sentence(fault: Fault) -> str:
    name = " ".join(map(str, fault.path)).replace("_", " ").capitalize()
    return f"{name}: {fault.message}." if name else f"{fault.message.capitalize()}."


def route(*parts: str) -> str:
    """Each part stays one segment. Dots are encoded, because a client would resolve `..`."""
    return "/v1/" + "/".join(quote(part, safe="").replace("..", "%2E%2E") for part in parts)


@dataclass(frozen=True)
class Apis:
    control: httpx.AsyncClient
    traces: httpx.AsyncClient
    invitations: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Codes that sign in as tokens, so that a printed link holds nothing that outlives its process."""


class Api:
    def __init__(self, apis: Apis, credential: str | None, workspace: str | None = None) -> None:
        self._apis = apis
        self._headers = {"Authorization": f"Bearer {credential}"} if credential else {}
        self._headers |= {WORKSPACE_HEADER: workspace} if workspace else {}

    async def get(self, path: str, /, **query: Any) -> Json:
        return await self.call("GET", path, None, **query)

    async def post(self, path: str, body: Json | None = None, /, **query: Any) -> Json:
        return await self.call("POST", path, body, **query)

    async def download(self, path: str) -> AsyncIterator[bytes]:
        """A file of the control API, which the caller knows to be there."""
        async with self._apis.control.stream("GET", path, headers=self._headers) as reply:
            async for piece in reply.raise_for_status().aiter_bytes():
                yield piece

    async def find(self, path: str, /, **query: Any) -> Json | None:
        try:
            return await self.get(path, **query)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise

    async def every(self, path: str, /, **query: Any) -> list[Json]:
        """All pages of a list. Only for what people set up, never for runs or traces."""
        page = await self.get(path, **query)
        items: list[Json] = page["items"]
        while page["next"]:
            page = await self.get(path, **query, cursor=page["next"])
            items += page["items"]
        return items

    async def call(self, method: str, path: str, body: Json | None = None, /, **query: Any) -> Json:
        """An empty value of the query is left out, as an empty filter means none."""
        name, client = ("traces", self._apis.traces) if _OF_THE_TRACER.match(path) else ("control", self._apis.control)
        given = {key: value for key, value in query.items() if value not in (None, "")}
        waited = 0.0
        try:
            request = client.build_request(method, path, json=body, params=given, headers=self._headers)
            while (wait := wait_asked(reply := await client.send(request))) and waited + wait <= THROTTLED_SECONDS:
                waited += wait
                await asyncio.sleep(wait)
            answer: Json = reply.json() if reply.content else {}
        except httpx.InvalidURL:
            raise Refused(400, "This is too long to be looked up.") from None
        except (httpx.TransportError, ValueError):
            raise Refused(503, f"Syncline's {name} API does not answer. Try again shortly.") from None
        if not reply.is_success:
            faults = [Fault.model_validate(fault) for fault in answer.get("errors", ())]
            detail = str(answer.get("detail", reply.reason_phrase))
            if faults and all(fault.path[:1] in (["body"], ["query"], ["path"]) for fault in faults):
                # The reader filled in a form, and knows nothing of the parts of a request.
                faults = [Fault(path=fault.path[1:], message=fault.message) for fault in faults]
                detail = " ".join(map(_as_a_sentence, faults))
            raise Refused(reply.status_code, detail, faults)
        return answer
