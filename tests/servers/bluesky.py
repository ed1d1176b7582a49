"""A stand-in for Bluesky, with the account shop.example. `checked` holds it to the models of `atproto`."""

from tests.servers.contracts import Schemas, held_to
from tests.servers.described_clients import contract, description
from tests.servers.rest_shop import MisbehavingShop, Reply

SHOP = {"did": "did:plc:shop", "handle": "shop.example"}
PAGE = 2


def post(number, moment, likes=0, author=SHOP, **record):
    record = {"$type": "app.bsky.feed.post", "text": f"Post {number}", "createdAt": moment, "langs": ["en"]} | record
    counts = {"likeCount": likes, "repostCount": 1, "replyCount": 2, "quoteCount": 3, "bookmarkCount": 4}
    uri = f"at://{author['did']}/app.bsky.feed.post/{number}"
    return {"uri": uri, "cid": "bafy", "author": author, "record": record, "indexedAt": moment} | counts


def error(status, name):
    return Reply(status, {"error": name, "message": name})


class Bluesky(MisbehavingShop):
    type = "bluesky"

    def __init__(self):
        super().__init__()
        self.feed, self.followers, self.hits, self.sessions, self.expired = [], [], None, 0, 0

    def channel(self, **settings):
        return {"url": self.origin, "account": "shop.example", "app_password": "BLUESKY_APP_PASSWORD"} | settings

    def properly(self, call):
        method, token = call.path.removeprefix("/xrpc/"), call.headers["Authorization"]
        if method == "com.atproto.server.createSession":
            if call.json != {"identifier": "shop.example", "password": "BLUESKY_APP_PASSWORD"}:
                return error(401, "AuthenticationRequired")
            self.sessions += 1
            return Reply(200, SHOP | {"accessJwt": f"access-{self.sessions}", "refreshJwt": "refresh"})
        if token and int(token.removeprefix("Bearer access-")) <= self.expired:
            return error(400, "ExpiredToken")
        if method == "app.bsky.feed.searchPosts":
            return self._search(call) if token else error(403, "AuthMissing")
        if call.query.get("actor") != "shop.example":
            return error(400, "InvalidRequest")
        if method == "app.bsky.actor.getProfile":
            named = {"displayName": "Shop", "description": "Stools", "createdAt": "2024-01-01T00:00:00.000Z"}
            return Reply(
                200, SHOP | named | {"followersCount": len(self.followers), "followsCount": 5, "postsCount": 6}
            )
        if method == "app.bsky.graph.getFollowers":
            return _page(call, "followers", self.followers, subject=SHOP)
        return _page(call, "feed", self.feed)

    def _search(self, call):
        asked, posts = call.query, (item["post"] for item in self.feed)
        found = [
            p for p in posts if asked["q"] in p["record"]["text"] and asked["since"] <= p["indexedAt"] < asked["until"]
        ]
        return _page(call, "posts", found, hitsTotal=self.hits or len(found))


def _page(call, member, items, **more):
    start = int(call.query.get("cursor", 0))
    following = {"cursor": str(start + PAGE)} if items[start:] else {}
    return Reply(200, {member: items[start : start + PAGE]} | following | more)


def checked():
    """The models let a post's record be anything, so that is checked apart."""
    stand_in, records = Bluesky(), Schemas(description("bluesky"))

    def faults(call, reply):
        yield from contract("bluesky")(call, reply)
        for item in reply.body.get("feed", ()):
            yield from records.faults({"$ref": "#/schemas/post"}, item["post"]["record"])

    return held_to(stand_in, faults)
