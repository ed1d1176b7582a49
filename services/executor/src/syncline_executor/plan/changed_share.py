"""`change_guard.changed_percent`: finds out whether a plan would change too many of the records that are there."""

from collections.abc import Iterable

from syncline_common.codes import RunCode
from syncline_common.specs.policies import ChangeGuard
from syncline_executor.engine import rows, scalar
from syncline_executor.plan.changes import ChangeSet
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.ports.report import Report

_SENT = "(link IS NOT NULL OR transferred_at IS NOT NULL) AND status <> 'removed'"


def changes_too_many(guard: ChangeGuard, changed: int, records: int) -> bool:
    spared = guard.records if "records" in guard.model_fields_set else 0
    return guard.changed_percent is not None and changed > spared and changed * 100 > guard.changed_percent * records


def check_share(guard: ChangeGuard, changed: int, records: int, report: Report, *, at_least: bool = False) -> None:
    """What the earlier slices of a loop have changed counts too."""
    earlier = _earlier(report)
    if changed and changes_too_many(guard, earlier + changed, records):
        raise RunFailed(
            RunCode.CHANGE_GUARD,
            f"{'At least ' * at_least}{earlier + changed:,} of the task's {records:,} records would change, which is "
            f"more than {guard.changed_percent:g}%, so nothing {'more ' * bool(earlier)}was written. Check the source "
            "and the mapping. If it is meant, run once with --allow-changes.",
        )


def may_change_too_many(guard: ChangeGuard, plan: ChangeSet, report: Report) -> bool:
    """False for most runs, at the cost of one page of the ledger."""
    if guard.changed_percent is None or not plan.due:
        return False
    return changes_too_many(guard, _earlier(report) + plan.due, plan.ledger.at_least(_SENT) // 2)


def check_by_ledger(guard: ChangeGuard, plan: ChangeSet, report: Report, *, keyed: bool) -> None:
    """For a destination that cannot be asked. Without a key, a changed row is one that is gone and one that is new."""
    differing = (
        f"SELECT count(*) FROM {plan.due_records} d JOIN (FROM {plan.entries} WHERE {_SENT}) l USING (key) "
        "WHERE verdict = 'send' AND d.print IS DISTINCT FROM l.fingerprint"
    )
    changed = scalar(plan.ledger.engine, differing) if keyed else min(plan.reasons.get("new", 0), plan.missing)
    check_share(guard, changed, _sent(plan), report)


def check_by_comparing(
    guard: ChangeGuard, plan: ChangeSet, report: Report, compared: Iterable[tuple[int, int, int]]
) -> None:
    """Takes chunks from `compared` only until the answer is certain. Each gives how many records it has, how many
    counterparts it would change, and how many of those without a link have one.
    """
    planned = f"{plan.due_records} LEFT JOIN {plan.entries} l USING (key) WHERE verdict = 'send'"
    ((new,),) = rows(plan.ledger.engine, f"SELECT count(*) - count(link) FROM {planned}")
    sent, unlisted = _sent(plan), plan.source.sifted.unlisted
    changed, found, left = 0, 0, plan.due

    def records(more: int) -> int:
        """A first run has no other measure than its source."""
        return sent + int(max(unlisted, min(new, found + more) if sent else new))

    chunks = iter(compared)
    while left > 0 and changes_too_many(guard, _earlier(report) + changed + left, records(0)):
        plan.ledger.context.checkpoint()
        size, changes, matches = next(chunks, (left, 0, 0))
        changed, found, left = changed + changes, found + matches, max(0, left - size)
        # The rest is counted too, unless that would keep a person waiting.
        if not 0 < left <= size:
            check_share(guard, changed, records(left), report, at_least=left > 0)
    check_share(guard, changed, records(left), report, at_least=left > 0)


def _sent(plan: ChangeSet) -> int:
    return int(scalar(plan.ledger.engine, f"SELECT count(*) FROM {plan.ledger.sql} WHERE {_SENT}"))


def _earlier(report: Report) -> int:
    return report.loop.counts.modified if report.loop else 0
