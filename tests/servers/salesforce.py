"""A stand-in for Salesforce's REST API, with the rules of the sources in docs/connectors/salesforce.md."""

import itertools
import operator
import re
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import parse_qsl

from syncline_connectors.json_records import dump, parse
from tests.servers.rest_shop import MisbehavingShop, Reply

ROOT = "/services/data/v62.0"
_TOKEN = re.compile(r"""\s*('(?:[^'\\\n\r]|\\[nrtbf"'\\])*'|[(),]|[<>!]?=|[<>]|[\w:.+-]+)""")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
_LITERALS = {
    "boolean": "true|false",
    "int": r"-?\d+",
    "double": r"-?\d+(\.\d+)?",
    "date": r"\d{4}-\d\d-\d\d",
    "datetime": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(Z|[+-]\d\d:\d\d)",
}
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Fault(Exception):
    """Its arguments are a code, a message and the fields."""


def field(name, type="string", **others):
    plain = {"createable": True, "updateable": True, "nillable": True, "filterable": True, "defaultedOnCreate": False}
    return {"name": name, "label": name, "type": type, "length": 255 if type == "string" else 0} | plain | others


def _error(status, code, message):
    return Reply(status, [{"errorCode": code, "message": message}])


def _comparable(value, told):
    if value is None or told["type"] not in ("string", "datetime"):
        return value
    if told["type"] == "datetime":
        return datetime.fromisoformat(value)
    return value if told.get("caseSensitive") else value.casefold()


class _Where:
    """Parses a condition into a function of a record."""

    def __init__(self, text, fields):
        self.tokens, self.fields = _TOKEN.findall(text), fields
        if _TOKEN.sub("", text):
            raise Fault("MALFORMED_QUERY", "unexpected token")

    def joined(self):
        parts, words = [self._term()], set()
        while self.tokens and self.tokens[0] in ("AND", "OR"):
            words.add(self.tokens.pop(0))
            parts.append(self._term())
        if len(words) > 1:
            raise Fault("MALFORMED_QUERY", "AND and OR need parentheses")
        return lambda record: (any if "OR" in words else all)(part(record) for part in parts)

    def _term(self):
        if (name := self.tokens.pop(0)) == "(":
            inner = self.joined()
            assert self.tokens.pop(0) == ")"
            return inner
        told, sign = self.fields[name], self.tokens.pop(0)
        if not told["filterable"]:
            raise Fault("INVALID_FIELD", f"field '{name}' can not be filtered in a query call")
        count = self.tokens.index(")") + 1 if sign == "IN" else 1
        written, self.tokens = self.tokens[:count], self.tokens[count:]
        values = [self._value(token, told) for token in (written[1::2] if sign == "IN" else written)]

        def holds(record):
            own = _comparable(record.get(name), told)
            if sign in _ORDER:
                return own is not None and _ORDER[sign](own, values[0])
            return (own in values) != (sign == "!=")

        return holds

    def _value(self, token, told):
        if token == "null":
            return None
        if not re.fullmatch(_LITERALS.get(told["type"], "'.*'"), token):
            raise Fault("INVALID_FIELD", f"value of filter criterion for field '{told['name']}' has the wrong type")
        if token[0] == "'":
            token = re.sub(r"\\(.)", lambda found: _ESCAPED.get(found[1], found[1]), token[1:-1])
        return parse(token) if told["type"] in ("boolean", "int", "double") else _comparable(token, told)


