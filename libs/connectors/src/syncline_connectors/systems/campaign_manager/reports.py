"""Reports, through the call that answers at once and leaves nothing behind in the account."""

from collections.abc import Iterator, Sequence
from functools import partial

from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.fields import Kind
from syncline_connectors.kit.google.api import records_in
from syncline_connectors.kit.google.reports import EMPTY, by_heading, column_name, figure
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.reports.report import Asked, Column, Report
from syncline_connectors.kit.reports.tables import require_headings
from syncline_connectors.systems.campaign_manager.profile import Profile

_KNOWN: dict[str, tuple[Kind, str]] = {
    "advertiserId": ("text", "The advertiser's id."),
    "advertiser": ("text", "The advertiser's name."),
    "campaignId": ("text", "The campaign's id."),
    "campaign": ("text", "The campaign's name."),
    "site": ("text", "The name of the placement's site."),
    "placementId": ("text", "The placement's id."),
    "placement": ("text", "The placement's name."),
    "adId": ("text", "The ad's id."),
    "ad": ("text", "The ad's name."),
    "creativeId": ("text", "The creative's id."),
    "creative": ("text", "The creative's name."),
    "impressions": ("integer", "How often an ad was served."),
    "clicks": ("integer", "Clicks on an ad."),
    "mediaCost": ("decimal", "The cost by the placements' pricing, in the account's currency."),
    "totalConversions": ("decimal", "Floodlight conversions after a click or an impression."),
    "totalConversionsRevenue": ("decimal", "The revenue of those conversions."),
}
_METRICS = ("impressions", "clicks", "mediaCost", "totalConversions", "totalConversionsRevenue")


def _rows(query: Record, profile: Profile, asked: Asked) -> Iterator[list[Record]]:
    days = {"dateRange": {"startDate": asked.days.first, "endDate": asked.days.last}, "maxResults": 1000}
    order = {"sortBys": [{"name": name, "sortOrder": "ASCENDING"} for name in query["dimensionNames"]]}
    for page in profile.pages("reportdata/query", query | days | order):
        headings = [str(header.get("name")) for header in records_in(page, "columnHeaders")]
        if rows := records_in(page, "rows"):
            require_headings([*query["dimensionNames"], *query["metricNames"]], headings, "The report")
        yield [by_heading(headings, row.get("values", []), "the report") for row in rows]


def report(
    name: str,
    dimensions: Sequence[str],
    metrics: Sequence[str],
    key: Sequence[str] = (),
    filters: Sequence[Record] = (),
) -> Report[Profile]:
    """Without a `key`, it has all the dimensions. A name that has its id beside it may change, and is left out."""
    columns = [Column("date", "date", "The day, in the account's time zone.")]
    for each in dimensions:
        about = _KNOWN.get(each, ("", f"The dimension {each} of Campaign Manager."))[1]
        columns.append(Column(column_name(each), "text", about, each, default=EMPTY))
    for each in metrics:
        kind, about = _KNOWN.get(each, ("decimal", f"The metric {each} of Campaign Manager."))
        columns.append(Column(column_name(each), kind, about, each, convert=figure))
    query = {"dimensionNames": ["date", *dimensions], "metricNames": metrics, "dimensionFilters": filters}
    key = ["date", *map(column_name, key or [each for each in dimensions if f"{each}Id" not in dimensions])]
    # A query is cut off after a minute, so it gets a week at a time.
    return Report(name, f"Figures by {', '.join(key)}.", columns, key, partial(_rows, query), day="date", days_a_call=7)


def saved(profile: Profile, report_id: str) -> Report[Profile]:
    """What a report of the Report Builder selects, for the task's days."""
    found = profile.read(f"reports/{report_id}")
    criteria = found.get("criteria")
    if not isinstance(criteria, dict) or criteria.keys() & {"activities", "customRichMediaEvents"}:
        raise InvalidTask(
            f"The report {report_id} is no standard report, or has columns for activities or custom events. Have "
            "Campaign Manager mail it, and read that with a files channel."
        )
    dimensions = [str(each.get("name")) for each in records_in(criteria, "dimensions") if each.get("name") != "date"]
    if not criteria.get("metricNames"):
        raise UnreadableSource(f"The report {report_id} has no metric. Add one in Campaign Manager.")
    return report(
        f"reports/{report_id}", dimensions, criteria["metricNames"], filters=records_in(criteria, "dimensionFilters")
    )


_CAMPAIGN = ("advertiserId", "advertiser", "campaignId", "campaign")
_PLACEMENT = (*_CAMPAIGN, "site", "placementId", "placement")
REPORTS = [
    report("campaign_report", _CAMPAIGN, _METRICS),
    report("placement_report", _PLACEMENT, _METRICS, ["advertiserId", "campaignId", "placementId"]),
    report(
        "ad_report",
        [*_PLACEMENT, "adId", "ad", "creativeId", "creative"],
        _METRICS,
        ["advertiserId", "campaignId", "placementId", "adId", "creativeId"],
    ),
]
