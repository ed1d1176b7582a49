from datetime import UTC, datetime

import pytest

from syncline_connectors.errors import ConnectionFailed
from syncline_connectors.systems.bluesky import BlueskySettings, posted_at
from tests.connectors.examples import SECRET
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.bluesky import SHOP, checked, post
from tests.servers.rest_shop import running_shop

EXAMPLES = [("bluesky", {"url": "http://SERVER", "account": "shop.example", "app_password": SECRET})]
ANN = {"did": "did:plc:ann", "handle": "ann.example", "displayName": "Ann", "description": "Sits"}
MAY = {"params": {"start_date": "2026-05-20", "end_date": "2026-05-22"}}


@pytest.fixture
def system():
    with running_shop(checked()) as running:
        yield running


def feed(*days):
    return [{"post": post(number, f"2026-05-{day}T10:00:00.000Z")} for number, day in enumerate(days)]


class TestConformance(ReadyReportConformance):
    types, figures = ["bluesky"], {"posts": "likes"}

    @pytest.fixture
    def publish(self, system):
        def posts(_report, figures):
            newest_first = sorted(figures.items(), reverse=True)
            system.feed = [{"post": post(item, f"{day}T23:59:59.999Z", likes)} for (day, item), likes in newest_first]

        return posts


@pytest.mark.parametrize("page", ["bluesky", "reports"])
def test_the_manuals_examples_run(bench, system, page):
    system.feed, system.followers = feed(31, 30), [ANN]
    system.feed[0]["post"]["record"]["text"] = "A #stool"
    install(bench, f"{page}.md", system)
    expected = {"posts": 2, "followers": 1, "mentions": 1} if page == "bluesky" else {"posts": 2}
    assert {task: bench.did(task)["created"] for task in bench.tasks} == expected
    assert "ann.example" not in str(list(bench.db.traces.find({"workspace": bench.workspace})))


def test_every_field_arrives(system, rows):
    parent = {"uri": "at://did:plc:ann/app.bsky.feed.post/1", "cid": "bafy"}
    system.feed = [{"post": post(5, "2026-05-20T23:30:00-02:00", 7, reply={"root": parent, "parent": parent})}]
    system.followers = [ANN | {"createdAt": "2025-01-01T00:00:00Z"}]
    (row,), (follower,), (profile,) = map(rows, ("posts", "followers", "profile"))
    assert [name for each in (row, follower, profile) for name, value in each.items() if value is None] == []
    assert (str(row["day"]), row["url"]) == ("2026-05-21", "https://bsky.app/profile/did:plc:shop/post/5")


def test_the_feed_is_read_down_to_the_first_day_without_reposts_or_repeats(system, rows):
    repost = {"$type": "app.bsky.feed.defs#reasonRepost", "by": SHOP, "indexedAt": "2026-05-22T09:00:00Z"}
    others = [
        {
            "post": post(n, "2020-01-01T00:00:00Z", author={"did": "did:plc:ann", "handle": "ann.example"}),
            "reason": repost,
        }
        for n in (8, 9)
    ]
    own = feed(23, 22, 21, 20, 19, 18, 17, 16, 15, 14)
    system.feed = [*own[:2], *others, own[2], {"post": own[2]["post"] | {"likeCount": 99}}, *own[3:]]
    assert [row["day"].day for row in rows("posts", MAY)] == [21, 20]
    assert len(system.received("GET /xrpc/app.bsky.feed")) == 5


@pytest.mark.parametrize("declared", ["2030-01-01T00:00:00Z", "soon", None, "0001-01-01T00:00:00+01:00"])
def test_a_post_is_no_newer_than_when_it_was_seen(declared):
    seen = {"record": {"createdAt": declared}, "indexedAt": "2026-05-01T00:00:00Z"}
    assert posted_at(seen) == datetime(2026, 5, 1, tzinfo=UTC)


def test_an_expired_session_is_renewed_and_a_rate_limit_is_awaited(system, rows, waits):
    system.expired = 1
    raw = b"HTTP/1.1 429 Slow\r\nDate: Thu, 01 Jan 1970 00:00:10 GMT\r\nConnection: close\r\n"
    system.on("GET", [raw + b"ratelimit-reset: 50\r\nContent-Length: 0\r\n\r\n"], times=1)
    assert (len(rows("profile")), system.sessions, waits) == (1, 2, [41])


def test_a_wrong_password_fails_without_being_shown(connect):
    with pytest.raises(ConnectionFailed) as refusal:
        connect(app_password=SECRET)
    assert SECRET not in str(refusal.value)


def test_without_a_password_all_but_a_search_is_public(bench, system):
    assert BlueskySettings(account="shop.example").address() == "https://public.api.bsky.app"
    install(bench, "bluesky.md", system)
    bench.channel("bluesky", "bluesky", **system.channel(app_password=None))
    assert (bench.run("posts").error, "app_password" in bench.run("mentions").error.message) == (None, True)


def test_a_search_with_more_hits_than_bluesky_gives_warns(bench, system):
    system.hits = 10_000
    install(bench, "bluesky.md", system)
    assert "may not give them all" in bench.run("mentions").warnings[0]
