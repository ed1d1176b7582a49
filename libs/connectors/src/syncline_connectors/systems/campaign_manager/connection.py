"""An open Campaign Manager channel."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from syncline_common.specs.destination import Destination
from syncline_common.specs.source import Source
from syncline_connectors.business.listed import require_action
from syncline_connectors.errors import ObjectNotFound
from syncline_connectors.fields import Description
from syncline_connectors.kit.names import object_named
from syncline_connectors.kit.records.writer import StoreWriter
from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.kit.reports.report import Report
from syncline_connectors.protocol import Writer
from syncline_connectors.shared import Shared
from syncline_connectors.systems.campaign_manager import conversions, reports
from syncline_connectors.systems.campaign_manager.profile import CampaignManagerSettings, Profile
from syncline_connectors.systems.campaign_manager.trafficking import LISTS, Trafficking

_CONVERSIONS = "conversions/ID"


@contextmanager
def connect(settings: CampaignManagerSettings, shared: Shared) -> Iterator["CampaignManagerConnection"]:
    own = [reports.report(name, each.dimensions, each.metrics) for name, each in settings.reports.items()]
    with closing(Profile(settings, shared)) as profile:
        profile.reach()
        yield CampaignManagerConnection(profile, [*reports.REPORTS, *own, *LISTS], lambda api: api.read(""))


def _id_in(name: str | None, kind: str) -> str | None:
    if not name or not name.startswith(f"{kind}/"):
        return None
    if not re.fullmatch(r"[0-9]{1,19}", number := name.removeprefix(f"{kind}/")):
        raise ObjectNotFound(f"Write {kind}/ID, with the number that Campaign Manager shows for ID.")
    return number


class CampaignManagerConnection(ReportConnection[Profile]):
    def report_for(self, source: Source) -> Report[Profile]:
        saved = _id_in(source.object, "reports")
        return reports.saved(self.api, saved) if saved else super().report_for(source)

    def objects(self) -> list[Description]:
        return [*super().objects(), conversions.described(_CONVERSIONS)]

    def describe(self, name: str) -> Description:
        return conversions.described(name) if name.startswith("conversions/") else super().describe(name)

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        if activity_id := _id_in(destination.object, "conversions"):
            require_action(destination, "append")
            activity = self.api.read(f"floodlightActivities/{activity_id}")
            yield conversions.Conversions(conversions.described(destination.object), self.api, activity)
            return
        writable = [*(each.name for each in LISTS), _CONVERSIONS]
        name = object_named(destination.object, writable, "Campaign Manager", "object to write")
        require_action(destination, "upsert", "create", "update", "link")
        yield StoreWriter(Trafficking(self.api, self.reports[name]), match)
