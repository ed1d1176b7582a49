"""Appfigures' reports and reviews, by its API, version 2."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any

from pydantic import Field

from syncline_connectors.errors import UnreadableSource
from syncline_connectors.json_records import at
from syncline_connectors.kit.http.auth import Auth
from syncline_connectors.kit.http.hosted import SiteUrl, SystemSettings
from syncline_connectors.kit.http.paging import Paginate, pages
from syncline_connectors.kit.http.replies import Meaning, Reply
from syncline_connectors.kit.http.session import Request, Session, required
from syncline_connectors.kit.http.values import HeaderValue
from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.kit.reports.report import Asked, Column, Part, Report
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Shared, Sharing

_PAGES = Paginate(page="page", limit="count", size=500, total_path="total")
MOST_REVIEWS = 500 * _PAGES.size
_DAY = timedelta(days=1)


class AppfiguresSettings(SystemSettings):
    access_token: HeaderValue = Field(repr=False)
    """A personal access token, with the scopes `products:read`, `private:read` and `public:read`."""
    url: SiteUrl = "https://api.appfigures.com"

    def _auth(self) -> Auth:
        return Auth(bearer=self.access_token)


def _meaning(reply: Reply) -> Meaning:
    return "over_quota" if reply.status == 420 else reply.meaning


def _keyed(found: Any, reply: Reply) -> dict[str, dict[str, Any]]:
    """Appfigures gives a list as an object, by the items' ids or days."""
    if not isinstance(found, dict) or not all(isinstance(each, dict) for each in found.values()):
        raise UnreadableSource(f"The reply is not grouped as Appfigures does it. {reply.explained()}")
    return found


def _by_product_and_day(route: str, api: Session, asked: Asked) -> Iterator[Part]:
    period = {"start_date": str(asked.days.first), "end_date": str(asked.days.last)}
    url = api.url(f"reports/{route}", {"group_by": "products,dates", "granularity": "daily", **period})
    reply = required(api.send(Request("GET", url)))
    yield [
        figures | {"day": day[:10], "product_id": product, "currency": reply.headers.get("x-currency")}
        for product, days in _keyed(reply.json(), reply).items()
        for day, figures in _keyed(days, reply).items()
    ]


def _products(api: Session, asked: Asked | None = None) -> list[Part]:
    reply = required(api.send(Request("GET", api.url("products/mine"))))
    return [list(_keyed(reply.json(), reply).values())]


def _reviews(api: Session, asked: Asked) -> Iterator[Part]:
    """The filter's time zone is not documented, so it is asked for a day more on each side."""
    days = asked.period
    period = {"start": str(days.first - _DAY), "end": str(days.last + _DAY)} if days else {}
    # Oldest first, so that a new review shifts no page.
    for page in pages(api, Request("GET", api.url("reviews", {"sort": "date", **period})), "reviews", _PAGES):
        if int(at(page.reply.document, "total")) > MOST_REVIEWS:
            raise UnreadableSource(
                f"Appfigures gives at most {MOST_REVIEWS:,} reviews of a period. Give the task start_date, end_date "
                "and a loop by month."
            )
        yield [each for each in page.records if not days or _is_within(each, *days)]


def _is_within(review: Any, first: date, last: date) -> bool:
    try:
        return first <= _day(at(review, "date")) <= last
    except ValueError:
        return True  # and fails as a row


def _moment(given: object) -> datetime:
    """Appfigures leaves the zone out, and its own client takes it as UTC."""
    try:
        moment = datetime.fromisoformat(str(given))
    except ValueError:
        raise ValueError("is not a time") from None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _day(given: object) -> date:
    return _moment(given).date()


def _rating(given: object) -> object:
    return None if given == "NaN" else given


