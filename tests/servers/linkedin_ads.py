"""A stand-in for LinkedIn's Marketing API, with one ad account. It reads a query with LinkedIn's own decoder."""

from datetime import date
from urllib.parse import parse_qsl

from linkedin_api.clients.restli.utils.decoder import decode
from linkedin_api.clients.restli.utils.encoder import encode

from tests.servers.rest_shop import MisbehavingShop, Reply

ACCOUNT = "urn:li:sponsoredAccount:1234567"
PIVOTS = {"ACCOUNT", "CAMPAIGN_GROUP", "CAMPAIGN", "CREATIVE"}


def error(status, message):
    return Reply(status, {"status": status, "message": message})


class LinkedInAds(MisbehavingShop):
    type, figures, most_rows = "linkedin_ads", {}, 15_000

    def channel(self, **settings):
        signing_in = {"client_id": "app", "client_secret": "app-secret", "refresh_token": "refresh-0"}
        return {"url": self.origin, "token_url": f"{self.origin}/token", "accounts": [1234567]} | signing_in | settings

    def publish(self, _report, figures):
        self.figures = figures

    def properly(self, call):
        if call.path == "/token":
            known = dict(parse_qsl(call.body.decode())).get("client_secret") == "app-secret"
            return Reply(200, {"access_token": "access-1", "expires_in": 5184000}) if known else error(401, "Who?")
        if call.headers["Authorization"] != "Bearer access-1":
            return error(401, "Invalid access token")
        if call.headers["Linkedin-Version"] < "202601" or call.headers["X-Restli-Protocol-Version"] != "2.0.0":
            return error(426, "Requested version is not active")
        match call.path.split("/")[2:]:
            case ["adAnalytics"]:
                return self._analytics(dict(each.split("=") for each in call.headers.target.split("?")[1].split("&")))
            case ["adAccounts", "1234567"]:
                return Reply(200, {"id": 1234567, "currency": "EUR"})
            case ["adAccounts", "1234567", "adCampaigns" | "adCampaignGroups"] if call.query["q"] == "search":
                group, start = "urn:li:sponsoredCampaignGroup:9", int(call.query.get("pageToken", 0))
                found = [{"id": i, "name": str(name), "campaignGroup": group} for (_, i), name in self.figures.items()]
                more = {"nextPageToken": str(start + 2)} if found[start + 2 :] else {}
                return Reply(200, {"elements": found[start : start + 2], "metadata": more})
        return error(403, "Not enough permissions")

    def _analytics(self, query):
        ends, fields = decode(query["dateRange"]), query["fields"].split(",")
        first, last = (date(**{name: int(part) for name, part in ends[end].items()}) for end in ("start", "end"))
        if len(fields) > 20 or query["pivot"] not in PIVOTS or query["timeGranularity"] != "DAILY":
            return error(400, "Invalid query parameters")
        rows = [
            {
                "dateRange": {end: {"year": day.year, "month": day.month, "day": day.day} for end in ("start", "end")},
                "pivotValues": [f"urn:li:sponsoredCampaign:{item}"],
                "clicks": clicks,
                "costInLocalCurrency": "19.910000000000000001",
            }
            for (day, item), clicks in self.figures.items()
            if first <= day <= last and query["accounts"] == encode([ACCOUNT])
        ]
        return Reply(200, {"elements": [{n: row[n] for n in fields if n in row} for row in rows[: self.most_rows]]})
