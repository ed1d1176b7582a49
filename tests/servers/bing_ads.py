"""A stand-in for Microsoft Advertising's reporting service, with one ad account."""

import csv
import io
from datetime import UTC, date, datetime
from urllib.parse import parse_qsl
from zipfile import ZipFile

from tests.servers.rest_shop import MisbehavingShop, Reply

FILE_HOST = "localhost"


def fault(status, code, name):
    """Of the credentials or the rate, or else of the operation."""
    kind, errors = ("AdApiFaultDetail", "Errors") if code < 200 else ("ApiFaultDetail", "OperationErrors")
    return Reply(status, {"Type": kind, "TrackingId": "t", errors: [{"Code": code, "ErrorCode": name}]})


class BingAds(MisbehavingShop):
    type = "bing_ads"

    def __init__(self):
        super().__init__()
        self.figures, self.cells, self.jobs, self.polled, self.tokens = {}, {}, [], set(), 0

    def channel(self, **settings):
        signing_in = {"developer_token": "developer-1", "client_id": "app", "refresh_token": "refresh-0"}
        addresses = {"url": self.origin, "token_url": f"{self.origin}/token"}
        return {"customer_id": 7654321, "accounts": [1234567]} | signing_in | addresses | settings

    def publish(self, _report, figures, **cells):
        self.figures, self.cells = figures, cells

    def properly(self, call):
        if call.path == "/token":
            form = dict(parse_qsl(call.body.decode()))
            if (form["client_id"], form["refresh_token"][:8]) != ("app", "refresh-") or "msads" not in form["scope"]:
                return Reply(400, {"error": "invalid_grant"})
            self.tokens += 1
            return Reply(200, {"access_token": f"access-{self.tokens}", "refresh_token": f"refresh-{self.tokens}"})
        if call.path.startswith("/files/"):
            return Reply(200, self.jobs[int(call.path[7:])], {"Content-Type": "application/x-zip-compressed"})
        if (call.headers["DeveloperToken"], call.headers["CustomerId"]) != ("developer-1", "7654321"):
            return fault(401, 105, "InvalidCredentials")
        if call.headers["Authorization"] != f"Bearer access-{self.tokens}":
            return fault(401, 109, "AuthenticationTokenExpired")
        if call.path.endswith("/Submit"):
            return self._submit(call.json["ReportRequest"])
        if (job := call.json["ReportRequestId"]) not in self.polled:
            self.polled.add(job)
            return Reply(200, {"ReportRequestStatus": {"Status": "Pending", "ReportDownloadUrl": None}})
        link = self.jobs[int(job)] and f"{self.origin.replace('127.0.0.1', FILE_HOST)}/files/{job}"
        return Reply(200, {"ReportRequestStatus": {"Status": "Success", "ReportDownloadUrl": link}})

    def _submit(self, report):
        ends = (report["Time"][f"CustomDateRange{end}"] for end in ("Start", "End"))
        first, last = (date(end["Year"], end["Month"], end["Day"]) for end in ends)
        if report["Scope"]["AccountIds"] != ["1234567"]:
            return fault(403, 106, "UserIsNotAuthorized")
        if last > datetime.now(UTC).date():
            return fault(400, 2010, "ReportingServiceInvalidCustomDateRangeEnd")
        columns, revenue = report["Columns"], "1234.50" if report.get("FormatVersion") == "2.0" else "1,234.50"
        rows = [
            {name: item for name in columns if name.endswith(("Id", "Name"))}
            | {"TimePeriod": day, "Clicks": clicks, "Spend": "0.29", "Revenue": revenue, "CurrencyCode": "EUR"}
            | self.cells
            for (day, item), clicks in self.figures.items()
            if first <= day <= last
        ]
        text, packed = io.StringIO(), io.BytesIO()
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows([columns, *([r.get(n, "") for n in columns] for r in rows)])
        with ZipFile(packed, "w") as archive:
            archive.writestr("30000000001.csv", text.getvalue().encode("utf-8-sig"))
        self.jobs.append(packed.getvalue() if rows else None)
        return Reply(200, {"ReportRequestId": str(len(self.jobs) - 1)})
