"""What an undo takes: which runs, in which order, and which tasks it pauses."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from syncline_common.service.problems import Problem
from syncline_common.specs.job import placed
from syncline_common.stores.before_images import BeforeImages
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Run, UndoState
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task, Tasks

_NAMED = 5


class Plan(NamedTuple):
    state: UndoState
    paused: list[Task]
    warnings: list[str]


def refusal(task: Task, run: Run) -> str | None:
    if not run.status.ended:
        return f'The run "{run.id}" has not ended. Wait for it, or cancel it.'
    if run.options.dry_run:
        return f'The run "{run.id}" only looked, so there is nothing to undo.'
    if run.options.purpose == "undo":
        return f'The run "{run.id}" is an undo. To send the records again, resume the task and run it.'
    if run.continuous and task.has_tables:
        return "A continuous run of many tables cannot be undone."
    return None


def last_first(runs: Sequence[Run]) -> list[Run]:
    """The order in which they wrote was one that the foreign keys allowed, so its reverse is one too."""
    return sorted(runs, key=lambda run: (run.ended_at or run.queued_at, run.started_at or run.queued_at), reverse=True)


async def plan_undo(db: Database, task: Task, run: Run, now: datetime, *, dry_run: bool) -> Plan:
    if why := refusal(task, run):
        raise Problem(409, why)
    family = await Runs(db).with_all_under(run)
    transfers = [each for each in family if each.kind == "transfer"]
    kept = await BeforeImages(db).runs_with_any({it.task_uid for it in transfers}, [it.id for it in transfers], now)
    lost = {each.task_uid for each in transfers if each.counts.written and each.id not in kept}
    if not kept and (lost or run.counts.written):
        raise Problem(
            409, f'What the run "{run.id}" overwrote is not kept, or no longer. A task\'s keep_undo says for how long.'
        )
    warnings, steps = [], last_first([each for each in transfers if each.id in kept])
    if names := sorted((await Tasks(db).ids(run.workspace, lost)).values()) if lost else []:
        listed = ", ".join(names[:_NAMED]) + ", …" * (len(names) > _NAMED)
        warnings.append(f"What these tasks overwrote is not kept, so it is not undone: {listed}.")
    if any(step.sql for each in family if each.job for _, step in placed(each.job.spec.steps)):
        warnings.append("What the job's sql steps did is not undone.")
    paused = [] if dry_run or run.mode != "production" else await _to_pause(db, task, steps)
    for each in paused:
        if busy := await Runs(db).running_job_of(each.uid):
            raise Problem(409, f'The run "{busy.id}" of "{each.id}" is still going. Wait for it, or cancel it.')
    runs = [(each.id, each.task_uid) for each in steps] if run.kind == "job" else []
    return Plan(UndoState(runs=runs, paused=[each.id for each in paused]), paused, warnings)


async def _to_pause(db: Database, task: Task, steps: Sequence[Run]) -> list[Task]:
    """A table rests with its task. A subtask that only its job starts rests with the job."""
    tasks, own = Tasks(db), task.owner_uid or task.uid
    invoked = (each.parent.tasks[-1] if each.part and each.parent else each.task_uid for each in steps)
    found = [await tasks.get(uid) for uid in dict.fromkeys([own, *invoked])]
    return [it for it in found if it and (it.uid == own or it.spec.schedule != "manual" or it.spec.webhook)]
