"""The reports of Sales and Trends. Each day is a file."""

from collections.abc import Iterator
from datetime import date
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from syncline_common.time import clock
from syncline_connectors.kit.http.replies import Reply
from syncline_connectors.kit.reports.report import Asked, Report
from syncline_connectors.systems.app_store_connect.api import Apple
from syncline_connectors.systems.app_store_connect.files import (
    Layout,
    Row,
    cell,
    download,
    folder_for,
    has_file,
    heading,
    rows_in,
    said_in,
)

_VERSIONS = {"SALES": "1_0", "SUBSCRIPTION": "1_4", "SUBSCRIPTION_EVENT": "1_4"}
_DAY = "The day, in Pacific Time."


def _rows(kind: str, layout: Layout, api: Apple, asked: Asked) -> Iterator[Row]:
    today = clock.now().astimezone(ZoneInfo("America/Los_Angeles")).date()
    with folder_for(asked) as folder:
        for day in asked.days.each():
            what, file = f"{kind.lower().replace('_', ' ')} report for {day}", folder / "report"
            if day >= today:
                asked.lacks(f"Apple has no {what}, because that day has not ended in Pacific Time.")
                return
            reply = _download(api, kind, day, file)
            # For a day without subscriptions, Apple may blame a vendor number that it accepts for sales.
            if kind != "SALES" and _blames_vendor(reply) and not _blames_vendor(_download(api, "SALES", day, file)):
                asked.lacks(f"Apple has no {what}.")
            elif has_file(reply, asked, what):
                yield from (row | {"day": day} for row in rows_in(file, asked, layout.headings, what))


def _download(api: Apple, kind: str, day: date, file: Path) -> Reply:
    filters = {"reportType": kind, "reportSubType": "SUMMARY", "frequency": "DAILY", "version": _VERSIONS[kind]}
    params = {f"filter[{name}]": value for name, value in (filters | {"reportDate": str(day)}).items()}
    return download(api, api.url("salesReports", api.vendor() | params), file)


def _blames_vendor(reply: Reply) -> bool:
    return reply.status == 400 and "vendor" in said_in(reply).lower()


