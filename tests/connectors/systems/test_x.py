from datetime import UTC, datetime, timedelta

import pytest

from syncline_common.specs.source import Source
from syncline_connectors.errors import ObjectNotFound, QuotaExhausted, UnreadableSource
from syncline_connectors.protocol import ReadRequest
from tests.connectors.examples import SECRET
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.rest_shop import Reply, running_shop
from tests.servers.x import checked, post, problem

EXAMPLES = [("x", {"url": "http://SERVER", "account": "shop", "bearer_token": SECRET})]


@pytest.fixture
def system():
    with running_shop(checked()) as running:
        yield running


def ago(days):
    """X's limits count from the real time."""
    return datetime.now(UTC) - timedelta(days=days, minutes=5)


def posts(*ages):
    return [post(age, ago(age).isoformat()) for age in ages]


def read(connection, tmp_path, days, **source):
    """The ids since so many days ago, and whether they are all."""
    params = {"start_date": str(ago(days).date()), "word": "Post"} if days else {}
    with connection.read(ReadRequest(Source(channel="x", **source), tmp_path, params=params)) as reading:
        return [int(id) for batch in reading.batches for id in batch.rows["id"].to_pylist()], reading.complete


class TestConformance(ReadyReportConformance):
    types, figures = ["x"], {"posts": "likes"}

    @pytest.fixture
    def publish(self, system):
        def given(_report, figures):
            system.posts = [post(item, f"{day}T23:59:59.000Z", likes) for (day, item), likes in figures.items()]

        return given


def test_the_manuals_examples_run(bench, system):
    system.posts, bench.now = [*posts(2, 3), post(9, ago(2).isoformat(), text="#stool -is:retweet")], ago(0)
    install(bench, "x.md", system)
    assert {task: bench.did(task)["created"] for task in bench.tasks} == {"posts": 3, "mentions": 1}


@pytest.mark.parametrize("source", [{"name": "posts"}, {"query": "Post"}, {"name": "profile"}])
def test_every_field_arrives_and_a_long_post_is_whole(system, rows, source):
    system.posts = [post(2**63 + 1, ago(1).isoformat(), note_post={"text": "Long " * 100})]
    (row,) = rows(request={"params": {"start_date": str(ago(2).date())}}, **source)
    assert [name for name, value in row.items() if value is None] == []
    assert source == {"name": "profile"} or (row["id"], len(row["text"])) == (str(2**63 + 1), 500)


def test_days_beyond_the_timelines_reach_do_not_count_as_read(system, connection, tmp_path):
    system.posts, system.beyond_reach = posts(1, 2, 3, 20), 3_200
    assert read(connection, tmp_path, 10, object="posts") == ([1, 2, 3], True)
    assert read(connection, tmp_path, 30, object="posts") == ([1, 2, 3, 20], False)
    assert read(connection, tmp_path, None, object="posts") == ([1, 2, 3, 20], False)


def test_a_search_reaches_back_7_days_unless_it_has_the_archive(system, connect, tmp_path):
    system.posts = posts(1, 2, 3, 20)
    assert read(connect(), tmp_path, 5, query="{{ word }}") == ([1, 2, 3], True)
    assert read(connect(), tmp_path, 30, query="Post") == ([1, 2, 3], False)
    assert read(connect(full_archive=True), tmp_path, 30, query="Post") == ([1, 2, 3, 20], True)


def test_errors_that_come_with_a_200_count_unless_they_are_about_an_author(system, connection, tmp_path):
    system.posts, system.errors = posts(1), [problem("resource-not-found", resource_type="user")]
    assert read(connection, tmp_path, 5, query="Post") == ([1], True)
    system.errors = [problem("not-authorized-for-resource", resource_type="tweet")]
    assert read(connection, tmp_path, 5, query="Post") == ([1], False)
    system.posts = []
    with pytest.raises(UnreadableSource, match="not-authorized"):
        read(connection, tmp_path, 5, object="posts")


@pytest.mark.parametrize("reply", [Reply(429, {"title": "UsageCapExceeded"}), Reply(402, {"title": "CreditsDepleted"})])
def test_a_used_up_allowance_ends_the_run_without_waiting(system, rows, waits, reply):
    system.on("GET", reply)
    with pytest.raises(QuotaExhausted):
        rows("posts")
    assert waits == []


def test_a_rate_limit_is_awaited_until_it_is_reset(system, rows, waits):
    raw = b"HTTP/1.1 429 Slow\r\nDate: Thu, 01 Jan 1970 00:00:00 GMT\r\n"
    raw += b"Connection: close\r\nx-rate-limit-reset: 900\r\nContent-Length: 0\r\n\r\n"
    system.on("GET", [raw], times=1)
    assert (len(rows("profile")), waits) == (1, [901])


def test_an_unknown_account_is_named(connect):
    with pytest.raises(ObjectNotFound, match="@shap"):
        connect(account="@shap").test()
