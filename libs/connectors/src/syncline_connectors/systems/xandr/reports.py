"""Xandr's reports. Each is a job that makes a CSV file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

import pyarrow as pa

from syncline_common.time import clock
from syncline_connectors.errors import UnreadableSource
from syncline_connectors.json_records import at
from syncline_connectors.kit.http.jobs import Progress, finished
from syncline_connectors.kit.http.session import required
from syncline_connectors.kit.reports.days import Days
from syncline_connectors.kit.reports.report import Asked, Column, Part, Report
from syncline_connectors.kit.reports.tables import csv_table
from syncline_connectors.protocol import Batch
from syncline_connectors.systems.xandr.api import Xandr

LOCAL_DAYS = 98
"""Xandr keeps hours for 100 days. A report that starts before then is all in UTC, whatever it asks for."""
_PROGRESS = Progress(status_path="response.execution_status", ready=["ready"], pending=["pending", "processing"])
_DAY = timedelta(days=1)


def _rows(kind: str, headings: Sequence[str], api: Xandr, asked: Asked) -> Iterator[Part]:
    first_local, (first, last) = clock.now().date() - LOCAL_DAYS * _DAY, asked.days
    old, recent = Days(first, min(last, first_local - _DAY)), Days(max(first, first_local), last)
    for days in (old, recent):
        if days.first <= days.last:
            zone = "UTC" if days is old else api.timezone()
            for batch in _table(api, asked, kind, headings, days, zone):
                yield _with_zone(batch, zone)


def _table(api: Xandr, asked: Asked, kind: str, headings: Sequence[str], days: Days, zone: str) -> Iterator[Batch]:
    report = {
        "report_type": kind,
        "columns": headings,
        "start_date": _midnight(days.first),
        "end_date": _midnight(days.last + _DAY),
        "timezone": zone,
        "format": "csv",
        "escape_fields": True,
        # Without it, the user's or the member's preference decides.
        "reporting_decimal_type": "decimal",
    }
    started = required(api.send(replace(api.request("POST", "report", {}, {"report": report}), reads=True)))
    if not isinstance(job := at(started.json(), "response.report_id"), str):
        raise UnreadableSource(f"The reply names no report. Check the channel's url. {started.explained()}")
    poll = api.request("GET", "report", {"id": job})
    finished(api, poll, _PROGRESS, api.channel.job_timeout, "the channel's job_timeout")
    return csv_table(api, asked, api.request("GET", "report-download", {"id": job}), headings)


def _midnight(day: date) -> str:
    return f"{day} 00:00:00"


def _with_zone(batch: Batch, zone: str) -> Batch:
    rows = pa.table(batch.rows).append_column(_ZONE.name, pa.repeat(zone, batch.rows.num_rows))
    return replace(batch, rows=rows, fields=[*batch.fields, _ZONE.field])


def _named(name: str) -> list[Column]:
    what = name.replace("_", " ")
    return [
        Column(f"{name}_id", "integer", f"The {what}'s id, or 0 if there is none.", default=0),
        Column(f"{name}_name", "text", f"The {what}'s name."),
    ]


_ZONE = Column("timezone", "text", f"The time zone of the day. It is UTC for days read over {LOCAL_DAYS} days later.")
_DELIVERY = [
    Column("impressions", "integer", "How often an ad was served.", "imps", default=0),
    Column("clicks", "integer", "Clicks on an ad.", default=0),
    Column("viewed_impressions", "integer", "Impressions that were measured as viewable.", "imps_viewed", default=0),
    Column("cost", "decimal", "The media's cost.", default=0),
    Column("booked_revenue", "decimal", "The revenue from your own line items.", default=0),
    Column("revenue", "decimal", "All revenue, that from other buyers included.", default=0),
]
_NETWORK = [
    *_DELIVERY,
    Column("profit", "decimal", "Booked revenue less all costs.", default=0),
    Column("click_conversions", "integer", "Conversions after a click.", "post_click_convs", default=0),
    Column("view_conversions", "integer", "Conversions after a view.", "post_view_convs", default=0),
]
_MONETIZE = [*_DELIVERY, Column("seller_revenue", "decimal", "The revenue from other buyers.", default=0)]
_LINE_ITEM = ("advertiser", "insertion_order", "line_item")
_PLACEMENT = ("publisher", "placement")


def _report(name: str, kind: str, levels: Sequence[str], figures: Sequence[Column]) -> Report[Xandr]:
    day = Column("day", "date", "The day, in the row's time zone.")
    columns = [day, *(column for level in levels for column in _named(level)), *figures]
    fetch = partial(_rows, kind, [column.path or column.name for column in columns])
    about, key = f"By day and {levels[-1].replace('_', ' ')}, from {kind}.", ["day", *(f"{each}_id" for each in levels)]
    return Report(name, about, [*columns, _ZONE], key, fetch, day="day", days_a_call=31, made_once=True)


REPORTS = [
    _report("line_item_report", "network_analytics", _LINE_ITEM, _NETWORK),
    _report("creative_report", "network_analytics", (*_LINE_ITEM, "creative"), _NETWORK),
    _report("placement_report", "network_analytics", _PLACEMENT, _NETWORK),
    _report("monetize_line_item_report", "monetize_supply_analytics", _LINE_ITEM, _MONETIZE),
    _report("monetize_placement_report", "monetize_supply_analytics", _PLACEMENT, _MONETIZE),
]
