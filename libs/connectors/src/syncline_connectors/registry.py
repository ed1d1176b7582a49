"""Finds connectors, under `systems` and by their entry points, and checks a task against what they can do."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import iter_modules
from typing import Any

from syncline_common.specs.channel import ChannelSpec
from syncline_common.specs.policies import QueryAssertion
from syncline_common.specs.transfer import Transfer
from syncline_connectors import secret_files, systems
from syncline_connectors.protocol import ChannelSettings, Connector

GROUP = "syncline.connectors"
EXECUTOR_OPTIONS = frozenset({"channel", "types", "decimal", "date_format", "bad_rows"})
"""The keys of `source` that work with every connector."""


class UnknownChannelType(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(f'"{name}" is not a channel type. The types are: {", ".join(channel_types())}')


def channel_types() -> list[str]:
    return sorted(_built_in() | entry_points(group=GROUP).names)


def _built_in() -> set[str]:
    return {module.name for module in iter_modules(systems.__path__)}


@cache
def connector_for(channel_type: str) -> Connector[Any]:
    if channel_type in _built_in():
        connector: Connector[Any] = import_module(f"{systems.__name__}.{channel_type}").CONNECTOR
        return connector
    for point in entry_points(group=GROUP, name=channel_type):
        installed: Connector[Any] = point.load()
        return installed
    raise UnknownChannelType(channel_type)


def settings_of(
    channel: ChannelSpec, *, development: bool = False, read_secret: Callable[[str], str] | None = None
) -> ChannelSettings:
    """Raises UnknownChannelType or pydantic's ValidationError. To connect, `read_secret` must be given."""
    model: type[ChannelSettings] = connector_for(channel.type).settings
    return secret_files.validated(model, channel.type, _written(channel, development), read_secret)


def shown_settings(channel: ChannelSpec, *, development: bool = False) -> dict[str, Any]:
    shown = settings_of(channel, development=development).shown()
    return dict(secret_files.restored(shown, _written(channel, development)))


def _written(channel: ChannelSpec, development: bool) -> dict[str, Any]:
    return channel.settings | ((channel.development or {}) if development else {})


def why_unverifiable(task: Transfer, source: Connector[Any], destination: Connector[Any]) -> str | None:
    """A verification reads all that should be in the destination, and all that is."""
    if source.queue or "version" in source.source_options or task.source.consume:
        return "Its source gives each record only once, so nothing tells what the destination should hold."
    if destination.queue or not destination.source_options:
        return "Its destination cannot be read."
    if task.destination.action == "replace" and task.loop_by:
        return "Each slice of its loop writes another object, and only the last is remembered."
    return None


def unsupported(task: Transfer, source_type: str, destination_type: str) -> dict[tuple[str, ...], str]:
    """What the task asks of its channels that they cannot do, by its place in the task."""
    source, destination = connector_for(source_type), connector_for(destination_type)
    given = task.source.model_dump(exclude_defaults=True, exclude={"modified_at"})
    faults: dict[tuple[str, ...], str] = {
        ("source", option): f'a {source_type} channel does not take "{option}"'
        for option in given.keys() - source.source_options - EXECUTOR_OPTIONS
    }
    for_all = {"channel", "object", "action", "match", "modified_at", "drained"}
    asked = task.destination.model_dump(exclude_defaults=True, exclude=for_all)
    faults |= {
        ("destination", option): f'a {destination_type} channel does not take "{option}"'
        for option in asked.keys() - destination.destination_options
    }
    if task.children and "children" not in destination.destination_options:
        faults["children",] = f"a {destination_type} channel cannot write children. Map the list to a field instead"
    elif destination.children_fault:
        found = {name: destination.children_fault(task.destination, child) for name, child in task.children.items()}
        faults |= {("children", name): fault for name, fault in found.items() if fault}
    else:
        needs = '"parent" is missing. Name the columns that hold the primary key of the parent row'
        faults |= {("children", name): needs for name, child in task.children.items() if not child.parent}
    if task.write_back and "sync" not in source.actions:
        faults["write_back",] = f"the records of a {source_type} channel cannot be updated where they were read"
    if task.lacks_key and (task.transform or not source.has_keys or (source.runs_sql and task.source.query)):
        needs = f'The action "{task.destination.action}" needs the source fields that identify a record'
        faults["key",] = f'"key" is missing. {needs}'
    if not source.source_options:
        faults = {("source", "channel"): f"a {source_type} channel cannot be read"}
    if task.destination.action not in destination.actions:
        offered = ", ".join(sorted(destination.actions)) or "none"
        faults["destination", "action"] = (
            f'a {destination_type} channel has no action "{task.destination.action}". Its actions: {offered}'
        )
    if not destination.runs_sql and any(isinstance(check, QueryAssertion) for check in task.assertions):
        faults["assertions",] = f"a {destination_type} channel cannot run a query"
    if task.verify and (why := why_unverifiable(task, source, destination)):
        faults["verify",] = f"this task cannot be verified. {why.rstrip('.')}"
    return faults
