"""Who is told of what, and what was sent."""

import asyncio
import re

from fastapi import APIRouter, Response

from syncline_common.service.faults import ID_PATTERN, ID_RULE
from syncline_console import forms, wording
from syncline_console.apis import Json, Refused, route
from syncline_console.forms import Input
from syncline_console.visit import Form, Visit, Visiting

router = APIRouter()
_FORMATS = {"": "No webhook", "json": "JSON", "slack": "Slack message"}
_NEW = {"events": ["failure", "partial_success", "recovery"]}


@router.get("/notifications")
async def list_notifications(visit: Visit, cursor: str = "") -> Response:
    rules, sent = await asyncio.gather(
        visit.api.every("/v1/notifications/rules"), visit.api.get("/v1/notifications", cursor=cursor)
    )
    return visit.page("notifications.html", rules=rules, sent=sent)


async def _form_for(visit: Visiting, rule_id: str) -> tuple[Json, list[Input], list[Json]]:
    visit.require("admin", "change notifications")
    rules = await visit.api.every("/v1/notifications/rules")
    rule = next((each for each in rules if each["id"] == rule_id), None)
    if rule_id and rule is None:
        raise Refused(404, f'There is no rule "{rule_id}".')
    kept = f"Leave it empty to keep the one at {rule['webhook_host']}." if rule and rule["webhook_host"] else ""
    inputs = [
        Input(("id",), "Id", "code", placeholder="operations", required=True, locked=bool(rule)),
        Input(("events",), "Tell when", "choices", options=wording.EVENTS),
        Input(("tasks",), "Tasks", "names", "Ids between commas, in which * stands for any text.", placeholder="*"),
        Input(("email",), "E-mail to", "names", "Addresses between commas."),
        Input(("webhook", "format"), "Webhook", "choice", options=_FORMATS),
        Input(("webhook", "url"), "Webhook URL", "secret", f"It is never shown again. {kept}"),
        Input(("no_success_for",), "“A while” without success is", "code", "Such as 6h or 2d.", placeholder="1d"),
        Input(("lag_over",), "“Behind” is more than", "code", "Such as 30s or 1h.", placeholder="5m"),
        Input(("digest_at",), "Digest at", "time", "In the workspace's time zone."),
    ]
    return (rule["spec"] | {"id": rule_id} if rule else dict(_NEW)), inputs, rules


@router.get("/notifications/rule")
async def edit_rule(visit: Visit, id: str = "") -> Response:
    document, inputs, _ = await _form_for(visit, id)
    return visit.page("rule_form.html", document=document, inputs=inputs, saved=id)


@router.post("/notifications/rule")
async def save_rule(visit: Visit, form: Form, id: str = "") -> Response:
    document, inputs, rules = await _form_for(visit, id)
    forms.edit(document, inputs, form)
    name = document.pop("id", "")
    try:
        if not id and (not name or any(rule["id"] == name for rule in rules)):
            raise Refused(409, "Give the rule an id that no other rule has.")
        if not re.fullmatch(ID_PATTERN, name):
            raise Refused(422, f"{wording.sentence(ID_RULE)}.")
        if not document.get("events"):
            raise Refused(422, "Tick at least one occasion.")
        saved = await visit.api.call("PUT", route("notifications", "rules", name), document)
    except Refused as refusal:
        return visit.page("faults.html", faults=refusal.faults, skip=3)
    return visit.go("/notifications", "The rule is saved.", warnings=saved["warnings"])


@router.post("/notifications/rules/{rule_id}/test")
async def try_rule(visit: Visit, rule_id: str) -> Response:
    tried = await visit.api.post(route("notifications", "rules", rule_id, "test"))
    errors = [each["error"] for each in tried["items"] if each["error"]]
    if all(each["status"] != "sent" for each in tried["items"]):
        raise Refused(424, f"The test did not arrive. {' '.join(errors)}")
    said = "The test reached some recipients, but not all." if errors else "The test was sent."
    return visit.go("/notifications", said, warnings=errors)


@router.post("/notifications/rules/{rule_id}/delete")
async def delete_rule(visit: Visit, rule_id: str) -> Response:
    await visit.api.call("DELETE", route("notifications", "rules", rule_id))
    return visit.go("/notifications", f'The rule "{rule_id}" is deleted.')
