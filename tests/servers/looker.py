"""A stand-in for Looker, with the Explore `orders` and the Look 42. `checked` holds it to `looker-sdk`.

That client has no model of a query's rows, so those follow Looker's documentation alone.
"""

import json
from urllib.parse import parse_qsl

from tests.servers.contracts import held_to
from tests.servers.described_clients import contract
from tests.servers.rest_shop import MisbehavingShop, Reply

_CREATED = {"dimension_group": "orders.created", "label": "Orders Created"}
EXPLORE = {
    "dimensions": [
        {"name": "orders.created_date", "type": "date_date", **_CREATED},
        {"name": "orders.created_month", "type": "date_month", **_CREATED},
        {"name": "orders.status", "type": "string", "label": "Orders Status", "description": "How far it has come."},
        {"name": "orders.is_gift", "type": "yesno"},
    ],
    "measures": [
        {"name": "orders.count", "type": "count", "is_numeric": True, "measure": True},
        {"name": "orders.revenue", "type": "sum", "is_numeric": True, "measure": True},
    ],
}


def error(status, message):
    return Reply(status, {"message": message, "documentation_url": "https://cloud.google.com/looker/docs/"})


class Looker(MisbehavingShop):
    type = "looker"

    def __init__(self):
        super().__init__()
        self.rows, self.queries = [], []
        fields = ["orders.created_date", "orders.status", "orders.count"]
        self.look = {"model": "shop", "view": "orders", "fields": fields, "limit": "1", "total": True, "id": "9"}

    def channel(self, **settings):
        keys = {"client_id": "LOOKER_CLIENT_ID", "client_secret": "LOOKER_CLIENT_SECRET"}
        return {"url": self.origin, **keys, "queries": {"daily": {"look": 42, "day": "orders.created_date"}}} | settings

    def properly(self, call):
        path = call.path.removeprefix("/api/4.0/")
        if path == "login":
            if dict(parse_qsl(call.body.decode())) != {
                name: f"LOOKER_{name.upper()}" for name in ("client_id", "client_secret")
            }:
                return error(404, "Not found")
            return Reply(200, {"access_token": "looker-token", "token_type": "Bearer", "expires_in": 3600})
        if call.headers["Authorization"] != "Bearer looker-token":
            return error(401, "Requires authentication.")
        if path == "queries/run/json":
            # The client has the result as a text.
            return Reply(200, json.dumps(self._run(call.json)).encode(), {"Content-Type": "application/json"})
        known = {
            "user": {"id": "1"},
            "looks": [{"id": "42", "title": "Orders"}],
            "looks/42": {"title": "Orders", "query": self.look},
            "lookml_models/shop/explores/orders": {"fields": EXPLORE},
        }
        return Reply(200, known[path]) if path in known else error(404, "Not found")

    def _run(self, query):
        self.queries.append(query)
        rows = self.rows
        for field, rule in query["filters"].items():
            first, to, end = rule.replace("/", "-").partition(" to ")
            rows = [row for row in rows if (first <= row[field] < end if to else row[field] == rule)]
        given = {*query["fields"], "looker_error", "share"}
        rows = [{name: value for name, value in row.items() if name in given} for row in rows]
        return rows if query["limit"] == "-1" else rows[: int(query["limit"])]


def checked():
    return held_to(Looker(), contract("looker"))
