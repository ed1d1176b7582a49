"""The APIs' words as people read them. A word that is not listed is shown as it is."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

STATUSES = {
    "queued": "Queued",
    "running": "Running",
    "success": "Success",
    "partial_success": "Partial success",
    "failed": "Failed",
    "cancelled": "Cancelled",
    "skipped": "Skipped",
}
STATES = {"created": "Created", "modified": "Modified", "removed": "Removed", "neutral": "Neutral", "failed": "Failed"}
TONES = {
    word: tone
    for tone, listed in {
        "good": "success created create resolved sent",
        "busy": "running modified modify link",
        "warn": "partial_success differs removed remove disable paused different extra",
        "bad": "failed missing",
    }.items()
    for word in listed.split()
}
PHASES = {
    "start": "Start",
    "connect_source": "Connect to source",
    "connect_destination": "Connect to destination",
    "stage": "Read and map",
    "compare": "Compare with the destination",
    "plan": "Find changes",
    "apply": "Write",
    "finish": "Finish",
}
ACTIONS = {
    "upsert": "Create or update",
    "create": "Create only",
    "update": "Update only",
    "delete": "Delete",
    "link": "Link only",
    "append": "Append",
    "replace": "Replace",
    "sync": "Sync both ways",
}
STEPS = {
    "invoke": "Run the task",
    "assign": "Set parameters",
    "sql": "Run SQL",
    "continue_if": "Go on only if",
    "parallel": "Run branches at once",
    "noop": "Do nothing",
}
EVENTS = {
    "failure": "A run fails",
    "partial_success": "Some records fail",
    "connection_error": "A channel cannot be reached",
    "recovery": "A task recovers",
    "success": "A run succeeds",
    "schema_change": "A table's schema changes",
    "no_success": "No success for a while",
    "lag": "A continuous task falls behind",
    "differences": "A verification finds differences",
    "digest": "Daily digest",
}
GUARDS = {
    "removal_guard": {"option": "allow_removals", "button": "Preview the removals"},
    "records_failed": {"option": "allow_removals", "button": "Preview the removals"},
    "schema_changed": {"option": "allow_changes", "button": "Preview the changes"},
    "change_guard": {"option": "allow_changes", "button": "Preview the changes"},
}
CAUSES = {
    "malformed_row": ("Malformed row", "A row of the source cannot be read. Correct it there."),
    "empty_key": ("Empty key", "A field of the key is empty. Fill it in the source."),
    "duplicate_key": ("Duplicate key", "Several rows have this key, and they differ. Keep one in the source."),
    "invalid_value": ("Invalid value", "A value does not fit its field. Correct it in the source."),
    "expression_failed": ("Expression failed", "The mapping cannot be computed for these records."),
    "check_failed": ("Check failed", "One of the task's checks is not true. Correct the source, or the check."),
    "missing_reference": ("Missing reference", "A record that these refer to has not arrived. Run its task first."),
    "ambiguous_reference": ("Ambiguous reference", "Several tasks link what these refer to. Name one in ref()."),
    "empty_match": ("Empty match", "A field that finds the counterpart is empty."),
    "ambiguous_match": ("Ambiguous match", "Several records of the destination fit. Remove the doubles there."),
    "match_clash": ("Match clash", "The counterpart that was found belongs to another record."),
    "counterpart_changed": (
        "Counterpart changed",
        "The linked row has other match values now. Say for each record whether that row is the same one or another.",
    ),
    "refused": ("Refused by the destination", "Each message is the destination's own."),
    "destination_unavailable": ("Destination unavailable", "It did not confirm them. Retry once it is back."),
    "outcome_unknown": ("Outcome unknown", "Look in the destination. Resolve what is there, and retry the rest."),
    "changed_since": ("Changed since", "A later run or a person has changed these, so the undo left them alone."),
    "not_undoable": ("Cannot be undone", "Their old values are not known, or the destination refuses them."),
    "write_back_failed": ("Write-back failed", "The source did not store their outcome. The next run tries again."),
    "conflict": (
        "Conflict",
        "Both sides changed the same field. Say for each record whose value to keep, and run the task.",
    ),
}
REMEDIES = {
    "counterpart_changed": {"keep-link": "It is the same record", "drop-link": "It is another record"},
    "conflict": {"keep-source": "Keep the source's", "keep-destination": "Keep the destination's"},
}
ANOTHER_RECORD = {
    False: "The next run leaves that row alone, and sends this record as a new one.",
    True: (
        "The next run copies that row to the other side as a new record. If the row is in the destination, this record "
        "gets a new one there. If it is in the source, this record counts as removed, so a task that carries removals "
        "over deletes or disables it in the destination."
    ),
}
"""What follows from "It is another record", by whether the task is a two-way sync."""
# The audit log has words of its own only for what changes the set-up.
_DEEDS = {
    r"POST tasks/([^/]+)/runs": "Started",
    r"POST tasks/([^/]+)/pause": "Paused",
    r"POST tasks/([^/]+)/resume": "Resumed",
    r"POST tasks/([^/]+)/restart": "Restarted records of",
    r"POST tasks/([^/]+)/failures/retry": "Retried failures of",
    r"POST tasks/([^/]+)/failures/ignore": "Ignored failures of",
    r"POST tasks/([^/]+)/failures/resolve": "Resolved failures of",
    r"POST tasks/([^/]+)/erase": "Erased records of",
    r"POST tasks/([^/]+)/publish": "Published the draft of",
    r"POST tasks/([^/]+)/webhook-url": "Replaced the webhook URL of",
    r"PUT tasks/([^/]+)/cursor": "Set the cursor of",
    r"POST runs/([^/]+)/approve": "Approved the run",
    r"POST runs/([^/]+)/cancel": "Cancelled the run",
    r"POST channels/([^/]+)/test": "Tested the channel",
    r"PUT notifications/rules/([^/]+)": "Saved the notification rule",
    r"DELETE notifications/rules/([^/]+)": "Deleted the notification rule",
    r"POST notifications/rules/([^/]+)/test": "Tested the notification rule",
    r"POST (workspace|executors)/pause": "Paused the",
    r"POST (workspace|executors)/resume": "Resumed the",
}


def differing(counts: Mapping[str, int]) -> int:
    return sum(counts.get(kind, 0) for kind in ("missing", "different", "extra"))


def verdict(run: Mapping[str, Any]) -> str:
    """Its status. A verification that has found differences has done its work, but is no good news."""
    differs = run["status"] == "success" and run["options"]["dry_run"] and differing(run["counts"])
    return "differs" if differs else str(run["status"])


def label(word: str) -> str:
    return sentence(word.replace("_", " "))


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def cause(code: str) -> tuple[str, str]:
    return CAUSES.get(code, (label(code), ""))


def deed(method: str, path: str) -> tuple[str, str]:
    """What a call did, and to what. One that is not listed is shown as the call."""
    for pattern, told in _DEEDS.items():
        if found := re.fullmatch(pattern, f"{method} {path.removeprefix('/v1/')}"):
            return told, found[1]
    return "", f"{method} {path}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def schedule(spec: dict[str, Any], workspace_zone: str, reader_zone: str) -> str:
    """Short enough for a list. A time of day names its zone, unless that is the reader's."""
    given = spec.get("schedule", "manual")
    if isinstance(given, str):
        return label(given)
    kind, detail = next((key, value) for key, value in given.items() if key != "timezone")
    told = {"nightly": "", "hourly": f"at :{detail:0>2}", "daily": f"at {detail}"}.get(kind, detail)
    zone = given.get("timezone") or workspace_zone
    named = kind in ("daily", "weekly", "monthly", "cron") and zone != reader_zone
    return " ".join(filter(None, [label(kind), str(told), zone if named else ""]))


