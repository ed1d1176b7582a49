"""LinkedIn's ad reports, by its versioned Marketing API."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any, Self

from pydantic import Field, model_validator

from syncline_connectors.errors import ConnectionFailed, UnreadableSource
from syncline_connectors.json_records import at
from syncline_connectors.kit.http.auth import Auth, OAuth2
from syncline_connectors.kit.http.hosted import SiteUrl, SystemSettings
from syncline_connectors.kit.http.paging import Paginate, pages, records_in
from syncline_connectors.kit.http.replies import Meaning, Reply
from syncline_connectors.kit.http.session import Request, Session, required
from syncline_connectors.kit.http.settings import HttpSettings
from syncline_connectors.kit.http.values import Credential, HeaderValue, NumericIds, Text, WebUrl
from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.kit.reports.days import Days
from syncline_connectors.kit.reports.money import MICROS_SCALE
from syncline_connectors.kit.reports.report import Asked, Column, Part, Report
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Shared, Sharing

MOST_ROWS = 15_000
"""A report has no pages. LinkedIn cuts it off here, and does not say so."""
ROUND_ROWS = 1000
"""Should LinkedIn lower that limit, it will be to a round number."""
_PAGES = Paginate(token="pageToken", token_path="metadata.nextPageToken", limit="pageSize", size=100)


class LinkedInAdsSettings(SystemSettings):
    accounts: NumericIds
    """The ids of the ad accounts to report on."""
    access_token: HeaderValue | None = Field(None, repr=False)
    """With the scopes `r_ads` and `r_ads_reporting`. Syncline cannot renew it."""
    client_id: Credential | None = None
    client_secret: Credential | None = Field(None, repr=False)
    refresh_token: Credential | None = Field(None, repr=False)
    """In place of `access_token`, with `client_id` and `client_secret`."""
    version: Text = Field("202609", pattern=r"^20[0-9]{4}$")
    """Of the API, as a year and a month. LinkedIn retires each after about a year."""
    token_url: WebUrl = "https://www.linkedin.com/oauth/v2/accessToken"
    url: SiteUrl = "https://api.linkedin.com"

    @model_validator(mode="after")
    def _signs_in_one_way(self) -> Self:
        renewing = (self.client_id, self.client_secret, self.refresh_token)
        if any(renewing) if self.access_token else not all(renewing):
            raise ValueError('give either "access_token", or "client_id", "client_secret" and "refresh_token"')
        return self

    def _auth(self) -> Auth:
        if self.access_token:
            return Auth(bearer=self.access_token)
        grant = self.model_dump(include={"token_url", "client_id", "client_secret", "refresh_token"})
        return Auth(oauth2=OAuth2(**grant, client_auth="body"))

    def http(self, path: str = "") -> HttpSettings:
        headers = {"Linkedin-Version": self.version, "X-Restli-Protocol-Version": "2.0.0"}
        return super().http(path).model_copy(update={"headers": headers})


def _meaning(reply: Reply) -> Meaning:
    return "over_quota" if reply.status == 429 and "DAY limit" in reply.opening else reply.meaning


class Marketing(Session):
    def __init__(self, settings: LinkedInAdsSettings, shared: Shared) -> None:
        super().__init__(settings.http("/rest"), shared, _meaning)
        self._ids = settings.accounts

    def send(self, request: Request) -> Reply:
        reply = super().send(request)
        if reply.status == 426:
            raise ConnectionFailed(f"LinkedIn has retired this version. Set a newer version. {reply.explained()}")
        return reply

    def accounts(self) -> list[dict[str, Any]]:
        """Each is asked for, because the report of an account that the token may not see is simply empty."""
        return [
            {"account_id": number, "currency": _currency(self.json("GET", f"adAccounts/{number}"))}
            for number in self._ids
        ]


def _currency(account: Any) -> str:
    if not isinstance(currency := at(account, "currency"), str):
        raise UnreadableSource("The reply is no ad account of LinkedIn's. Check the channel's url.")
    return currency


def _analytics(pivot: str, api: Marketing, asked: Asked) -> Iterator[Part]:
    for account in api.accounts():
        yield from (_of(account, rows) for rows in _whole(api, account["account_id"], pivot, asked.days, asked))


def _whole(api: Marketing, account: str, pivot: str, days: Days, asked: Asked) -> Iterator[list[Any]]:
    # Rest.li's brackets, colons and commas must stay as they are, but those within a value must be escaped.
    start, end = (f"(year:{day.year},month:{day.month},day:{day.day})" for day in days)
    fields = ",".join(["dateRange", "pivotValues", *(column.path or column.name for column in _FIGURES)])
    query = (
        f"q=analytics&pivot={pivot}&timeGranularity=DAILY&dateRange=(start:{start},end:{end})"
        f"&accounts=List(urn%3Ali%3AsponsoredAccount%3A{account})&fields={fields}"
    )
    reply = required(api.send(Request("GET", api.url(f"adAnalytics?{query}"))))
    rows, total = records_in(reply, "elements"), at(reply.document, "paging.total")
    may_be_cut = (rows and len(rows) % ROUND_ROWS == 0) or (isinstance(total, int) and total > len(rows))
    if len(rows) < MOST_ROWS and not may_be_cut:
        yield rows
    elif len(rows) < MOST_ROWS and days.first == days.last:
        asked.lacks(
            f"LinkedIn gave {len(rows):,} rows of account {account} on {days.first}, and may have left some out."
        )
        yield rows
    elif days.first == days.last:
        raise UnreadableSource(
            f"Account {account} has {MOST_ROWS:,} rows or more on {days.first}, and LinkedIn gives no more than that. "
            "Read a coarser report, such as campaign_report."
        )
    else:
        for half in days.split((days.last - days.first).days // 2 + 1):
            yield from _whole(api, account, pivot, half, asked)


def _listed(resource: str, api: Marketing, asked: Asked) -> Iterator[Part]:
    for account in api.accounts():
        first = Request("GET", api.url(f"adAccounts/{account['account_id']}/{resource}", {"q": "search"}))
        yield from (_of(account, page.records) for page in pages(api, first, "elements", _PAGES))


def _of(account: dict[str, Any], rows: list[Any]) -> list[Any]:
    return [row | account if isinstance(row, dict) else row for row in rows]


def _day(given: Any) -> date:
    try:
        return date(given["year"], given["month"], given["day"])
    except (KeyError, TypeError, ValueError):
        raise ValueError("is not a date") from None


def _id_in(urn: object) -> int:
    if not (found := re.fullmatch(r"urn:li:\w+:([0-9]{1,19})", str(urn))):
        raise ValueError("is not the URN of one of LinkedIn's objects")
    return int(found[1])


def _rounded(amount: object) -> Decimal:
    """LinkedIn's amounts have up to 20 digits, which are no money and which many destinations cannot hold."""
    try:
        return round(Decimal(str(amount)), MICROS_SCALE)
    except ArithmeticError:
        raise ValueError("is not a number") from None


