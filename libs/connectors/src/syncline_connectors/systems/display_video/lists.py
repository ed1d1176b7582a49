"""Advertisers, and what they own."""

from datetime import date
from typing import Any

from syncline_connectors.kit.reports.money import from_micros
from syncline_connectors.kit.reports.report import Column, Report, micros
from syncline_connectors.systems.display_video.partner import Partner


def _day(parts: Any) -> date:
    return date(*(int(parts.get(part, 0)) for part in ("year", "month", "day")))


def _dates(path: str) -> list[Column]:
    return [
        Column(
            "start_date", "date", "Its first day, in the advertiser's time zone.", f"{path}.startDate", convert=_day
        ),
        Column("end_date", "date", "Its last day, if it has one.", f"{path}.endDate", convert=_day),
    ]


def _most(unit: str, budget: Any) -> Any:
    """One number is micros or impressions, by the budget's unit."""
    return budget.get("maxAmount") if budget.get("budgetUnit") == f"BUDGET_UNIT_{unit}" else None


def _amount(budget: Any) -> object:
    return None if (most := _most("CURRENCY", budget)) is None else from_micros(most)


_ADVERTISER = Column("advertiser_id", "integer", "The advertiser's id.", "advertiserId")
_CAMPAIGN = Column("campaign_id", "integer", "The campaign's id.", "campaignId")
_ORDER = Column("insertion_order_id", "integer", "The insertion order's id.", "insertionOrderId")
_COMMON = [
    Column("name", "text", "Its name.", "displayName"),
    Column("status", "text", "Such as ENTITY_STATUS_ACTIVE.", "entityStatus"),
    Column("updated_at", "timestamptz", "When it last changed.", "updateTime"),
]


def _owned(name: str, collection: str, own_id: Column, *columns: Column) -> Report[Partner]:
    currency = Column("currency", "text", "The advertiser's currency.", "advertiser.generalConfig.currencyCode")
    about, fields = f"The advertisers' {name.replace('_', ' ')}.", [own_id, _ADVERTISER, *_COMMON, currency, *columns]
    return Report(name, about, fields, [own_id.name], lambda partner, _: partner.owned(collection))


LISTS = [
    Report[Partner](
        "advertisers",
        "The channel's advertisers.",
        [
            _ADVERTISER,
            *_COMMON,
            Column("partner_id", "integer", "The partner's id.", "partnerId"),
            Column("currency", "text", "Its currency, as in ISO 4217.", "generalConfig.currencyCode"),
            Column("time_zone", "text", "The time zone of its reports.", "generalConfig.timeZone"),
            Column("domain", "text", "Its website.", "generalConfig.domainUrl"),
        ],
        ["advertiser_id"],
        lambda partner, _: partner.advertisers(),
    ),
    _owned(
        "campaigns",
        "campaigns",
        _CAMPAIGN,
        Column("goal", "text", "What it aims at.", "campaignGoal.campaignGoalType"),
        micros("planned_spend", "In the advertiser's currency.", "campaignFlight.plannedSpendAmountMicros"),
        *_dates("campaignFlight.plannedDates"),
    ),
    _owned(
        "insertion_orders",
        "insertionOrders",
        _ORDER,
        _CAMPAIGN,
        Column("pacing", "text", "How fast it spends.", "pacing.pacingType"),
        Column("budget_unit", "text", "Whether its budget is money or impressions.", "budget.budgetUnit"),
    ),
    _owned(
        "line_items",
        "lineItems",
        Column("line_item_id", "integer", "The line item's id.", "lineItemId"),
        _CAMPAIGN,
        _ORDER,
        Column("type", "text", "Such as LINE_ITEM_TYPE_DISPLAY_DEFAULT.", "lineItemType"),
        Column("pacing", "text", "How fast it spends.", "pacing.pacingType"),
        Column("budget", "decimal", "The most that it may spend.", convert=_amount, precision=24, scale=6),
        Column(
            "budget_impressions",
            "integer",
            "The most that it may buy.",
            "budget",
            convert=lambda b: _most("IMPRESSIONS", b),
        ),
        micros("fixed_bid", "For 1,000 impressions, if its bid is fixed.", "bidStrategy.fixedBid.bidAmountMicros"),
        *_dates("flight.dateRange"),
    ),
]
