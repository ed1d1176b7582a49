"""The Batch Segment Service. Xandr never shows a segment's users, so a link is the user and the segment."""

import json
import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_common.time import clock
from syncline_connectors.capabilities import Blind
from syncline_connectors.errors import InvalidTask, QuotaExhausted, TransientError
from syncline_connectors.fields import Description, Field
from syncline_connectors.json_records import at
from syncline_connectors.kit.http.downloads import links_in
from syncline_connectors.kit.http.jobs import Progress, finished, without_links
from syncline_connectors.kit.http.session import Request, required
from syncline_connectors.kit.records.calls import answered, refused, unconfirmed, write_in_order
from syncline_connectors.protocol import LINK, Answer, Batch, Refusal
from syncline_connectors.systems.xandr.api import Xandr

SECONDS_BETWEEN_UPLOADS = 60
MOST_UPLOADS = 10
"""Of one chunk. Xandr's log names only so many faulty lines, and the others are sent again to hear of more."""
_JOB = "response.batch_segment_upload_job"
_PROGRESS = Progress(
    status_path=f"{_JOB}.phase", ready=["completed"], pending=["starting", "uploading", "validating", "processing"]
)
_DEVICES = {"idfa": 3, "sha1udid": 4, "md5udid": 5, "openudid": 7, "aaid": 8, "windowsadid": 9, "rida": 10}
_OF_A_SEGMENT = {
    "num_invalid_segment": "Xandr has no such segment.",
    "num_unauth_segment": "The member may not write to this segment.",
    "num_inactive_segment": "The segment is inactive.",
}
"""Xandr reports these once for a segment, however many lines name it."""
_UNKNOWN_USER = "num_invalid_user"
_OF_A_LINE = {
    _UNKNOWN_USER: refused("Xandr does not know this user.", "user_id"),
    "num_invalid_format": refused("Xandr cannot read its line. Check the channel's segment_file."),
    "num_past_expiration": refused("It has expired already.", "expiration"),
}
_FIELDS = [
    Field(name="user_id", required=True, description="Xandr's id of the user, or a device's advertising id."),
    Field(name="device", description=f"The kind of a device's id: {', '.join(_DEVICES)}. Empty: it is Xandr's id."),
    Field(name="segment_id", kind="integer", required=True, minimum=1, description="The segment's id."),
    Field(name="expiration", kind="integer", minimum=0, maximum=259_200, description="Minutes to stay. 0: 180 days."),
    Field(name="value", kind="integer", minimum=0, maximum=2**31 - 1, description="A number to target on."),
]
DESCRIPTION = Description(
    name="segment_users",
    description="Who is in which segment.",
    fields=_FIELDS,
    idempotent_create=True,
    personal_links=True,
    usual_chunk=100_000,
)


class Member(NamedTuple):
    user_id: str
    device: str | None
    segment_id: int
    expiration: int | None = None
    value: int | None = None

    @property
    def link(self) -> str:
        return json.dumps([self.user_id, self.device or "", str(self.segment_id)], separators=(",", ":"))

    @classmethod
    def linked(cls, link: str) -> "Member":
        user, device, segment = json.loads(link)
        return cls(user, device or None, int(segment))


def outcomes(job: dict[str, Any], lines: dict[str, Member]) -> dict[str, Answer | None]:
    """By line, for those that the finished job tells about: a refusal, or None for one that it took."""
    told: dict[str, Answer | None] = {}
    segments = {}
    for entry in str(job.get("error_log_lines") or "").split("\n"):
        reason, _, rest = entry.strip().partition("-")
        if (line := re.sub(" failed with .*", "", rest)) not in lines:
            continue
        if reason in _OF_A_SEGMENT:
            segments[lines[line].segment_id] = refused(_OF_A_SEGMENT[reason], "segment_id")
        else:
            told[line] = _OF_A_LINE.get(reason) or refused(f"Xandr counts it under {reason[:40]}.")
    told |= {line: segments[each.segment_id] for line, each in lines.items() if each.segment_id in segments}
    rest_of_lines = [line for line in lines if line not in told]
    faults = [count for name, count in job.items() if name.startswith("num_") and not name.startswith("num_valid")]
    # The documentation does not say whether a removal counts as a valid line.
    are_removed = all(each.expiration == -1 for each in lines.values()) and faults and not any(faults)
    if job.get("num_valid") == len(rest_of_lines) or are_removed:
        return told | dict.fromkeys(rest_of_lines)
    if job.get("num_valid") == 0 and job.get("num_valid_user") == 0 and job.get(_UNKNOWN_USER) == len(lines):
        return dict.fromkeys(rest_of_lines, _OF_A_LINE[_UNKNOWN_USER]) | told
    return told