_ACCOUNT = Column("account_id", "integer", "The ad account's id.")
_CURRENCY = Column("currency", "text", "The account's currency, as in ISO 4217.")
_count = partial(Column, kind="integer", default=0)
_amount = partial(Column, kind="decimal", default=0, convert=_rounded, precision=24, scale=MICROS_SCALE)
_FIGURES = [
    _count("impressions", description="How often an ad was shown."),
    _count("clicks", description="Clicks that were charged for."),
    _count("landing_page_clicks", description="Clicks that led to the landing page.", path="landingPageClicks"),
    _amount("cost", description="What the ads cost, in the account's currency.", path="costInLocalCurrency"),
    _amount("cost_usd", description="What the ads cost, in US dollars.", path="costInUsd"),
    _count("conversions", description="Conversions after a click or a view.", path="externalWebsiteConversions"),
    _count("click_conversions", description="Conversions after a click.", path="externalWebsitePostClickConversions"),
    _count("view_conversions", description="Conversions after a view.", path="externalWebsitePostViewConversions"),
    _amount("conversion_value", description="In the account's currency.", path="conversionValueInLocalCurrency"),
    _count("leads", description="Lead forms that were sent.", path="oneClickLeads"),
    _count("engagements", description="All interactions with an ad.", path="totalEngagements"),
    _count("reactions", description="Likes and other reactions."),
    _count("comments", description="Comments on an ad."),
    _count("shares", description="How often an ad was shared."),
    _count("follows", description="New followers that an ad brought."),
    _count("video_views", description="Views of a video ad.", path="videoViews"),
    _count("video_completions", description="Views of a video ad to its end.", path="videoCompletions"),
]
"""LinkedIn takes 20 fields in a call, the day and the pivot included."""


def _report(level: str) -> Report[Marketing]:
    what, day = level.replace("_", " "), Column("day", "date", "The day, in UTC.", "dateRange.start", convert=_day)
    own = Column(f"{level}_id", "integer", f"The {what}'s id.", "pivotValues.0", convert=_id_in)
    dimensions = [day, _ACCOUNT, *([] if level == "account" else [own])]
    columns, key = [*dimensions, _CURRENCY, *_FIGURES], [column.name for column in dimensions]
    about, fetch = f"Each {what}'s figures, by day.", partial(_analytics, level.upper())
    return Report(f"{level}_report", about, columns, key, fetch, day="day", days_a_call=366, made_once=True)


def _list(what: str, resource: str, *more: Column) -> Report[Marketing]:
    own = [
        Column("id", "integer", f"The {what}'s id."),
        _ACCOUNT,
        Column("name", "text", f"The {what}'s name."),
        Column("status", "text", "Such as ACTIVE, PAUSED or ARCHIVED."),
    ]
    name = f"{what.replace(' ', '_')}s"
    return Report(name, f"The accounts' {what}s.", [*own, *more], ["id"], partial(_listed, resource))


_GROUP = Column("campaign_group_id", "integer", "The id of its campaign group.", "campaignGroup", convert=_id_in)
REPORTS = [
    *map(_report, ("account", "campaign_group", "campaign", "creative")),
    _list("campaign group", "adCampaignGroups"),
    _list("campaign", "adCampaigns", _GROUP),
]


@contextmanager
def connect(settings: LinkedInAdsSettings, shared: Shared) -> Iterator[ReportConnection[Marketing]]:
    with closing(Marketing(settings, shared)) as api:
        api.reach()
        yield ReportConnection(api, REPORTS, Marketing.accounts)


CONNECTOR = Connector(
    LinkedInAdsSettings,
    Sharing(connect),
    source_options=frozenset({"object"}),
    has_keys=True,
    title="LinkedIn Ads",
    description="Reads reports by account, campaign and creative.",
)
