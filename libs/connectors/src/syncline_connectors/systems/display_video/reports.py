"""Reports. Bid Manager stores a query, runs it in its own time, and leaves a CSV file behind a link."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import date
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from syncline_connectors.errors import ConnectorError, UnreadableSource
from syncline_connectors.fields import Kind
from syncline_connectors.json_records import at
from syncline_connectors.kit.google.api import GoogleApi
from syncline_connectors.kit.google.reports import EMPTY, by_heading, column_name, figure
from syncline_connectors.kit.http.downloads import links_in
from syncline_connectors.kit.http.jobs import Progress, finished
from syncline_connectors.kit.http.session import Request
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.reports.report import Asked, Column, Report
from syncline_connectors.kit.reports.tables import require_headings
from syncline_connectors.systems.display_video.partner import BidManagerReport, Partner

_RUN = Progress(status_path="metadata.status.state", ready=["DONE"], pending=["QUEUED", "RUNNING"])
_NO_DATA = "No data returned by the reporting service."
_FILE = "The report's file"
Columns = Mapping[str, Column]
"""By the API's names. A column's path is its heading in the file."""


def rows_in(file: Path, headings: Sequence[str]) -> Iterator[Record]:
    """The rows end with an empty line, or with totals that have no date. A description of the query follows."""
    with file.open(encoding="utf-8-sig", newline="") as text:
        try:
            lines = csv.reader(text, strict=True)
            found = next(lines, [])
            if found[:1] == [_NO_DATA]:
                return
            require_headings(headings, found, _FILE)
            for cells in lines:
                if (
                    not any(cells)
                    or cells[0] == _NO_DATA
                    or not (row := by_heading(found, cells, "the report"))["Date"]
                ):
                    return
                yield row
        except (csv.Error, UnicodeError) as error:
            raise UnreadableSource(f"{_FILE} is damaged ({error}). Run again.") from None
    raise UnreadableSource(f"{_FILE} ends before its last row. Run again.")


def _fetch(dimensions: Columns, metrics: Columns, partner: Partner, asked: Asked) -> Iterator[list[Record]]:
    own = partner.own
    whose = [("FILTER_PARTNER", own.partner_id), *(("FILTER_ADVERTISER", each) for each in own.advertiser_ids or ())]
    first, last = ({"year": day.year, "month": day.month, "day": day.day} for day in asked.days)
    days = {"range": "CUSTOM_DATES", "customStartDate": first, "customEndDate": last}
    filters = [{"type": kind, "value": value} for kind, value in whose if value]
    query = {
        "metadata": {"title": "Syncline", "dataRange": days, "format": "CSV"},
        "params": {"type": "STANDARD", "groupBys": list(dimensions), "metrics": list(metrics), "filters": filters},
        "schedule": {"frequency": "ONE_TIME"},
    }
    with TemporaryDirectory(dir=asked.request.workdir) as folder:
        with closing(partner.bid_manager()) as api:
            path = f"queries/{_id_at(api.read('queries', query), 'queryId')}"
            try:
                _download(api, path, partner, Path(folder) / "report")
            finally:
                # A query that stays behind only clutters the account's list of reports.
                with suppress(ConnectorError):
                    api.send(api.request("DELETE", path))
        rows = rows_in(Path(folder) / "report", [each.path or "" for each in (*dimensions.values(), *metrics.values())])
        while some := list(islice(rows, 10_000)):
            yield some


def _download(api: GoogleApi, query: str, partner: Partner, into: Path) -> None:
    poll = api.request("GET", f"{query}/reports/{_id_at(api.read(f'{query}:run', {}), 'key.reportId')}")
    done = finished(api, poll, _RUN, partner.own.report_timeout, "report_timeout")
    link = links_in(done, "metadata.googleCloudStoragePath")[0]
    reply = api.send(Request("GET", link, accept="*/*", into=into))
    if reply.meaning != "ok":
        raise UnreadableSource(f"{_FILE} cannot be fetched. {reply.explained()}")


def _id_at(document: Record, path: str) -> str:
    if not str(found := at(document, path)).isdecimal():
        raise UnreadableSource(f"Bid Manager's reply has no {path}. Check the channel's bid_manager_url.")
    return str(found)


def _day(text: str) -> date:
    return date.fromisoformat(text.replace("/", "-"))


def _report(name: str, dimensions: Columns, metrics: Columns, key: Sequence[str]) -> Report[Partner]:
    day = Column("date", "date", "The day, in the advertiser's time zone.", "Date", convert=_day)
    dimensions, key = {"FILTER_DATE": day, **dimensions}, ["date", *key]
    columns, fetch = [*dimensions.values(), *metrics.values()], partial(_fetch, dimensions, metrics)
    return Report(
        name, f"Figures by {', '.join(key)}.", columns, key, fetch, day="date", days_a_call=366, made_once=True
    )


def _dimension(heading: str, description: str) -> Column:
    return Column(column_name(heading), "text", description, heading, default=EMPTY)


def _metric(name: str, kind: Kind, description: str, heading: str) -> Column:
    return Column(name, kind, description, heading, convert=figure)


def own_report(name: str, given: BidManagerReport) -> Report[Partner]:
    dimensions = {code: _dimension(heading, f"{code} of Bid Manager.") for code, heading in given.dimensions.items()}
    metrics = {
        code: _metric(column_name(h), "decimal", f"{code} of Bid Manager.", h) for code, h in given.metrics.items()
    }
    names = [column.name for column in dimensions.values()]
    return _report(name, dimensions, metrics, [each for each in names if f"{each}_id" not in names])


def _level(heading: str, id_code: str, name_code: str) -> dict[str, Column]:
    named = {id_code: (f"{heading} ID", "id"), name_code: (heading, "name")}
    return {code: _dimension(title, f"The {heading.lower()}'s {what}.") for code, (title, what) in named.items()}


_ADVERTISER = _level("Advertiser", "FILTER_ADVERTISER", "FILTER_ADVERTISER_NAME") | {
    "FILTER_ADVERTISER_CURRENCY": _dimension("Advertiser Currency", "The currency of the amounts, as in ISO 4217.")
}
_CAMPAIGN = _ADVERTISER | _level("Campaign", "FILTER_MEDIA_PLAN", "FILTER_MEDIA_PLAN_NAME")
_ORDER = _CAMPAIGN | _level("Insertion Order", "FILTER_INSERTION_ORDER", "FILTER_INSERTION_ORDER_NAME")
_LINE_ITEM = _ORDER | _level("Line Item", "FILTER_LINE_ITEM", "FILTER_LINE_ITEM_NAME")
_CREATIVE = _LINE_ITEM | _level("Creative", "FILTER_CREATIVE_ID", "FILTER_CREATIVE")
_METRICS = {
    "METRIC_IMPRESSIONS": _metric("impressions", "integer", "How often an ad was served.", "Impressions"),
    "METRIC_CLICKS": _metric("clicks", "integer", "Clicks on an ad.", "Clicks"),
    "METRIC_TOTAL_CONVERSIONS": _metric("conversions", "decimal", "After a click or a view.", "Total Conversions"),
    "METRIC_MEDIA_COST_ADVERTISER": _metric(
        "media_cost", "decimal", "What the impressions cost, without fees.", "Media Cost (Advertiser Currency)"
    ),
    "METRIC_REVENUE_ADVERTISER": _metric(
        "revenue", "decimal", "What the advertiser is charged, with fees and markup.", "Revenue (Adv Currency)"
    ),
}
REPORTS = [
    _report("campaign_report", _CAMPAIGN, _METRICS, ["advertiser_id", "campaign_id"]),
    _report("insertion_order_report", _ORDER, _METRICS, ["advertiser_id", "insertion_order_id"]),
    _report("line_item_report", _LINE_ITEM, _METRICS, ["advertiser_id", "line_item_id"]),
    _report("creative_report", _CREATIVE, _METRICS, ["advertiser_id", "line_item_id", "creative_id"]),
]
