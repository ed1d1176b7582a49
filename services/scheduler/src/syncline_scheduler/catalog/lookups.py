"""What saving checks of a transfer's lookups."""

from collections.abc import Iterator, Mapping

from syncline_common.specs.transfer import Transfer
from syncline_common.specs.webhook import CHANNEL_TYPE
from syncline_connectors import registry
from syncline_scheduler.catalog.wording import Path, suggestion


def lookup_faults(task: Transfer, types: Mapping[str, str | None]) -> Iterator[tuple[Path, str]]:
    for name, lookup in task.lookups.items():
        at, channel = ("lookups", name), lookup.channel
        if channel and channel not in types:
            yield (*at, "channel"), f'there is no channel "{channel}". {suggestion(channel, types, "channels")}'
        if not (channel and (kind := types.get(channel))):
            continue
        connector = registry.connector_for(kind)
        if not connector.source_options or connector.queue or kind == CHANNEL_TYPE:
            yield (*at, "channel"), f"a {kind} channel has no rows to look up"
            continue
        given = lookup.as_source(name).model_dump(exclude_defaults=True)
        for option in sorted(given.keys() - connector.source_options - registry.EXECUTOR_OPTIONS):
            yield (*at, option), f'a {kind} channel does not take "{option}"'
