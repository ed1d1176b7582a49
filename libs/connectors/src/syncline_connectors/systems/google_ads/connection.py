"""An open Google Ads channel."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial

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
from syncline_connectors.systems.google_ads import queries, uploads
from syncline_connectors.systems.google_ads.account import Account
from syncline_connectors.systems.google_ads.changes import Changes
from syncline_connectors.systems.google_ads.data_manager import DataManager
from syncline_connectors.systems.google_ads.reports import LISTS, REPORTS
from syncline_connectors.systems.google_ads.settings import AdsSettings

_UPLOADS = ("conversions/ID", "audiences/ID")
_UPLOAD = re.compile(r"(conversions|audiences)/(.*)")


@contextmanager
def connect(settings: AdsSettings, shared: Shared) -> Iterator["AdsConnection"]:
    with closing(Account(settings, shared)) as account:
        account.reach()
        yield AdsConnection(account)


class AdsConnection(ReportConnection[Account]):
    def __init__(self, account: Account) -> None:
        super().__init__(account, [*REPORTS, *LISTS], Account.test)
        self._queried = cache(partial(queries.report_of, account))

    def report_for(self, source: Source) -> Report[Account]:
        return self._queried(source.query) if source.query else super().report_for(source)

    def objects(self) -> list[Description]:
        return [*super().objects(), *map(uploads.described, _UPLOADS)]

    def describe(self, name: str) -> Description:
        return uploads.described(name) if _UPLOAD.fullmatch(name) else super().describe(name)

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        if not (upload := _UPLOAD.fullmatch(destination.object)):
            name = object_named(
                destination.object, [*(each.name for each in LISTS), *_UPLOADS], "Google Ads", "object to write"
            )
            require_action(destination, "update", "link")
            yield StoreWriter(Changes(self.api, self.reports[name]), match)
            return
        if not re.fullmatch(r"[0-9]{1,19}", upload[2]):
            raise ObjectNotFound(f"Write {upload[1]}/ID, with the number of the conversion action or the list for ID.")
        described = uploads.described(destination.object)
        with closing(DataManager(self.api.own, self.api.shared, upload[2])) as manager:
            if upload[1] == "conversions":
                require_action(destination, "append")
                yield uploads.Conversions(described, manager)
            else:
                require_action(destination, "upsert", "delete")
                yield uploads.Members(described, manager, removes=destination.action == "delete")
