"""An open Google Analytics channel."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from syncline_common.specs.destination import Destination
from syncline_common.specs.source import Source
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_connectors.kit.http.session import Session
from syncline_connectors.kit.names import object_named
from syncline_connectors.kit.records.writer import StoreWriter
from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.kit.reports.report import Report
from syncline_connectors.protocol import Writer
from syncline_connectors.shared import Shared
from syncline_connectors.systems.google_analytics.events import EventWriter, Stream
from syncline_connectors.systems.google_analytics.management import LISTS, Definitions
from syncline_connectors.systems.google_analytics.property import Property
from syncline_connectors.systems.google_analytics.reports import REPORTS, own_report
from syncline_connectors.systems.google_analytics.settings import AnalyticsSettings


@contextmanager
def connect(settings: AnalyticsSettings, shared: Shared) -> Iterator["AnalyticsConnection"]:
    with ExitStack() as opened:
        site, stream = opened.enter_context(closing(Property(settings, shared))), None
        if settings.api_secret:
            stream = Stream(opened.enter_context(closing(Session(settings.for_events(), shared))), settings)
            stream.test()
        else:
            site.data.reach()
        yield AnalyticsConnection(site, stream, settings)


class AnalyticsConnection(ReportConnection[Property]):
    def __init__(self, site: Property, stream: Stream | None, settings: AnalyticsSettings) -> None:
        offered = [*REPORTS, *LISTS] if site.id else []
        super().__init__(site, offered, lambda site: site.id and site.data.read(f"v1beta/{site.name}/metadata"))
        self._stream, self._own = stream, settings.reports

    def report_for(self, source: Source) -> Report[Property]:
        self._require_property()
        name = object_named(source.object, [*self.reports, *self._own], "The channel")
        return own_report(name, self._own[name], self.api) if name in self._own else self.reports[name]

    def objects(self) -> list[Description]:
        """The fields of a report of one's own cost a call."""
        own = [Description(name=name, fields=[]) for name in self._own]
        return [*own, *(each for each in super().objects() if each.name not in self._own)]

    def describe(self, name: str) -> Description:
        is_event = name not in self.reports and name not in self._own
        return self._stream.describe(name) if self._stream and is_event else super().describe(name)

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        names = [each.name for each in LISTS]
        if destination.action != "append":
            self._require_property()
            name = object_named(destination.object, names, "Analytics", "object to manage")
            yield StoreWriter(Definitions(self.api, self.reports[name]), match)
        elif self.api.id and destination.object in names:
            raise InvalidTask(f"{destination.object} is not an event. Set destination.action to upsert.")
        elif self._stream:
            yield EventWriter(self._stream.describe(destination.object), self._stream)
        else:
            raise InvalidTask("To send events, give the channel a measurement_id and its api_secret.")

    def _require_property(self) -> None:
        if not self.api.id:
            raise InvalidTask("For reports and management, give the channel a property_id and a sign-in.")
