"""A run that a guard has stopped goes through the pipeline once more, as a dry run, and keeps that as its preview."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from pydantic import BaseModel

from syncline_common.codes import RunCode
from syncline_common.stores.run_items import FailedRecord, Previewed
from syncline_common.stores.run_models import Approval, Error, Lift
from syncline_common.tables.parts import Pass
from syncline_executor.host.stored import StoredInstallation, stored_ports
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.interruptions import HandBack, LeaseLost
from syncline_executor.ports.outcomes import Listing, Outcomes, Progress
from syncline_executor.ports.previews import hold_to_approval
from syncline_executor.ports.report import Report
from syncline_executor.run.faults import stored_error
from syncline_executor.run.loops import run_slices
from syncline_executor.schema.shaper import ON_FAIL

MOST_FAILURES = 1_000
_LIFTS: dict[str, Lift] = {RunCode.REMOVAL_GUARD: "allow_removals", RunCode.CHANGE_GUARD: "allow_changes"}


def lift_for(error: Error) -> Lift | None:
    """The option that lets a run past the guard that has stopped it. None: it was no guard."""
    if error.code == RunCode.SCHEMA_CHANGED and ON_FAIL in error.message:
        return "allow_changes"
    if error.code == RunCode.RECORDS_FAILED and "run once with --allow-removals" in error.message:
        return "allow_removals"
    return _LIFTS.get(error.code)


def run_exactly(context: RunContext, report: Report) -> None:
    """An approved run, or the preview of a table that waits for a stopped one."""
    if context.run.options.dry_run:
        keep_preview(context, report, None)
    elif context.run.previewed is None:
        report.warn("It was not part of the approved preview, and is left for the next run.")
    else:
        _hold_task(context, report)
        run_slices(context, report)


def after_a_stop(context: RunContext, report: Report, error: Error) -> None:
    options = context.run.options
    is_real = context.run.kind == "transfer" and options.purpose == "transfer" and not options.dry_run
    # Of a continuous task of many tables, an ordinary run follows at once, and is stopped in the same way.
    if is_real and not context.task.has_tables and (lift_for(error) or error.code == RunCode.APPROVAL_OUTDATED):
        keep_preview(context, report, lift_for(error))


def keep_preview(context: RunContext, report: Report, lift: Lift | None) -> None:
    """Only the guards that are in the way are lifted, because in a sync that also changes what is planned."""
    lifts: list[Lift] = [
        each for each in dict.fromkeys(_LIFTS.values()) if each == lift or getattr(context.run.options, each)
    ]
    while True:
        dry, error = _rehearse(context, report, lifts)
        if error is None:
            break
        if (further := lift_for(error)) is None or further in lifts:
            context.outcomes.keep_only_pages(report.page_ids)
            report.warn(f"It has no preview to approve, because the dry run for that failed: {error.message}")
            return
        lifts.append(further)
        report.warn(f"An approval also lifts this: {error.message}")
    report.approval = Approval(counts=dry.totals[0], lifts=lifts)
    report.warn(*dry.warnings)
    known = [(each.table, each.statements) for each in report.schema_changes]
    report.changed_schema(*(each for each in dry.schema_changes if (each.table, each.statements) not in known))


def _rehearse(context: RunContext, report: Report, lifts: Sequence[Lift]) -> tuple[Report, Error | None]:
    around, stopped = context.installation, context.run
    assert isinstance(around, StoredInstallation), "only the service keeps runs"
    options = stopped.options.model_copy(update={"dry_run": True} | dict.fromkeys(lifts, True))
    fresh: dict[str, Any] = {"continuous": False, "loop": None, "previewed": None, "part": stopped.part and Pass()}
    run = stopped.model_copy(update=fresh | {"options": options, "exact": True})
    installation, store, outcomes = stored_ports(
        around.db,
        around.vault,
        around.policy,
        context.settings,
        run,
        context.task,
        context.token,
        context.now,
        lambda _: None,
    )
    ports: dict[str, Any] = {"installation": installation, "store": store}
    ports["outcomes"] = _OnlyThePreview(outcomes, report.page_ids)
    own = replace(context, **ports, run=run, workdir=context.workdir / "preview")
    own.workdir.mkdir()
    dry = Report(own)
    try:
        _hold_task(own, dry)
        run_slices(own, dry)
    except (HandBack, LeaseLost):
        raise
    except Exception as fault:
        return dry, stored_error(fault, run.id, dry.secrets)
    finally:
        shutil.rmtree(own.workdir)
    return dry, None


def _hold_task(context: RunContext, report: Report) -> None:
    task = context.task
    ends = [context.installation.channel(uid).settings.address() for uid in (task.source_channel_uid, task.channel_uid)]
    text = json.dumps([task.spec.model_dump(mode="json"), ends], sort_keys=True)
    hold_to_approval(context, report, "task", [text], "The task or one of its channels has changed")


@dataclass
class _OnlyThePreview:
    """The stopped run keeps its own counts, phases and lists. Records that would fail are listed as skipped."""

    stored: Outcomes
    own_pages: list[str]
    failures: int = field(default=0, init=False)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stored, name)

    def save(self, progress: Progress) -> None:
        """Its counts are stored once they are whole."""

    def keep_only_pages(self, page_ids: list[str]) -> None:
        self.stored.keep_only_pages(self.own_pages)

    def put_page(self, page_id: str, listing: Listing, items: Sequence[BaseModel]) -> None:
        if listing == "failures" and self.failures < MOST_FAILURES:
            self.failures += len(items)
            skipped = [
                Previewed(key=each.key, link=each.link, action="skip", reason=f"It would fail: {each.message}")
                for each in cast("Sequence[FailedRecord]", items)
                if each.key is not None
            ]
            self.stored.put_page(page_id.replace(":failures:", ":preview~failing:"), "preview", skipped)
        elif listing in ("preview", "shown"):
            self.stored.put_page(page_id, listing, items)
