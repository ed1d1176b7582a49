"""Which unchanged records are due in this run, as conditions on ledger entries."""

from dataclasses import dataclass
from datetime import datetime

from syncline_common.specs.policies import Renewal
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.run_models import Trigger
from syncline_common.time.clock import to_millis
from syncline_executor.engine import scalar
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.timing import renew_before, retry_window
from syncline_executor.values.sql import literal

_NEVER = "false"


@dataclass(frozen=True)
class Due:
    renewal: str
    retry: str
    retry_limit: int | None
    groups: dict[str, int]
    """A field group last sent before its time here is due."""

    @classmethod
    def at(cls, now: datetime, spec: Transfer, trigger: Trigger, zone: str) -> "Due":
        def cutoff(renewal: Renewal | None) -> int | None:
            before = renew_before(renewal, trigger, now, zone)
            return to_millis(before) if before else None

        groups = {name: before for name, group in spec.field_groups.items() if (before := cutoff(group.renew))}
        stale = [f"CAST(groups -> {literal(_pointer(name))} AS BIGINT) < {before}" for name, before in groups.items()]
        if before := cutoff(spec.renew):
            stale.append(f"transferred_at < {before}")
        renewal = f"status = 'synced' AND ({' OR '.join(stale)})" if stale else _NEVER
        if (window := retry_window(spec.retry_failures, trigger, now)) is None:
            return cls(renewal, "held IS NULL", None, groups)
        recent = f"failing_since > {to_millis(window.failing_after)}"
        rested = f"attempted_at <= {to_millis(window.attempted_until)}"
        return cls(renewal, f"held IS NULL AND ({recent} OR {rested})", window.limit, groups)

    @classmethod
    def nothing(cls) -> "Due":
        return cls(_NEVER, _NEVER, None, {})

    def renews_any(self, ledger: Ledger) -> bool:
        if self.renewal == _NEVER:
            return False
        return bool(scalar(ledger.engine, f"SELECT EXISTS (FROM {ledger.sql} WHERE present AND {self.renewal})"))


def _pointer(group: str) -> str:
    """The JSON pointer to a group's time in `Entry.groups`."""
    return f"/{group.replace('~', '~0').replace('/', '~1')}/1"
