"""The descriptions that are made from vendors' clients refuse what those clients do not know."""

import httpx
import pytest

from tests.servers import bluesky, looker, x
from tests.servers.rest_shop import running_shop

_NOW = "2026-05-01T00:00:00Z"
_FEED, _POSTS = "/xrpc/app.bsky.feed.getAuthorFeed?actor=shop.example", "/2/users/7/tweets?post.fields=public_metrics"


@pytest.mark.parametrize(
    ("module", "holds", "path", "fault"),
    [
        (bluesky, {}, f"{_FEED}&limit=101", "limit"),
        (bluesky, {"feed": [{"post": bluesky.post(1, _NOW) | {"like_count": 1}}]}, _FEED, "like_count"),
        (bluesky, {"feed": [{"post": bluesky.post(1, _NOW, lang="en")}]}, _FEED, "'lang'"),
        (x, {}, f"{_POSTS},retweet_count", "post.fields"),
        (x, {"posts": [x.post(1, _NOW, public_metrics={"retweet_count": 1})]}, _POSTS, "reply's data"),
        (looker, {}, "/api/4.0/looks/42?field=query", "no parameter field"),
        (looker, {"look": {"model": "shop", "explore": "orders"}}, "/api/4.0/looks/42", "reply's query"),
    ],
)
def test_a_call_or_a_reply_that_the_client_does_not_know_fails_its_test(module, holds, path, fault):
    token = {x: "X_BEARER_TOKEN", looker: "looker-token", bluesky: "access-1"}[module]
    with (
        pytest.raises(AssertionError, match=f"(?s)vendor.*{fault}"),
        running_shop(module.checked()) as system,
    ):
        vars(system).update(holds)
        httpx.get(system.origin + path, headers={"Authorization": f"Bearer {token}"}, trust_env=False, verify=False)
