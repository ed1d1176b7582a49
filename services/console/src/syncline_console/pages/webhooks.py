"""A task's webhook: how its calls are signed, and a new URL. Apart from the wizard, whose form must hold no secret."""

from fastapi import APIRouter, Response

from syncline_console import forms
from syncline_console.apis import Json, Refused, route
from syncline_console.forms import Input
from syncline_console.rendering import url
from syncline_console.visit import Form, Visit, Visiting

router = APIRouter()
_SCHEMES = {"none": "Not signed", "standard": "Standard Webhooks", "hmac": "An HMAC of the body, in a header"}
_OF_A_SIGNATURE = ("verify", "secret", "overlap", "replay_window")


def _inputs(is_signed: bool) -> dict[str, list[Input]]:
    """By the schemes that take them."""
    kept = " Leave it empty to keep the saved one, unless you choose another kind of signature." * is_signed
    algorithms = {"sha256": "SHA-256", "sha1": "SHA-1", "sha512": "SHA-512"}
    return {
        "none standard hmac": [Input(("scheme",), "Calls are", "choice", options=_SCHEMES)],
        "hmac": [
            Input(("hmac", "header"), "Header", "code", placeholder="X-Signature"),
            Input(("hmac", "prefix"), "Text before the HMAC", "code", placeholder="Such as sha256=", exact=True),
            Input(("hmac", "algorithm"), "Algorithm", "choice", options=algorithms, default="sha256"),
            Input(
                ("hmac", "encoding"), "Encoding", "choice", options={"hex": "Hex", "base64": "Base64"}, default="hex"
            ),
        ],
        "standard hmac": [
            Input(("secret",), "Secret", "secret", f"The sender's. It is never shown again.{kept}"),
            Input(("overlap",), "Accept a replaced secret for", "code", "0s ends that at once.", placeholder="1d"),
        ],
        "standard": [Input(("replay_window",), "Refuse calls older than", "code", placeholder="5m")],
        "none hmac": [Input(("id_header",), "Header with the delivery id", "code", placeholder="Idempotency-Key")],
    }


def unfold(webhook: Json) -> Json:
    verify = webhook.get("verify")
    return webhook | (
        {"scheme": "hmac", "hmac": dict(verify)} if isinstance(verify, dict) else {"scheme": verify or "none"}
    )


def fold(document: Json) -> Json:
    """What the chosen scheme does not take is left out. Keys that the form has no input for are kept."""
    scheme = document.get("scheme")
    unused = {"standard": ("id_header",), "hmac": ("replay_window",)}.get(str(scheme), _OF_A_SIGNATURE)
    verify = {"verify": document.get("hmac", {}) if scheme == "hmac" else scheme}
    return {key: value for key, value in (document | verify).items() if key not in ("scheme", "hmac", *unused)}


async def _form_for(visit: Visiting, task_id: str) -> tuple[Json, Json, dict[str, list[Input]]]:
    visit.require("admin", "change a webhook")
    task = await visit.api.get(route("tasks", task_id))
    document = unfold(task["spec"].get("webhook") or {})
    return task, document, _inputs(document["scheme"] != "none")


@router.get("/tasks/{task_id}/webhook/edit")
async def edit_webhook(visit: Visit, task_id: str) -> Response:
    task, document, inputs = await _form_for(visit, task_id)
    if not task["webhook_url"]:
        why = ['To give it one, choose "When its webhook is called".']
        return visit.go(url("tasks", task_id, "edit", step="schedule"), "This task has no webhook.", warnings=why)
    return visit.page("webhook_form.html", task=task, document=document, inputs=inputs)


@router.post("/tasks/{task_id}/webhook/edit")
async def save_webhook(visit: Visit, task_id: str, form: Form) -> Response:
    """A refusal gives only the faults, so that the secret comes back in no reply."""
    task, document, inputs = await _form_for(visit, task_id)
    forms.edit(document, [each for group in inputs.values() for each in group], form)
    forms.put(task["spec"], ("webhook",), fold(document) or None)
    try:
        saved = await visit.api.call("PUT", route("tasks", task_id), task["spec"])
    except Refused as refusal:
        return visit.page("faults.html", faults=refusal.faults, skip=3)
    return visit.go(url("tasks", task_id), "The webhook is saved. Its URL is the same.", warnings=saved["warnings"])


@router.post("/tasks/{task_id}/webhook-url")
async def replace_url(visit: Visit, task_id: str) -> Response:
    await visit.api.post(route("tasks", task_id, "webhook-url"))
    return visit.go(url("tasks", task_id), "The webhook has a new URL. Give it to the sender.")
