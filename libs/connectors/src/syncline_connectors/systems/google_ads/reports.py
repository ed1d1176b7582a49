"""The ready reports, and the lists whose budgets, bids and status can be changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from syncline_connectors.business.listed import Attribute
from syncline_connectors.fields import Kind
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.reports.money import from_micros, to_micros
from syncline_connectors.kit.reports.report import Asked, Column, Report, micros
from syncline_connectors.systems.google_ads.account import Account, between, field_of, json_path, select


@dataclass(frozen=True)
class Selection:
    """A report's `fetch`."""

    resource: str
    columns: Sequence[Column]
    conditions: Sequence[str] = ()

    def query(self, *conditions: str, more: Sequence[str] = ()) -> str:
        return select([*map(field_of, self.columns), *more], self.resource, *self.conditions, *conditions)

    def __call__(self, account: Account, asked: Asked) -> Iterator[list[Record]]:
        return account.search(self.query(*[between(asked.period)] if asked.period else []))


def _of(name: str, kind: Kind, description: str, field: str, **options: Any) -> Column:
    return Column(name, kind, description, json_path(field), **options)


def _status(resource: str) -> Attribute:
    """REMOVED cannot be undone, so no cell of a sheet may ask for it."""
    path = json_path(f"{resource}.status")
    return Attribute("status", "text", "ENABLED or PAUSED.", path, required=True, choices=("ENABLED", "PAUSED"))


def _amount(name: str, description: str, field: str, *, required: bool = True) -> Attribute:
    digits: dict[str, Any] = {"precision": 24, "scale": 6, "convert": from_micros, "back": lambda n: str(to_micros(n))}
    about = f"{description}, in the account's currency."
    return Attribute(name, "decimal", about, json_path(field), required=required, **digits)


_CURRENCY = _of("currency", "text", "The account's currency, as in ISO 4217.", "customer.currency_code")
_ACCOUNT = [
    _of("date", "date", "The day, in the account's time zone.", "segments.date"),
    _of("customer_id", "integer", "The account's id.", "customer.id"),
    _of("time_zone", "text", "The account's time zone.", "customer.time_zone"),
    _CURRENCY,
]
_CAMPAIGN = [
    _of("campaign_id", "integer", "The campaign's id.", "campaign.id"),
    _of("campaign_name", "text", "The campaign's name today.", "campaign.name"),
]
_CHANNEL = _of("channel_type", "text", "Such as SEARCH or PERFORMANCE_MAX.", "campaign.advertising_channel_type")
_AD_GROUP = [
    *_CAMPAIGN,
    _of("ad_group_id", "integer", "The ad group's id.", "ad_group.id"),
    _of("ad_group_name", "text", "The ad group's name today.", "ad_group.name"),
]
_KEYWORD = [
    *_AD_GROUP,
    _of("keyword_id", "integer", "The keyword's id within its ad group.", "ad_group_criterion.criterion_id"),
    _of("keyword", "text", "The keyword's text.", "ad_group_criterion.keyword.text"),
    _of("match_type", "text", "EXACT, PHRASE or BROAD.", "ad_group_criterion.keyword.match_type"),
]
_TERM = _of("search_term", "text", "What people searched for. Rare terms are left out.", "search_term_view.search_term")
_FIGURES = [
    _of("impressions", "integer", "How often an ad was shown.", "metrics.impressions", default=0),
    _of("clicks", "integer", "Clicks on an ad.", "metrics.clicks", default=0),
    micros("cost", "What was spent, in the account's currency.", "metrics.costMicros", default=0),
    _of("conversions", "float", "Conversions, on the day of their click.", "metrics.conversions", default=0),
    _of(
        "conversions_value", "float", "Their value, in the account's currency.", "metrics.conversions_value", default=0
    ),
    _of("all_conversions", "float", "Also those of secondary actions.", "metrics.all_conversions", default=0),
]


def _report(subject: str, resource: str, dimensions: Sequence[Column], *key: str) -> Report[Account]:
    columns, about = [*_ACCOUNT, *dimensions, *_FIGURES], f"Figures by day and {subject.replace('_', ' ')}."
    fetch = Selection(resource, columns)
    return Report(f"{subject}_report", about, columns, ["date", "customer_id", *key], fetch, day="date", made_once=True)


def _list(name: str, resource: str, columns: Sequence[Column], key: Sequence[str], *only: str) -> Report[Account]:
    fetch = Selection(resource, columns, [f"{resource}.status != 'REMOVED'", *only])
    return Report(name, f"The {name.replace('_', ' ')} that are not removed.", columns, key, fetch, made_once=True)


REPORTS = [
    _report("campaign", "campaign", [*_CAMPAIGN, _CHANNEL], "campaign_id"),
    _report("ad_group", "ad_group", _AD_GROUP, "ad_group_id"),
    _report("keyword", "keyword_view", _KEYWORD, "ad_group_id", "keyword_id"),
    _report("search_term", "search_term_view", [*_AD_GROUP, _TERM], "ad_group_id", "search_term"),
]
_BUDGET_ID = _of("budget_id", "integer", "The budget's id.", "campaign_budget.id")
_BUDGET = _amount("budget", "The average that may be spent in a day", "campaign_budget.amount_micros")
_SHARED = _of(
    "shared_budget",
    "boolean",
    "Whether campaigns can share the budget.",
    "campaign_budget.explicitly_shared",
    default=False,
)
_BUDGET_NAME = _of("budget_name", "text", "The budget's name.", "campaign_budget.name")
_BID = _amount("cpc_bid", "The most that a click may cost", "ad_group.cpc_bid_micros", required=False)
_AD_ID = _of("ad_id", "integer", "The ad's id.", "ad_group_ad.ad.id")
_LIVE = ("campaign.status != 'REMOVED'", "ad_group.status != 'REMOVED'")
LISTS = [
    _list(
        "campaigns",
        "campaign",
        [*_CAMPAIGN, _CHANNEL, _status("campaign"), _BUDGET, _BUDGET_ID, _SHARED, _CURRENCY],
        ["campaign_id"],
    ),
    _list("budgets", "campaign_budget", [_BUDGET_ID, _BUDGET_NAME, _BUDGET, _SHARED, _CURRENCY], ["budget_id"]),
    _list("ad_groups", "ad_group", [*_AD_GROUP, _status("ad_group"), _BID, _CURRENCY], ["ad_group_id"], _LIVE[0]),
    _list(
        "keywords",
        "ad_group_criterion",
        [*_KEYWORD, _status("ad_group_criterion"), replace(_BID, path="adGroupCriterion.cpcBidMicros"), _CURRENCY],
        ["ad_group_id", "keyword_id"],
        *("ad_group_criterion.type = 'KEYWORD'", "ad_group_criterion.negative = FALSE", *_LIVE),
    ),
    _list("ads", "ad_group_ad", [*_AD_GROUP, _AD_ID, _status("ad_group_ad")], ["ad_group_id", "ad_id"], *_LIVE),
]
