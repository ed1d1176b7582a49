"""An open Meta channel."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from syncline_common.specs.destination import Destination
from syncline_connectors.errors import ConnectionFailed, InvalidTask, ObjectNotFound
from syncline_connectors.fields import Description
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.protocol import Writer
from syncline_connectors.shared import Shared
from syncline_connectors.systems.meta import audiences, events, insights
from syncline_connectors.systems.meta.graph import Graph
from syncline_connectors.systems.meta.settings import MetaSettings


@contextmanager
def connect(settings: MetaSettings, shared: Shared) -> Iterator["MetaConnection"]:
    with closing(Graph(settings, shared)) as graph:
        graph.reach()
        yield MetaConnection(graph, insights.REPORTS, _test)


def _parts(name: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"(audiences|events)/([0-9]{1,30}|ID)", name)):
        raise ObjectNotFound(f'Meta has no object "{name}". Write audiences/ID, or events/ID with a dataset\'s id.')
    return found[1], found[2]


def _test(graph: Graph) -> None:
    try:
        for node in ("me", *(f"act_{account}" for account in graph.channel.accounts or ())):
            graph.call(node)
    except Refused as refused:
        raise ConnectionFailed(f"Meta refuses the channel's settings. {refused}") from None


class MetaConnection(ReportConnection[Graph]):
    def objects(self) -> list[Description]:
        return [audiences.described("audiences/ID"), events.described("events/ID"), *super().objects()]

    def describe(self, name: str) -> Description:
        if not name.startswith(("audiences", "events")):
            return super().describe(name)
        return audiences.described(name) if _parts(name)[0] == "audiences" else events.described(name)

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        name, action = destination.object, destination.action
        kind, number = _parts(name)
        if not number.isdigit():
            raise ObjectNotFound(f"Put the number that Meta shows in place of ID in {name}.")
        if (kind == "events") != (action == "append"):
            offered = '"append"' if kind == "events" else '"upsert" or "delete"'
            raise InvalidTask(f'{name} has no action "{action}". Set destination.action to {offered}.')
        if kind == "events":
            yield events.EventWriter(events.described(name), self.api, number, self.api.channel.test_event_code)
        else:
            yield audiences.AudienceWriter(self.api, name, number, removes=action == "delete")