_PRICE = [
    cell("Customer Price", "What the customer paid for one. A refund is negative.", "decimal"),
    cell("Customer Currency", "The currency of customer_price."),
    cell("Developer Proceeds", "What you earn from one. Multiply it by the count.", "decimal"),
]
_TERMS = [
    cell("Preserved Pricing", "Yes, if a subscriber has kept an earlier price."),
    cell("Proceeds Reason", "Rate After One Year, if the higher share applies."),
    cell("Client", "Where it was bought, if that was not the App Store."),
    cell("Device", "The kind of device, such as iPhone."),
]
_SALES = Layout(
    _DAY,
    [cell("Title", "The name of the app or in-app purchase."), cell("Developer", "The developer's name.")],
    [
        cell("Apple Identifier", "The Apple ID of the app or in-app purchase.", "integer"),
        cell("SKU", "Your own code for it."),
        cell("Parent Identifier", "The SKU of the app that an in-app purchase belongs to."),
        cell("Version", "The app's version."),
        cell("Product Type Identifier", "Apple's code for what happened, such as a download, an update or a purchase."),
        cell("Country Code", "The store's country, as in ISO 3166-1."),
        *_PRICE,
        cell("Currency of Proceeds", "The currency of developer_proceeds."),
        cell("Promo Code", "The kind of promotion, if there was one."),
        cell("Subscription", "Whether a subscription is new or renewed."),
        cell("Period", "A subscription's length."),
        cell("Category", "The app's primary category."),
        cell("CMB", "Marks a purchase that completed a bundle."),
        cell("Supported Platforms", "The platforms on which the app runs."),
        cell("Order Type", "The kind of offer or order, if it was a special one."),
        *_TERMS,
    ],
    [cell("Units", "How many. Refunds are negative, and a partial refund is a fraction or 0.", "decimal")],
)
_NAMES = [cell("App Name", "The app's name."), cell("Subscription Name", "The subscription's name.")]
_SUBSCRIPTION = [
    cell("App Apple ID", "The app's Apple ID.", "integer"),
    cell("Subscription Apple ID", "The subscription's Apple ID.", "integer"),
    cell("Subscription Group ID", "The id of its group.", "integer"),
    cell("Standard Subscription Duration", "Its length, such as 1 Month."),
    cell("Subscription Offer Name", "The name of the offer, if there was one."),
    cell("Promotional Offer ID", "Your own id for that offer."),
    cell("Country", "The store's country, as in ISO 3166-1."),
    cell("State", "The state in the customer's address."),
    *_TERMS,
]
_OFFERS = {
    "Active {} Introductory Offer Subscriptions": "an introductory offer",
    "{} Promotional Offer Subscriptions": "a promotional offer",
    "{} Offer Code Subscriptions": "an offer code",
    "{} Win-back Offers": "a win-back offer",
}
_PAYMENTS = ("Free Trial", "Pay Up Front", "Pay As You Go")
_SUBSCRIPTIONS = Layout(
    _DAY,
    _NAMES,
    [*_SUBSCRIPTION, *_PRICE, cell("Proceeds Currency", "The currency of developer_proceeds.")],
    [
        cell("Active Standard Price Subscriptions", "Subscriptions at the standard price.", "integer"),
        *(
            cell(title.format(payment), f"Subscriptions on {offer} of the kind {payment}.", "integer")
            for title, offer in _OFFERS.items()
            for payment in _PAYMENTS
        ),
        cell("Marketing Opt-Ins", "Subscriptions in a bonus period for opting in to marketing.", "integer"),
        cell("Billing Retry", "Subscriptions whose payment Apple is trying again.", "integer"),
        cell("Grace Period", "Subscriptions in the grace period after a failed payment.", "integer"),
        cell("Subscribers", "People with access, family members included. Apple leaves small numbers out.", "integer"),
    ],
    optional=[heading(f"{payment} Win-back Offers") for payment in _PAYMENTS],
)
_EVENTS = Layout(
    _DAY,
    [*_NAMES, cell("Previous Subscription Name", "The name of the subscription before a change of plan.")],
    [
        cell("Event", "What happened, such as Subscribe, Renew or Cancel."),
        cell("Event Date", "When it happened.", "date"),
        *_SUBSCRIPTION,
        cell("Subscription Offer Type", "Free Trial, Pay Up Front or Pay As You Go."),
        cell("Subscription Offer Duration", "The offer's length."),
        cell("Marketing Opt-In", "Whether there was a bonus period for opting in to marketing."),
        cell("Marketing Opt-In Duration", "That period's length."),
        cell("Consecutive Paid Periods", "How many periods had been paid in a row.", "integer"),
        cell("Original Start Date", "When the customer first subscribed.", "date"),
        cell("Previous Subscription Apple ID", "The subscription before a change of plan.", "integer"),
        cell("Days Before Canceling", "The days from the start to the cancellation.", "integer"),
        cell("Cancellation Reason", "Why it was cancelled."),
        cell("Days Canceled", "The days from a cancellation to the return.", "integer"),
    ],
    [cell("Quantity", "How many such events there were.", "integer")],
    optional=["subscription_offer_name"],
)


def _report(name: str, about: str, kind: str, layout: Layout) -> Report[Apple]:
    return layout.report(name, about, partial(_rows, kind, layout))


REPORTS = [
    _report("sales", "Units and proceeds, by day, product and country.", "SALES", _SALES),
    _report("subscriptions", "The subscriptions that were active on each day.", "SUBSCRIPTION", _SUBSCRIPTIONS),
    _report("subscription_events", "Starts, renewals and cancellations, by day.", "SUBSCRIPTION_EVENT", _EVENTS),
]
