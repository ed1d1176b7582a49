"""The ads' reports. Each is a job, because Meta times a large report out if it is asked for directly."""

from collections.abc import Iterator, Sequence
from functools import partial

from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.json_records import at
from syncline_connectors.kit.http.jobs import Progress, finished
from syncline_connectors.kit.http.paging import Page, Paginate, pages
from syncline_connectors.kit.http.session import Request
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.reports.report import Asked, Column, Report
from syncline_connectors.systems.meta.graph import Graph

_STATUS = Progress(
    status_path="async_status", ready=["Job Completed"], pending=["Job Not Started", "Job Started", "Job Running"]
)
_PERCENT = Progress(status_path="async_percent_completion", ready=["100"], pending=list(map(str, range(100))))
_PAGES = Paginate(token="after", token_path="paging.cursors.after", limit="limit", size=500)
_OF_A_CAMPAIGN = ["ACTIVE", "PAUSED", "ARCHIVED", "DELETED", "IN_PROCESS", "WITH_ISSUES"]
_OF_AN_AD = ["ADSET_PAUSED", "DISAPPROVED", "PENDING_BILLING_INFO", "PENDING_REVIEW", "PREAPPROVED"]
_STATUSES = {
    "campaign": _OF_A_CAMPAIGN,
    "adset": [*_OF_A_CAMPAIGN, "CAMPAIGN_PAUSED"],
    "ad": [*_OF_A_CAMPAIGN, "CAMPAIGN_PAUSED", *_OF_AN_AD],
}
"""Unless they are asked for, what has been archived or deleted is left out, with all that it spent."""


def _rows(level: str, fields: Sequence[str], breakdowns: Sequence[str], graph: Graph, asked: Asked) -> Iterator[Page]:
    if not graph.channel.accounts:
        raise InvalidTask("The channel names no ad account to report on. Give it accounts.")
    form: dict[str, object] = {"level": level, "fields": fields, "time_increment": "1"}
    form["time_range"] = {"since": asked.days.first, "until": asked.days.last}
    if breakdowns:
        form["breakdowns"] = breakdowns
    if level in _STATUSES:
        form["filtering"] = [{"field": f"{level}.effective_status", "operator": "IN", "value": _STATUSES[level]}]
    for account in graph.channel.accounts:
        try:
            started = graph.call(f"act_{account}/insights", form, reads=True)
        except Refused as refused:
            raise UnreadableSource(f"Meta refuses the report of account {account}. {refused}") from None
        if not (job := str(at(started.document, "report_run_id"))).isdecimal():
            raise UnreadableSource(f"The reply names no report. Check the channel's url. {started.explained()}")
        poll = Request("GET", graph.url(job, graph.channel.proof))
        wait = partial(finished, graph, poll, timeout=graph.channel.report_timeout)
        done = wait(_STATUS, setting="the channel's report_timeout")
        if at(done.document, _PERCENT.status_path) != 100:
            wait(_PERCENT, setting="the channel's report_timeout")
        yield from pages(graph, Request("GET", graph.url(f"{job}/insights", graph.channel.proof)), "data", _PAGES)


def _named(level: str, what: str) -> list[Column]:
    return [
        Column(f"{level}_id", "integer", f"The {what}'s id."),
        Column(f"{level}_name", "text", f"The {what}'s name."),
    ]


_ACCOUNT = [
    Column("day", "date", "The day, in the ad account's time zone.", "date_start"),
    *_named("account", "ad account"),
]
_CAMPAIGN = [*_ACCOUNT, *_named("campaign", "campaign")]
_AD_SET = [*_CAMPAIGN, *_named("adset", "ad set")]
_FIGURES = [
    Column("currency", "text", "The account's currency, as in ISO 4217.", "account_currency"),
    Column("impressions", "integer", "How often an ad was on a screen.", default=0),
    Column("reach", "integer", "An estimate of how many saw an ad. It cannot be summed over rows."),
    Column("clicks", "integer", "All clicks on an ad.", default=0),
    Column("link_clicks", "integer", "Clicks on an ad's links.", "inline_link_clicks", default=0),
    Column("spend", "decimal", "What the ads cost, in the account's currency.", default=0),
    Column("actions", "json", "What people did, such as purchases: a list of action_type and value."),
    Column("action_values", "json", "What those actions were worth, in the account's currency, in the same form."),
]
_BREAKDOWNS = {
    "age": ("audience_age", "The age group, such as 25-34."),
    "gender": ("audience_gender", "The gender: female, male or unknown."),
    "country": ("audience_country", "The country, as in ISO 3166-1."),
    "publisher_platform": ("platform", "Where the ad was shown, such as facebook or instagram."),
    "platform_position": ("position", "The place on that platform, such as feed."),
}
"""A column that was named `gender` or `country` would be masked, like the field of a person."""


def _report(name: str, what: str, level: str, dimensions: Sequence[Column], *breakdowns: str) -> Report[Graph]:
    apart = [Column(_BREAKDOWNS[each][0], "text", _BREAKDOWNS[each][1], each, default="unknown") for each in breakdowns]
    fetch = partial(_rows, level, [column.path or column.name for column in (*dimensions, *_FIGURES)], breakdowns)
    columns, key = [*dimensions, *apart, *_FIGURES], ["day", f"{level}_id", *(column.name for column in apart)]
    return Report(name, f"By day and {what}.", columns, key, fetch, day="day", days_a_call=31, made_once=True)


REPORTS = [
    _report("account_report", "ad account", "account", _ACCOUNT),
    _report("campaign_report", "campaign", "campaign", _CAMPAIGN),
    _report("adset_report", "ad set", "adset", _AD_SET),
    _report("ad_report", "ad", "ad", [*_AD_SET, *_named("ad", "ad")]),
    _report("age_gender_report", "campaign, age and gender", "campaign", _CAMPAIGN, "age", "gender"),
    _report("country_report", "campaign and country", "campaign", _CAMPAIGN, "country"),
    _report(
        "placement_report", "campaign and placement", "campaign", _CAMPAIGN, "publisher_platform", "platform_position"
    ),
]
