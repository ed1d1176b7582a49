"""A record that needs care of its own: it fails, is removed, is in doubt, or goes to an API."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from syncline_common.bus.outcomes import State
from syncline_common.codes import RecordCode
from syncline_executor.ledger.entry import Entry, Intent
from syncline_executor.mapping.mapper import Verdict


class Failure(NamedTuple):
    code: str
    message: str
    field: str | None = None
    value: str | None = None


class Result(NamedTuple):
    effect: Literal[
        "created",
        "modified",
        "equal",
        "linked",
        "exists",
        "absent",
        "spared",
        "removed",
        "disabled",
        "excluded",
        "failed",
    ]
    """`exists` and `absent`: the action has nothing to do, because there is a counterpart, or none.
    `spared`: the record is missing, but another task still has its counterpart."""
    failure: Failure | None = None
    reason: str | None = None
    """Why nothing was written, where the effect does not tell."""
    blocked: bool = False
    """It failed for a unique value that another record has, and may yet give up."""
    orphan: bool = False
    """It failed for a foreign key."""


def failed(code: RecordCode, message: str, field: str | None = None) -> Result:
    return Result("failed", Failure(code, message, field))


@dataclass(slots=True)
class Change:
    entry: Entry
    """As it was before this chunk."""
    verdict: Verdict
    index: int = -1
    """Its row in the chunk's values. A missing record has none."""
    fingerprint: int | None = None
    read: str | None = None
    written: str | None = None
    origin: str | None = None
    match: bytes | None = None
    """None if a match value is empty."""
    groups: Sequence[int] | None = None
    """The fingerprint of each field group."""
    hidden: Sequence[str] | None = None
    """The texts of its masked values."""
    digest: int | None = None

    link: str | None = None
    witness: bytes | None = None
    """The match values that the counterpart at the link must have."""
    next_witness: bytes | None = None
    """Those that it has once the record is written. None if the task keeps no witnesses."""
    disproven: Literal["changed", "absent"] | None = None
    """What the destination has just said of the link."""
    verified: bool = False
    """Whether the destination has just shown that the link, or the lack of one, is right."""
    resting_groups: frozenset[str] = frozenset()
    """The field groups that are not sent."""
    intent: Intent | None = None
    """Set while a write may have landed unconfirmed."""
    owed: State | None = None
    """The outcome of an earlier write that was never confirmed."""
    blocked_at: str | None = None
    """The field for which the destination refused it earlier in this run."""
    misses: int = 0
    result: Result | None = None

    @property
    def intended_outcome(self) -> State | None:
        """What to report if the write that is about to begin lands without its answer."""
        if self.intent != "update":
            return "created" if self.intent == "create" else "removed"
        differs = self.entry.link is not None and self.fingerprint != self.entry.fingerprint
        return self.owed or ("modified" if differs else None)


def not_selected(where: str | None) -> str:
    return f"It is not selected: {where} is not true."