class SegmentUsers(Blind):
    description = DESCRIPTION

    def __init__(self, api: Xandr, *, removes: bool) -> None:
        if api.channel.member_id is None or api.channel.segment_file is None:
            raise InvalidTask("segment_users needs the channel's member_id and segment_file.")
        self._api, self._format, self._removes = api, api.channel.segment_file, removes
        self._member, self._uploaded = {"member_id": api.channel.member_id}, float("-inf")

    def find(self, match: pa.Table) -> Sequence[Sequence[str] | Refusal]:
        """Adding and removing twice do no harm. So whoever is to go is taken to be there, and nobody else."""
        if not self._removes:
            return [[] for _ in range(match.num_rows)]
        members = map(self._checked, match.to_pylist())
        return [each.refusal or [] if isinstance(each, Answer) else [each.link] for each in members]

    def fetch(self, links: Sequence[str], fields: Sequence[str]) -> Batch:
        columns = {name: pa.nulls(len(links), pa.string()) for name in fields} | {LINK: pa.array(links, pa.string())}
        return Batch(pa.table(columns), [Field(name=name) for name in columns], self.description.name)

    def create(self, rows: pa.Table, tokens: Sequence[str]) -> Sequence[Answer]:
        return answered(list(map(self._checked, rows.to_pylist())), self._send)

    def update(self, links: Sequence[str], rows: pa.Table) -> Sequence[Answer]:
        """All removals come first, because one record may take over another's place."""
        given = zip(links, rows.to_pylist(), strict=True)
        members = [self._checked(Member.linked(link)._asdict() | record) for link, record in given]
        moved = [link for link, new in zip(links, members, strict=True) if isinstance(new, Member) and new.link != link]
        kept = {link: no for link, no in zip(moved, self.delete(moved), strict=True) if no.refusal}
        answers = answered([kept.get(link, new) for link, new in zip(links, members, strict=True)], self._send)
        return [answer._replace(effect="modified") if answer.effect == "created" else answer for answer in answers]

    def delete(self, links: Sequence[str]) -> Sequence[Answer]:
        if "EXPIRATION" not in self._format.fields:
            return [refused("A user can be removed only if the segment_file has the field EXPIRATION.")] * len(links)
        answers = answered([Member.linked(link)._replace(expiration=-1) for link in links], self._send)
        gone = Answer("absent")
        return [Answer("removed") if a.link else gone if a == _OF_A_LINE[_UNKNOWN_USER] else a for a in answers]

    def _checked(self, record: dict[str, Any]) -> Member | Answer:
        """No value can hold a separator or a line break. A message never quotes one, because it may be masked."""
        user, device = (record.get("user_id") or "").strip(), (record.get("device") or "").strip().lower() or None
        if device and (device not in _DEVICES or not self._format.separator_5):
            return _invalid("device", f"must be one of {', '.join(_DEVICES)}, and needs the segment_file's separator_5")
        if not re.fullmatch("[0-9A-Za-z-]{8,64}" if device else "[0-9]{1,20}", user) or not user.strip("0-"):
            return _invalid("user_id", "is not a device's id" if device else "is not one of Xandr's user ids")
        if record.get("segment_id") is None:
            return _invalid("segment_id", "is empty")
        for name in ("expiration", "value"):
            if record.get(name) is not None and name.upper() not in self._format.fields:
                return _invalid(name, "is not among the fields of the channel's segment_file")
        return Member(user, device, record["segment_id"], record.get("expiration"), record.get("value"))

    def _line(self, member: Member, now: int) -> str:
        values = {"SEG_ID": member.segment_id, "EXPIRATION": member.expiration, "VALUE": member.value, "TIMESTAMP": now}
        block = (self._format.separator_3 or "").join(str(values[name] or 0) for name in self._format.fields)
        domain = f"{self._format.separator_5}{_DEVICES[member.device]}" if member.device else ""
        return f"{member.user_id}{self._format.separator_1}{block}{domain}"

    def _send(self, members: list[Member]) -> list[Answer]:
        # Xandr counts a repeated line as an error, so records that say the same share a line.
        now = int(clock.now().timestamp())
        lines = [self._line(member, now) for member in members]
        due, answers = dict(zip(lines, members, strict=True)), dict[str, Answer]()
        for _ in range(MOST_UPLOADS):
            heard = dict(zip(due, write_in_order(self._upload, [list(due.items())]), strict=True))
            answers |= heard
            due = {line: member for line, member in due.items() if heard[line] is _UNTOLD}
            if len(due) in (0, len(heard)):
                break
        return [answers[line] for line in lines]

    def _upload(self, lines: Sequence[tuple[str, Member]]) -> list[Answer]:
        api = self._api
        if (pause := self._uploaded + SECONDS_BETWEEN_UPLOADS - time.monotonic()) > 0:
            api.shared.wait(pause)
        started = required(api.send(api.request("POST", "batch-segment", self._member)))
        url, content = links_in(started, f"{_JOB}.upload_url")[0], "".join(f"{line}\n" for line, _ in lines)
        sent = api.send(Request("POST", url, content.encode(), {"Content-Type": "application/octet-stream"}))
        self._uploaded = time.monotonic()
        if at(sent.document, "response.status") != "OK":
            over = "exceeds maximum allowed" in " ".join(sent.opening.split())
            raise (QuotaExhausted if over else TransientError)(f"Xandr refuses the upload. {without_links(sent)}")
        poll = api.request("GET", "batch-segment", self._member | {"job_id": at(started.document, f"{_JOB}.job_id")})
        job = at(finished(api, poll, _PROGRESS, api.channel.job_timeout, "the channel's job_timeout").document, _JOB)
        told = outcomes(job, dict(lines))
        return [told.get(line, _UNTOLD) or Answer("created", member.link) for line, member in lines]


_UNTOLD = unconfirmed("Xandr refused some lines of the upload, and its log does not say whether this is one of them.")


def _invalid(field: str, why: str) -> Answer:
    return refused(f"{field} {why}.", field, RecordCode.INVALID_VALUE)
