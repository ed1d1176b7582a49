"""The commands that change what a task remembers: restart, cursor, erase and failures."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import typer

from syncline.api import Json, route
from syncline.commands.connecting import connect
from syncline.commands.options import (
    After,
    AsJson,
    Data,
    InMode,
    InState,
    Key,
    Keys,
    Limit,
    Local,
    NoWait,
    OfTask,
    RecordType,
    TaskId,
    WithCode,
    Yes,
    confirm,
    leads_on,
    report,
    report_list,
)
from syncline.errors import WrongCall
from syncline.render import traces as views
from syncline.render.text import done, line, value

failures = typer.Typer(invoke_without_command=True)
Everything = Annotated[bool, typer.Option("--all", help="Every record that this applies to.")]
_PENDING = "The request is stored. It is applied when an executor is free and the task is not running."


class _How(NamedTuple):
    no_wait: bool
    local: bool
    data: Path | None
    as_json: bool


def _request(method: str, path: str, body: Json, outcome: str, how: _How, *, runs: str = "", **query: str) -> None:
    """`runs` is the task that the request makes run."""
    from syncline.waiting import follow_request

    if how.local and how.no_wait:
        raise WrongCall("With --local nothing would be left to carry the request out. Leave out --no-wait.")
    with connect(local=how.local, data=how.data) as api:
        if runs:
            api.refuse_if_paused(runs)
        request: Json = api.call(method, path, body, **query)
        if not how.no_wait:
            request = follow_request(api, request)
    report(request, how.as_json, [done(outcome) if request["status"] == "applied" else line(_PENDING)])


def _selection(keys: list[str] | None, everything: bool, **filters: str | None) -> dict[str, Any]:
    if keys and everything:
        raise WrongCall("Give keys or --all, not both.")
    if not (keys or everything or any(filters.values())):
        raise WrongCall(f"Say which records: give their keys, {', '.join(f'--{name}' for name in filters)} or --all.")
    return {"keys": keys or None, "all": everything, **filters}


def restart(
    task: TaskId,
    keys: Keys = None,
    everything: Everything = False,
    state: InState = None,
    code: WithCode = None,
    keep_link: Annotated[
        bool, typer.Option("--keep-link", help="After counterpart_changed: the linked row is the same record.")
    ] = False,
    mode: InMode = "production",
    no_wait: NoWait = False,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Have the next run send records again.

    After counterpart_changed, naming the key or that code without --keep-link says that the linked row is another
    record. --all and --state do not.
    """
    body = _selection(keys, everything, state=state, code=code) | {"keep_link": keep_link}
    outcome = f"The next run of {task} sends these records again."
    _request("POST", route("tasks", task, "restart"), body, outcome, _How(no_wait, local, data, as_json), mode=mode)


def cursor(
    task: TaskId,
    new: Annotated[str | None, typer.Option("--set", metavar="VALUE", help="Read from this value on.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Read everything on the next run.")] = False,
    mode: InMode = "production",
    no_wait: NoWait = False,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Show or move the place from which a task reads."""
    path = route("tasks", task, "cursor")
    if new is not None and clear:
        raise WrongCall("Give --set or --clear, not both.")
    if new is not None or clear:
        outcome = f"The cursor of {task} is {'cleared' if clear else f'set to {new}'}."
        _request("PUT", path, {"value": new}, outcome, _How(no_wait, local, data, as_json), mode=mode)
        return
    with connect(local=local, data=data) as api:
        reply = api.get(path, mode=mode)
    position = ("not set, so the next run reads everything", "dim") if reply["value"] is None else value(reply["value"])
    pending = "  (a new value is waiting to be applied)" if reply["pending"] else ""
    report(reply, as_json, [line((reply["field"] or "bookmark", "bold"), "  ", position, (pending, "yellow"))])


def erase(
    record_type: RecordType,
    key: Key,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Only in this task.")] = None,
    yes: Yes = False,
    no_wait: NoWait = False,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Forget one record: its traces, links and failures.

    The source and the destination are not touched. If the source still has the record, the next run sends it anew.
    """
    body: Json
    if task is None:
        path, body = "/v1/erasures", {"record": record_type, "key": key}
    else:
        with connect(local=local, data=data) as api:
            if (held := api.task(task)["record"]) != record_type:
                raise WrongCall(f'{task} moves records of the type "{held}", not "{record_type}".')
        path, body = route("tasks", task, "erase"), {"keys": [key]}
    confirm(f"Erase all that Syncline knows of {record_type} {key}{f' in {task}' if task else ''}?", yes)
    _request("POST", path, body, f"Erased {record_type} {key}.", _How(no_wait, local, data, as_json))


@failures.callback()
def list_failures(
    context: typer.Context,
    task: OfTask = None,
    status: Annotated[
        Literal["pending", "ignored", "resolved"] | None,
        typer.Option(metavar="NAME", help="pending (the default), ignored or resolved."),
    ] = None,
    code: WithCode = None,
    mode: InMode = "production",
    limit: Limit = 50,
    cursor: After = None,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """List failed records, or retry, ignore or resolve them."""
    if leads_on(context):
        return
    status = status or "pending"
    with connect(local=local, data=data) as api:
        page = api.failures(task=task, status=status, code=code, mode=mode, limit=limit, cursor=cursor)
    report_list(page, as_json, views.failure_list, f"There are no such {status} failures.")


def _settling(verb: str, summary: str, outcome: str) -> None:
    @failures.command(verb, help=summary)
    def settle(
        task: TaskId,
        keys: Keys = None,
        everything: Everything = False,
        code: WithCode = None,
        mode: InMode = "production",
        no_wait: NoWait = False,
        local: Local = False,
        data: Data = None,
        as_json: AsJson = False,
    ) -> None:
        body = _selection(keys, everything, code=code)
        _request(
            "POST",
            route("tasks", task, "failures", verb),
            body,
            outcome,
            _How(no_wait, local, data, as_json),
            runs=task if verb == "retry" else "",
            mode=mode,
        )


_settling(
    "retry",
    "Try failed records again now, with the parameters of the runs in which they failed.",
    "These failures were tried again. Those that failed once more are still listed.",
)
_settling(
    "ignore",
    "Leave failed records alone until their content changes.",
    "These failures are ignored until their records change.",
)


@failures.command("resolve")
def resolve(
    task: TaskId,
    keys: Keys = None,
    everything: Everything = False,
    code: WithCode = None,
    keep: Annotated[
        Literal["source", "destination"] | None,
        typer.Option(metavar="SIDE", help="In a sync's conflicts, keep the values of the source or the destination."),
    ] = None,
    mode: InMode = "production",
    no_wait: NoWait = False,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Say that failed records were put right by hand, or which side a conflict keeps."""
    outcome = "These failures are resolved. A sync's conflict stays until a run finds that the sides agree."
    if keep:
        outcome = f"In these conflicts, the next run of {task} keeps the {keep}'s values."
    body = _selection(keys, everything, code=code) | {"keep": keep}
    _request(
        "POST",
        route("tasks", task, "failures", "resolve"),
        body,
        outcome,
        _How(no_wait, local, data, as_json),
        mode=mode,
    )