_PRODUCT = Column("product_id", "integer", "Appfigures' id of the app or in-app purchase, in one store.")
_CURRENCY = Column("currency", "text", "The currency of the amounts, which is the account's.")
_SALES = [
    Column("downloads", "integer", "First downloads, or purchases."),
    Column("re_downloads", "integer", "Downloads by people who had it before."),
    Column("net_downloads", "integer", "Downloads less returns."),
    Column("updates", "integer", "Downloads of an update."),
    Column("uninstalls", "integer", "Removals from a device, where the store tells them."),
    Column("returns", "integer", "Purchases that were refunded."),
    Column("promos", "integer", "Promo codes that were redeemed."),
    Column("gifts", "integer", "Purchases as a gift."),
    Column("edu_downloads", "integer", "Purchases by schools."),
    Column("revenue", "decimal", "Revenue after the store's fee."),
    Column("gross_revenue", "decimal", "Revenue before the store's fee."),
    Column("returns_amount", "decimal", "Refunds after the store's fee."),
    Column("gross_returns_amount", "decimal", "Refunds before the store's fee."),
    _CURRENCY,
]
_REVENUE = [
    Column("total", "decimal", "All revenue, after the store's fee."),
    Column("sales", "decimal", "Revenue from selling the app."),
    Column("iaps", "decimal", "Revenue from in-app purchases."),
    Column("subscriptions", "decimal", "Revenue from subscriptions."),
    Column("ads", "decimal", "Revenue from ads in the app."),
    Column("edu", "decimal", "Revenue from sales to schools."),
    Column("returns", "decimal", "Refunds."),
    Column("gross_total", "decimal", "All revenue, before the store's fee."),
    Column("gross_sales", "decimal", "Revenue from selling the app, before the store's fee."),
    Column("gross_iaps", "decimal", "Revenue from in-app purchases, before the store's fee."),
    Column("gross_returns", "decimal", "Refunds, before the store's fee."),
    _CURRENCY,
]
_RATINGS = [
    Column("total", "integer", "All ratings up to this day."),
    Column("average", "decimal", "Their average, in stars.", convert=_rating),
    Column("new_total", "integer", "The ratings that this day added."),
    Column("new_average", "decimal", "Their average, in stars.", convert=_rating),
    *(Column(mood, "integer", f"All {mood} ratings up to this day.") for mood in ("positive", "neutral", "negative")),
]
_REVIEWS = [
    Column("id", "text", "The review's id."),
    Column("day", "date", "The day on which it was written, in UTC.", "date", convert=_day),
    Column("created_at", "timestamptz", "When it was written.", "date", convert=_moment),
    _PRODUCT,
    Column("product_name", "text", "The app's name."),
    Column("store", "text", "The store, such as apple or google_play."),
    Column("country", "text", "The reviewer's country, as in ISO 3166-1.", "iso"),
    Column("version", "text", "The app's version."),
    Column("stars", "decimal", "The rating, from 1 to 5."),
    Column("reviewer", "text", "The name under which it was written.", "author"),
    Column("title", "text", "The title, untranslated.", "original_title"),
    Column("body", "text", "The text, untranslated.", "original_review"),
    Column("has_response", "boolean", "Whether the developer has answered."),
    Column("deleted", "boolean", "Whether it has gone from the store."),
]
_PRODUCTS = [
    Column("id", "integer", _PRODUCT.description),
    Column("name", "text", "Its name."),
    Column("developer", "text", "The developer's name."),
    Column("store", "text", "The store, such as apple or google_play."),
    Column("type", "text", "Whether it is an app or an in-app purchase."),
    Column("sku", "text", "The developer's own code for it."),
    Column("vendor_identifier", "text", "The store's id for it."),
    Column("parent_id", "integer", "The app that an in-app purchase belongs to."),
]


def _report(name: str, figures: list[Column]) -> Report[Session]:
    columns = [Column("day", "date", "The day, as the store counts it."), _PRODUCT, *figures]
    about, fetch = f"Each product's {name}, by day.", partial(_by_product_and_day, name)
    return Report(name, about, columns, ["day", "product_id"], fetch, day="day", days_a_call=30, made_once=True)


REPORTS = [
    _report("sales", _SALES),
    _report("revenue", _REVENUE),
    _report("ratings", _RATINGS),
    Report("reviews", "The reviews of all products.", _REVIEWS, ["id"], _reviews, day="day", dates_optional=True),
    Report("products", "The account's apps and in-app purchases.", _PRODUCTS, ["id"], _products),
]


@contextmanager
def connect(settings: AppfiguresSettings, shared: Shared) -> Iterator[ReportConnection[Session]]:
    with closing(Session(settings.http("/v2"), shared, _meaning)) as api:
        api.reach()
        yield ReportConnection(api, REPORTS, _products)


CONNECTOR = Connector(
    AppfiguresSettings,
    Sharing(connect),
    source_options=frozenset({"object"}),
    has_keys=True,
    personal=frozenset({"reviewer"}),
    title="Appfigures",
    description="Reads apps' sales, revenue, ratings and reviews.",
)
