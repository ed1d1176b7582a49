"""An account's posts and followers, and searches, from Bluesky's API."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Self

from pydantic import Field, model_validator

from syncline_common.specs import params
from syncline_common.specs.source import Source
from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.json_records import at
from syncline_connectors.kit.http.auth import Auth, Login
from syncline_connectors.kit.http.hosted import SiteUrl, SystemSettings
from syncline_connectors.kit.http.paging import Page, Paginate, pages
from syncline_connectors.kit.http.session import Request, Session
from syncline_connectors.kit.http.values import Credential, Sign
from syncline_connectors.kit.reports.connection import ReportConnection, once_each
from syncline_connectors.kit.reports.report import Asked, Column, Report
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Shared, Sharing

PUBLIC_URL = "https://public.api.bsky.app"
MANY_HITS = 10_000
"""The API does not promise to page through all hits, nor say where it stops. A search with so many is in doubt."""
_PAGING = Paginate(token="cursor", token_path="cursor", limit="limit", size=100, max_pages=100_000)


class BlueskySettings(SystemSettings):
    account: str = Field(pattern=r"^@?[A-Za-z0-9][A-Za-z0-9._:%-]{2,2047}$")
    """The handle or DID whose posts and followers are read."""
    app_password: Credential | None = Field(None, repr=False)
    """To sign in, which a search needs."""
    login: str | None = Field(None, min_length=1, max_length=2048)
    """Whose app password it is. Default: the account's."""
    url: SiteUrl = "https://bsky.social"
    """The server to sign in to. Without `app_password`, the default is `https://public.api.bsky.app`."""

    @model_validator(mode="after")
    def _login_has_a_password(self) -> Self:
        if self.login and not self.app_password:
            raise ValueError('"login" needs "app_password"')
        return self

    def address(self) -> str:
        return super().address() if self.app_password or "url" in self.model_fields_set else PUBLIC_URL

    def _auth(self) -> Auth | None:
        if not self.app_password:
            return None
        login = Login(
            url=f"{self.address()}/xrpc/com.atproto.server.createSession",
            body={"identifier": (self.login or self.account).removeprefix("@"), "password": self.app_password},
            token_path="accessJwt",
            expired=Sign(status=400, path="error", contains="Token"),
        )
        return Auth(login=login)


class Bluesky(Session):
    reset_header = "ratelimit-reset"

    def __init__(self, settings: BlueskySettings, shared: Shared) -> None:
        super().__init__(settings.http("/xrpc"), shared)
        self.actor = {"actor": settings.account.removeprefix("@")}

    def listed(self, method: str, given: dict[str, str], member: str) -> Iterator[Page]:
        return pages(self, Request("GET", self.url(method, given)), member, _PAGING)

    def profile(self) -> Any:
        return self.json("GET", "app.bsky.actor.getProfile", self.actor)


def posted_at(post: Any) -> datetime:
    """As Bluesky sorts posts: when their author's app says that they were made, but no later than they were seen."""
    moments = []
    for path in ("record.createdAt", "indexedAt"):
        with suppress(TypeError, ValueError, OverflowError):
            moment = datetime.fromisoformat(at(post, path))
            moments.append(moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC))
    if not moments:
        raise UnreadableSource("Bluesky gave a post without a time. Check the channel's url.")
    return min(moments)


def _rows(posts: list[Any], asked: Asked) -> list[dict[str, Any]]:
    rows = []
    for post in posts:
        moment, link = posted_at(post), f"{at(post, 'author.did')}/post/{str(at(post, 'uri')).rpartition('/')[2]}"
        if asked.period is None or asked.period.first <= moment.date() <= asked.period.last:
            rows.append(post | {"day": moment.date(), "created_at": moment, "url": f"https://bsky.app/profile/{link}"})
    return rows


def _feed(api: Bluesky, asked: Asked) -> Iterator[list[Any]]:
    """It comes newest first and takes no dates. A repost stands where it was reposted, with another's counts."""
    for page in api.listed("app.bsky.feed.getAuthorFeed", api.actor, "feed"):
        posts = [at(item, "post") for item in page.records if not isinstance(at(item, "reason"), dict)]
        yield _rows(posts, asked)
        if posts and asked.period and max(map(posted_at, posts)).date() < asked.period.first:
            return


