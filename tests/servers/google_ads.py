"""A stand-in for the Google Ads API and the Data Manager API."""

import re
from itertools import count

from syncline_connectors.kit.google.api import scopes
from tests.servers.google import GoogleApi, Invalid, error, paged
from tests.servers.google_descriptions import AdsProtocol, Discovery, camel, masked
from tests.servers.rest_shop import Reply

PROTOCOL = AdsProtocol("v26")
CUSTOMER = "customers/1234567890"
_VALUE = r"'(?:[^'\\]|\\.)*'|[\w-]+"
_CONDITION = rf"([\w.]+) (?:(!?=) ({_VALUE})|(IN) \(((?:(?:{_VALUE})(?:, )?)+)\)|(BETWEEN) ('[\d-]+' AND '[\d-]+'))"
_TYPES = {1: "DOUBLE", 3: "INT64", 8: "BOOLEAN", 9: "STRING", 11: "MESSAGE", 14: "ENUM"}


def failure(*errors):
    return {"@type": "type.googleapis.com/google.ads.googleads.v26.errors.GoogleAdsFailure", "errors": list(errors)}


def ads_error(status, code, message, **more):
    details = [failure({"errorCode": code, "message": message} | more)]
    return Reply(
        status, {"error": {"code": status, "message": "Request contains an invalid argument.", "details": details}}
    )


def _values(text):
    return [re.sub(r"\\(.)", r"\1", each[1:-1]) if each[0] == "'" else each for each in re.findall(_VALUE, text)]


def _holds(row, field, operator, text):
    for step in field.split("."):
        row = row.get(camel(step), False)
    held, values = str(row).upper() if isinstance(row, bool) else row, _values(text)
    return values[0] <= held <= values[2] if operator == "BETWEEN" else (held in values) != (operator == "!=")


