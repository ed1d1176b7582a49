"""relations, publish and tasks discard."""

from typing import Annotated

import typer

from syncline.api import route
from syncline.commands.connecting import connect
from syncline.commands.options import AsJson, TaskId, report
from syncline.render import jobs as views
from syncline.render.text import done, show, warn


def relations(
    task: TaskId,
    draft: Annotated[bool, typer.Option("--draft", help="As the drafts have it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show who invokes and depends on whom, and what parents pass."""
    with connect() as api:
        reply = api.get(route("tasks", task, "relations"), mode="development" if draft else "production")
    report(reply, as_json, views.relations(reply))


def publish(task: TaskId, as_json: AsJson = False) -> None:
    """Make a task's draft its published version."""
    with connect() as api:
        reply = api.post(route("tasks", task, "publish"))
    report(reply, as_json, [done(f"Published {task} as version {reply['version']}.")])
    for warning in reply["warnings"]:
        warn(warning)


def discard(task: TaskId) -> None:
    """Drop a task's draft."""
    with connect() as api:
        api.call("DELETE", route("tasks", task, "draft"))
    show(done(f"Discarded the draft of {task}."))
