"""Uploads through the Data Manager API, which judges a record twice.

One invalid record fails its whole request at once, by its index. The others are processed half an hour or more later,
and the request's status then has the indices of those that were dropped.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from syncline_common.specs.values import format_duration
from syncline_connectors.errors import ConnectionFailed, InvalidTask, QuotaExhausted, TransientError, UnreadableSource
from syncline_connectors.json_records import at, dump
from syncline_connectors.kit.google import faults
from syncline_connectors.kit.google.api import GoogleApi, object_in
from syncline_connectors.kit.http.replies import Reply
from syncline_connectors.kit.records.appending import APPENDED
from syncline_connectors.kit.records.calls import grouped, refused, unconfirmed, write_in_order
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.protocol import Answer, Refusal
from syncline_connectors.shared import Shared
from syncline_connectors.systems.google_ads.account import SCOPE
from syncline_connectors.systems.google_ads.settings import AdsSettings

FIRST_WAIT, LATER_WAITS = 1800.0, 300.0
"""In seconds. Google asks for the first."""
_MOST = {"events": 2_000, "audienceMembers": 10_000}
_UNTOLD = "Google has dropped some records of this upload, and does not say which."
_INDEX = re.compile(r"(?:events|audience_?members)\[([0-9]{1,5})\]", re.IGNORECASE)


@dataclass(eq=False)
class _Upload:
    id: str
    size: int
    waited: float = 0
    answers: list[Answer] | None = None


def outcomes(status: Record, size: int) -> list[Answer] | None:
    """For each record of a request, or None while it is being processed."""
    state = status.get("requestStatus")
    if state not in ("SUCCESS", "PARTIAL_SUCCESS", "FAILED"):
        return None
    named: dict[int, Answer] = {}
    unnamed: list[str] = []
    for error in faults.objects_at(status, "errorInfo.errorCounts"):
        reason, indices = (
            str(error.get("reason")).removeprefix("PROCESSING_ERROR_REASON_"),
            error.get("recordIndices", []),
        )
        if sound := all(index in range(size) for index in indices):
            named |= dict.fromkeys(indices, _dropped([reason]))
        if not sound or len(set(indices)) < int(error.get("recordCount", 1)):
            unnamed.append(reason)
    if state == "FAILED":
        rest = _dropped(unnamed or ["no reason given"])
    elif (unnamed and _dropped(unnamed) != APPENDED) or (state == "PARTIAL_SUCCESS" and not named and not unnamed):
        rest = unconfirmed(f"{_UNTOLD} Its reasons: {', '.join(unnamed) or 'none'}.")
    else:
        rest = APPENDED
    return [named.get(index, rest) for index in range(size)]


def _dropped(reasons: Sequence[str]) -> Answer:
    """A duplicate is a record that an earlier attempt has delivered."""
    if all(reason.startswith("DUPLICATE_") for reason in reasons):
        return APPENDED
    return (unconfirmed if "INTERNAL_ERROR" in reasons else refused)(f"Google has dropped it: {', '.join(reasons)}.")


def _is_untold(answer: Answer) -> bool:
    """Sending such records again at once would only take another half an hour, to the same end."""
    return answer.refusal is not None and answer.refusal.message.startswith(_UNTOLD)


class DataManager(GoogleApi):
    def __init__(self, settings: AdsSettings, shared: Shared, destination_id: str) -> None:
        super().__init__(settings, shared, SCOPE, url=settings.data_manager_url)
        self.own = settings
        accounts = {"operatingAccount": settings.customer_id, "loginAccount": settings.login_customer_id}
        named = {role: {"accountType": "GOOGLE_ADS", "accountId": id} for role, id in accounts.items() if id}
        self._envelope = {"destinations": [named | {"productDestinationId": destination_id}], "encoding": "HEX"}
        self._under_way: dict[str, tuple[_Upload, int]] = {}
        """By call and record. The executor's next attempt asks for these again, and does not upload them twice."""

    def upload(self, call: str, records: Sequence[Record], **more: object) -> list[Answer]:
        """`call` is such as `events:ingest`. All requests are sent before any is waited for."""
        texts = [call + dump(record) for record in records]
        due = list(
            {text: record for text, record in zip(texts, records, strict=True) if text not in self._under_way}.items()
        )
        sent = write_in_order(partial(self._submit, call, more), grouped(due, _MOST[call.partition(":")[0]]))
        answers = dict(zip(dict(due), sent, strict=True))
        awaited = {text: self._under_way[text] for text in texts if text in self._under_way}
        waiting = self._await({upload for upload, _ in awaited.values()})
        for text, (upload, index) in awaited.items():
            answers[text] = upload.answers[index] if upload.answers else waiting
            if upload.answers and not _is_untold(answers[text]):
                del self._under_way[text]
        return [answers[text] for text in texts]

    def _submit(self, call: str, more: Record, records: Sequence[tuple[str, Record]]) -> list[Answer]:
        refusals: dict[str, Answer] = {}
        while due := {text: record for text, record in records if text not in refusals}:
            body = self._envelope | more | {call.partition(":")[0]: list(due.values())}
            reply = self.send(self.request("POST", f"v1/{call}", body))
            if reply.status != 400:
                self._received(reply, list(due))
                break
            texts = list(due)
            refusals |= {texts[index]: refusal for index, refusal in _blamed(reply, len(due)).items()}
        return [refusals.get(text, APPENDED) for text, _ in records]

    def _received(self, reply: Reply, texts: Sequence[str]) -> None:
        if not (request_id := object_in(reply).get("requestId")):
            raise TransientError(f"The reply does not confirm the upload. {reply.explained()}")
        if self.own.wait_for_processing:
            upload = _Upload(str(request_id), len(texts))
            self._under_way |= {text: (upload, index) for index, text in enumerate(texts)}

    def _await(self, uploads: set[_Upload]) -> Answer:
        """Gives the answer for those that are still not processed."""
        timeout = self.own.processing_timeout
        while pending := [upload for upload in uploads if upload.answers is None]:
            waited = min(upload.waited for upload in pending)
            left = timeout.total_seconds() - waited
            self.shared.wait(seconds := max(0, min(LATER_WAITS if waited else FIRST_WAIT, left)))
            try:
                for upload in pending:
                    upload.waited += seconds
                    upload.answers = outcomes(self._status(upload), upload.size)
            except (ConnectionFailed, QuotaExhausted, TransientError, UnreadableSource, InvalidTask) as fault:
                return unconfirmed(f"Google has received it, but its outcome cannot be fetched. {fault}")
            if seconds >= left:
                break
        return unconfirmed(f"Google has not processed it after {format_duration(timeout)}. Raise processing_timeout.")

    def _status(self, upload: _Upload) -> Record:
        """A new request may not be known yet."""
        reply = self.send(self.request("GET", "v1/requestStatus:retrieve", params={"requestId": upload.id}))
        found = [] if reply.meaning == "absent" else faults.objects_at(object_in(reply), "requestStatusPerDestination")
        return found[0] if found else {}


def _blamed(reply: Reply, size: int) -> dict[int, Answer]:
    """By index, the records for which a request was turned away. There is at least one."""
    blamed = {}
    for violation in faults.details_of(at(reply.document, "error"), "fieldViolations"):
        field = str(violation.get("field"))
        if not (found := _INDEX.search(field)) or int(found[1]) >= size:
            raise InvalidTask(f"Google takes no upload with these settings. {faults.explained(reply)}")
        said = f"{field[found.end() :].lstrip('.')} {faults.worded(violation)}"
        blamed[int(found[1])] = refused(f"Google finds it invalid: {reply.quote(said)}")
    if not blamed:
        raise Refused(Refusal(faults.explained(reply)))
    return blamed
