"""A channel's settings, and the calls to its two APIs."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from syncline_common.specs.values import Duration, Name, Spec, between
from syncline_connectors.kit.google.api import GoogleApi, scopes
from syncline_connectors.kit.google.reports import ReportName, require_distinct_columns
from syncline_connectors.kit.google.settings import AccountSettings
from syncline_connectors.kit.http.hosted import SiteUrl
from syncline_connectors.kit.http.values import NumericId, NumericIds
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.shared import RateText, Shared

_SCOPE = scopes("display-video", "doubleclickbidmanager")
_STATES = " OR ".join(f'entityStatus="ENTITY_STATUS_{state}"' for state in ("ACTIVE", "PAUSED", "DRAFT", "ARCHIVED"))
"""Without a filter, Google leaves out what is archived, although reports still name it."""


class BidManagerReport(Spec):
    dimensions: dict[Annotated[str, Field(pattern=r"^FILTER_\w+$")], Name] = {}
    """Each with the heading of its column in the file, as in `FILTER_COUNTRY: Country`. The date is always there."""
    metrics: dict[Annotated[str, Field(pattern=r"^METRIC_\w+$")], Name] = Field(min_length=1)
    """The same, as in `METRIC_CLICKS: Clicks`."""

    @model_validator(mode="after")
    def _has_distinct_columns(self) -> Self:
        require_distinct_columns("date", *self.dimensions.values(), *self.metrics.values())
        return self


class DisplayVideoSettings(AccountSettings):
    partner_id: NumericId | None = None
    """To read all of its advertisers."""
    advertiser_ids: NumericIds | None = None
    """To read only these."""
    reports: dict[ReportName, BidManagerReport] = {}
    """Reports of your own, by the name that a task gives as `object`."""
    report_timeout: Annotated[Duration, between("1s", "1d")] = timedelta(hours=1)
    """How long Google may take to make a report."""
    url: SiteUrl = "https://displayvideo.googleapis.com"
    bid_manager_url: SiteUrl = "https://doubleclickbidmanager.googleapis.com"
    rate_limit: RateText | None = "4/s"
    """All tasks and executors share it."""

    @model_validator(mode="after")
    def _says_whose(self) -> Self:
        if bool(self.partner_id) == bool(self.advertiser_ids):
            raise ValueError('give either "partner_id" or "advertiser_ids"')
        return self

    def _resource(self) -> str:
        return self.partner_id or "advertisers"


class Partner(GoogleApi):
    def __init__(self, settings: DisplayVideoSettings, shared: Shared) -> None:
        super().__init__(settings, shared, _SCOPE)
        self.own = settings

    def bid_manager(self) -> GoogleApi:
        return GoogleApi(self.own, self.shared, _SCOPE, url=f"{self.own.bid_manager_url.rstrip('/')}/v2")

    def advertisers(self) -> Iterator[list[Record]]:
        if self.own.partner_id:
            return self.listed("v4/advertisers", "advertisers", {"partnerId": self.own.partner_id, "pageSize": 200})
        return ([self.read(f"v4/advertisers/{each}")] for each in self.own.advertiser_ids or ())

    def owned(self, collection: str) -> Iterator[list[Record]]:
        """Each record has its `advertiser`."""
        for advertiser in [each for page in self.advertisers() for each in page]:
            path = f"v4/advertisers/{int(advertiser['advertiserId'])}/{collection}"
            for page in self.listed(path, collection, {"pageSize": 200, "filter": _STATES}):
                yield [record | {"advertiser": advertiser} for record in page]
