"""Microsoft Advertising's performance reports, by its REST API, version 13."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date, timedelta
from functools import partial
from typing import Annotated

from pydantic import Field

from syncline_common.specs.values import Duration, between
from syncline_common.time import clock
from syncline_connectors.errors import UnreadableSource
from syncline_connectors.json_records import at, dump
from syncline_connectors.kit.http.auth import Auth, OAuth2
from syncline_connectors.kit.http.downloads import links_in
from syncline_connectors.kit.http.hosted import SiteUrl, SystemSettings
from syncline_connectors.kit.http.jobs import Progress, finished
from syncline_connectors.kit.http.replies import Meaning, Reply
from syncline_connectors.kit.http.session import Request, Session, required
from syncline_connectors.kit.http.settings import HttpSettings
from syncline_connectors.kit.http.values import Credential, HeaderValue, NumericId, NumericIds, WebUrl
from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.kit.reports.days import Days
from syncline_connectors.kit.reports.report import Asked, Column, Report
from syncline_connectors.kit.reports.tables import csv_table
from syncline_connectors.protocol import Batch, Connector
from syncline_connectors.shared import Shared, Sharing

_PROGRESS = Progress(status_path="ReportRequestStatus.Status", ready=["Success"], pending=["Pending"])
_MEANINGS: dict[str, Meaning] = {"0": "broken", "117": "throttled", "207": "throttled"}
_MEANINGS |= dict.fromkeys(("105", "106", "109"), "unauthorized")


class BingAdsSettings(SystemSettings):
    customer_id: NumericId
    """Of the manager account."""
    accounts: NumericIds
    """The ids of the ad accounts to report on. They are not the account numbers, which have letters."""
    developer_token: HeaderValue = Field(repr=False)
    client_id: Credential
    client_secret: Credential | None = Field(None, repr=False)
    """Of an app that is registered as a web app."""
    refresh_token: Credential = Field(repr=False)
    report_timeout: Annotated[Duration, between("1s", "24h")] = timedelta(hours=1)
    """How long to wait for a report."""
    token_url: WebUrl = "https://login.microsoftonline.com/common/oauth2/v2.0/token"
    url: SiteUrl = "https://reporting.api.bingads.microsoft.com"

    def _auth(self) -> Auth:
        grant = self.model_dump(include={"token_url", "client_id", "client_secret", "refresh_token"})
        scope = "https://ads.microsoft.com/msads.manage offline_access"
        return Auth(oauth2=OAuth2(**grant, scope=scope, client_auth="body"))

    def http(self, path: str = "") -> HttpSettings:
        return super().http(path).model_copy(update={"headers": {"DeveloperToken": self.developer_token}})


def _meaning(reply: Reply) -> Meaning:
    codes = (str(at(reply.document, f"{errors}.0.Code")) for errors in ("Errors", "OperationErrors"))
    return next((_MEANINGS[code] for code in codes if code in _MEANINGS), reply.meaning)


class Reporting(Session):
    def __init__(self, settings: BingAdsSettings, shared: Shared) -> None:
        super().__init__(settings.http("/Reporting/v13/GenerateReport"), shared, _meaning)
        self.channel = settings

    def request(self, operation: str, body: object) -> Request:
        # A submission that is repeated only makes a report that nobody fetches.
        headers = {"CustomerId": self.channel.customer_id}
        return Request("POST", self.url(operation), dump(body).encode(), headers, reads=True)

    def submit(self, kind: str, headings: Sequence[str], days: Days) -> str:
        report = {
            "Type": f"{kind}PerformanceReportRequest",
            "Format": "Csv",
            "FormatVersion": "2.0",  # 1.0 groups thousands with commas
            "ExcludeReportHeader": True,
            "ExcludeReportFooter": True,
            "ReturnOnlyCompleteData": False,
            "Aggregation": "Daily",
            "Columns": headings,
            "Scope": {"AccountIds": self.channel.accounts},
            "Time": {
                "CustomDateRangeStart": _date(days.first),
                "CustomDateRangeEnd": _date(days.last),
                # It only decides which day is today. The figures are always by UTC's days.
                "ReportTimeZone": "GreenwichMeanTimeDublinEdinburghLisbonLondon",
            },
        }
        reply = required(self.send(self.request("Submit", {"ReportRequest": report})))
        if not isinstance(job := at(reply.json(), "ReportRequestId"), str):
            raise UnreadableSource(f"The reply names no report. Check the channel's url. {reply.explained()}")
        return job

    def test(self) -> None:
        today = clock.now().date()
        self.submit("Account", ["TimePeriod", "AccountId", "Impressions"], Days(today, today))


def _date(day: date) -> dict[str, int]:
    return {"Year": day.year, "Month": day.month, "Day": day.day}


def _rows(kind: str, headings: Sequence[str], api: Reporting, asked: Asked) -> Iterator[Batch]:
    """Microsoft refuses a period that ends after today, and makes no file for one without rows."""
    days = Days(asked.days.first, min(asked.days.last, clock.now().date()))
    if days.first > days.last:
        return
    poll = api.request("Poll", {"ReportRequestId": api.submit(kind, headings, days)})
    ready = finished(api, poll, _PROGRESS, api.channel.report_timeout, "the channel's report_timeout")
    for link in links_in(ready, "ReportRequestStatus.ReportDownloadUrl", may_be_absent=True):
        yield from csv_table(api, asked, Request("GET", link), headings)


_ACCOUNT = [
    Column("day", "date", "The day, in UTC.", "TimePeriod"),
    Column("account_id", "integer", "The ad account's id.", "AccountId"),
    Column("account_name", "text", "The ad account's name.", "AccountName"),
]
_CAMPAIGN = [
    *_ACCOUNT,
    Column("campaign_id", "integer", "The campaign's id.", "CampaignId"),
    Column("campaign_name", "text", "The campaign's name.", "CampaignName"),
]
_AD_GROUP = [
    *_CAMPAIGN,
    Column("ad_group_id", "integer", "The ad group's id, or 0 if there is none.", "AdGroupId", default=0),
    Column("ad_group_name", "text", "The ad group's name.", "AdGroupName"),
]
_AD = [*_AD_GROUP, Column("ad_id", "integer", "The ad's id, or 0 if there is none.", "AdId", default=0)]
_KEYWORD = [
    *_AD_GROUP,
    Column("keyword_id", "integer", "The keyword's id, or 0 if there is none.", "KeywordId", default=0),
    Column("keyword", "text", "The keyword that was bid on.", "Keyword"),
]
_SEARCH = [*_KEYWORD, Column("search_term", "text", "What was searched for.", "SearchQuery", default="(not set)")]
_CURRENCY = Column("currency", "text", "The account's currency, as in ISO 4217.", "CurrencyCode")
_FIGURES = [
    Column("impressions", "integer", "How often an ad was shown.", "Impressions", default=0),
    Column("clicks", "integer", "Clicks on an ad that were paid for.", "Clicks", default=0),
    Column("spend", "decimal", "What the ads cost, in the account's currency.", "Spend", default=0),
    Column("conversions", "decimal", "Conversions of the goals used in bidding.", "ConversionsQualified", default=0),
    Column("all_conversions", "decimal", "Conversions of all goals.", "AllConversionsQualified", default=0),
    Column("revenue", "decimal", "The value of the conversions used in bidding.", "Revenue", default=0),
    Column("all_revenue", "decimal", "The value of all conversions.", "AllRevenue", default=0),
]


def _report(what: str, kind: str, dimensions: Sequence[Column]) -> Report[Reporting]:
    columns = [*dimensions, *([] if kind == "SearchQuery" else [_CURRENCY]), *_FIGURES]
    key = [each.name for each in dimensions if each.name in ("day", "search_term") or each.name.endswith("_id")]
    fetch = partial(_rows, kind, [column.path or "" for column in columns])
    name, about = f"{what.replace(' ', '_')}_report", f"Each {what}'s figures, by day."
    return Report(name, about, columns, key, fetch, day="day", made_once=True)


REPORTS = [
    _report("account", "Account", _ACCOUNT),
    _report("campaign", "Campaign", _CAMPAIGN),
    _report("ad group", "AdGroup", _AD_GROUP),
    _report("ad", "Ad", _AD),
    _report("keyword", "Keyword", _KEYWORD),
    _report("search term", "SearchQuery", _SEARCH),
]


@contextmanager
def connect(settings: BingAdsSettings, shared: Shared) -> Iterator[ReportConnection[Reporting]]:
    with closing(Reporting(settings, shared)) as api:
        api.reach()
        yield ReportConnection(api, REPORTS, Reporting.test)


CONNECTOR = Connector(
    BingAdsSettings,
    Sharing(connect),
    source_options=frozenset({"object"}),
    has_keys=True,
    title="Microsoft Advertising (Bing Ads)",
    description="Reads reports by campaign, ad, keyword and search term.",
)
