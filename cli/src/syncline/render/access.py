"""The caller, workspaces, the audit log and key rotation."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from syncline.api import Json
from syncline.render.text import counted, done, facts, line, moment, table


def caller(me: Json) -> Iterator[RenderableType]:
    yield facts(
        [
            ("workspace", me["workspace"]),
            ("token", f"{me['name']} ({me['id']})"),
            ("role", me["role"]),
            ("expires", me["expires_at"] and moment(me["expires_at"])),
            ("admins", ", ".join(me["admins"]) or None),
        ]
    )


def workspace_list(workspaces: list[Json]) -> Iterator[RenderableType]:
    rows = ([each["id"], each["channels"], each["tasks"], each["tokens"]] for each in workspaces)
    yield table(["workspace", "channels", "tasks", "tokens"], rows)


def _outcome(entry: Json) -> Text:
    if entry["status"] is None:
        return line(("unknown", "yellow"))
    if entry["status"] >= 400:
        return line(("refused" if entry["status"] == 403 else "failed", "red"))
    told = (
        f"{change['effect']} {change['kind']} {change['id']}" + (f" ({change['detail']})" if change["detail"] else "")
        for change in entry["changes"]
    )
    return line("; ".join(told) or entry["result"] or "done")


def audit_list(entries: list[Json]) -> Iterator[RenderableType]:
    rows = (
        [moment(e["at"]), e["by"]["name"], e["by"]["id"], f"{e['method']} {e['path']}", _outcome(e)] for e in entries
    )
    yield table(["time", "by", "token", "call", "outcome"], rows, prose="outcome")


def resealed(reply: Json) -> Iterator[RenderableType]:
    summary = f"Sealed {counted(reply['resealed'], 'value')} again; {reply['current']:,} had the present key."
    yield line(summary) if reply["unreadable"] else done(summary, " The old keys are no longer needed.")
