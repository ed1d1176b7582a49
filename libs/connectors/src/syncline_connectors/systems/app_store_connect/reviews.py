"""The apps, and their customers' reviews."""

from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any

from syncline_connectors.errors import UnreadableSource
from syncline_connectors.json_records import at
from syncline_connectors.kit.reports.report import Asked, Column, Part, Report
from syncline_connectors.systems.app_store_connect.api import Apple


def _reviews(api: Apple, asked: Asked) -> Iterator[Part]:
    """Apple has no filter by date, so the newest are read until one is too old."""
    first, last = asked.period or (date.min, date.max)
    for app in api.apps():
        for page in api.pages(f"apps/{app}/customerReviews", {"sort": "-createdDate", "include": "response"}):
            included = at(page.reply.document, "included")
            answers = (
                {at(each, "id"): at(each, "attributes") for each in included} if isinstance(included, list) else {}
            )
            rows = [_row(review, app, answers) for review in page.records]
            yield [row for row in rows if first <= row["day"] <= last]
            if rows and rows[-1]["day"] < first:
                break


def _row(review: Any, app: str, answers: dict[Any, Any]) -> dict[str, Any]:
    try:
        day = datetime.fromisoformat(at(review, "attributes.createdDate")).astimezone(UTC).date()
    except (TypeError, ValueError):
        raise UnreadableSource(f"A review of app {app} has no date. Check the channel's url.") from None
    answer = answers.get(at(review, "relationships.response.data.id"))
    return {**review["attributes"], "id": review.get("id"), "app_id": app, "day": day, "response": answer}


_REVIEWS = [
    Column("id", "text", "The review's id."),
    Column("day", "date", "The day on which it was written, in UTC."),
    Column("created_at", "timestamptz", "When it was written.", "createdDate"),
    Column("app_id", "integer", "The app's Apple ID."),
    Column("territory", "text", "The store's country, in the three letters of ISO 3166-1."),
    Column("rating", "integer", "The stars, from 1 to 5."),
    Column("reviewer", "text", "The name under which it was written.", "reviewerNickname"),
    Column("title", "text", "The review's title."),
    Column("body", "text", "The review's text."),
    Column("response", "text", "The developer's answer.", "response.responseBody"),
    Column("responded_at", "timestamptz", "When that answer was last changed.", "response.lastModifiedDate"),
]
_APPS = [
    Column("id", "integer", "The app's Apple ID."),
    Column("name", "text", "The app's name."),
    Column("bundle_id", "text", "Its bundle id.", "bundleId"),
    Column("sku", "text", "Your own code for it."),
]
REPORTS: list[Report[Apple]] = [
    Report("reviews", "The reviews, with your answers.", _REVIEWS, ["id"], _reviews, day="day", dates_optional=True),
    Report("apps", "All apps that the key sees.", _APPS, ["id"], lambda api, _: [api.listed("apps")]),
]
