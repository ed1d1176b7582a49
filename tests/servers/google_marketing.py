"""Stand-ins for Search Console, an Analytics property, Campaign Manager, and Display & Video 360."""

import csv
import io
import re
from datetime import date
from itertools import count

from syncline_connectors.kit.google.api import scopes
from tests.servers.contracts import query_of
from tests.servers.google import Analytics, GoogleApi, Invalid, error, paged
from tests.servers.google_descriptions import camel
from tests.servers.rest_shop import Reply


class Reporting(GoogleApi):
    """`figures` has a figure for each day and item."""

    def __init__(self):
        super().__init__()
        self.figures, self.ids = {}, count(100)

    def publish(self, _report, figures):
        self.figures = figures

    def between(self, first, last):
        return [(day, item, figure) for (day, item), figure in self.figures.items() if first <= str(day) <= last]


class SearchConsole(Reporting):
    type, scope, documents = "search_console", scopes("webmasters.readonly"), ["searchconsole.v1"]

    def channel(self, **settings):
        return self.account() | {"site": "https://shop.example/", "rate_limit": None} | settings

    def answer(self, call):
        if not call.path.startswith("/webmasters/v3/sites/https://shop.example/"):
            return error(403, "User does not have sufficient permission for site.", "forbidden")
        if call.method == "GET":
            return Reply(200, {"siteUrl": "https://shop.example/", "permissionLevel": "SITE_FULL_USER"})
        asked = call.json
        rows = [
            {"keys": [f"{name} {item}" for name in asked["dimensions"]], "clicks": float(clicks), "position": 1.5}
            for _, item, clicks in self.between(asked["startDate"], asked["endDate"])
        ][asked["startRow"] :][: asked["rowLimit"]]
        return Reply(200, {"rows": rows} if rows else {})


class Property(Reporting):
    """It also collects events. Google describes the Measurement Protocol only in prose."""

    type, scope = "google_analytics", scopes("analytics.readonly", "analytics.edit")
    documents = ["analyticsdata.v1beta", "analyticsadmin.v1beta", "analyticsadmin.v1alpha"]
    _FIXED = {"parameterName", "scope", "eventName", "filterClauses", "membershipDurationDays"}

    def __init__(self):
        super().__init__()
        self.stream, self.metadata = Analytics(), {}
        self.defined = {name: {} for name in ("customDimensions", "customMetrics", "keyEvents", "audiences")}
        self.on("POST /mp/", self.stream.properly)
        self.on("POST /debug/", self.stream.properly)

    def channel(self, **settings):
        return self.account() | {"property_id": 7654321, "data_url": self.origin, "admin_url": self.origin} | settings

    def define(self, collection, id=None, **fields):
        id = str(id or next(self.ids))
        self.defined[collection][id] = {"name": f"properties/7654321/{collection}/{id}"} | fields
        return self.defined[collection][id]

    def answer(self, call):
        collection, id, verb = re.fullmatch(r"/\w+/properties/7654321/?(\w*)/?(\d*):?(\w*)", call.path).groups()
        if verb == "runReport":
            return Reply(200, self._report(call.json))
        if collection == "metadata":
            plan = {"apiName": "customEvent:plan", "description": "The plan."}
            return Reply(200, {"dimensions": [plan], "metrics": [{"apiName": "sessions", "type": "TYPE_INTEGER"}]})
        defined, given = self.defined[collection], call.json if call.body else {}
        if id and id not in defined:
            return error(404, "Requested entity was not found.")
        if call.method == "GET":
            return Reply(200, paged(collection, list(defined.values()), call.query))
        if len(given.get("description", "")) > 150:
            raise Invalid("The length of description is too long.")
        if not id:
            return Reply(200, self.define(collection, **given))
        if call.method != "PATCH":
            return Reply(200, defined.pop(id) and {})
        for field in map(camel, call.query["updateMask"].split(",")):
            if field in self._FIXED:
                raise Invalid(f"{field} is immutable.")
            defined[id].pop(field, None)
            defined[id] |= {field: given[field]} if field in given else {}
        return Reply(200, defined[id])

    def _report(self, asked):
        ((first, last),) = (each.values() for each in asked["dateRanges"])
        rows = [
            {
                "dimensionValues": [{"value": f"{each['name']} {item}"} for each in asked["dimensions"]],
                "metricValues": [{"value": str(figure)} for _ in asked["metrics"]],
            }
            for _, item, figure in self.between(first, last)
        ]
        page = {"dimensionHeaders": asked["dimensions"], "metricHeaders": asked["metrics"], "rowCount": len(rows)}
        page |= {"rows": rows[int(asked["offset"]) :][:2]}
        about = {"timeZone": "Asia/Tokyo", "currencyCode": "JPY"} | self.metadata
        return {name: value for name, value in page.items() if value} | {"metadata": about}


