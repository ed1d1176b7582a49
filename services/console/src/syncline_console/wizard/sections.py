"""The inputs of each step. They follow from the wizard's state alone, so a posted form is read as it was shown."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from syncline_console.forms import Control, Input, Rows, at, pairs
from syncline_console.wizard import ends, job_steps, lookups, nested, timing
from syncline_console.wizard.inputs import QUOTES, Sections, choices, keyed
from syncline_console.wizard.state import ENDS, Wizard

_FOR_OPERATORS = ("schedule.", "mapping.", "back", "enabled", "not_before", "verify", "renew", "on_mapping_change")
_TWO_WAYS = ("back", "conflict", "source.modified_at", "destination.modified_at")
_ONE_WAY = (
    *("where", "filter", "loop_by", "delete_when", "renew", "duplicates", "on_mapping_change"),
    *(f"source.{name}" for name in ("query", "cursor.", "bookmark", "consume", "decimal", "date_format")),
    *("source.capture", "source.max_log_size"),
    "destination.create_table",
    "exclude_fields",
    "lookup",
)
_TARGET = ("source.channel", "destination.channel", "destination.object", "destination.action", "key")
_TARGET_OF_TABLES = ("destination.schema", "destination.prefix")
_OF_ONE_TABLE = (
    *(
        "where",
        "checks",
        "delete_when",
        "mask",
        "unmask",
        "exclude_fields",
        "trace_fields",
        "searchable",
        "loop_by",
        "on_mapping_change",
    ),
    *(f"source.{name}" for name in ("columns", "version", "query", "bookmark", "consume")),
)


def _named(things: Iterable[dict[str, Any]]) -> dict[str, str]:
    return {each["id"]: f"{each['name']} ({each['id']})" if each["name"] else each["id"] for each in things}


def _channels(wizard: Wizard, ability: str) -> dict[str, str]:
    able = [each for name, each in wizard.channels.items() if wizard.abilities(name)[ability]]
    return {each["id"]: f"{each['name'] or each['id']} · {each['type']}" for each in able}


def _basics(wizard: Wizard) -> Sections:
    kinds = {
        "transfer": "Transfer: moves records",
        "tables": "Tables: copies many at once",
        "job": "Job: runs steps in order",
    }
    loops = choices(("year", "month", "week", "day", "hour", "minute", "second", "list", "file"), "No loop")
    channels: list[Control] = [
        keyed(f"{end}.channel", label, "choice", options={"": "Choose…"} | able, required=True, refreshes=True)
        for end, label, able in (
            ("source", "From", _channels(wizard, "source_options")),
            ("destination", "To", _channels(wizard, "actions")),
        )
    ]
    more: list[Control] = [
        pairs(("params",), "Parameters", f"Use one as {{{{ name }}}}. {QUOTES}"),
        pairs(("debug_params",), "Values for development runs"),
        *ends.period(),
        keyed("loop_by", "Loop by", "choice", "Runs once for each slice, item or file.", options=loops, refreshes=True),
        keyed("managers", "Managers", "names", "The operators who may edit and run it. Empty: all."),
    ]
    if wizard.given("loop_by") == "list" or wizard.given("loop_list"):
        more.append(keyed("loop_list", "Items of the loop", "values", f"Between commas. {QUOTES}"))
    if wizard.is_job and (wizard.given("loop_by") == "file" or wizard.given("loop_files")):
        readable = {"": "None"} | _channels(wizard, "source_options")
        more.append(keyed("loop_files.channel", "Channel of the files", "choice", options=readable))
        more.append(keyed("loop_files.object", "Files", "code", placeholder="orders-*.csv"))
    saved = bool(wizard.task)
    return {
        "main": [
            keyed("name", "Name", required=not saved and not wizard.given("id"), placeholder="Import the price list"),
            keyed("id", "Id", "code", placeholder="Made from the name", locked=saved),
            Input(("kind",), "Kind", "choice", options=kinds, refreshes=True, locked=saved),
        ],
        "ends": [] if wizard.is_job else channels,
        "more": more,
    }


def _mapping(wizard: Wizard) -> Sections:
    modes = {"each": "Choose a value for each field", "same": "Copy the fields of the same name"}
    mode = Input(("mapping", "mode"), "Fields", "choice", options=modes, refreshes=True)
    designs = wizard.given("destination", "create_table")
    columns = [
        Input(("name",), "Column" if designs else "Destination field", "code"),
        Input(("kind",), "Gets", "choice", options={"expression": "Expression", "constant": "Constant"}),
        Input(("value",), "Value", "expression"),
        *([Input(("comment",), "Comment")] if designs else []),
    ]
    rows = Rows(("mapping", "rows"), "Mapping", columns, needs="value")
    copied = dict.fromkeys(row["value"].strip('"') for row in rows.rows(wizard.work) if row["kind"] == "expression")
    typed: list[Control] = [
        ends.type_of(wizard, name) for name in copied if designs and name in wizard.fields("source")
    ]
    hint = "Leave it empty if the mapping only renames. Otherwise list all that is written to the source."
    back = Rows(("back",), "The way back", [Input(("name",), "Source field", "code"), *columns[1:3]], hint)
    shared: Sections = {"main": [mode], "lookups": _lookups(wizard)}
    if at(wizard.work, mode.path) != "each":
        return shared | {"rows": [], "types": [], "back": [back] if back.rows(wizard.work) else []}
    return shared | {"rows": [rows], "types": typed, "back": [back]}


def _lookups(wizard: Wizard) -> list[Control]:
    return lookups.controls(wizard.work, _channels(wizard, "source_options"), wizard.looked_up, choices(ends.TYPES))


def _rules(wizard: Wizard) -> Sections:
    missing = {"keep": "Keep it in the destination", "delete": "Delete it there", "disable": "Mark it as disabled"}
    doubles = {"fail": "Fail the record", "first": "Take the first", "last": "Take the last"}
    resend = {"resend": "Send every record again", "changed_only": "Send only those whose values differ"}
    follows = {"apply": "Change the destination's table", "fail": "Stop, and let a person decide"}
    check = Input(("check",), "Check", "expression", placeholder="Such as price > 0")
    marks = pairs(("missing", "values"), "Values that disable it", name="Field", fields=wizard.fields("destination"))
    guard = "A run that would remove more than both fails before it writes."
    emptied = "A run that would empty one field in more records than both fails before it writes."
    conflicts = {
        "fail": "Fail the record, and let a person decide",
        "source": "The source wins",
        "destination": "The destination wins",
        "newest": "The later change wins",
    }
    clocks = [
        keyed(f"{end}.modified_at", f"Time of a change in the {end}", "code", options=choices(wizard.fields(end)))
        for end in ENDS
        if wizard.given("conflict") == "newest" or wizard.given(end, "modified_at")
    ]
    leaves = "When a record leaves the source"
    if wizard.syncs:
        leaves, missing = "When a record leaves one side", missing | {"keep": "Keep it on the other"}
    return {
        "main": [
            keyed("where", "Send only records where", "expression", placeholder="Such as status <> 'draft'"),
            Rows(("checks",), "Checks", [check], "On the values about to be written. A record that misses one fails."),
            Input(("missing", "kind"), leaves, "choice", options=missing, refreshes=True),
            keyed(
                "conflict",
                "When both sides change a field",
                "choice",
                options=conflicts,
                default="fail",
                refreshes=True,
            ),
            *clocks,
            keyed("duplicates", "When differing rows share a key", "choice", options=doubles, default="fail"),
            *([marks] if at(wizard.work, ("missing", "kind")) == "disable" else []),
            keyed("renew", "Send again after", "code", "Such as 7d, or nightly. This repairs edits made by hand."),
            keyed("on_mapping_change", "When the mapping changes", "choice", options=resend, default="resend"),
            *[keyed("on_schema_change", "When the source's columns change", "choice", options=follows, default="apply")]
            * bool(wizard.given("destination", "create_table") or wizard.given("on_schema_change")),
        ],
        "more": [
            keyed("delete_when", "Remove a record when", "expression", placeholder="Such as is_deleted"),
            keyed("removal_guard.percent", "Removal guard, in percent", "number", guard, placeholder="25"),
            keyed("removal_guard.records", "Removal guard, in records", "number", placeholder="5"),
            keyed("change_guard.percent", "Change guard, in percent", "number", emptied, placeholder="25"),
            keyed("change_guard.records", "Change guard, in records", "number", placeholder="5"),
            keyed("change_guard.changed_percent", "Most changed records, in percent", "number", "Empty: no limit."),
            keyed("mask", "Masked fields", "names", "Traces and errors hold only a hash of them."),
            keyed("unmask", "Unmasked fields", "names", "Personal data that a channel masks by default."),
            keyed("exclude_fields", "Fields to leave out", "names", "They are not read, written or traced."),
            keyed("trace_fields", "Further fields in traces", "names", "Source fields that the task does not use."),
            keyed("searchable", "Searchable fields", "names", "A search finds records by them, as by the match."),
            keyed("keep_removed_for", "Keep traces of removed records for", "code", placeholder="For good"),
            keyed("max_attempts", "Set a record aside after", "number", "So many failures.", placeholder="Never"),
            keyed("keep_undo", "Runs can be undone for", "code", "0s keeps nothing.", placeholder="7d"),
            keyed("chunk_size", "Records in a chunk", "number", placeholder="5000"),
            keyed("retries", "Retries of a chunk", "number", placeholder="3"),
            keyed("debug", "Keep the first records of each run as samples", "flag"),
        ],
    }


@cache
def _zones() -> list[str]:
    return sorted(available_timezones())


def _schedule(wizard: Wizard) -> Sections:
    others = _named(task for task in wizard.tasks if task["id"] != wizard.given("id"))
    waits = "A scheduled run goes ahead only if these have finished since the last one."
    return {
        "main": [
            *timing.inputs(wizard.work.get("schedule", {}), _zones()),
            keyed("enabled", "Enabled", "flag", "If not, it runs only when it is started.", default=True),
        ],
        "more": [
            keyed("not_before", "Not before", "code", "Such as 2027-03-01 08:00."),
            keyed("verify", "Verify the destination", "choice", options=choices(["nightly"], "Only when asked")),
            keyed("timeout", "Stop a run after", "code", placeholder="6h"),
            *([keyed("depends_on", "Depends on", "choices", waits, options=others)] if others else []),
            keyed("notify.mute", "Send no notifications about it", "flag"),
        ],
    }


def _steps(wizard: Wizard) -> Sections:
    free = job_steps.invocable(wizard.spec["id"], wizard.tasks)
    tasks, channels = _named(filter(wizard.me.manages, free)), _channels(wizard, "runs_sql")
    nodes = job_steps.walk(wizard.work.get("steps", ()))
    return {".".join(map(str, path)): job_steps.controls(path, node, tasks, channels) for path, node in nodes}


_BY_STEP = {
    "basics": _basics,
    "source": ends.source,
    "destination": ends.destination,
    "tables": ends.tables,
    "target": ends.target,
    "mapping": _mapping,
    "rules": _rules,
    "schedule": _schedule,
    "steps": _steps,
}


def sections(wizard: Wizard) -> Sections:
    def locked(control: Control) -> bool:
        name = control.name.removeprefix("spec.")
        if wizard.fixed and (name in (*_TARGET, *_TARGET_OF_TABLES) or (wizard.syncs and name == "source.object")):
            return True
        return control.locked or not (wizard.me.has("admin") or name.startswith(_FOR_OPERATORS))

    def fits(control: Control) -> bool:
        """What the action refuses is shown only while it has a value, so that it can be emptied."""
        refused = control.name.removeprefix("spec.").startswith(_ONE_WAY if wizard.syncs else _TWO_WAYS)
        refused |= wizard.has_tables and control.name.removeprefix("spec.") in _OF_ONE_TABLE
        return not refused or bool(at(wizard.work, control.path))

    made = _BY_STEP[wizard.state.step](wizard) if wizard.state.step in _BY_STEP else {}
    made |= nested.sections(wizard.state.step, wizard.work, wizard.takes_children, wizard.fields_to_write_back)
    return {name: [replace(each, locked=locked(each)) for each in own if fits(each)] for name, own in made.items()}


def step_of(path: list[str | int], has_tables: bool = False) -> str:
    """Where a fault in a spec is put right. One of the whole task has no step but the review."""
    first = str(path[0]) if path else ""
    if path[1:2] == ["channel"] or first.startswith("loop_"):
        return "basics"
    if has_tables and first in ("source", "objects", "destination"):
        return "target" if first == "destination" else "tables"
    if path[1:2] == ["modified_at"]:
        return "rules"
    keys = {
        "basics": "id name params debug_params start_date end_date managers",
        "source": "source key",
        "destination": "destination record",
        "mapping": "lookups mapping reverse_mapping children",
        "rules": "where checks on_missing duplicates renew on_mapping_change on_schema_change "
        "delete_when removal_guard mask searchable keep_removed_for keep_undo "
        "unmask exclude_fields change_guard trace_fields max_attempts chunk_size retries debug conflict write_back",
        "schedule": "schedule enabled not_before verify timeout depends_on notify",
        "steps": "steps",
    }
    return next((step for step, own in keys.items() if first in own.split()), "review")
