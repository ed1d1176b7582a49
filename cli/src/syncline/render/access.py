"""The caller, sessions, workspaces, the audit log and key rotation."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from syncline.api import Json
from syncline.render.text import counted, done, facts, line, moment, table


def caller(me: Json, url: str) -> Iterator[RenderableType]:
    yield facts(
        [
            ("at", url),
            ("workspace", me["workspace"]),
            ("person" if me["subject"] else "token", f"{me['name']} ({me['id']})"),
            ("role", me["role"]),
            ("expires", me["expires_at"] and moment(me["expires_at"])),
            ("also in", _other_workspaces(me)),
            ("admins", ", ".join([*me["admins"], *(f"the group {group}" for group in me["admin_groups"])]) or None),
        ]
    )


def _other_workspaces(me: Json) -> str | None:
    return ", ".join(f"{name} ({role})" for name, role in me["workspaces"].items() if name != me["workspace"]) or None


def signed_in(url: str, made: Json) -> Iterator[RenderableType]:
    yield done(f"Signed in to {url} as {made['name']}.")
    yield facts(
        [
            ("workspace", made["workspace"]),
            ("role", made["role"]),
            ("expires", moment(made["expires_at"])),
            ("also in", _other_workspaces(made)),
        ]
    )


def session_list(sessions: list[Json]) -> Iterator[RenderableType]:
    rows = (
        [
            each["id"],
            each["name"],
            each["role"],
            f"{each['via']}, by {'sign-on' if each['subject'] else 'token'}",
            moment(each["created_at"]),
            moment(each["expires_at"]),
        ]
        for each in sorted(sessions, key=lambda each: each["created_at"], reverse=True)
    )
    yield table(["session", "name", "role", "via", "signed in", "expires"], rows)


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
    yield table(["time", "by", "id", "call", "outcome"], rows, prose="outcome")


def resealed(reply: Json) -> Iterator[RenderableType]:
    summary = f"Sealed {counted(reply['resealed'], 'value')} again; {reply['current']:,} had the present key."
    yield line(summary) if reply["unreadable"] else done(summary, " The old keys are no longer needed.")
