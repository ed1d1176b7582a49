"""An open Xandr channel."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from syncline_common.specs.destination import Destination
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_connectors.kit.names import object_named
from syncline_connectors.kit.records.writer import StoreWriter
from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.protocol import Writer
from syncline_connectors.shared import Shared
from syncline_connectors.systems.xandr import entities, reports, segment_users
from syncline_connectors.systems.xandr.api import Xandr
from syncline_connectors.systems.xandr.settings import XandrSettings

_USERS = segment_users.DESCRIPTION


class XandrConnection(ReportConnection[Xandr]):
    def __init__(self, api: Xandr) -> None:
        self._entities = {entity.name: entity for entity in entities.ENTITIES}
        super().__init__(api, [*reports.REPORTS, *(entity.report for entity in entities.ENTITIES)], _signed_in)

    def objects(self) -> list[Description]:
        return [self.describe(name) for name in (*self.reports, _USERS.name)]

    def describe(self, name: str) -> Description:
        name = object_named(name, [*self.reports, _USERS.name], "Xandr")
        if name in self._entities:
            return self._entities[name].description
        return _USERS if name == _USERS.name else super().describe(name)

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        name = object_named(destination.object, [*self._entities, _USERS.name], "Xandr", "writable object")
        if name in self._entities:
            yield StoreWriter(entities.Entities(self.api, self._entities[name]), match)
        elif destination.action in ("upsert", "delete"):
            yield segment_users.SegmentUsers(self.api, removes=destination.action == "delete")
        else:
            raise InvalidTask(f'{name} has no action "{destination.action}". Set it to "upsert" or "delete".')


def _signed_in(api: Xandr) -> None:
    """A stored token may outlive the password, so this makes a call."""
    api.json("GET", "user?current")


@contextmanager
def connect(settings: XandrSettings, shared: Shared) -> Iterator[XandrConnection]:
    with closing(Xandr(settings, shared)) as api:
        api.reach()
        yield XandrConnection(api)
