"""The typed client of the control API and the traces API. The command is built on it."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self, cast

from syncline import logins, replies
from syncline.api import Api, route, url_in
from syncline.errors import CommandError, Refused, RunFailed, WrongCall
from syncline.replies import FailureStatus, Mode, Page, Run, State, Status
from syncline.stack import discovery
from syncline.stack.data import DEFAULT_NAME, has_been_used

StrPath = str | os.PathLike[str]
Param = str | int | float | bool | date | None
_CANCEL_SECONDS = 20


class Client(Api):
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        traces_url: str | None = None,
        near: StrPath = ".",
        workspace: str | None = None,
    ) -> None:
        """Without `url`, it takes SYNCLINE_URL and SYNCLINE_TOKEN, or else finds the `up` whose project is `near`.

        Without a token, it uses what `syncline login` has saved.
        """
        self.folder: Path | None = None
        """The project of the `up` or `local` that it found."""
        self._started: set[str] | None = None
        """Of a local client: its runs that have not been seen to end."""
        self.runs_schedules = True
        """False for services that `local` has started."""
        if url is None:
            url, traces_url = url_in("SYNCLINE_URL"), traces_url or url_in("SYNCLINE_TRACES_URL")
        if not token:
            token = os.environ.get("SYNCLINE_TOKEN", "").strip()
            workspace = workspace or os.environ.get("SYNCLINE_WORKSPACE", "").strip()
        if url is None and not token:
            url = _signed_in_at(Path(near).resolve())
        if url is None:
            found = discovery.choose(discovery.running(), Path(near).resolve())
            url, self.folder = found.url, Path(found.folder)
        if not token and (login := logins.find(url)):
            token, workspace = login.secret, workspace or login.workspace
        token = token or next((up.token for up in discovery.running() if up.url == url.rstrip("/")), "")
        super().__init__(url, token, traces_url, workspace)

    @classmethod
    @contextmanager
    def local(cls, folder: StrPath = ".", *, data: StrPath | None = None) -> Iterator[Self]:
        """Starts what it needs on the project's data, without schedules. Leaving cancels its unfinished runs."""
        from syncline.stack.on_demand import joined

        with (
            joined(Path(folder), None if data is None else Path(data)) as found,
            cls(found.url, found.token) as client,
        ):
            client.folder, client._started = Path(folder).resolve(), set()
            if found.on_demand:
                client.runs_schedules = False
                client.outage_seconds = 5  # nobody would start it again
            try:
                yield client
            finally:
                client._cancel_unfinished()

    @property
    def is_local(self) -> bool:
        return self._started is not None

    def apply(
        self,
        folder: StrPath | None = None,
        *,
        dry_run: bool = False,
        draft: bool = False,
        prune: bool = False,
        force: bool = False,
    ) -> replies.Applied:
        """Saves a project's files, all or nothing. Default: a local client's project, or else the current folder."""
        from syncline.project.folder import load_project
        from syncline.project.saving import save

        project = load_project(Path(folder or (self.is_local and self.folder) or "."))
        return cast(replies.Applied, save(self, project, dry_run=dry_run, draft=draft, prune=prune, force=force))

    def tasks(self, *, archived: bool = False) -> Page[replies.Task]:
        return self._page("/v1/tasks", None, archived=archived)

    def task(self, task: str) -> replies.Task:
        return cast(replies.Task, self.get(route("tasks", task)))

    def run(
        self,
        task: str,
        params: Mapping[str, Param] | None = None,
        *,
        dry_run: bool = False,
        full: bool = False,
        mode: Mode = "production",
        timeout: float | None = None,
    ) -> Run:
        """Starts a run and waits for it. Raises RunFailed unless it ends as `success` or `partial_success`."""
        ended = self.wait(self.start(task, params, dry_run=dry_run, full=full, mode=mode)["id"], timeout=timeout)
        if ended["status"] not in ("success", "partial_success"):
            raise RunFailed(ended)
        return ended

    def start(
        self,
        task: str,
        params: Mapping[str, Param] | None = None,
        *,
        dry_run: bool = False,
        limit: int | None = None,
        full: bool = False,
        allow_removals: bool = False,
        allow_changes: bool = False,
        repeat: str | None = None,
        mode: Mode = "production",
    ) -> Run:
        """Queues a run, and returns at once."""
        self.refuse_if_paused(task)
        body: dict[str, Any] = {"params": _as_json(params or {}), "dry_run": dry_run, "limit": limit, "full": full}
        body |= {"allow_removals": allow_removals, "allow_changes": allow_changes, "repeat": repeat}
        if mode != "production":  # a repeated run keeps its mode unless one is named
            body["mode"] = mode
        return self._queued(route("tasks", task, "runs"), body)

    def verify(
        self,
        task: str,
        params: Mapping[str, Param] | None = None,
        *,
        repair: bool = False,
        sample: int | None = None,
        timeout: float | None = None,
    ) -> Run:
        """Compares the destination with the source, and waits. The run's counts say what differs. Raises RunFailed."""
        ended = self.wait(self.start_verification(task, params, repair=repair, sample=sample)["id"], timeout=timeout)
        if ended["status"] not in ("success", "partial_success"):
            raise RunFailed(ended)
        return ended

    def start_verification(
        self,
        task: str,
        params: Mapping[str, Param] | None = None,
        *,
        repair: bool = False,
        sample: int | None = None,
        allow_removals: bool = False,
        allow_changes: bool = False,
        mode: Mode = "production",
    ) -> Run:
        """Queues a verification, and returns at once."""
        self.refuse_if_paused(task)
        body: dict[str, Any] = {"params": _as_json(params or {}), "repair": repair, "sample": sample, "mode": mode}
        body |= {"allow_removals": allow_removals, "allow_changes": allow_changes}
        return self._queued(route("tasks", task, "verify"), body)

    def _queued(self, path: str, body: dict[str, Any]) -> Run:
        run = cast(Run, self.post(path, body))
        if self._started is not None:
            self._started.add(run["id"])
        return run

    def refuse_if_paused(self, task: str) -> None:
        """With a service, a run waits for the end of the pause. Without one, it would wait for ever."""
        if self.is_local and self.task(task)["paused"]:
            raise CommandError(
                f"{task} is paused, by itself or with its workspace or all executors, so a run would only wait. "
                f"End the pause first, as with `syncline resume {task} --local`."
            )

    def wait(self, run_id: str, *, timeout: float | None = None, watch: Callable[[Run], None] | None = None) -> Run:
        """Until the run has ended, however it did, and its traces can be read. `watch` sees each state on the way."""
        began, states = time.monotonic(), self.polled(route("runs", run_id))
        while not (run := cast(Run, next(states)))["traced"]:
            if timeout is not None and time.monotonic() - began > timeout:
                raise TimeoutError(f"The run {run_id} of {run['task']} has not finished within {timeout:g} s.")
            if watch:
                watch(run)
        if self._started:
            self._started.discard(run_id)
        return run

    def approve(self, run_id: str) -> Run:
        """For a run that a guard has stopped. Queues the run that sends its preview, and returns at once."""
        if self.is_local:
            self.refuse_if_paused(self.get_run(run_id)["task"])
        run = cast(Run, self.post(route("runs", run_id, "approve")))
        if self._started is not None:
            self._started.add(run["id"])
        return run

    def cancel(self, run_id: str) -> Run:
        return cast(Run, self.post(route("runs", run_id, "cancel")))

    def undo(self, run_id: str, *, dry_run: bool = False) -> Run:
        """Pauses the run's task, and queues its undo. `wait` gives that once it has ended."""
        return cast(Run, self.post(route("runs", run_id, "undo"), {"dry_run": dry_run}))

    def get_run(self, run_id: str) -> Run:
        return cast(Run, self.get(route("runs", run_id)))

    def runs(
        self,
        *,
        task: str | None = None,
        status: Status | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        parent: str | None = None,
        limit: int | None = 50,
        cursor: str | None = None,
    ) -> replies.Runs:
        """Newest first. In every list, `limit=None` gives all. A time without a zone is this machine's."""
        bounds = {name: at for name, at in (("since", since), ("until", until)) if at}
        period = _as_json({name: at if at.tzinfo else at.astimezone() for name, at in bounds.items()})
        page = self.listing("/v1/runs", limit, cursor=cursor, task=task, status=status, parent=parent, **period)
        return cast(replies.Runs, page)

    def failed_records(
        self, run_id: str, *, limit: int | None = 50, cursor: str | None = None
    ) -> Page[replies.FailedRecord]:
        return self._page(route("runs", run_id, "failures"), limit, cursor=cursor)

    def preview(self, run_id: str, *, limit: int | None = 50, cursor: str | None = None) -> Page[replies.Previewed]:
        """What a dry run would do."""
        return self._page(route("runs", run_id, "preview"), limit, cursor=cursor)

    def traces(
        self,
        q: str | None = None,
        *,
        task: str | None = None,
        channel: str | None = None,
        record: str | None = None,
        key: str | None = None,
        state: State | None = None,
        mode: Mode = "production",
        limit: int | None = 50,
        cursor: str | None = None,
    ) -> Page[replies.Trace]:
        filters = {"task": task, "channel": channel, "record": record, "key": key, "state": state, "mode": mode}
        return self._page("/v1/traces", limit, cursor=cursor, q=q, **filters)

    def trace(self, task: str, key: str, *, mode: Mode = "production") -> replies.Trace:
        """A composite key is a JSON array, as text."""
        if not (found := self.traces(task=task, key=key, mode=mode)["items"]):
            raise WrongCall(
                f'{task} has no trace with the key "{key}". `syncline traces --task {task}` lists its keys.'
            )
        return next((trace for trace in found if trace["key"] == key), found[0])

    def diff(self, trace_id: str, earlier: int | None = None, later: int | None = None) -> replies.Diff:
        """Between two of a trace's contents, by default the last two."""
        return cast(replies.Diff, self.get(route("traces", trace_id, "diff"), **{"from": earlier, "to": later}))

    def record(
        self, record: str, key: str, *, task: str | None = None, field: str | None = None, mode: Mode = "production"
    ) -> replies.Record:
        """One record through every task. With `task` and `field`, also that value's way back."""
        return cast(replies.Record, self.get(route("records", record), key=key, mode=mode, task=task, field=field))

    def failures(
        self,
        *,
        task: str | None = None,
        status: FailureStatus = "pending",
        code: str | None = None,
        mode: Mode = "production",
        limit: int | None = 50,
        cursor: str | None = None,
    ) -> Page[replies.Failure]:
        return self._page("/v1/failures", limit, cursor=cursor, task=task, status=status, code=code, mode=mode)

    def _page(self, path: str, limit: int | None, **query: Any) -> Page[Any]:
        return cast(Page[Any], self.listing(path, limit, **query))

    def _cancel_unfinished(self) -> None:
        unfinished = sorted(self._started or ())
        with suppress(CommandError, TimeoutError):
            for run_id in unfinished:
                with suppress(Refused):  # it has just ended
                    self.cancel(run_id)
            for run_id in unfinished:
                self.wait(run_id, timeout=_CANCEL_SECONDS)


def _signed_in_at(near: Path) -> str | None:
    """The latest login's address, unless an `up` runs. A project whose `up` has stopped must not go there."""
    if (login := logins.find()) is None or discovery.running():
        return None
    if own := next((folder for folder in (near, *near.parents) if has_been_used(folder / DEFAULT_NAME)), None):
        raise CommandError(
            f"Syncline is not running for {own}, which has data of its own. Start it with `syncline up`, or use "
            f"--local. To use your login instead, set SYNCLINE_URL to {login.url}."
        )
    return login.url


def _as_json(values: Mapping[str, Param]) -> dict[str, Any]:
    return {name: value.isoformat() if isinstance(value, date) else value for name, value in values.items()}