class Org(MisbehavingShop):
    """Has one object. A validation rule refuses a negative quantity, and an assignment rule sets any `OwnerId`."""

    type = "salesforce"

    def __init__(self, name="things"):
        super().__init__()
        self.name, self.deleted = name, {}
        own = {"createable": False, "updateable": False, "nillable": False}
        fields = [
            field("Id", "id", **own),
            field("SystemModstamp", "datetime", **own),
            field("code", nillable=False, unique=True, externalId=True),
            field("quantity", "int"),
            field("parent", "reference"),
            field("notes", "textarea", filterable=False),
            field("active", "boolean", nillable=False, defaultedOnCreate=True),
            field("a_text"),
            field("a_integer", "int"),
            field("a_decimal", "double"),
            field("a_date", "date"),
            field("a_timestamptz", "datetime"),
            field("a_time", "time"),
        ]
        if name == "Task":
            fields += [field("IsDeleted", "boolean", **own), field("IsArchived", "boolean", **own)]
        self.fields = {told["name"]: told for told in fields}
        self.things, self.page_size, self.token, self.grants = {}, 2000, None, []
        self.now = "2026-06-01T10:00:00.000+0000"
        self._results, self._ids = [], itertools.count(1)

    def channel(self, **settings):
        return {"url": self.origin, "client_id": "key", "client_secret": "canary/p@ss"} | settings

    def add(self, **values):
        link = f"a00{next(self._ids):012}AAA"
        self.things[link] = {"Id": link, "SystemModstamp": self.now, "active": False, "IsDeleted": False} | values
        return link

    def properly(self, call):
        with self._lock:
            if len(call.headers.target) + len(str(call.headers)) > 16_384:
                return Reply(414 if len(call.headers.target) > 16_384 else 431)
            if (call.method, call.path) == ("POST", "/services/oauth2/token"):
                return self._grant(dict(parse_qsl(call.body.decode())))
            if call.headers["Authorization"] != f"Bearer {self.token}":
                return _error(401, "INVALID_SESSION_ID", "Session expired or invalid")
            try:
                found = self._route(call, call.method, call.path.removeprefix(ROOT).split("/")[1:])
            except Fault as fault:
                return _error(400, *fault.args[:2])
            return _error(404, "NOT_FOUND", "No such resource") if found is None else Reply(200, dump(found).encode())

    def _grant(self, form):
        if (form.get("client_id"), form.get("client_secret")) != ("key", "canary/p@ss"):
            return Reply(400, {"error": "invalid_client", "error_description": "invalid client credentials"})
        self.grants.append(form["grant_type"])
        self.token = f"00D!{len(self.grants)}"
        return Reply(200, {"access_token": self.token, "instance_url": self.origin, "token_type": "Bearer"})

    def _route(self, call, method, path):
        body = parse(call.body) if call.body else {}
        self._assigns = (call.headers["Sforce-Auto-Assign"] or "true").lower() != "false"
        match method, *("things" if step == self.name else step for step in path):
            case "GET", "sobjects":
                can = dict.fromkeys(("queryable", "createable", "updateable", "deletable"), True)
                return {"sobjects": [{"name": self.name, "label": "Things"} | can]}
            case "GET", "sobjects", "things", "describe":
                return {"name": self.name, "fields": list(self.fields.values())}
            case "GET", "query":
                return self._query(call.query["q"], self._current().values())
            case "GET", "queryAll":
                return self._query(call.query["q"], [*self.things.values(), *self.deleted.values()])
            case "GET", "query", locator:
                return self._page(*map(int, locator.split("-")))
            case "POST", "composite", "sobjects", "things":
                ids, current = self._at_most(2000, body["ids"]), self._current()
                return [self._shown(current[id], body["fields"]) if id in current else None for id in ids]
            case "POST", "composite", "sobjects":
                return self._each(body["records"], lambda record: self._save(None, record))
            case "PATCH", "composite", "sobjects":
                return self._each(body["records"], lambda record: self._save(self._known(record.pop("id")), record))
            case "PATCH", "composite", "sobjects", "things", name if self.fields[name].get("externalId"):
                return self._each(body["records"], lambda record: self._upsert(name, record))
            case "DELETE", "composite", "sobjects":
                return self._each(call.query["ids"].split(","), self.delete)
        return None

    def delete(self, id):
        self.deleted[id] = self.things.pop(self._known(id)) | {"IsDeleted": True}
        return {"id": id}

    def _current(self):
        return {id: thing for id, thing in self.things.items() if not thing.get("IsArchived")}

    def _at_most(self, limit, entries):
        if not 0 < len(entries) <= limit:
            raise Fault("EXCEEDED_ID_LIMIT", f"A call takes 1 to {limit} records")
        return entries

    def _known(self, id):
        if id not in self.things:
            raise Fault("ENTITY_IS_DELETED", "entity is deleted")
        return id

    def _shown(self, record, names):
        if unknown := set(names) - self.fields.keys():
            raise Fault("INVALID_FIELD", f"No such column '{unknown.pop()}' on entity 'things'")
        return {"attributes": {"type": self.name}} | {name: record.get(name) for name in names}

    def _query(self, text, records):
        if not (parts := re.fullmatch(rf"SELECT (.+?) FROM {self.name}(?: WHERE (.+))?", text, re.DOTALL)):
            raise Fault("MALFORMED_QUERY", "unexpected token")
        holds = _Where(parts[2], self.fields).joined() if parts[2] else bool
        found = list(filter(holds, records))
        if parts[1] == "COUNT()":
            return {"totalSize": len(found), "done": True, "records": []}
        names = re.split(", ?", parts[1])
        self._shown({}, names)
        self._results.append([self._shown(record, names) for record in found])
        return self._page(len(self._results) - 1, 0)

    def _page(self, number, start):
        found, end = self._results[number], start + self.page_size
        more = {"nextRecordsUrl": f"{ROOT}/query/{number}-{end}"} if end < len(found) else {}
        return {"totalSize": len(found), "done": not more, "records": found[start:end]} | more

    def _each(self, entries, write):
        for entry in self._at_most(200, entries):
            if isinstance(entry, dict):
                self._parse(entry)
        results = []
        for entry in entries:
            try:
                results.append(write(entry) | {"success": True, "errors": []})
            except Fault as fault:
                code, message, *fields = fault.args
                error = {"statusCode": code, "message": message, "fields": fields}
                results.append({"success": False, "errors": [error]})
        return results

    def _parse(self, record):
        """A value that is not well formed fails the whole call."""
        if record.pop("attributes", None) != {"type": self.name}:
            raise Fault("INVALID_TYPE", "Each record needs attributes.type")
        for name, value in record.items():
            kind = name != "id" and value is not None and self.fields[name]["type"]
            if kind == "int" and not (isinstance(value, int | Decimal) and -(2**31) <= value < 2**31):
                raise Fault("JSON_PARSER_ERROR", f"Cannot deserialize {name}: {value} is no int")
            if kind == "datetime":
                assert re.fullmatch(r"[\d-]{10}T[\d:]{8}(\.\d{3})?(Z|[+-]\d\d:\d\d)", value)
                moment = datetime.fromisoformat(value).astimezone(UTC)
                record[name] = moment.isoformat(timespec="milliseconds").replace("+00:00", "+0000")
            if kind == "time":
                record[name] = re.sub(r"^(.{8})Z$", r"\1.000Z", value)

    def _having(self, name, value):
        told = self.fields[name]
        return [
            id for id, thing in self.things.items() if _comparable(thing.get(name), told) == _comparable(value, told)
        ]

    def _upsert(self, name, record):
        link = next(iter(self._having(name, record.get(name))), None)
        return self._save(link, record) | {"created": link is None}

    def _save(self, link, record):
        whole = self.things.get(link, {}) | record
        for name in record:
            if not self.fields[name]["updateable" if link else "createable"]:
                raise Fault("INVALID_FIELD_FOR_INSERT_UPDATE", f"Unable to create/update fields: {name}", name)
        if whole.get("code") is None:
            raise Fault("REQUIRED_FIELD_MISSING", "Required fields are missing: [code]", "code")
        if set(self._having("code", whole["code"])) - {link}:
            raise Fault("DUPLICATE_VALUE", "duplicate value found", "code")
        if (whole.get("quantity") or 0) < 0:
            raise Fault("FIELD_CUSTOM_VALIDATION_EXCEPTION", "It must not be negative", "quantity")
        link = link or self.add()
        self.things[link] |= record | {"SystemModstamp": self.now}
        if self._assigns and "OwnerId" in self.fields:
            self.things[link]["OwnerId"] = "queue"
        return {"id": link}
