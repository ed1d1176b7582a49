"""What a notification says. A subject is made of ids alone, and other text is kept to one line."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from syncline_common.specs.notifications import EventName
from syncline_common.specs.values import format_duration
from syncline_common.stores.documents import DEFAULT_WORKSPACE
from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.schema_changes import SchemaChange
from syncline_common.stores.tasks import Task
from syncline_scheduler.stores.notifications import Message, RunSummary, TaskDay, Topic

LONGEST_LINE = 1_000
LISTED_TASKS = LISTED_CHANGES = 200
_HEADLINES = {
    "success": "succeeded",
    "partial_success": "finished, but some records failed",
    "failure": "failed",
    "connection_error": "cannot connect",
    "recovery": "has recovered",
    "differences": "has records that differ in its destination",
}
_TROUBLE = (Status.FAILED, Status.PARTIAL_SUCCESS)


def one_line(text: str) -> str:
    words = "".join(letter if letter.isprintable() else " " for letter in text).split()
    line = " ".join(words)
    return line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]}…"


@dataclass(frozen=True)
class Wording:
    workspace: str
    zone: str
    public_url: str
    now: datetime

    def of_run(self, event: EventName, task: Task, run: Run) -> Message:
        counts = run.counts.model_dump(exclude={"skipped"})
        records = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        lines = [
            self._task_line(task),
            f"Run: {run.id} ({run.trigger}), ended {self._moment(run.ended_at or self.now)}",
            *([f"Records: {records}"] if records else []),
            *([f"Error: {run.error.code}: {one_line(run.error.message)}"] if run.error else []),
            *([f"It has a preview. To send that: syncline approve {run.id}"] if run.approval else []),
        ]
        unverified = event == "differences" and not run.counts.differing
        headline = "could not be verified" if unverified else _HEADLINES[event]
        subject, summary = f"{task.id} {headline}", RunSummary(**dict(run) | {"schema_changes": []})
        return self._message(event, subject, lines, f"/runs/{run.id}?task={task.id}", task=task.id, run=summary)

    def of_schema(self, task: Task, run: Run, changes: list[SchemaChange]) -> Message:
        listed = [each.model_copy(update={"statements": []}) for each in changes[:LISTED_CHANGES]]
        lines = [self._task_line(task), f"Run: {run.id}", ""]
        lines += [one_line(f"{each.table}: {'Not done. ' * (each.state == 'needed')}{each.message}") for each in listed]
        lines += [f"… and {len(changes) - len(listed):,} more"] if len(changes) > len(listed) else []
        waits = any(each.state == "needed" for each in changes)
        subject = f"{task.id} needs a schema change" if waits else f"{task.id} has changed its destination's schema"
        about = {"task": task.id, "run": RunSummary(**dict(run) | {"schema_changes": listed})}
        return self._message("schema_change", subject, lines, f"/runs/{run.id}?task={task.id}", **about)

    def of_overdue(self, task: Task, limit: timedelta, last_success: datetime | None) -> Message:
        lines = [self._task_line(task), f"Last success: {self._moment(last_success) if last_success else 'none'}"]
        subject = f"{task.id} has had no success for {format_duration(limit)}"
        return self._message("no_success", subject, lines, f"/tasks/{task.id}", task=task.id)

    def of_lag(self, task: Task, limit: timedelta, lag: timedelta) -> Message:
        lines = [self._task_line(task), f"Changes may be missing since: {self._moment(self.now - lag)}"]
        subject = f"{task.id} is more than {format_duration(limit)} behind its source"
        return self._message("lag", subject, lines, f"/tasks/{task.id}", task=task.id)

    def of_day(self, days: list[TaskDay], start: datetime, end: datetime) -> Message:
        troubled = sum(day.status in _TROUBLE for day in days)
        listed = sorted(days, key=lambda day: (day.status not in _TROUBLE, -day.failed_runs, day.task))[:LISTED_TASKS]
        lines = [f"Runs from {self._moment(start)} to {self._moment(end)}", "", *map(_day_line, listed)]
        lines += [f"… and {len(days) - len(listed):,} more tasks"] if len(days) > len(listed) else []
        subject = f"Daily digest: {troubled:,} of {len(days):,} tasks need attention"
        return self._message("digest", subject, lines, "/", tasks=listed)

    def of_test(self, rule: str) -> Message:
        return self._message("test", f"Test of the rule {rule}", ["Notifications arrive here."], "/")

    def _message(self, event: Topic, subject: str, lines: list[str], path: str, **about: Any) -> Message:
        sender = "Syncline" if self.workspace == DEFAULT_WORKSPACE else f"Syncline {self.workspace}"
        url = f"{self.public_url.rstrip('/')}/w/{self.workspace}{path}"
        said = {"subject": f"[{sender}] {subject}", "text": "\n".join([*lines, "", url]), "url": url}
        return Message(version=1, event=event, workspace=self.workspace, at=self.now, **said, **about)

    def _task_line(self, task: Task) -> str:
        return f"Task: {task.id}" + (f" ({one_line(task.spec.name)})" if task.spec.name else "")

    def _moment(self, moment: datetime) -> str:
        return f"{moment.astimezone(ZoneInfo(self.zone)):%Y-%m-%d %H:%M %Z}"


def _day_line(day: TaskDay) -> str:
    figures = day.model_dump(exclude={"task", "status"})
    told = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in figures.items() if count)
    return f"{day.task}: {(day.status or 'never ran').replace('_', ' ')}; {told or 'no runs'}"