class CampaignManager(Reporting):
    type, scope = "campaign_manager", scopes("dfareporting", "dfatrafficking", "ddmconversions")
    documents = ["dfareporting.v5"]
    _IDS = {"gclid", "dclid", "matchId", "mobileDeviceId", "impressionId"}

    def __init__(self):
        super().__init__()
        self.held, self.conversions, self.saved = {"campaigns": {}, "placements": {}, "ads": {}}, [], {}

    def channel(self, **settings):
        return self.account() | {"profile_id": 1234567, "rate_limit": None} | settings

    def add(self, collection, id=None, **fields):
        id = str(id or next(self.ids))
        self.held[collection][id] = fields | {"id": id}
        return self.held[collection][id]

    def answer(self, call):
        match call.method, call.path.removeprefix("/dfareporting/v5/userprofiles/1234567").split("/")[1:]:
            case "GET", []:
                return Reply(200, {"profileId": "1234567"})
            case "GET", ["floodlightActivities", "555"]:
                return Reply(200, {"id": "555", "floodlightConfigurationId": "44"})
            case "GET", ["reports", id] if id in self.saved:
                return Reply(200, self.saved[id])
            case "POST", ["reportdata", "query"]:
                return Reply(200, self._report(call.json))
            case "POST", ["conversions", "batchinsert"] if len(call.json["conversions"]) <= 1000:
                return Reply(200, {"status": list(map(self._insert, call.json["conversions"]))})
            case "GET", [name]:
                found = list(self.held[name].values())
                for parameter, field in {
                    "ids": "id",
                    "campaignIds": "campaignId",
                    "advertiserIds": "advertiserId",
                }.items():
                    wanted = [value for given, value in query_of(call) if given == parameter]
                    found = [each for each in found if not wanted or each.get(field) in wanted]
                return Reply(200, paged(name, found, call.query))
            case _, [name] if len(call.json.get("comment") or "") > 255:
                raise Invalid("The comment is too long.")
            case "POST", [name]:
                return Reply(200, self.add(name, **call.json))
            case "PATCH", [name]:
                # An object within is replaced, which is the less forgiving reading of "patch semantics".
                merged = self.held[name][call.query["id"]] | call.json
                return Reply(
                    200, self.add(name, **{field: value for field, value in merged.items() if value is not None})
                )
        return error(404, "Not found.", "notFound")

    def _report(self, asked):
        dimensions, metrics = asked["dimensionNames"], asked["metricNames"]
        rows = [
            {"values": [*(str(day if name == "date" else item) for name in dimensions), *[str(figure)] * len(metrics)]}
            for day, item, figure in self.between(*asked["dateRange"].values())
        ]
        return paged("rows", rows, asked) | {"columnHeaders": [{"name": name} for name in dimensions + metrics]}

    def _insert(self, conversion):
        if len(self._IDS & conversion.keys()) != 1 or conversion.get("gclid") in ("invalid", "unlucky"):
            code = "INTERNAL" if conversion.get("gclid") == "unlucky" else "INVALID_ARGUMENT"
            return {"errors": [{"code": code, "message": "The click cannot be found."}]}
        self.conversions.append(conversion)
        return {"conversion": conversion}


