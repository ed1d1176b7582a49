"""An account's posts and searches, from version 2 of X's API."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from syncline_common.specs import params
from syncline_common.specs.source import Source
from syncline_common.specs.values import Duration, between
from syncline_common.time import clock
from syncline_connectors.errors import ObjectNotFound, UnreadableSource
from syncline_connectors.json_records import at
from syncline_connectors.kit.http.auth import Auth
from syncline_connectors.kit.http.hosted import SiteUrl, SystemSettings
from syncline_connectors.kit.http.paging import Content, Paginate, walk
from syncline_connectors.kit.http.replies import Meaning, Reply
from syncline_connectors.kit.http.session import Request, Session, required
from syncline_connectors.kit.http.values import HeaderValue
from syncline_connectors.kit.reports.connection import ReportConnection, once_each
from syncline_connectors.kit.reports.report import Asked, Column, Report
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Shared, Sharing

TIMELINE_POSTS = 3_200
"""A timeline reaches only so far back, and gives nothing for the days before."""
RECENT = timedelta(days=7)
_MARGIN = timedelta(minutes=1)
"""X refuses a time that is a moment too early or too late by its own clock."""
_EARLIEST = datetime(2010, 11, 6, tzinfo=UTC)
_FIELDS = {"post.fields": "created_at,conversation_id,lang,note_post,public_metrics,text"}


class XSettings(SystemSettings):
    bearer_token: HeaderValue = Field(repr=False)
    """Of an app in X's developer console."""
    account: str = Field(pattern=r"^@?[A-Za-z0-9_]{1,15}$")
    """The user name whose posts are read."""
    full_archive: bool = False
    """Search all posts, and not only those of the last 7 days. The app needs access to that."""
    url: SiteUrl = "https://api.x.com"
    max_retry_after: Annotated[Duration, between("1s", "6h")] = timedelta(minutes=16)
    """The longest wait for a rate limit to be reset."""

    def _auth(self) -> Auth:
        return Auth(bearer=self.bearer_token)


def _meaning(reply: Reply) -> Meaning:
    """A monthly cap comes with the status of a rate limit, and spent credits with 402."""
    return "over_quota" if reply.status == 402 or at(reply.document, "title") == "UsageCapExceeded" else reply.meaning


class X(Session):
    reset_header = "x-rate-limit-reset"

    def __init__(self, settings: XSettings, shared: Shared) -> None:
        super().__init__(settings.http("/2"), shared, _meaning)
        self.account, self.full_archive = settings.account.removeprefix("@"), settings.full_archive

    def user(self) -> dict[str, Any]:
        url = self.url(f"users/by/username/{self.account}", {"user.fields": "created_at,public_metrics"})
        reply = required(self.send(Request("GET", url)))
        if not isinstance(user := at(reply.json(), "data"), dict) or not str(user.get("id")).isdecimal():
            raise ObjectNotFound(f"X does not show @{self.account}. Check the channel's account. {reply.explained()}")
        return user

    def posts(self, path: str, given: dict[str, str], asked: Asked, author: Any = None) -> Iterator[list[Any]]:
        token = "pagination_token" if author else "next_token"
        paging = Paginate(token=token, token_path="meta.next_token", limit="max_results", size=100)
        first = Request("GET", self.url(path, given | _FIELDS))
        for page in walk(self, first, partial(_content, asked), paging, "data"):
            users = at(page.reply.document, "includes.users")
            authors = {user.get("id"): user for user in (users if isinstance(users, list) else ())}
            yield [_row(post, author or authors.get(at(post, "author_id"), {})) for post in page.records]


def _content(asked: Asked, reply: Reply) -> Content:
    """X leaves an empty list out, and answers 200 with its errors. An author that it cannot show costs no post."""
    posts, errors = at(reply.json(), "data"), at(reply.document, "errors")
    errors = errors if isinstance(errors, list) else []
    if not isinstance(posts, list) and (errors or at(reply.document, "meta.result_count") != 0):
        raise UnreadableSource(f"X gave no posts. {reply.explained()}")
    if grave := [error for error in errors if at(error, "resource_type") != "user"]:
        asked.lacks(f"X left something out: {reply.quote(grave)}")
    return Content.of(posts if isinstance(posts, list) else [], reply)


