"""The financial report of all regions. Each fiscal month is a file, and its rows belong to the month's last day."""

from collections.abc import Iterator
from datetime import date, timedelta

from syncline_common.time import clock
from syncline_connectors.errors import UnreadableSource
from syncline_connectors.kit.reports.days import Days
from syncline_connectors.kit.reports.report import Asked
from syncline_connectors.systems.app_store_connect.api import Apple
from syncline_connectors.systems.app_store_connect.files import (
    Layout,
    Row,
    cell,
    day_in,
    download,
    folder_for,
    has_file,
    rows_in,
)

_DRIFT = timedelta(days=10)
"""A fiscal month is four or five whole weeks, so it ends within about a week of its calendar month."""


def fiscal_months(days: Days) -> Iterator[tuple[str, date]]:
    """Those that may end within the days, each with the end of its calendar month. Apple's year starts in October."""
    for day in Days(days.first - _DRIFT, days.last + _DRIFT).each():
        if (day + timedelta(days=1)).day == 1:
            year, month = divmod(day.year * 12 + day.month + 2, 12)
            yield f"{year}-{month + 1:02}", day


def _rows(api: Apple, asked: Asked) -> Iterator[Row]:
    days = asked.days
    with folder_for(asked) as folder:
        for month, about in fiscal_months(days._replace(last=min(days.last, clock.now().date()))):
            what, file = f"financial report for the fiscal month {month}", folder / "report"
            filters = {"filter[reportType]": "FINANCIAL", "filter[regionCode]": "ZZ", "filter[reportDate]": month}
            if not has_file(download(api, api.url("financeReports", api.vendor() | filters), file), asked, what):
                continue
            for row in rows_in(file, asked, [*_LAYOUT.headings, "end_date"], what, counted=True):
                if abs((day := day_in(row, "end_date", what)) - about) > _DRIFT:
                    raise UnreadableSource(f"Apple's {what} ends on {day}, and not about {about}, so it is another's.")
                if days.first <= day <= days.last:
                    yield row | {"day": day}


_LAYOUT = Layout(
    "The last day of Apple's fiscal month.",
    [cell("Title", "The name of the app or in-app purchase.")],
    [
        cell("Start Date", "The first day of the fiscal month.", "date"),
        cell("Apple Identifier", "The Apple ID of the app or in-app purchase.", "integer"),
        cell("Vendor Identifier", "Your own code for it, the SKU."),
        cell("Product Type Identifier", "Apple's code for the kind of product."),
        cell("Country Of Sale", "The store's country, as in ISO 3166-1."),
        cell("Sales or Return", "S for sales, and R for returns."),
        cell("Pre-order Flag", "Marks a pre-order."),
        cell("Promo Code", "The kind of promotion, if there was one."),
        cell("Customer Price", "What the customer paid for one.", "decimal"),
        cell("Customer Currency", "The currency of customer_price."),
        cell("Partner Share", "What you earn from one.", "decimal"),
        cell("Partner Share Currency", "The currency of what you earn."),
    ],
    [
        cell("Quantity", "How many were paid for, or refunded.", "decimal"),
        cell("Extended Partner Share", "What you earn from all of them.", "decimal"),
    ],
)
REPORT = _LAYOUT.report("finance", "What Apple owes you, by fiscal month, product and country.", _rows)
