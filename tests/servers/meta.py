"""A stand-in for the Graph API: an audience, a dataset and an ad account, with their documented rules."""

import hmac
import json
import re
import time
from urllib.parse import parse_qsl

from tests.servers.rest_shop import MisbehavingShop, Reply

HASHED = {"EMAIL", "PHONE", "GEN", "DOBY", "DOBM", "DOBD", "LN", "FN", "CT", "ST", "ZIP", "COUNTRY"}
HASHED |= {"em", "ph", "fn", "ln", "db", "ge", "ct", "st", "zp", "country"}
SOURCES = {"website", "app", "email", "physical_store", "phone_call", "chat", "system_generated", "other"}


def error(code, message="Invalid parameter", **more):
    return Reply(400, {"error": {"message": message, "type": "OAuthException", "code": code, **more}})


def unhashed(values):
    return any(not re.fullmatch("[0-9a-f]{64}", value) for key, value in values.items() if key in HASHED)


class Meta(MisbehavingShop):
    type = "meta"

    def __init__(self):
        super().__init__()
        self.members, self.events, self.flagged = {}, [], False
        self.figures, self.archived, self.jobs = {}, set(), {}

    def publish(self, _report, figures):
        self.figures = figures

    def channel(self, **settings):
        return {"url": self.origin, "access_token": "EAAtoken", "app_secret": "shh", "accounts": [1234567]} | settings

    def properly(self, call):
        proof = hmac.new(b"shh", b"EAAtoken", "sha256").hexdigest()
        if [call.query.get(name) for name in ("access_token", "appsecret_proof")] != ["EAAtoken", proof]:
            return error(190, "Invalid OAuth access token")
        form = dict(parse_qsl(call.body.decode()))
        match call.method, call.path.removeprefix("/v27.0/"):
            case "GET", "me":
                return Reply(200, {"id": "3"})
            case "GET", "act_1234567":
                return Reply(200, {"id": "act_1234567", "account_id": "1234567"})
            case "POST", "act_1234567/insights":
                self.jobs[job := str(900 + len(self.jobs))] = self._job(form)
                return Reply(200, {"report_run_id": job})
            case "GET", job if job in self.jobs:
                status, percent = self.jobs[job]["steps"].pop(0)
                return Reply(200, {"id": job, "async_status": status, "async_percent_completion": percent})
            case "GET", path if (job := path.removesuffix("/insights")) in self.jobs and not self.jobs[job]["steps"]:
                start = int(call.query.get("after", 0))
                rows, cursors = self.jobs[job]["rows"][start : start + 2], {"before": "0", "after": str(start + 2)}
                return Reply(200, {"data": rows} | ({"paging": {"cursors": cursors}} if rows else {}))
            case "POST", "1/users" | "2384000000/users" if {"session_id", "batch_seq"} <= json.loads(
                form["session"]
            ).keys():
                return self._users(json.loads(form["payload"]), form.get("method") == "DELETE")
            case "POST", "2/events" | "1093000000/events":
                return self._events(json.loads(form["data"]))
        return error(100, "Unsupported post request", error_subcode=33)

    def _job(self, form):
        days, fields, rows = json.loads(form["time_range"]), json.loads(form["fields"]), []
        with_archived = any("ARCHIVED" in each["value"] for each in json.loads(form.get("filtering", "[]")))
        for (day, item), clicks in self.figures.items():
            if days["since"] <= str(day) <= days["until"] and (with_archived or item not in self.archived):
                row = {name: str(item) for name in fields if name.endswith(("_id", "_name"))}
                row |= {"date_start": str(day), "date_stop": str(day), "clicks": str(clicks), "spend": "0.29"}
                row |= {"account_currency": "EUR", "actions": [{"action_type": "purchase", "value": "2"}]}
                rows.append(row | dict.fromkeys(json.loads(form.get("breakdowns", "[]")), "other"))
        return {"rows": rows, "steps": [("Job Not Started", 0), ("Job Completed", 99), ("Job Completed", 100)]}

    def _users(self, payload, remove):
        if self.flagged:
            return error(100, error_subcode=1713230, error_user_title="Audience Upload Blocked")
        if len(payload["data"]) > 10_000 or set(payload["schema"]) - HASHED - {"EXTERN_ID", "MADID"}:
            return error(100)
        members = [{k: v for k, v in zip(payload["schema"], row, strict=True) if v} for row in payload["data"]]
        valid = [member for member in members if not unhashed(member)]
        for member in valid:
            self.members.pop(str(member), None) if remove else self.members.update({str(member): member})
        return Reply(200, {"num_received": len(members), "num_invalid_entries": len(members) - len(valid)})

    def _events(self, events):
        for event in events:
            days = 62 if event["action_source"] == "physical_store" else 7
            if len(events) > 1000 or event["event_time"] < time.time() - days * 86_400 or unhashed(event["user_data"]):
                return error(100)
            if event["action_source"] not in SOURCES:
                return error(100, error_user_msg="That is no action source")
        self.events += events
        return Reply(200, {"events_received": len(events), "messages": []})
