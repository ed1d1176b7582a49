"""Stand-ins for Google's token endpoint, the Sheets API and the Measurement Protocol, with their documented rules."""

import base64
import copy
import json
import re
import time
from functools import cache
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.servers.contracts import held_to
from tests.servers.google_descriptions import Discovery, mask_paths, masked
from tests.servers.rest_shop import MisbehavingShop, Reply


@cache
def private_key():
    return rsa.generate_private_key(65537, 2048)


def private_key_text():
    forms = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return private_key().private_bytes(*forms).decode()


def error(status, message, reason="invalid"):
    return Reply(status, {"error": {"code": status, "message": message, "errors": [{"reason": reason}]}})


def paged(name, items, asked):
    """Two a page. Google leaves an empty list out."""
    start = int(asked.get("pageToken", 0))
    page = {name: items[start : start + 2], "nextPageToken": items[start + 2 :] and str(start + 2)}
    return {key: value for key, value in page.items() if value}


class Invalid(Exception):
    pass


class GoogleApi(MisbehavingShop):
    """Gives a token for a signed claim or a refresh token, and demands it. It is held to Google's description."""

    scope: str
    documents: list[str]
    """The names of its discovery documents."""

    def __init__(self):
        super().__init__()
        held_to(self, self.contract(), unless=["/token"])

    def contract(self):
        return Discovery(self.documents, self.scope)

    def account(self):
        file = {"client_email": "sync@shop.example", "private_key": private_key_text()}
        return {"url": self.origin, "token_url": f"{self.origin}/token", "service_account": json.dumps(file)}

    def properly(self, call):
        if call.path == "/token":
            granted = self._grants(dict(parse_qsl(call.body.decode())))
            token = {"access_token": "granted", "expires_in": 3600}
            return Reply(200, token) if granted else Reply(400, {"error": "invalid_grant"})
        if call.headers["Authorization"] != "Bearer granted":
            return error(401, "Invalid credentials", "authError")
        try:
            reply = self.answer(call)
        except Invalid as fault:
            return error(400, *fault.args)
        mask = reply.status == 200 and call.query.get("fields")
        return reply._replace(body=masked(reply.body, mask_paths(mask))) if mask else reply

    def _grants(self, form):
        if form["grant_type"] != "urn:ietf:params:oauth:grant-type:jwt-bearer":
            return (form["grant_type"], form["client_secret"], form["refresh_token"]) == ("refresh_token", "s3", "r3")
        signed, _, signature = form["assertion"].rpartition(".")
        claims, signature = (base64.urlsafe_b64decode(part + "==") for part in (signed.split(".")[1], signature))
        private_key().public_key().verify(signature, signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        claims = json.loads(claims)
        meant = (claims["aud"], claims["scope"]) == ("https://oauth2.googleapis.com/token", self.scope)
        return meant and claims["iat"] <= time.time() < claims["exp"] <= claims["iat"] + 3600


class Sheets(GoogleApi):
    """A cell is a pair: its ExtendedValue and the type of its number format."""

    scope, documents = "https://www.googleapis.com/auth/spreadsheets", ["sheets.v4"]
    BLANK = (None, None)

    def __init__(self):
        super().__init__()
        self.sheets = {}
        self.refuses = lambda value: False

    def channel(self, **settings):
        return self.account() | {"spreadsheet": "book", "rate_limit": None} | settings

    def fill(self, title, *rows, height=0):
        def cell(value):
            kind = {str: "stringValue", bool: "boolValue"}.get(type(value), "numberValue")
            return value if isinstance(value, tuple) else (None if value is None else {kind: value}, None)

        width, rows = max(map(len, rows)), [*rows, *[[]] * (height - len(rows))]
        grid = [[*map(cell, row), *[self.BLANK] * (width - len(row))] for row in rows]
        known = self.sheets.get(title, {"id": len(self.sheets), "frozen": 0})
        self.sheets[title] = known | {"grid": grid}

    def values(self, title):
        rows = [[value and next(iter(value.values())) for value, _ in row] for row in self.sheets[title]["grid"]]
        return [row for row in rows if any(value is not None for value in row)]

    def answer(self, call):
        if (call.method, call.path) == ("GET", "/v4/spreadsheets/book"):
            ranges = call.query.get("ranges")
            return Reply(200, {"sheets": [self._cells(ranges)] if ranges else list(map(self._about, self.sheets))})
        if (call.method, call.path) != ("POST", "/v4/spreadsheets/book:batchUpdate"):
            return error(404, "Requested entity was not found.", "notFound")
        before = copy.deepcopy(self.sheets)
        try:
            for request in call.json["requests"]:
                ((kind, given),) = request.items()
                getattr(self, f"_{kind}")(**given)
        except Invalid:
            self.sheets = before
            raise
        return Reply(200, {"spreadsheetId": "book", "replies": [{} for _ in call.json["requests"]]})

    def _about(self, title):
        sheet = self.sheets[title]
        size = {"rowCount": len(sheet["grid"]), "columnCount": len(sheet["grid"][0])}
        return {"properties": {"sheetId": sheet["id"], "title": title, "sheetType": "GRID", "gridProperties": size}}

    def _cells(self, ranges):
        def shown(value, look):
            return ({"effectiveValue": value} if value else {}) | (
                {"effectiveFormat": {"numberFormat": {"type": look}}} if look else {}
            )

        def trimmed(items):
            return items[: max((at + 1 for at, item in enumerate(items) if item), default=0)]

        title, first, last = re.fullmatch(r"'((?:[^']|'')+)'!(\d+):(\d+)", ranges).groups()
        grid = self.sheets[title.replace("''", "'")]["grid"]
        if int(first) > len(grid):
            raise Invalid("Range exceeds grid limits")
        rows = [trimmed([shown(*cell) for cell in row]) for row in grid[int(first) - 1 : int(last)]]
        rows = trimmed([{"values": row} if row else {} for row in rows])
        return {"data": [{"rowData": rows} if rows else {}]}

    def _sheet(self, id):
        return next(sheet for sheet in self.sheets.values() if sheet["id"] == id)

    def _addSheet(self, properties):
        size = properties["gridProperties"]
        grid = [[self.BLANK] * size["columnCount"] for _ in range(size["rowCount"])]
        self.sheets[properties["title"]] = {"id": properties["sheetId"], "frozen": size["frozenRowCount"], "grid": grid}

    def _appendDimension(self, sheetId, dimension, length):
        grid = self._sheet(sheetId)["grid"]
        if dimension == "ROWS":
            grid += [[self.BLANK] * len(grid[0]) for _ in range(length)]
        for row in grid if dimension == "COLUMNS" else ():
            row += [self.BLANK] * length

    def _deleteDimension(self, range):
        sheet = self._sheet(range["sheetId"])
        del sheet["grid"][range["startIndex"] : range["endIndex"]]
        if len(sheet["grid"]) <= sheet["frozen"]:
            raise Invalid("A sheet must keep a row that is not frozen")

    def _appendCells(self, sheetId, rows, fields):
        grid = self._sheet(sheetId)["grid"]
        end = max(at + 1 for at, row in enumerate(grid) if any(value for value, _ in row))
        self._appendDimension(sheetId, "ROWS", end + len(rows) - len(grid))
        self._updateCells({"sheetId": sheetId, "rowIndex": end, "columnIndex": 0}, rows, fields)

    def _updateCells(self, start, rows, fields):
        grid = self._sheet(start["sheetId"])["grid"]
        for y, row in enumerate(rows, start["rowIndex"]):
            for x, cell in enumerate(row["values"], start["columnIndex"]):
                value, look = cell.get("userEnteredValue"), cell.get("userEnteredFormat", {}).get("numberFormat", {})
                if y >= len(grid) or x >= len(grid[y]) or (value and self.refuses(*value.values())):
                    raise Invalid("This cell cannot be written")
                if value and "numberValue" in value:
                    value = {"numberValue": float(value["numberValue"])}
                grid[y][x] = (value, look.get("type") if "numberFormat" in fields else grid[y][x][1])


class Analytics(MisbehavingShop):
    """Its endpoint answers 204 to everything, and keeps only what is valid. Only strict validation tells all."""

    type = "google_analytics"

    def __init__(self):
        super().__init__()
        self.collected = []

    def channel(self):
        return {"url": self.origin, "measurement_id": "G-1", "api_secret": "secret"}

    def properly(self, call):
        faults = list(self._faults(call.json, len(call.body)))
        if call.path == "/debug/mp/collect":
            strict = call.json.get("validation_behavior") == "ENFORCE_RECOMMENDATIONS"
            told = [fault for fault in faults if strict or fault == "The request is invalid"]
            return Reply(200, {"validationMessages": [{"description": fault} for fault in told]})
        if not faults and (call.path, call.query) == ("/mp/collect", {"measurement_id": "G-1", "api_secret": "secret"}):
            self.collected.append(call.json)
        return Reply(204)

    def _faults(self, payload, size):
        if not isinstance(payload.get("client_id"), str) or size >= 130_000 or len(payload["events"]) > 25:
            yield "The request is invalid"
        if payload.get("timestamp_micros", float("inf")) / 1e6 < time.time() - 72 * 3600:
            yield "The time is too long ago"
        for event in payload["events"]:
            if len(event["params"]) > 25:
                yield "Too many parameters"
            for name, value in {event["name"]: None, **event["params"]}.items():
                if not re.fullmatch(r"[A-Za-z]\w{0,39}", name) or (isinstance(value, str) and len(value) > 100):
                    yield f"{name} is invalid"
