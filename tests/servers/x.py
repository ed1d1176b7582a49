"""A stand-in for X, with the account @shop. `checked` holds it to the methods and models of `xdk`."""

from datetime import UTC, datetime, timedelta

from tests.servers.contracts import held_to
from tests.servers.described_clients import contract
from tests.servers.rest_shop import MisbehavingShop, Reply

SHOP = {"id": "7", "name": "Shop", "username": "shop"}
PAGE = 2


def post(number, moment, likes=0, **more):
    counts = {"impression": 9, "like": likes, "repost": 1, "reply": 2, "quote": 3, "bookmark": 4}
    metrics = {f"{name}_count": count for name, count in counts.items()}
    given = {"id": str(number), "text": f"Post {number}", "created_at": moment, "author_id": "7", "lang": "en"}
    return given | {"conversation_id": "1", "public_metrics": metrics} | more


def problem(kind, **more):
    return {"type": f"https://api.x.com/2/problems/{kind}", "title": kind, "detail": f"It is {kind}"} | more


class X(MisbehavingShop):
    type = "x"

    def __init__(self):
        super().__init__()
        self.posts, self.beyond_reach, self.errors = [], 0, []

    def channel(self, **settings):
        return {"url": self.origin, "account": "shop", "bearer_token": "X_BEARER_TOKEN"} | settings

    def properly(self, call):
        if call.headers["Authorization"] != "Bearer X_BEARER_TOKEN":
            return Reply(401, {"title": "Unauthorized", "status": 401})
        if call.path == "/2/users/by/username/shop":
            counts = {"followers_count": 1, "following_count": 2, "listed_count": 3}
            counts["post_count"] = len(self.posts) + self.beyond_reach
            return Reply(200, {"data": SHOP | {"created_at": "2020-01-01T00:00:00.000Z", "public_metrics": counts}})
        if call.path.startswith("/2/users/by/"):
            return Reply(200, {"errors": [problem("resource-not-found", resource_type="user")]})
        now, start, end = datetime.now(UTC), *(call.query.get(name) for name in ("start_time", "end_time"))
        too_early = call.path.endswith("/recent") and start and _time(start) < now - timedelta(days=7)
        if too_early or (end and _time(end) > now - timedelta(seconds=10)):
            return Reply(400, problem("invalid-request"))
        found = [
            each
            for each in sorted(self.posts, key=lambda each: each["created_at"], reverse=True)
            if call.query.get("query", "") in each["text"]
            and _time(start or "2000-01-01T00:00:00Z") <= _time(each["created_at"]) < (_time(end) if end else now)
        ]
        return self._page(call, found)

    def _page(self, call, found):
        at = int(call.query.get("next_token" if "search" in call.path else "pagination_token", 0))
        asked = {"id", "text", *call.query.get("post.fields", "").split(","), call.query.get("expansions")}
        data = [{name: value for name, value in each.items() if name in asked} for each in found[at : at + PAGE]]
        meta = {"result_count": len(data)} | ({"next_token": str(at + PAGE)} if found[at + PAGE :] else {})
        more = {"data": data, "errors": self.errors, "includes": data and "author_id" in asked and {"users": [SHOP]}}
        return Reply(200, {"meta": meta} | {name: value for name, value in more.items() if value})


def _time(text):
    return datetime.fromisoformat(text)


def checked():
    return held_to(X(), contract("x"))
