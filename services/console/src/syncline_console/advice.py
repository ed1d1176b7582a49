"""Messages are written for the command, and name its flags. The console names its own buttons instead."""

_OPTIONS = "under “Run with options”"
BUTTONS = {
    "run once with --allow-removals": "press “Preview the removals” on the run's page, and then “Run for real”",
    "run once with --allow-changes": "press “Preview the changes” on the run's page, and then “Run for real”",
    "run with --full": f"tick “Read everything” {_OPTIONS}",
    "run with --dry-run": "press “Dry run”",
    "run it with --mode development": f"tick “Development mode” {_OPTIONS}",
    "--limit would leave": "A limit would leave",
    "Add --dry-run": "Tick “Dry run” too",
    "under params, or with --param": f"among the task's parameters, or {_OPTIONS}",
}
"""Whole phrases, so that a record's value in a message stays as it is."""


def in_console(message: str) -> str:
    for phrase, button in BUTTONS.items():
        message = message.replace(phrase, button)
    return message
