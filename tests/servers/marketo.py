"""A stand-in for Marketo's REST API, with the rules of the sources in docs/connectors/marketo.md."""

import itertools
import re
from urllib.parse import parse_qs, parse_qsl

from syncline_connectors.json_records import dump, parse
from tests.servers.rest_shop import MisbehavingShop, Reply

SEARCHABLE = ("string", "email", "integer")


class Fault(Exception):
    """Its arguments are a code and a message."""


def failure(code, message="It failed"):
    return Reply(200, {"requestId": "1", "success": False, "errors": [{"code": code, "message": message}]})


def _at_most_300(entries):
    if len(entries) > 300:
        raise Fault("1003", "A call takes 300 at most")
    return entries


def _each(entries, act):
    results = []
    for entry in _at_most_300(entries):
        try:
            results.append(act(entry))
        except Fault as fault:
            reasons = [dict(zip(("code", "message"), fault.args, strict=True))]
            results.append({"status": "skipped", "reasons": reasons} | ({"id": entry} if type(entry) is int else {}))
    return {"result": results}


class Instance(MisbehavingShop):
    """Has the lists 1, 2 and 3. It refuses a negative quantity, to have a refusal of a single lead."""

    type = "marketo"

    def __init__(self):
        super().__init__()
        self.fields = {"id": "integer", "email": "email", "code": "string", "quantity": "integer", "problem": "string"}
        self.fields |= {"a_text": "string", "a_integer": "integer", "a_decimal": "currency", "a_float": "float"}
        self.fields |= {"a_date": "date", "a_timestamptz": "datetime"}
        self.leads, self.lists, self.page_size = {}, {1: set(), 2: set(), 3: set()}, 300
        self.tokens, self.expired, self._ids = 0, True, itertools.count(1)

    def channel(self, **settings):
        return {"url": f"{self.origin}/rest", "client_id": "id", "client_secret": "canary/p@ss"} | settings

    def add(self, *lists, **values):
        number = next(self._ids)
        self.leads[number] = {"id": number} | values
        for each in lists:
            self.lists[each].add(number)
        return number

    def properly(self, call):
        with self._lock:
            if len(call.headers.target) > 8192 or len(call.body) > 2**20:
                return Reply(413 if call.body else 414)
            if call.path == "/identity/oauth/token":
                return self._grant(call.query)
            if self.expired or call.headers["Authorization"] != f"Bearer token-{self.tokens}":
                return failure("602" if self.expired else "601", "Access token invalid")
            try:
                return Reply(200, dump({"requestId": "1", "success": True} | self._route(call)).encode())
            except Fault as fault:
                return failure(*fault.args)

    def _grant(self, query):
        if query != {"grant_type": "client_credentials", "client_id": "id", "client_secret": "canary/p@ss"}:
            return Reply(401, {"error": "invalid_client", "error_description": "Bad client credentials"})
        self.tokens, self.expired = self.tokens + self.expired, False
        return Reply(200, {"access_token": f"token-{self.tokens}", "token_type": "bearer", "expires_in": 3599})

    def _route(self, call):
        method, query, kind = call.method, call.query, call.headers["Content-Type"]
        if query == {"_method": "GET"} and kind == "application/x-www-form-urlencoded":
            method, query = "GET", dict(parse_qsl(call.body.decode()))
        elif method != "GET" and kind != "application/json":
            raise Fault("612", "Invalid Content Type")
        match method, *re.sub(r"^/rest/v1/|\.json$", "", call.path).split("/"):
            case "GET", "leads", "describe":
                return {"result": [*map(self._described, self.fields), {"id": 99, "dataType": "string", "soap": {}}]}
            case "GET", "leads":
                return self._leads(self._filtered(query["filterType"], query["filterValues"].split(",")), query)
            case "POST", "leads":
                body = parse(call.body)
                return _each(body["input"], lambda lead: self._sync(body["action"], body.get("lookupField"), lead))
            case "POST", "leads", "delete":
                return _each(call.json["input"], self._delete)
            case "GET", "lists":
                return self._page([{"id": number, "name": f"List {number}"} for number in self.lists], query)
            case _, "lists", number, *_ if int(number) not in self.lists:
                raise Fault("1013", "Object not found")
            case "GET", "lists", number:
                return {"result": [{"id": int(number), "name": f"List {number}"}]}
            case "GET", "lists", number, "leads":
                return self._leads([self.leads[id] for id in sorted(self.lists[int(number)])], query)
            case _, "lists", number, "leads":
                ids = list(map(int, parse_qs(call.headers.target.partition("?")[2])["id"]))
                return _each(ids, lambda id: self._move(method, self.lists[int(number)], self._known(id)))
        raise Fault("610", "Requested resource not found")

    def _described(self, name):
        told = {"displayName": name, "dataType": self.fields[name], "rest": {"name": name, "readOnly": name == "id"}}
        return told | ({"length": 255} if self.fields[name] == "string" else {})

    def _having(self, name, values):
        if self.fields[name] not in SEARCHABLE:
            raise Fault("1011", f"Field '{name}' not supported")
        folded = {str(value).casefold() for value in values}
        return [lead for lead in self.leads.values() if name in lead and str(lead[name]).casefold() in folded]

    def _filtered(self, name, values):
        if len(found := self._having(name, _at_most_300(values))) > 1000:
            raise Fault("1003", "Too many results match the filter")
        return found

    def _leads(self, leads, query):
        names = query.get("fields", "id,email").split(",")
        return self._page([{name: lead[name] for name in names if name in lead} for lead in leads], query)

    def _page(self, found, query):
        start = int(query.get("nextPageToken", "0=").removesuffix("="))
        page = found[start : start + self.page_size]
        return {"result": page} | ({"nextPageToken": f"{start + len(page)}="} if len(page) == self.page_size else {})

    def _known(self, id):
        if id not in self.leads:
            raise Fault("1004", "Lead not found")
        return id

    def _sync(self, action, lookup, lead):
        if ("id" in lead) != (action == "updateOnly"):
            raise Fault("1003", "id goes only with updateOnly")
        if (lead.get("quantity") or 0) < 0:
            raise Fault("1001", "Invalid value for field 'quantity'")
        if action == "createOnly" and lookup not in lead:
            raise Fault("1003", f"Value for required field '{lookup}' not specified")
        if action == "createOnly" and "email" in lead and self._having("email", [lead["email"]]):
            raise Fault("1005", "Lead already exists")
        number = self._known(lead["id"]) if action == "updateOnly" else self.add()
        whole = self.leads[number] | lead
        self.leads[number] = {name: value for name, value in whole.items() if value not in (None, "")}
        return {"id": number, "status": "updated" if action == "updateOnly" else "created"}

    def _delete(self, lead):
        del self.leads[self._known(lead["id"])]
        for members in self.lists.values():
            members.discard(lead["id"])
        return lead | {"status": "deleted"}

    def _move(self, method, members, id):
        (members.add if method == "POST" else members.discard)(id)
        return {"id": id, "status": "added" if method == "POST" else "removed"}
