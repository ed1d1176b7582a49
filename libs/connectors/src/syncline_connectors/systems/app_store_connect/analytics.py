"""The analytics reports. Apple makes an instance of each every day, which restates some days before it."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

import httpx

from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.kit.http.downloads import links_in
from syncline_connectors.kit.reports.report import Asked, Column, Report
from syncline_connectors.systems.app_store_connect.api import Apple
from syncline_connectors.systems.app_store_connect.files import Layout, Row, cell, day_in, download, folder_for, rows_in

_DAY = timedelta(days=1)


class Instance(NamedTuple):
    processed: date
    is_snapshot: bool
    """It has all of the app's history."""
    id: str


def vouches_for(day: date, instances: Sequence[Instance]) -> bool:
    """Whether a day that none of them has rows for had none. Otherwise its instances have expired, or are to come."""
    made = [each.processed for each in instances if not each.is_snapshot]
    in_snapshot = any(each.is_snapshot and each.processed > day for each in instances)
    return in_snapshot or bool(made and min(made) <= day + _DAY <= max(made))


def _rows(title: str, layout: Layout, api: Apple, asked: Asked) -> Iterator[Row]:
    for app in api.apps():
        instances, what = _instances(api, app, title), f"{title} report of app {app}"
        due = set(asked.days.each())
        # A day is taken whole from the newest instance that has it. Merging two would count it twice.
        for instance in sorted(instances, reverse=True):
            if not due or instance.processed < min(due):
                break
            found = set()
            for row in _rows_of(instance, api, asked, [*layout.headings, "date"], what):
                if (day := day_in(row, "date", what)) in due:
                    found.add(day)
                    yield row | {"day": day}
            due -= found
        if unknown := sorted(day for day in due if not vouches_for(day, instances)):
            asked.lacks(
                f"Apple has no {what} for {len(unknown)} of the days, such as {unknown[0]}. It starts a day or two "
                "after it is asked to, keeps each for 35 days, and stops if they are not read."
            )


def _instances(api: Apple, app: str, title: str) -> list[Instance]:
    requests = api.listed(f"apps/{app}/analyticsReportRequests")
    is_running = any(r.get("accessType") == "ONGOING" and not r.get("stoppedDueToInactivity") for r in requests)
    if api.channel.request_analytics and not is_running:
        of_app = {"app": {"data": {"type": "apps", "id": app}}}
        asking = {"type": "analyticsReportRequests", "attributes": {"accessType": "ONGOING"}, "relationships": of_app}
        api.json("POST", "analyticsReportRequests", body={"data": asking})
    elif not requests:
        raise InvalidTask(
            f"Apple makes no analytics reports for app {app} until it is asked to. Set request_analytics: true in the "
            "channel, with a key that has the role Admin, or leave this app out of the channel's apps."
        )
    return [
        Instance(
            day_in(each, "processingDate", "list of instances"), request.get("accessType") != "ONGOING", each["id"]
        )
        for request in requests
        for report in api.listed(f"analyticsReportRequests/{request['id']}/reports", {"filter[name]": title})
        for each in api.listed(f"analyticsReports/{report['id']}/instances", {"filter[granularity]": "DAILY"})
    ]


def _rows_of(instance: Instance, api: Apple, asked: Asked, headings: Sequence[str], what: str) -> Iterator[Row]:
    """All its segments are fetched before the first is read, because their links hold only for minutes."""
    links: list[httpx.URL] = []
    for page in api.pages(f"analyticsReportInstances/{instance.id}/segments"):
        links += links_in(page.reply, "data.*.attributes.url")
    if not links:
        asked.lacks(f"Apple's {what} of {instance.processed} has no files yet.")
    with folder_for(asked) as folder:
        files = [folder / str(number) for number in range(len(links))]
        for link, file in zip(links, files, strict=True):
            if (reply := download(api, link, file)).meaning != "ok":
                raise UnreadableSource(f"A file cannot be fetched. Its link may have expired. {reply.explained()}")
        for file in files:
            yield from rows_in(file, asked, headings, what)


_WHERE = [
    cell("App Apple Identifier", "The app's Apple ID.", "integer"),
    cell("Device", "The kind of device, such as iPhone."),
    cell("Platform Version", "The version of the device's operating system."),
]
_ORIGIN = [
    cell("Territory", "The store's country."),
    cell("Source Type", "Where the app was found, such as App Store search."),
    cell("Page Type", "The kind of page in the store."),
]
_VERSION = cell("App Version", "The app's version.")
_DOWNLOAD = cell("Download Type", "Such as a first download, a redownload or an update.")
_DOWNLOADED = cell("App Download Date", "When the app was downloaded, if that was recent.", "date")
_COUNTS = cell("Counts", "How often it happened.", "integer")
_DEVICES = cell("Unique Devices", "On how many devices. It cannot be summed over rows.", "integer")


def _report(name: str, about: str, title: str, dimensions: list[Column], *figures: Column) -> Report[Apple]:
    layout = Layout("The day, in UTC.", [cell("App Name", "The app's name.")], [*_WHERE, *dimensions], figures)
    return layout.report(f"analytics_{name}", about, partial(_rows, title, layout))


REPORTS = [
    _report(
        "downloads",
        "Downloads from the store, by day.",
        "App Downloads Standard",
        [*_ORIGIN, _VERSION, _DOWNLOAD, cell("Pre-Order", "Whether it had been pre-ordered.")],
        _COUNTS,
    ),
    _report(
        "engagement",
        "Impressions, page views and taps in the store, by day.",
        "App Store Discovery and Engagement Standard",
        [*_ORIGIN, cell("Event", "An impression, a page view or a tap."), cell("Engagement Type", "What was tapped.")],
        _COUNTS,
        cell("Unique Counts", "By how many people. It cannot be summed over rows.", "integer"),
    ),
    _report(
        "installs",
        "Installations and deletions by people who share their data, by day.",
        "App Store Installation and Deletion Standard",
        [*_ORIGIN, _VERSION, _DOWNLOAD, _DOWNLOADED, cell("Event", "Install or Delete.")],
        _COUNTS,
        _DEVICES,
    ),
    _report(
        "sessions",
        "The use of the app by people who share their data, by day.",
        "App Sessions Standard",
        [*_ORIGIN, _VERSION, _DOWNLOADED],
        cell("Sessions", "How often the app was used.", "integer"),
        cell("Total Session Duration", "For how many seconds in all.", "integer"),
        _DEVICES,
    ),
    _report(
        "crashes",
        "Crashes on the devices of people who share their data, by day.",
        "App Crashes",
        [_VERSION],
        cell("Crashes", "How often the app crashed.", "integer"),
        _DEVICES,
    ),
]
