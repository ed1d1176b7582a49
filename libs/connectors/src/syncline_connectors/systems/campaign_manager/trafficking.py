"""Campaigns, placements and ads. None can be deleted, only archived."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from syncline_connectors.business.listed import Attribute, ListedStore
from syncline_connectors.fields import Kind
from syncline_connectors.kit.google.api import confirmed
from syncline_connectors.kit.records.isolation import sliced
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.records.writer import Calls, Item, Write
from syncline_connectors.kit.reports.report import Column, Report
from syncline_connectors.protocol import Answer
from syncline_connectors.systems.campaign_manager.profile import Profile

MOST_IDS = 200
"""In one URL."""


def _listed(name: str, profile: Profile, **only: Sequence[object]) -> Iterator[list[Record]]:
    return profile.listed(name, name, {"maxResults": 1000, "sortField": "ID", **only})


def _list(name: str, *columns: Column) -> Report[Profile]:
    own = [
        Column("id", "integer", "Its id."),
        Attribute("name", "text", "Its name.", required=True),
    ]
    return Report(
        name, f"The {name} that the profile can see.", [*own, *columns], ["id"], lambda api, _: _listed(name, api)
    )


def _id(name: str, description: str, path: str, **options: Any) -> Attribute:
    return Attribute(name, "integer", description, path, back=str, **options)


def _needed(name: str, kind: Kind, description: str, path: str | None = None, **options: Any) -> Attribute:
    return Attribute(name, kind, description, path, required=True, **options)


_ADVERTISER = partial(_id, "advertiser_id", "The advertiser's id.", "advertiserId", fixed=True)
_CAMPAIGN = _id("campaign_id", "The campaign's id.", "campaignId", fixed=True, required=True)
_ARCHIVED = Attribute("archived", "boolean", "Whether it is archived.", default=False)
_NOTES = [
    Attribute("external_id", "text", "Your own id for it.", "externalId"),
    Attribute("comment", "text", "A note."),
]
LISTS = [
    _list(
        "campaigns",
        _ADVERTISER(required=True),
        _needed("start_date", "date", "Its first day.", "startDate"),
        _needed("end_date", "date", "Its last day.", "endDate"),
        _id("default_landing_page_id", "A landing page of the advertiser.", "defaultLandingPageId", required=True),
        Attribute(
            "eu_political_ads",
            "text",
            "CONTAINS_EU_POLITICAL_ADS or DOES_NOT_CONTAIN_EU_POLITICAL_ADS.",
            "euPoliticalAdsDeclaration",
            choices=("CONTAINS_EU_POLITICAL_ADS", "DOES_NOT_CONTAIN_EU_POLITICAL_ADS"),
        ),
        Attribute("billing_invoice_code", "text", "It appears on invoices.", "billingInvoiceCode"),
        _ARCHIVED,
        *_NOTES,
    ),
    _list(
        "placements",
        _ADVERTISER(),
        _CAMPAIGN,
        _id("site_id", "The site's id.", "siteId", fixed=True, required=True),
        _id("size_id", "The id of its size.", "size.id", required=True),
        Column("width", "integer", "In pixels.", "size.width"),
        Column("height", "integer", "In pixels.", "size.height"),
        _needed("compatibility", "text", "Such as DISPLAY or IN_STREAM_VIDEO."),
        _needed(
            "payment_source", "text", "PLACEMENT_AGENCY_PAID or PLACEMENT_PUBLISHER_PAID.", "paymentSource", fixed=True
        ),
        _needed("tag_formats", "json", "A list, such as of PLACEMENT_TAG_STANDARD.", "tagFormats"),
        _needed("start_date", "date", "Its first day.", "pricingSchedule.startDate"),
        _needed("end_date", "date", "Its last day.", "pricingSchedule.endDate"),
        _needed("pricing_type", "text", "Such as PRICING_TYPE_CPM.", "pricingSchedule.pricingType"),
        Attribute(
            "pricing_periods", "json", "Units and rates. A rate is in billionths.", "pricingSchedule.pricingPeriods"
        ),
        Attribute("active_status", "text", "Such as PLACEMENT_STATUS_ACTIVE.", "activeStatus"),
        *_NOTES,
    ),
    _list(
        "ads",
        _ADVERTISER(required=True),
        _CAMPAIGN,
        _needed("type", "text", "Such as AD_SERVING_STANDARD_AD.", fixed=True),
        _needed("start_time", "timestamptz", "When it starts to be served.", "startTime"),
        _needed("end_time", "timestamptz", "When it stops.", "endTime"),
        Attribute("active", "boolean", "Whether it is served.", default=False),
        _ARCHIVED,
        Attribute("priority", "text", "From AD_PRIORITY_01 to AD_PRIORITY_16.", "deliverySchedule.priority"),
        _id(
            "impression_ratio", "Its share among ads of one priority, from 1 to 10.", "deliverySchedule.impressionRatio"
        ),
        Attribute("placement_assignments", "json", "A list of placementId and active.", "placementAssignments"),
        Attribute("creative_rotation", "json", "Its creatives, and how they rotate.", "creativeRotation"),
        Attribute("click_through_url", "json", "Where a click tracker leads.", "clickThroughUrl"),
        Attribute("dynamic_click_tracker", "boolean", "Of a click tracker.", "dynamicClickTracker", fixed=True),
        Attribute("comment", "text", "A note.", "comments"),
    ),
]
_FILTERS = {
    "campaigns": {"id": "ids", "advertiser_id": "advertiserIds"},
    "placements": {"id": "ids", "campaign_id": "campaignIds", "advertiser_id": "advertiserIds"},
    "ads": {"id": "ids", "campaign_id": "campaignIds"},
}


class Trafficking(ListedStore):
    size = MOST_IDS
    find_size = 100_000
    """Without an id in the match, a search lists everything, so there is one for a whole chunk."""

    def __init__(self, profile: Profile, report: Report[Profile]) -> None:
        super().__init__(report, profile.settings.concurrency)
        self._profile, self._name = profile, report.name

    def search(self, wanted: Sequence[Record]) -> Iterable[Record]:
        narrowings: list[Record] = [{}]
        if field := next((name for name in _FILTERS[self._name] if name in wanted[0]), None):
            ids = list(dict.fromkeys(row[field] for row in wanted))
            narrowings = [{_FILTERS[self._name][field]: some} for some in sliced(ids, MOST_IDS)]
        pages = chain.from_iterable(_listed(self._name, self._profile, **only) for only in narrowings)
        return chain.from_iterable(map(self.rows, pages))

    def get(self, links: Sequence[str], fields: Sequence[str]) -> Iterable[Record]:
        return self.search(wanted) if (wanted := [{"id": link} for link in links if link.isdecimal()]) else ()

    def calls(self, write: Write, items: Sequence[Item]) -> Calls:
        return Calls(partial(self.send, write))

    def send(self, write: Write, items: Sequence[Item]) -> Sequence[Answer]:
        (item,) = items
        if isinstance(values := self.values(item.record), Answer):
            return [values]
        method = "POST" if write == "create" else "PATCH"
        reply = self._profile.write(method, self._name, self.body(values, item.record), {"id": item.link})
        return [confirmed(reply, item, "id")]
