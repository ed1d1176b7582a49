"""Display & Video 360: its lists through its own API, and its reports through the Bid Manager API."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Shared, Sharing
from syncline_connectors.systems.display_video.lists import LISTS
from syncline_connectors.systems.display_video.partner import DisplayVideoSettings, Partner
from syncline_connectors.systems.display_video.reports import REPORTS, own_report


@contextmanager
def connect(settings: DisplayVideoSettings, shared: Shared) -> Iterator[ReportConnection[Partner]]:
    own = [own_report(name, each) for name, each in settings.reports.items()]
    with closing(Partner(settings, shared)) as partner:
        partner.reach()
        yield ReportConnection(partner, [*REPORTS, *own, *LISTS], lambda api: next(api.advertisers()))


CONNECTOR = Connector(
    DisplayVideoSettings,
    Sharing(connect),
    source_options=frozenset({"object"}),
    has_keys=True,
    title="Display & Video 360",
    description="Reports, advertisers, campaigns, insertion orders and line items.",
)
