"""notifications: what was sent, the rules, and a test of one."""

from typing import Annotated, Literal

import typer

from syncline.api import route
from syncline.commands.connecting import connect
from syncline.commands.options import After, AsJson, Limit, OfTask, Yes, confirm, leads_on, report, report_list
from syncline.errors import FAILED
from syncline.render import notifications as views
from syncline.render.text import done, show, warn

notifications = typer.Typer(invoke_without_command=True)
RuleId = Annotated[str, typer.Argument(metavar="RULE", help="Its name under `notifications` in syncline.yaml.")]


@notifications.callback()
def list_notifications(
    context: typer.Context,
    rule: Annotated[str | None, typer.Option(metavar="ID", help="Only of this rule.")] = None,
    task: OfTask = None,
    status: Annotated[Literal["pending", "sent", "failed"] | None, typer.Option(help="Only with this status.")] = None,
    limit: Limit = 20,
    cursor: After = None,
    as_json: AsJson = False,
) -> None:
    """List notifications, or show or test their rules."""
    if leads_on(context):
        return
    with connect() as api:
        page = api.listing("/v1/notifications", limit, cursor=cursor, rule=rule, task=task, status=status)
    report_list(page, as_json, views.notification_list, "There are no such notifications.")


@notifications.command("rules")
def list_rules(as_json: AsJson = False) -> None:
    """List the rules, without their webhooks' URLs."""
    with connect() as api:
        page = api.get("/v1/notifications/rules")
    report_list(
        page, as_json, views.rule_list, "There are no rules. Write them under `notifications` in syncline.yaml."
    )
    for rule in page["items"]:
        for warning in rule["warnings"]:
            warn(f"{rule['id']}: {warning}")


@notifications.command("test")
def try_rule(rule: RuleId, as_json: AsJson = False) -> None:
    """Send a test to a rule's receivers. Exit 1 if one was not reached."""
    with connect() as api:
        page = api.post(route("notifications", "rules", rule, "test"))
    report(page, as_json, views.notification_list(page["items"]))
    if any(item["error"] for item in page["items"]):
        raise typer.Exit(FAILED)


@notifications.command("delete")
def delete_rule(rule: RuleId, yes: Yes = False) -> None:
    """Delete a rule. If syncline.yaml has it, the next apply brings it back."""
    with connect() as api:
        confirm(f"Delete the notification rule {rule}?", yes)
        api.call("DELETE", route("notifications", "rules", rule))
    show(done(f"Deleted the rule {rule}."))
