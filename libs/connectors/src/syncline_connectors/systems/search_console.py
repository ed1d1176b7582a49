"""The performance reports of Google Search Console."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial
from typing import Literal
from urllib.parse import quote

from pydantic import Field

from syncline_common.time import clock
from syncline_connectors.kit.google.api import GoogleApi, records_in, scopes
from syncline_connectors.kit.google.reports import EMPTY, by_heading
from syncline_connectors.kit.google.settings import AccountSettings
from syncline_connectors.kit.http.hosted import SiteUrl
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.kit.reports.report import Asked, Column, Report
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import RateText, Shared, Sharing

PAGE_ROWS = 25_000
MOST_ROWS = 50_000
"""Google gives no more for one day."""
KEPT = timedelta(days=480)
"""Just under 16 months. An older day comes back empty, although it had figures."""


class SearchConsoleSettings(AccountSettings):
    site: str = Field(pattern=r"^(https?://\S+/|sc-domain:[^\s/]+)$", max_length=2000)
    """The property as Search Console names it: `https://shop.example/` or `sc-domain:shop.example`."""
    search_type: Literal["web", "image", "video", "news", "discover", "google_news"] = "web"
    fresh: bool = False
    """Also read the last few days, whose figures are not final yet."""
    url: SiteUrl = "https://searchconsole.googleapis.com"
    rate_limit: RateText | None = "1200/m"
    """All tasks and executors share it."""

    def _resource(self) -> str:
        return self.site


class Site(GoogleApi):
    def __init__(self, settings: SearchConsoleSettings, shared: Shared) -> None:
        super().__init__(settings, shared, scopes("webmasters.readonly"))
        self.own, self.path = settings, f"webmasters/v3/sites/{quote(settings.site, safe='')}"


def _day(dimensions: Sequence[str], site: Site, asked: Asked) -> Iterator[list[Record]]:
    day, own = asked.days.first, site.own
    query = {"startDate": day, "endDate": day, "dimensions": [name.upper() for name in dimensions]}
    known = {"date": day, "site": own.site, "search_type": own.search_type}
    query |= {"type": own.search_type.upper(), "dataState": "ALL" if own.fresh else "FINAL", "rowLimit": PAGE_ROWS}
    count = 0
    while rows := records_in(site.read(f"{site.path}/searchAnalytics/query", query | {"startRow": count}), "rows"):
        yield [row | by_heading(dimensions, row.get("keys", []), "the report") | known for row in rows]
        count += len(rows)
        if len(rows) < PAGE_ROWS:
            break
    if count >= MOST_ROWS:
        asked.lacks(f"Search Console gives only the first {MOST_ROWS:,} rows of {day}.")
    if not count and day < clock.now().date() - KEPT and asked.complete:
        asked.lacks(f"Search Console keeps 16 months, so it has nothing for {day}.")


_DIMENSIONS = {
    "query": "What people searched for. Rare queries are left out.",
    "page": "The canonical URL of the page in the results.",
    "country": "Where the search was made, in the three letters of ISO 3166-1.",
    "device": "DESKTOP, MOBILE or TABLET.",
}


def _report(name: str, *dimensions: str) -> Report[Site]:
    key = [
        Column("date", "date", "The day, in Pacific Time."),
        Column("site", "text", "The property."),
        Column("search_type", "text", "The kind of results, such as web or image."),
        *(Column(each, "text", _DIMENSIONS[each], default=EMPTY) for each in dimensions),
    ]
    figures = [
        Column("clicks", "integer", "Clicks on a result.", convert=int, default=0),
        Column("impressions", "integer", "How often a result was seen.", convert=int, default=0),
        Column("ctr", "float", "Clicks for each impression, from 0 to 1.", default=0),
        Column("position", "float", "The average place of the topmost result, from 1."),
    ]
    about, fetch = f"Clicks and impressions by {' and '.join(['day', *dimensions])}.", partial(_day, dimensions)
    return Report(name, about, key + figures, [column.name for column in key], fetch, day="date", days_a_call=1)


REPORTS = [
    _report("daily_report"),
    *(_report(f"{dimension}_report", dimension) for dimension in _DIMENSIONS),
    _report("page_query_report", "page", "query"),
]


@contextmanager
def connect(settings: SearchConsoleSettings, shared: Shared) -> Iterator[ReportConnection[Site]]:
    with closing(Site(settings, shared)) as site:
        site.reach()
        yield ReportConnection(site, REPORTS, lambda site: site.read(site.path))


CONNECTOR = Connector(
    SearchConsoleSettings,
    Sharing(connect),
    source_options=frozenset({"object"}),
    has_keys=True,
    title="Google Search Console",
    description="Clicks and impressions by query, page, country and device.",
)
