"""Reports of the Data API. A day is asked for alone, because a longer period is sampled and cut short sooner."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from syncline_connectors.errors import InvalidTask, TransientError
from syncline_connectors.fields import Kind
from syncline_connectors.kit.google.api import records_in
from syncline_connectors.kit.google.faults import objects_at
from syncline_connectors.kit.google.reports import EMPTY, OwnReport, by_heading, column_name
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.reports.report import Asked, Column, Report
from syncline_connectors.kit.reports.tables import require_headings
from syncline_connectors.systems.google_analytics.property import Property

PAGE_VALUES = 250_000
Meanings = Mapping[str, tuple[Kind, str]]
_KNOWN: Meanings = {
    "sessionDefaultChannelGroup": ("text", "The channel that began the session, such as Organic Search."),
    "sessionSource": ("text", "The site or app that began the session."),
    "sessionMedium": ("text", "How the session began, such as cpc or email."),
    "sessionCampaignName": ("text", "The campaign that began the session."),
    "hostName": ("text", "The host of the page's URL."),
    "pagePath": ("text", "The page's path, without its query."),
    "landingPage": ("text", "The path of the session's first page."),
    "eventName": ("text", "The event's name."),
    "countryId": ("text", "The user's country, as in ISO 3166-1."),
    "deviceCategory": ("text", "Such as desktop or mobile."),
    "itemId": ("text", "The item's id."),
    "itemName": ("text", "The item's name."),
    "totalUsers": ("integer", "Distinct users. They cannot be added up over rows or days."),
    "newUsers": ("integer", "Users who came for the first time."),
    "sessions": ("integer", "Sessions that began."),
    "engagedSessions": ("integer", "Sessions that were long enough, or had a key event or two views."),
    "screenPageViews": ("integer", "Views of pages and screens."),
    "userEngagementDuration": ("float", "Seconds in the foreground."),
    "eventCount": ("integer", "Events."),
    "keyEvents": ("float", "Events that are marked as key events."),
    "totalRevenue": ("float", "From purchases, subscriptions and ads, less refunds."),
    "itemsViewed": ("integer", "Units that were viewed."),
    "itemsAddedToCart": ("integer", "Units that were put into a cart."),
    "itemsPurchased": ("integer", "Units that were bought."),
    "itemRevenue": ("float", "From these items, without tax and shipping."),
}
_OWN = [
    Column("date", "date", "The day, in the property's time zone.", "asked.date"),
    Column("property_id", "integer", "The property's id.", "asked.property"),
    Column("time_zone", "text", "The property's time zone.", "asked.timeZone"),
    Column("currency", "text", "The currency of the amounts, as in ISO 4217.", "asked.currencyCode"),
]


def _day(dimensions: Sequence[str], metrics: Sequence[str], site: Property, asked: Asked) -> Iterator[list[Record]]:
    day, names = asked.days.first, [*dimensions, *metrics]
    query = {
        "dateRanges": [{"startDate": day, "endDate": day}],
        "dimensions": [{"name": name} for name in dimensions],
        "metrics": [{"name": name} for name in metrics],
        "orderBys": [{"dimension": {"dimensionName": name}} for name in dimensions],
        "limit": str(PAGE_VALUES // len(names)),
    }
    count, total = 0, None
    while total is None or count < total:
        page = site.data.read(f"v1beta/{site.name}:runReport", query | {"offset": str(count)})
        rows, about = records_in(page, "rows"), page.get("metadata", {})
        if total not in (None, total := page.get("rowCount", 0)) or (not rows and count < total):
            raise TransientError(f"The figures of {day} changed while they were read. Run again.")
        headings = [
            str(each.get("name")) for kind in ("dimension", "metric") for each in records_in(page, f"{kind}Headers")
        ]
        if rows:
            require_headings(names, headings, "The report")
        added = dict.fromkeys(_caveats(about, asked)) | {"asked": about | {"date": day, "property": site.id}}
        cells = ([*records_in(row, "dimensionValues"), *records_in(row, "metricValues")] for row in rows)
        yield [by_heading(headings, [cell.get("value") for cell in row], "the report") | added for row in cells]
        count += len(rows)


def _caveats(about: Record, asked: Asked) -> list[str]:
    """Warns of what makes the figures inexact. Gives the metrics that are withheld, which Google sends as zeros."""
    withheld = [
        str(each.get("metricName")) for each in objects_at(about, "schemaRestrictionResponse.activeMetricRestrictions")
    ]
    gaps = [
        about.get("emptyReason"),
        *(each.get("dataTruncationMessage", "It is cut short.") for each in objects_at(about, "dataTruncationReasons")),
    ]
    warnings = {
        "Some figures are estimated from a sample.": about.get("samplingMetadatas"),
        "Analytics has put rare values together in a row named (other).": about.get("dataLossFromOtherRow"),
        "Analytics may leave out rows that have few users.": about.get("subjectToThresholding"),
        f"The account may not see {', '.join(withheld)}, which stays empty.": withheld,
    }
    asked.warnings += [text for text, holds in warnings.items() if holds and text not in asked.warnings]
    for gap in filter(None, gaps):
        if (text := f"Analytics does not have all the data: {str(gap)[:300]}") not in asked.warnings:
            asked.lacks(text)
    return withheld


def _report(name: str, dimensions: Sequence[str], metrics: Sequence[str], known: Meanings = _KNOWN) -> Report[Property]:
    own = [
        Column(column_name(n), *known[n], n, default=EMPTY if n in dimensions else None)
        for n in (*dimensions, *metrics)
    ]
    key, fetch = ["date", "property_id", *map(column_name, dimensions)], partial(_day, dimensions, metrics)
    return Report(
        name, f"Figures by {', '.join(['day', *key[2:]])}.", _OWN + own, key, fetch, day="date", days_a_call=1
    )


def own_report(name: str, given: OwnReport, site: Property) -> Report[Property]:
    """The property's catalogue has the types and descriptions, also of its custom definitions."""
    catalogue, known = site.data.read(f"v1beta/{site.name}/metadata"), dict[str, tuple[Kind, str]]()
    for part, names in (("dimensions", given.dimensions), ("metrics", given.metrics)):
        offered = {
            n: each
            for each in records_in(catalogue, part)
            for n in (each.get("apiName"), *each.get("deprecatedApiNames", ()))
        }
        for each in names:
            if each not in offered:
                raise InvalidTask(
                    f'The property has no "{each}" among its {part}. Correct reports.{name} in the channel.'
                )
            if column_name(each) in (column.name for column in _OWN):
                raise InvalidTask(
                    f'Every report has a column {column_name(each)}. Remove "{each}" from reports.{name}.'
                )
            kind: Kind = "integer" if offered[each].get("type") == "TYPE_INTEGER" else "float"
            known[each] = "text" if part == "dimensions" else kind, offered[each].get("description") or each
    return _report(name, given.dimensions, given.metrics, known)


_VISITS = ("totalUsers", "newUsers", "sessions", "engagedSessions", "keyEvents", "totalRevenue")
_TRAFFIC = ("sessionDefaultChannelGroup", "sessionSource", "sessionMedium", "sessionCampaignName")
REPORTS = [
    _report("traffic_report", _TRAFFIC, _VISITS),
    _report("daily_report", (), [*_VISITS, "screenPageViews", "eventCount"]),
    _report("landing_page_report", ["landingPage"], _VISITS),
    _report("country_device_report", ["countryId", "deviceCategory"], _VISITS),
    _report("page_report", ["hostName", "pagePath"], ["screenPageViews", "totalUsers", "userEngagementDuration"]),
    _report("event_report", ["eventName"], ["eventCount", "totalUsers", "keyEvents", "totalRevenue"]),
    _report(
        "item_report", ["itemId", "itemName"], ["itemsViewed", "itemsAddedToCart", "itemsPurchased", "itemRevenue"]
    ),
]