class DisplayVideo(Reporting):
    type, scope = "display_video", scopes("display-video", "doubleclickbidmanager")
    documents = ["displayvideo.v4", "doubleclickbidmanager.v2"]
    HEADINGS = {
        "DATE": "Date",
        "COUNTRY": "Country",
        "ADVERTISER": "Advertiser ID",
        "ADVERTISER_NAME": "Advertiser",
        "ADVERTISER_CURRENCY": "Advertiser Currency",
        "MEDIA_PLAN": "Campaign ID",
        "MEDIA_PLAN_NAME": "Campaign",
        "INSERTION_ORDER": "Insertion Order ID",
        "INSERTION_ORDER_NAME": "Insertion Order",
        "LINE_ITEM": "Line Item ID",
        "LINE_ITEM_NAME": "Line Item",
        "CREATIVE_ID": "Creative ID",
        "CREATIVE": "Creative",
        "IMPRESSIONS": "Impressions",
        "CLICKS": "Clicks",
        "TOTAL_CONVERSIONS": "Total Conversions",
        "MEDIA_COST_ADVERTISER": "Media Cost (Advertiser Currency)",
        "REVENUE_ADVERTISER": "Revenue (Adv Currency)",
    }

    def __init__(self):
        super().__init__()
        self.queries, self.states, self.more = {}, [], {}
        self.on("GET /storage/", lambda call: Reply(200, self._file(self.queries[call.path.rpartition("/")[2]])))

    def channel(self, **settings):
        return self.account() | {"partner_id": 1234567, "bid_manager_url": self.origin, "rate_limit": None} | settings

    def answer(self, call):
        advertiser = {"advertiserId": "1", "generalConfig": {"currencyCode": "JPY", "timeZone": "Asia/Tokyo"}}
        match call.method, re.split("[/:]", call.path)[2:]:
            case "GET", ["advertisers"]:
                return Reply(200, {"advertisers": [advertiser]})
            case "GET", ["advertisers", "1"]:
                return Reply(200, advertiser)
            case "GET", ["advertisers", "1", name]:
                own = [
                    {f"{name[:-1]}Id": str(item), "campaignId": str(item), "displayName": str(figure)} | self.more
                    for (_, item), figure in self.figures.items()
                ]
                return Reply(200, paged(name, [each | {"advertiserId": "1"} for each in own], call.query))
            case "POST", ["queries"]:
                self.queries[id := str(next(self.ids))] = call.json
                return Reply(200, call.json | {"queryId": id})
            case "POST", ["queries", id, "run"]:
                return Reply(200, {"key": {"queryId": id, "reportId": "9"}})
            case "GET", ["queries", id, "reports", "9"]:
                status = {"state": self.states.pop(0) if self.states else "DONE"}
                return Reply(
                    200, {"metadata": {"status": status, "googleCloudStoragePath": f"{self.origin}/storage/{id}"}}
                )
            case "DELETE", ["queries", id]:
                del self.queries[id]
                return Reply(200)
        return error(404, "Not found.")

    def _file(self, query):
        days, (dimensions, metrics) = query["metadata"]["dataRange"], map(query["params"].get, ("groupBys", "metrics"))
        found = self.between(*(str(date(**days[end])) for end in ("customStartDate", "customEndDate")))
        rows = [
            [f"{day:%Y/%m/%d}", *[item] * (len(dimensions) - 1), *[figure] * len(metrics)]
            for day, item, figure in found
        ]
        totals = [*[""] * len(dimensions), *[sum(figure for *_, figure in found)] * len(metrics)]
        file, header = io.StringIO(), [self.HEADINGS[code.partition("_")[2]] for code in dimensions + metrics]
        body = [*rows, totals] if rows else [["No data returned by the reporting service."]]
        csv.writer(file).writerows([header, *body, [], ["Report Time:", "2026/06/02 10:00 PST"]])
        return file.getvalue().encode()