class Ads(GoogleApi):
    """Each item is a campaign with its own budget, and one ad group, keyword, ad and search term."""

    type, scope = "google_ads", scopes("adwords", "datamanager")

    def __init__(self):
        super().__init__()
        self.items, self.figures, self._ids = {}, {}, count(1)
        self.conversions, self.members, self.requests = [], [], {}
        self.polls_until_processed, self.tells_indices = 0, True

    def contract(self):
        uploads = Discovery(["datamanager.v1"], self.scope)
        return lambda call, reply: (uploads if call.path.startswith("/v1/") else PROTOCOL)(call, reply)

    def channel(self, **settings):
        own = {"customer_id": "123-456-7890", "login_customer_id": 9876543210, "customer_match_terms_accepted": True}
        return self.account() | own | {"data_manager_url": self.origin, "developer_token": "developer"} | settings

    def item(self, number, name=None, budget=1_000_000):
        def resource(path, **fields):
            return {"resourceName": f"{CUSTOMER}/{path}"} | fields

        id, on = str(number), {"status": "ENABLED"}
        word = {"criterionId": "7", "type": "KEYWORD", "keyword": {"text": "shoes", "matchType": "EXACT"}}
        self.items[number] = {
            "customer": {"resourceName": CUSTOMER, "id": "1234567890", "timeZone": "Asia/Tokyo", "currencyCode": "JPY"},
            "campaign": resource(f"campaigns/{id}", id=id, name=name or f"Campaign {id}", **on),
            "campaignBudget": resource(f"campaignBudgets/{id}", id=id, amountMicros=str(budget), **on),
            "adGroup": resource(f"adGroups/{id}", id=id, name="All", cpcBidMicros=str(budget), **on),
            "adGroupCriterion": resource(f"adGroupCriteria/{id}~7", cpcBidMicros=str(budget), **word, **on),
            "adGroupAd": resource(f"adGroupAds/{id}~{budget // 10**6}", ad={"id": str(budget // 10**6)}, **on),
            "keywordView": resource(f"keywordViews/{id}~7"),
            "searchTermView": resource(f"searchTermViews/{id}~{id}~cmVk", searchTerm="red shoes"),
        }
        return self.items[number]

    def publish(self, _report, figures, **metrics):
        self.items = {}
        for (_, number), figure in figures.items():
            self.item(number, budget=figure * 10**6)
        self.figures = {key: {"clicks": str(figure)} | metrics for key, figure in figures.items()}

    def answer(self, call):
        if call.path.startswith("/v1/"):
            return self._status(call.query["requestId"]) if call.method == "GET" else self._upload(call)
        if call.headers["login-customer-id"] != "9876543210":
            return ads_error(403, {"authorizationError": "USER_PERMISSION_DENIED"}, "User doesn't have permission.")
        if call.path.endswith("Fields:search"):
            return Reply(200, paged("results", list(self._catalogue(call.json["query"])), call.json))
        return self._search(call.json) if call.path.endswith(":search") else self._mutate(call.json)

    def _catalogue(self, query):
        for name in _values(query.partition(" IN ")[2]):
            if field := PROTOCOL.field(name):
                yield {"name": name, "dataType": _TYPES[field.type], "isRepeated": field.is_repeated}

    def _search(self, asked):
        shape = rf"SELECT (.+?) FROM (\w+)(?: WHERE ({_CONDITION}(?: AND {_CONDITION})*))?(?: ORDER BY [\w.]+)?"
        if not (found := re.fullmatch(shape, " ".join(asked["query"].split()))):
            return ads_error(400, {"queryError": "UNEXPECTED_INPUT"}, "Error in query: unexpected input.")
        fields, rows = [*found[1].split(", "), f"{found[2]}.resource_name"], list(self.items.values())
        if "metrics." in found[1]:
            dated = self.figures.items()
            rows = [self.items[n] | {"segments": {"date": str(day)}, "metrics": metrics} for (day, n), metrics in dated]
        for condition in re.findall(_CONDITION, found[3] or ""):
            rows = [row for row in rows if _holds(row, *filter(None, condition))]
        paths = [list(map(camel, field.split("."))) for field in fields]
        return Reply(200, paged("results", masked(rows, paths), asked))

    def _mutate(self, asked):
        assert asked["partialFailure"]
        resources = {each["resourceName"]: each for item in self.items.values() for each in item.values()}
        results, errors = [], []
        for index, wrapper in enumerate(asked["mutateOperations"]):
            ((kind, operation),) = wrapper.items()
            update, name = operation["update"], operation["update"]["resourceName"]
            if any(int(value) % 10_000 for field, value in update.items() if field.endswith("Micros")):
                place = {"fieldPathElements": [{"fieldName": "mutate_operations", "index": index}]}
                code = {"campaignBudgetError": "NON_MULTIPLE_OF_MINIMUM_CURRENCY_UNIT"}
                errors.append({"errorCode": code, "message": "The amount is too fine.", "location": place})
                results.append({})
                continue
            for field in operation["updateMask"].split(","):
                resources[name].pop(field, None)
                resources[name] |= {field: update[field]} if field in update else {}
            results.append({kind.replace("Operation", "Result"): {"resourceName": name}})
        partly = {"partialFailureError": {"code": 3, "details": [failure(*errors)]}} if errors else {}
        return Reply(200, {"mutateOperationResponses": results} | partly)

    def _upload(self, call):
        """A gclid or user id `invalid` fails the request, and `stale` is dropped later."""
        name, _, verb = call.path.removeprefix("/v1/").partition(":")
        (destination,), records = call.json["destinations"], call.json[name]
        if len(records) > {"events": 2000, "audienceMembers": 10_000}[name]:
            raise Invalid("Too many records")
        wrong = [f"{name.replace('M', '_m')}[{at}].id" for at, each in enumerate(records) if "'invalid'" in str(each)]
        if destination["productDestinationId"] != "555" or destination["operatingAccount"]["accountId"] != "1234567890":
            wrong = ["destinations[0].product_destination_id"]
        elif (name, verb) == ("audienceMembers", "ingest") and "termsOfService" not in call.json:
            wrong = ["terms_of_service"]
        if wrong:
            violations = [
                {"field": field, "description": "It is wrong.", "reason": "INVALID_FORMAT"} for field in wrong
            ]
            details = [{"@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": violations}]
            return Reply(400, {"error": {"code": 400, "message": "There was a problem.", "details": details}})
        dropped = {}
        for index, record in enumerate(records):
            if reason := self._process(name, verb, record):
                dropped.setdefault(f"PROCESSING_ERROR_REASON_{reason}", []).append(index)
        self.requests[id := f"r{next(self._ids)}"] = {"dropped": dropped, "size": len(records), "polls": 0}
        return Reply(200, {"requestId": id})

    def _process(self, name, verb, record):
        if "'stale'" in str(record):
            return "EXPIRED_CLICK"
        if name == "events" and record["transactionId"] in [each["transactionId"] for each in self.conversions]:
            return "DUPLICATE_TRANSACTION_ID"
        if name == "events":
            return self.conversions.append(record)
        person = {way: data for way, data in record.items() if way != "consent"}
        self.members = [each for each in self.members if each != person] + [person] * (verb == "ingest")
        return None

    def _status(self, id):
        request = self.requests[id]
        request["polls"] += 1
        if request["polls"] <= self.polls_until_processed:
            processing = Reply(200, {"requestStatusPerDestination": [{"requestStatus": "PROCESSING"}]})
            return processing if request["polls"] > 1 else error(404, "The request is not known.")
        counts = [
            {"reason": reason, "recordCount": str(len(indices))}
            | ({"recordIndices": indices} if self.tells_indices else {})
            for reason, indices in request["dropped"].items()
        ]
        failed = sum(map(len, request["dropped"].values()))
        state = "SUCCESS" if not failed else "FAILED" if failed == request["size"] else "PARTIAL_SUCCESS"
        return Reply(
            200, {"requestStatusPerDestination": [{"requestStatus": state, "errorInfo": {"errorCounts": counts}}]}
        )
