"""Rules that stop a run before any write, because its source looks broken."""

from syncline_common.codes import RunCode
from syncline_common.specs.policies import Guard
from syncline_executor.ports.interruptions import RunFailed


def exceeds(guard: Guard, affected: int, records: int) -> bool:
    return affected > guard.records and affected * 100 > guard.percent * records


def too_many_removals(removals: int, linked: int, guard: Guard) -> bool:
    return removals > 0 and (removals >= linked or exceeds(guard, removals, linked))


def emptying(field: str, emptied: int, records: int, *, at_least: bool = False) -> RunFailed:
    return RunFailed(
        RunCode.CHANGE_GUARD,
        f'"{field}" would be emptied in {"at least " * at_least}{emptied:,} of the task\'s {records:,} records, so '
        "nothing was written. Check that column in the source. If it is meant, run once with --allow-changes.",
    )
