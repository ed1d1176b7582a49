"""An approved run sends nothing but what its preview showed: the same records, with the same values."""

from dataclasses import replace

from syncline_common.specs import expressions, params
from syncline_executor.engine import rows, scalar
from syncline_executor.mapping.mapper import Mapper, fingerprint
from syncline_executor.mapping.usage import among
from syncline_executor.plan.changes import ChangeSet
from syncline_executor.plan.previewed import note_shown, unshown
from syncline_executor.ports.previews import outdated
from syncline_executor.ports.report import Report

_OF_ONE_RUN = {"run_id", "tmp_dir"}
_LEFT = "left_for_later"


def approved_part(plan: ChangeSet, mapper: Mapper, report: Report, *, is_live: bool) -> ChangeSet:
    """The very same plan, unless it holds more than was shown.

    That is refused, but for a source that `is_live`: it has always moved on, so what is new waits for the next run.
    """
    ledger, context = plan.ledger, plan.ledger.context
    if context.run.options.dry_run:
        # Each slice of a dry run meets the stored ledger, while a real one meets what the slices before it wrote.
        note_shown(ledger, report, "send", _writes(plan, mapper, all_records=bool(mapper.spec.loop_by)))
        return plan
    with unshown(ledger, "send", _writes(plan, mapper)) as others:
        count = scalar(ledger.engine, f"CREATE OR REPLACE TABLE {_LEFT} AS SELECT DISTINCT key FROM {others}")
    if not count:
        return plan
    if not is_live:
        raise outdated(context, f"{count:,} {'record has' if count == 1 else 'records have'} changed")
    report.warn(f"Records that have changed since the approved preview, and are left for the next run: {count:,}.")
    sends = scalar(ledger.engine, f"DELETE FROM {plan.due_records} WHERE key IN (FROM {_LEFT})")
    return replace(
        plan,
        reasons=dict(rows(ledger.engine, f"SELECT why, count(*) FROM {plan.due_records} GROUP BY why")),
        missing=max(0, plan.missing - (count - sends)),
        missing_sql=f"FROM ({plan.missing_sql}) WHERE key NOT IN (FROM {_LEFT})",
    )


def _writes(plan: ChangeSet, mapper: Mapper, *, all_records: bool = False) -> str:
    """A query for a text, and the `key`, of each thing that may be written."""
    records, content = plan.records if all_records else plan.due_records, "print"
    if fleeting := _fleeting(plan):
        is_fleeting = among(fleeting)
        lasting = {f"={name}": value for name, value in mapper.mapped.items() if not is_fleeting(name)}
        same = fingerprint(mapper.values.as_read | lasting)
        records += f' JOIN (SELECT __row AS "row", {same} AS lasting FROM {mapper.query.giving(same)}) USING ("row")'
        content = "lasting"
    return (
        f"SELECT json_array(key, verdict, {content}), key FROM {records} "
        "WHERE verdict IN ('send', 'remove', 'invalid') "
        f"UNION ALL SELECT json_array(key), key FROM ({plan.removals})"
    )


def _fleeting(plan: ChangeSet) -> list[str]:
    """The fields that have another value in each run, such as `now()`. What they are made from stands for them."""
    spec = plan.ledger.context.task.transfer
    given = [*(spec.mapping or {}).items()]
    given += [(name, each) for name, child in spec.children.items() for each in (child.mapping or {}).values()]
    return [
        name
        for name, each in given
        if _OF_ONE_RUN.intersection(params.names_in(str(each)))
        or (isinstance(each, str) and expressions.parse(each).reads_the_clock)
    ]
