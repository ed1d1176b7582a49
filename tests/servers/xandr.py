"""A stand-in for Xandr's Digital Platform API, for the member 456."""

import csv
import io
import re
from collections import Counter
from itertools import count

from syncline_connectors.json_records import dump, parse
from tests.servers.rest_shop import MisbehavingShop, Reply

SEGMENT_FILE = {"fields": ["SEG_ID", "EXPIRATION"], "separator_1": ";", "separator_3": ":", "separator_5": "^"}


def ok(**response):
    return Reply(200, dump({"response": {"status": "OK", **response}}).encode())


def error(error_id, message, status=200):
    return Reply(status, {"response": {"error_id": error_id, "error": message}})


class Xandr(MisbehavingShop):
    type = "xandr"

    def __init__(self):
        super().__init__()
        self.objects, self.figures, self.jobs, self.logins = {"line-item": {}, "segment": {}, "thing": {}}, {}, [], 0
        self.members, self.unknown_users, self.log_lines, self._ids = {}, set(), 200, count(1)

    def channel(self, **settings):
        own = {"username": "reporter", "password": "Pass-word-1", "member_id": 456, "segment_file": SEGMENT_FILE}
        return {"url": self.origin} | own | settings

    def publish(self, _report, figures):
        self.figures = figures

    def add(self, service, **fields):
        record = {"id": next(self._ids), "last_modified": "2026-05-01 10:00:00"} | fields
        self.objects[service][str(record["id"])] = record
        return record

    def properly(self, call):
        service, query = call.path[1:], call.query
        if service == "auth":
            if call.json != {"auth": {"username": "reporter", "password": "Pass-word-1"}}:
                return error("UNAUTH", "No match found for user/pass", 401)
            self.logins += 1
            return ok(token=f"authn:{self.logins}")
        if service.startswith("segment-upload/"):
            return self._upload(call, self.jobs[int(service[15:])])
        if call.headers["Authorization"] != f"authn:{self.logins}":
            return error("NOAUTH", "Authentication failed - not logged in")
        match call.method, service:
            case "GET", "user" | "member":
                return ok(**{service: {"id": 456, "timezone": "Europe/Amsterdam"}})
            case "POST", "report":
                self.jobs.append(call.json["report"] | {"steps": ["pending", "ready"]})
                return ok(report_id=str(len(self.jobs) - 1))
            case "GET", "report":
                return ok(execution_status=self.jobs[int(query["id"])]["steps"].pop(0))
            case "GET", "report-download":
                return self._file(self.jobs[int(query["id"])])
            case "POST", "batch-segment" if query["member_id"] == "456":
                self.jobs.append({"phase": "starting"})
                job, host = str(len(self.jobs) - 1), self.origin.replace("127.0.0.1", "localhost")
                return ok(batch_segment_upload_job={"job_id": job, "upload_url": f"{host}/segment-upload/{job}"})
            case "GET", "batch-segment":
                job = self.jobs[int(query["job_id"])]
                return ok(batch_segment_upload_job=job.pop("first", job))
            case _ if service in self.objects:
                with self._lock:
                    return self._service(call, service, self.objects[service])
        return error("SYNTAX", "no such service", 400)

    def _file(self, report):
        text, columns = io.StringIO(), report["columns"]
        cost = "0.290001" if report.get("reporting_decimal_type") == "decimal" else "0,290001"
        rows = [
            [{"day": day, "clicks": clicks, "cost": cost}.get(name, item) for name in columns]
            for (day, item), clicks in self.figures.items()
            if report["start_date"] <= f"{day} 00:00:00" < report["end_date"]
        ]
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows([columns, *rows])
        return Reply(200, text.getvalue().encode(), {"Content-Type": "text/csv"})

    def _service(self, call, service, table):
        ids = call.query["id"].split(",") if "id" in call.query else []
        if any(each not in table for each in ids):
            return error("NOTFOUND", f"{service} not found", 404)
        if call.method == "GET":
            found, start = [table[each] for each in ids or table], int(call.query.get("start_element", 0))
            held = {service: found[0]} if len(ids) == 1 else {f"{service}s": found[start : start + 100]}
            return ok(count=len(found), **held)
        given = parse(call.body)[service] if call.body else {}
        record = (table[ids[0]] if ids else {}) | given
        if service == "line-item" and call.query.get("advertiser_id") != str(record.get("advertiser_id")):
            return error("SYNTAX", "advertiser_id is required")
        if call.method == "DELETE":
            del table[ids[0]]
            return ok()
        taken = [other.get("code") for other in table.values() if other["id"] != record.get("id")]
        if (record.get("code") and record["code"] in taken) or (service == "thing" and not record.get("code")):
            return error("INTEGRITY", "code is missing or already in use")
        if (record.get("quantity") or 0) < 0 or record.get("state") not in (None, "active", "inactive"):
            return error("SYNTAX", "invalid value for " + ("state" if record.get("state") else "quantity"))
        if record.get("budget_intervals") and record.get("daily_budget"):
            return error("INTEGRITY", "budget intervals cannot be used with a top-level budget")
        return ok(id=self.add(service, **record)["id"])

    def _upload(self, call, job):
        if call.headers["Content-Type"] != "application/octet-stream" or call.headers["Authorization"]:
            return Reply(400, {"response": {"status": "ERROR", "errors": ["Wrong headers"]}})
        counts, log, seen, bad_segments = Counter(num_valid=0, num_invalid_user=0), [], set(), set()
        for line in call.body.decode("latin-1").splitlines():
            found = re.fullmatch(r"([\w-]+);(\d+):(-?\d+)(\^\d+)?", line)
            reason = "num_valid"
            if not found or line in seen:
                reason = "num_invalid_format"
            elif found[1] in self.unknown_users:
                reason = "num_invalid_user"
            elif found[2] not in self.objects["segment"]:
                if found[2] in bad_segments:
                    continue
                reason = "num_invalid_segment"
                bad_segments.add(found[2])
            elif found[3] == "-1":
                self.members.pop((found[1] + (found[4] or ""), int(found[2])), None)
            else:
                self.members[found[1] + (found[4] or ""), int(found[2])] = int(found[3])
            seen.add(line)
            counts[reason] += 1
            log += [f"{reason}-{line}"] * (reason != "num_valid")
        job |= {"phase": "completed", "error_log_lines": "\n".join([" ", *log[: self.log_lines]]), **counts}
        job["first"] = {"phase": "validating"}
        return ok(segment_upload={"job_id": "0"})
