"""Notifications and their rules."""

from collections.abc import Iterator

from rich.console import RenderableType

from syncline.api import Json
from syncline.render.text import moment, plain, table

_COLOURS = {"pending": "yellow", "sent": "green", "failed": "red"}


def notification_list(items: list[Json]) -> Iterator[RenderableType]:
    rows = (
        (
            moment(item["created_at"]),
            item["rule"],
            item["via"],
            plain(item["status"], _COLOURS[item["status"]]),
            " ".join(filter(None, (item["message"]["subject"].partition("] ")[2] + ".", item["error"]))),
        )
        for item in items
    )
    yield table(("Time", "Rule", "By", "Status", "Message"), rows, prose="Message")


def rule_list(rules: list[Json]) -> Iterator[RenderableType]:
    rows = (
        (
            rule["id"],
            ", ".join(filter(None, (*rule["spec"]["email"], rule["webhook_host"]))),
            ", ".join(rule["spec"]["tasks"]),
            ", ".join(rule["spec"]["events"]),
        )
        for rule in rules
    )
    yield table(("Rule", "To", "Tasks", "Events"), rows, prose="Events")
