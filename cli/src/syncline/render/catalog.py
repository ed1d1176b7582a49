"""Tasks, channels and tokens, and what saving a project did to them."""

import json
from collections.abc import Iterator
from itertools import groupby

from rich.console import RenderableType
from rich.text import Text

from syncline.api import Json
from syncline.render.text import (
    counted,
    done,
    facts,
    flow,
    heading,
    hint,
    indented,
    line,
    moment,
    plain,
    relative,
    state,
    table,
)

_EFFECTS = {"created": ("+", "green"), "changed": ("~", "cyan"), "archived": ("-", "magenta")}


def applied(reply: Json) -> Iterator[RenderableType]:
    totals = dict.fromkeys([*_EFFECTS, "unchanged"], 0)
    if reply["workspace"] == "changed":
        yield line(("~ ", "cyan"), ("settings ", "dim"), "syncline.yaml")
        totals["changed"] += 1
    for kind in ("channel", "task"):
        for effect, names in reply[f"{kind}s"].items():
            totals[effect] += len(names)
            if effect in _EFFECTS:
                sign, colour = _EFFECTS[effect]
                yield from (line((f"{sign} ", colour), (f"{kind:9}", "dim"), name) for name in names)
    yield from map(_kept, reply["kept"])
    totals["kept"] = len(reply["kept"])
    yield from _differences(reply["differences"])
    summary = ", ".join(f"{number} {effect}" for effect, number in totals.items() if number) or "the project is empty"
    saved = "Saved as drafts" if reply["draft"] else "Applied"
    yield line(("Dry run, nothing saved" if reply["dry_run"] else saved, "bold"), f": {summary}.")
    if reply["kept"]:
        yield hint("To take the console's edits into the files", "pull")
    if any(kept["why"] != "no_file" for kept in reply["kept"]):
        yield hint("To let the files win", "apply", "--force")


def _kept(kept: Json) -> Text:
    why = {
        "edited": f"changed in the console ({', '.join(kept['keys'])}), and left so",
        "deleted": "deleted in the console, and left so",
        "no_file": "no file has applied it, so it is not pruned",
    }
    return line(("! ", "yellow"), (f"{kept['kind']:9}", "dim"), kept["id"], (f": {why[kept['why']]}", "yellow"))


def _differences(differences: list[Json]) -> Iterator[RenderableType]:
    for (kind, name), own in groupby(differences, lambda each: (each["kind"], each["id"])):
        yield heading(f"{kind} {name}")
        for each in own:
            for sign, colour, side in (("-", "red", "saved"), ("+", "green", "file")):
                settings = _settings(each["path"], each[side]) if each[side] is not None else ()
                yield from (plain(f"  {sign} {setting}", colour) for setting in settings)
            if json.dumps(each["saved"]) == json.dumps(each["file"]):
                yield plain("    (a credential differs)", "dim")
    if differences:
        yield Text()


def _settings(path: list[str], value: object) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, part in value.items():
            yield from _settings([*path, key], part)
    else:
        yield f"{'.'.join(path)}: {_written(value)}"


def pulled(result: Json) -> Iterator[RenderableType]:
    for name, effect in result["files"].items():
        sign, colour = _EFFECTS["archived" if effect == "deleted" else effect]
        yield line((f"{sign} ", colour), name)
    if result["files"]:
        said = "Dry run, nothing written" if result["dry_run"] else "Pulled"
        yield line((said, "bold"), f": {counted(len(result['files']), 'file')}.")
    elif not result["variables"]:
        yield done("The files hold every edit.")
    if result["variables"]:
        yield heading("Credentials never leave Syncline. Give these their present values in .env")
        yield from (line(f"  {name}", (f"  # {where}", "dim")) for name, where in result["variables"].items())


def validated(channels: int, tasks: int) -> Text:
    return done(f"{counted(channels, 'channel')} and {counted(tasks, 'task')} are valid.")


def _written(setting: object) -> str:
    """A setting much as YAML has it."""
    if isinstance(setting, dict):
        return ", ".join(f"{name} {_written(part)}" for name, part in setting.items())
    return setting if isinstance(setting, str) else json.dumps(setting, ensure_ascii=False)


def _status(task: Json) -> Text:
    if not (task["published"] or task["archived"]):
        return state("draft")
    return state(
        "archived" if task["archived"] else "running" if task["running_run"] else task["status"] or "never run"
    )


def _schedule(task: Json) -> str:
    off = " (paused)" if task["paused"] else "" if task["spec"].get("enabled", True) else " (disabled)"
    schedule = task["spec"].get("schedule", "manual")
    if isinstance(schedule, dict):
        schedule = dict(sorted(schedule.items(), key=lambda item: item[0] == "timezone"))
    lag = task.get("lag_seconds")
    return _written(schedule) + off + ("" if lag is None else f", lag {lag:,.0f} s")


def task_list(tasks: list[Json]) -> Iterator[RenderableType]:
    rows = ([task["id"], flow(task), _schedule(task), _status(task), relative(task["last_ended_at"])] for task in tasks)
    yield table(["task", "flow", "schedule", "status", "last run"], rows, prose="flow")


def one_task(task: Json) -> Iterator[RenderableType]:
    yield line((task["id"], "bold"), "  ", _status(task))
    rows = [
        ("name", task["name"]),
        ("flow", flow(task)),
        ("part of", task["part_of"]),
        ("record", task["record"]),
        ("version", task["version"]),
        ("draft", task["draft"] and "saved, and not yet published"),
        ("schedule", _schedule(task)),
        ("next run", task["next_due_at"] and moment(task["next_due_at"])),
        ("last run", task["last_run"] and f"{task['last_run']}, ended {moment(task['last_ended_at'])}"),
        ("status since", task["status_since"] and moment(task["status_since"])),
        ("running", task["running_run"]),
    ]
    yield indented(facts(rows))
    if task["webhook_url"]:
        yield line(("Webhook: ", "dim"), task["webhook_url"])


def channel_list(channels: list[Json]) -> Iterator[RenderableType]:
    rows = (
        [
            line(channel["id"], (" (archived)" if channel["archived"] else "", "dim")),
            channel["type"],
            plain(_written(channel["settings"] or {})),
        ]
        for channel in channels
    )
    yield table(["channel", "type", "settings"], rows, prose="settings")


def token_list(tokens: list[Json]) -> Iterator[RenderableType]:
    rows = (
        [token["id"], token["name"], token["role"], relative(token["created_at"]), moment(token["expires_at"])]
        for token in tokens
    )
    yield table(["id", "name", "role", "created", "expires"], rows, prose="name")