def lag(seconds: float) -> str:
    if seconds < 1:
        return "Up to date"
    size, unit = next(each for each in ((86_400, "d"), (3_600, "h"), (60, "min"), (0.5, "s")) if seconds >= 2 * each[0])
    return f"{int(seconds / max(size, 1))} {unit} behind"


def task_status(task: dict[str, Any]) -> str:
    return "running" if task["running_run"] else task["status"] or "never_run"


def twice(names: Iterable[str]) -> list[tuple[str, str]]:
    """Options whose labels are their values."""
    return [(name, name) for name in names]


def action(name: str) -> str:
    return ACTIONS.get(name, label(name))


def step_kind(step: dict[str, Any]) -> str:
    return next((kind for kind in STEPS if step.get(kind) is not None), "noop")


def parameters(spec: dict[str, Any]) -> dict[str, Any]:
    return {**spec.get("params", {}), **{name: spec[name] for name in ("start_date", "end_date") if spec.get(name)}}


def tables(source: dict[str, Any]) -> str:
    """Which a task of many tables copies."""

    def listed(names: list[str]) -> str:
        return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if names[5:] else "")

    objects, excluded = source.get("objects") or [], source.get("exclude")
    return ("every table" if objects == ["*"] else listed(objects)) + (f", but {listed(excluded)}" if excluded else "")


def table_names(destination: dict[str, Any]) -> str:
    named = ".".join(filter(None, [destination.get("schema"), f"{destination.get('prefix', '')}*"]))
    return "the same names" if named == "*" else named