def _followers(api: Bluesky, _asked: Asked) -> Iterator[list[Any]]:
    return (page.records for page in api.listed("app.bsky.graph.getFollowers", api.actor, "followers"))


def _search(query: str, api: Bluesky, asked: Asked) -> Iterator[list[Any]]:
    if not api.settings.auth:
        raise InvalidTask("Bluesky searches only for those who have signed in. Give the channel an app_password.")
    since, until = asked.days.first, asked.days.last + timedelta(days=1)
    given = {"q": params.text(query, asked.request.params), "sort": "latest", "since": str(since), "until": str(until)}
    for page in api.listed("app.bsky.feed.searchPosts", given, "posts"):
        if page.number == 1 and isinstance(hits := at(page.reply.document, "hitsTotal"), int) and hits >= MANY_HITS:
            asked.lacks(f"The search has {hits:,} hits or more, and Bluesky may not give them all. Set loop_by: day.")
        yield _rows(page.records, asked)


_POST = [
    Column("uri", "text", "The post's address in the network."),
    Column("day", "date", "The day on which it was posted, in UTC."),
    Column("created_at", "timestamptz", "When it was posted."),
    Column("author_did", "text", "The lasting id of its author.", "author.did"),
    Column("author_handle", "text", "Its author's present handle.", "author.handle"),
    Column("text", "text", "What it says.", "record.text"),
    Column("languages", "json", "The languages that its author has named.", "record.langs"),
    Column("reply_to", "text", "The uri of the post that it answers.", "record.reply.parent.uri"),
    Column("url", "text", "Where it is shown on the web."),
    Column("likes", "integer", "Its likes so far.", "likeCount"),
    Column("reposts", "integer", "Its reposts so far.", "repostCount"),
    Column("replies", "integer", "Its replies so far.", "replyCount"),
    Column("quotes", "integer", "The posts that quote it so far.", "quoteCount"),
    Column("bookmarks", "integer", "Its bookmarks so far.", "bookmarkCount"),
]
_ACTOR = [
    Column("did", "text", "The account's lasting id."),
    Column("handle", "text", "Its present handle."),
    Column("display_name", "text", "The name on its profile.", "displayName"),
    Column("bio", "text", "The text on its profile.", "description"),
    Column("created_at", "timestamptz", "When it was opened.", "createdAt"),
]
_COUNTS = [
    Column("followers", "integer", "How many accounts follow it.", "followersCount"),
    Column("follows", "integer", "How many it follows.", "followsCount"),
    Column("posts", "integer", "How many posts it has.", "postsCount"),
]
REPORTS: list[Report[Bluesky]] = [
    Report(
        "posts",
        "The account's posts and replies, with their counts.",
        _POST,
        ["uri"],
        once_each("uri", _feed),
        day="day",
        dates_optional=True,
    ),
    Report(
        "followers",
        "Those who follow the account.",
        _ACTOR,
        ["did"],
        once_each("did", _followers),
    ),
    Report("profile", "The account, with its counts.", [*_ACTOR, *_COUNTS], ["did"], lambda api, _: [[api.profile()]]),
]


class BlueskyConnection(ReportConnection[Bluesky]):
    def report_for(self, source: Source) -> Report[Bluesky]:
        if source.query is None:
            return super().report_for(source)
        search = once_each("uri", partial(_search, source.query))
        return Report("the search", "The posts that a search finds.", _POST, ["uri"], search, day="day")


@contextmanager
def connect(settings: BlueskySettings, shared: Shared) -> Iterator[BlueskyConnection]:
    with closing(Bluesky(settings, shared)) as api:
        api.reach()
        yield BlueskyConnection(api, REPORTS, Bluesky.profile)


CONNECTOR = Connector(
    BlueskySettings,
    Sharing(connect),
    source_options=frozenset({"object", "query"}),
    has_keys=True,
    personal=frozenset({"author_handle", "handle", "display_name", "bio"}),
    title="Bluesky",
    description="Reads posts with their counts, followers and searches.",
)