def _row(post: Any, author: dict[str, Any]) -> Any:
    if not isinstance(post, dict):
        return post
    whole = at(post, "note_post.text")
    own = {"author": {"id": post.get("author_id")} | author, "url": f"https://x.com/i/status/{post.get('id')}"}
    return post | own | ({"text": whole} if isinstance(whole, str) else {})


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def _spelled(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def _window(asked: Asked, earliest: datetime) -> dict[str, str] | None:
    """None if no moment of the days can be asked for."""
    start, end = max(_midnight(asked.days.first), earliest), _midnight(asked.days.last + timedelta(days=1))
    latest = clock.now() - _MARGIN
    if start >= min(end, latest):
        return None
    return {"start_time": _spelled(start)} | ({"end_time": _spelled(end)} if end < latest else {})


def _timeline(api: X, asked: Asked) -> Iterator[list[Any]]:
    window = _window(asked, _EARLIEST) if asked.period else {}
    if window is None:
        return
    user = api.user()
    path, count = f"users/{user['id']}/tweets", at(user, "public_metrics.post_count")
    yield from api.posts(path, window | {"exclude": "retweets"}, asked, user)
    if isinstance(count, int) and count <= TIMELINE_POSTS:
        return
    # If X still gives a post from before these days, they are within its reach.
    before = window and api.json("GET", path, {"end_time": window["start_time"], "max_results": 5})
    if not isinstance(at(before, "data"), list):
        asked.lacks(
            f"X gives only an account's last {TIMELINE_POSTS:,} posts, so some are lacking. Set a later start_date."
        )


def _search(query: str, api: X, asked: Asked) -> Iterator[list[Any]]:
    earliest = _EARLIEST if api.full_archive else clock.now() - RECENT + _MARGIN
    if not api.full_archive and _midnight(asked.days.first) < earliest:
        asked.lacks("X searches only the last 7 days. Set a later start_date, or the channel's full_archive.")
    if window := _window(asked, earliest):
        given = window | {"query": params.text(query, asked.request.params), "expansions": "author_id"}
        yield from api.posts(f"tweets/search/{'all' if api.full_archive else 'recent'}", given, asked)


def _utc_day(text: object) -> date:
    try:
        return datetime.fromisoformat(str(text)).astimezone(UTC).date()
    except ValueError:
        raise ValueError("is not a time") from None


def _counts(**about: tuple[str, str]) -> list[Column]:
    return [Column(name, "integer", words, f"public_metrics.{path}_count") for name, (path, words) in about.items()]


_POST = [
    Column("id", "text", "The post's id. An edit gives it a new one."),
    Column("day", "date", "The day on which it was posted, in UTC.", "created_at", convert=_utc_day),
    Column("created_at", "timestamptz", "When it was posted."),
    Column("author_id", "text", "The id of its author.", "author.id"),
    Column("author_username", "text", "Its author's present user name.", "author.username"),
    Column("text", "text", "What it says, also beyond 280 characters."),
    Column("language", "text", "Its language, as X has detected it.", "lang"),
    Column("conversation_id", "text", "The id of the post that began its thread."),
    Column("url", "text", "Where it is shown on the web."),
    *_counts(
        impressions=("impression", "Its views so far."),
        likes=("like", "Its likes so far."),
        reposts=("repost", "Its reposts so far."),
        replies=("reply", "Its replies so far."),
        quotes=("quote", "The posts that quote it so far."),
        bookmarks=("bookmark", "Its bookmarks so far."),
    ),
]
_USER = [
    Column("id", "text", "The account's lasting id."),
    Column("username", "text", "Its present user name."),
    Column("name", "text", "The name on its profile."),
    Column("created_at", "timestamptz", "When it was opened."),
    *_counts(
        followers=("followers", "How many accounts follow it."),
        follows=("following", "How many it follows."),
        posts=("post", "How many posts and reposts it has."),
        lists=("listed", "How many lists include it."),
    ),
]
REPORTS: list[Report[X]] = [
    Report(
        "posts",
        "The account's posts and replies, with their metrics.",
        _POST,
        ["id"],
        once_each("id", _timeline),
        day="day",
        dates_optional=True,
    ),
    Report("profile", "The account, with its counts.", _USER, ["id"], lambda api, _: [[api.user()]]),
]


class XConnection(ReportConnection[X]):
    def report_for(self, source: Source) -> Report[X]:
        if source.query is None:
            return super().report_for(source)
        search = once_each("id", partial(_search, source.query))
        return Report("the search", "The posts that a search finds.", _POST, ["id"], search, day="day")


@contextmanager
def connect(settings: XSettings, shared: Shared) -> Iterator[XConnection]:
    with closing(X(settings, shared)) as api:
        api.reach()
        yield XConnection(api, REPORTS, X.user)


CONNECTOR = Connector(
    XSettings,
    Sharing(connect),
    source_options=frozenset({"object", "query"}),
    has_keys=True,
    personal=frozenset({"author_username"}),
    title="X",
    description="Reads posts with their metrics, and searches.",
)
