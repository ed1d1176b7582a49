"""The inputs of each step. They follow from the wizard's state alone, so a posted form is read as it was shown."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from syncline_console import wording
from syncline_console.forms import Control, Input, Kind, Rows, at, pairs
from syncline_console.wizard import job_steps, picking, timing
from syncline_console.wizard.state import ENDS, End, Wizard

Sections = dict[str, list[Control]]
"""A step's template shows each section by its name."""
_FOR_OPERATORS = ("schedule.", "mapping.", "back", "enabled", "not_before", "renew", "on_mapping_change")
_TWO_WAYS = ("back", "conflict", "source.modified_at", "destination.modified_at")
_ONE_WAY = (
    *("where", "filter", "loop_by", "delete_when", "renew", "duplicates", "on_mapping_change"),
    *(f"source.{name}" for name in ("query", "cursor.", "bookmark", "consume", "decimal", "date_format")),
    *("source.capture", "source.max_log_size"),
    "destination.create_table",
    "exclude_fields",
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
_TYPES = ("text", "integer", "decimal", "float", "boolean", "date", "timestamp", "timestamptz", "json")
_OPERATORS = ("=", "!=", "<", "<=", ">", ">=", "in", "like", "is null", "is not null")
_QUOTES = 'A number, true and false are read as such. Put quotes around one that is text: "42".'


def _key(path: str, label: str, kind: Kind = "text", hint: str = "", **more: Any) -> Input:
    return Input(("spec", *path.split(".")), label, kind, hint, **more)


def _choices(values: Iterable[str], empty: str | None = None) -> dict[str, str]:
    return ({} if empty is None else {"": empty}) | {value: value for value in values}


def _named(things: Iterable[dict[str, Any]]) -> dict[str, str]:
    return {each["id"]: f"{each['name']} ({each['id']})" if each["name"] else each["id"] for each in things}


def _channels(wizard: Wizard, ability: str) -> dict[str, str]:
    able = [each for name, each in wizard.channels.items() if wizard.abilities(name)[ability]]
    return {each["id"]: f"{each['name'] or each['id']} · {each['type']}" for each in able}


def _period() -> list[Control]:
    return [
        _key("start_date", "Start date", "code", "A date, or such as yesterday -3 days."),
        _key("end_date", "End date", "code", "Without a time, that day is included."),
    ]


def _basics(wizard: Wizard) -> Sections:
    kinds = {
        "transfer": "Transfer: moves records",
        "tables": "Tables: copies many at once",
        "job": "Job: runs steps in order",
    }
    loops = _choices(("year", "month", "week", "day", "hour", "minute", "second", "list", "file"), "No loop")
    ends: list[Control] = [
        _key(f"{end}.channel", label, "choice", options={"": "Choose…"} | able, required=True, refreshes=True)
        for end, label, able in (
            ("source", "From", _channels(wizard, "source_options")),
            ("destination", "To", _channels(wizard, "actions")),
        )
    ]
    more: list[Control] = [
        pairs(("params",), "Parameters", f"Use one as {{{{ name }}}}. {_QUOTES}"),
        pairs(("debug_params",), "Values for development runs"),
        *_period(),
        _key("loop_by", "Loop by", "choice", "Runs once for each slice, item or file.", options=loops, refreshes=True),
        _key("managers", "Managers", "names", "The operators who may edit and run it. Empty: all."),
    ]
    if wizard.given("loop_by") == "list" or wizard.given("loop_list"):
        more.append(_key("loop_list", "Items of the loop", "values", f"Between commas. {_QUOTES}"))
    if wizard.is_job and (wizard.given("loop_by") == "file" or wizard.given("loop_files")):
        readable = {"": "None"} | _channels(wizard, "source_options")
        more.append(_key("loop_files.channel", "Channel of the files", "choice", options=readable))
        more.append(_key("loop_files.object", "Files", "code", placeholder="orders-*.csv"))
    saved = bool(wizard.task)
    return {
        "main": [
            _key("name", "Name", required=not saved and not wizard.given("id"), placeholder="Import the price list"),
            _key("id", "Id", "code", placeholder="Made from the name", locked=saved),
            Input(("kind",), "Kind", "choice", options=kinds, refreshes=True, locked=saved),
        ],
        "ends": [] if wizard.is_job else ends,
        "more": more,
    }


def _file_options(end: End, offered: list[str]) -> list[Control]:
    formats = _choices(("csv", "tsv", "xlsx", "xls", "json", "jsonl", "xml", "parquet"), "By the file's name")
    marks = {"": "Default", ".": "Point: 1.5", ",": "Comma: 1,5"}
    reads = {"": "The rows themselves", "log": "Only the rows that the database's log names"}
    known = [
        _key(f"{end}.format", "Format", "choice", options=formats),
        _key(f"{end}.delimiter", "Delimiter", "code", "One character. Write a tab as \\t.", exact=True),
        _key(f"{end}.quote", "Quote", "code", "What encloses a cell, or none.", placeholder='"'),
        _key(f"{end}.escape", "Escape", "code", "What stands before a quote that is text, or none if it is doubled."),
        _key(f"{end}.columns", "Columns", "names", "Of a table without a header: their names, between commas."),
        _key(f"{end}.footer_rows", "Footer rows", "number", "So many rows at the end are no records."),
        _key(f"{end}.encoding", "Encoding", "code", placeholder="utf-8"),
        _key(f"{end}.sheet", "Sheet"),
        _key(f"{end}.records_path", "Path to the records", "code", "In JSON or XML, such as data.items."),
        _key(f"{end}.member", "Files in a zip archive", "code"),
        _key(f"{end}.min_age", "Leave files younger than", "code", placeholder="30s"),
        _key(f"{end}.decimal", "Decimal mark", "choice", options=marks, refreshes=True),
        _key(f"{end}.date_format", "Date format", "code", "Of dates written as text.", placeholder="%d.%m.%Y"),
        _key(f"{end}.version", "Version field", "code", "It rises with each change, so a late call undoes nothing."),
        _key(f"{end}.query", "Query", "expression", "A SELECT to read instead of an object."),
        _key(f"{end}.capture", "Read", "choice", "The log also shows deletes.", options=reads),
        _key(
            f"{end}.max_log_size", "Most log to hold back", "code", "Past it, the slot is dropped.", placeholder="10GB"
        ),
        _key(f"{end}.bookmark", "Read only what has changed, by the system's own bookmark", "flag"),
        _key(f"{end}.consume", "Remove or archive each item once it is through", "flag"),
        _key(
            f"{end}.escape_formulas", "Put an apostrophe before what a spreadsheet would compute", "flag", default=True
        ),
    ]
    return [each for each in known if each.path[-1] in offered]


def _type_of(wizard: Wizard, name: str) -> Input:
    field = wizard.fields("source").get(name)
    options = _choices(_TYPES, f"As it is ({field['kind']})" if field else "Remove this type")
    return Input(("spec", "source", "types", name), f"Read {name} as", "choice", options=options)


def _field_list(path: str, label: str, hint: str, fields: Iterable[str]) -> Input:
    """Ticks if the fields are known, and otherwise their names."""
    return _key(path, label, "choices" if (options := _choices(fields)) else "names", hint, options=options)


def _source(wizard: Wizard) -> Sections:
    offered, fields = wizard.at_end("source")["source_options"], wizard.fields("source")
    more = _file_options("source", [*offered, "decimal", "date_format"])
    if "cursor" in offered:
        hint = "A time or number that rises with each change. Only what changed since the last run is read."
        more.append(_key("source.cursor.field", "Read incrementally by", "code", hint, options=_choices(fields)))
        more.append(_key("source.cursor.lookback", "Look back", "number", placeholder="5m"))
        hint = "Once a day, a run reads again from where the cursor stood this long before. 0s: never."
        more.append(_key("source.cursor.recheck", "Check again", "code", hint, placeholder="7d"))
    if wizard.given("transform") or wizard.given("source", "bad_rows"):
        choices = {"fail": "Fail the run", "skip": "Leave it out of the transform"}
        more.append(_key("source.bad_rows", "When a row cannot be read", "choice", options=choices, default="fail"))
    if "filter" in offered:
        columns = [
            Input(("field",), "Field", "code", options=_choices(fields)),
            Input(("op",), "Is", "choice", options=_choices(_OPERATORS)),
            Input(("value",), "Value", "code"),
        ]
        more.append(Rows(("filter",), "Read only rows where", columns, _QUOTES))
    return {
        "object": [_key("source.object", "Read from", "code", "A table, file or resource. * stands for any text.")],
        "main": _period() if (wizard.description("source") or {}).get("needs_dates") else [],
        "ticks": [
            _field_list("key", "Key", "The key is the field, or the fields, that tell one record from another.", fields)
        ],
        "types": [_type_of(wizard, name) for name in fields],
        "other_types": [_type_of(wizard, name) for name in wizard.given("source", "types") or () if name not in fields],
        "more": more,
    }


def _destination(wizard: Wizard) -> Sections:
    able = wizard.at_end("destination")
    both = wizard.at_end("source")["actions"]
    actions = {name: wording.action(name) for name in able["actions"] if name != "sync" or name in both}
    hint = "Tasks with the same record type and key speak of the same thing."
    named = wizard.given("destination", "object") or ""
    main: list[Control] = [
        _key("destination.action", "Action", "choice", options=actions, default=able["default_action"], refreshes=True),
        _key("record", "Record type", "code", hint, placeholder=named, options=_choices(_record_types(wizard))),
    ]
    if "create_table" in able["destination_options"]:
        hint = "Its columns, types and comments are designed in the next step."
        main.append(_key("destination.create_table", "Create the table if it is missing", "flag", hint, refreshes=True))
    if wizard.action == "upsert" or wizard.given("destination", "drained"):
        hint = "For a staging table. What is gone from it is not sent again."
        main.append(_key("destination.drained", "Its reader empties it", "flag", hint))
    hint = "A match finds a record that is already there. Without one, the fields that the key is mapped to do."
    match = _field_list("destination.match", "Match", hint, wizard.fields("destination"))
    matches = wizard.action not in ("append", "replace") or wizard.given("destination", "match")
    return {
        "object": [_key("destination.object", "Write to", "code", "A table, file or resource.", required=True)],
        "main": main,
        "ticks": [match] if matches else [],
        "more": _file_options("destination", able["destination_options"]),
    }


def _tables(wizard: Wizard) -> Sections:
    mode, listed = wizard.work.get("picking"), _choices(wizard.listed)
    if mode == "all":
        ticks = _key("source.exclude", "Leave out", "choices", "Views are left out in any case.", options=listed)
    else:
        ticks = _key("source.objects", "Copy", "choices", "A table that is added later is not copied.", options=listed)
    names = [
        _key("source.objects", "Tables", "names", "Between commas. * stands for any text.", locked=mode == "all"),
        _key("source.exclude", "Leave out", "names", placeholder="audit_*"),
    ]
    ticked = bool(listed) and mode != "patterns"
    columns = [Input(("name",), "Table", "code", options=listed)]
    columns += [Input((key,), label, "code") for key, label in picking.RULES.items()]
    hint = "Fields go between commas. A table's own key is used unless you name one."
    return {
        "mode": [Input(("picking",), "Which tables", "choice", options=picking.MODES, refreshes=True)],
        "ticks": [ticks] if ticked else [],
        "names": [] if ticked else [*names],
        "each": [Rows(("each",), "Rules", columns, hint)],
        "more": _file_options("source", [*wizard.at_end("source")["source_options"], "decimal", "date_format"]),
    }


def _target(wizard: Wizard) -> Sections:
    changes = {"apply": "Follow the change", "fail": "Stop that table, and let a person decide"}
    return {
        "main": [
            _key("destination.schema", "Schema", "code", "It is made if it is missing."),
            _key("destination.prefix", "Prefix", "code", "What stands before each table's name."),
            _key("destination.create_table", "Create the tables, with their types, keys and indexes", "flag"),
            _key("on_schema_change", "When a table's columns change", "choice", options=changes, default="apply"),
        ]
    }


def _record_types(wizard: Wizard) -> list[str]:
    return sorted({task["record"] for task in wizard.tasks if task["record"]})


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
    typed: list[Control] = [_type_of(wizard, name) for name in copied if designs and name in wizard.fields("source")]
    hint = "Leave it empty if the mapping only renames. Otherwise list all that is written to the source."
    back = Rows(("back",), "The way back", [Input(("name",), "Source field", "code"), *columns[1:3]], hint)
    if at(wizard.work, mode.path) != "each":
        return {"main": [mode], "rows": [], "types": [], "back": [back] if back.rows(wizard.work) else []}
    return {"main": [mode], "rows": [rows], "types": typed, "back": [back]}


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
        _key(f"{end}.modified_at", f"Time of a change in the {end}", "code", options=_choices(wizard.fields(end)))
        for end in ENDS
        if wizard.given("conflict") == "newest" or wizard.given(end, "modified_at")
    ]
    leaves = "When a record leaves the source"
    if wizard.syncs:
        leaves, missing = "When a record leaves one side", missing | {"keep": "Keep it on the other"}
    return {
        "main": [
            _key("where", "Send only records where", "expression", placeholder="Such as status <> 'draft'"),
            Rows(("checks",), "Checks", [check], "On the values about to be written. A record that misses one fails."),
            Input(("missing", "kind"), leaves, "choice", options=missing, refreshes=True),
            _key(
                "conflict",
                "When both sides change a field",
                "choice",
                options=conflicts,
                default="fail",
                refreshes=True,
            ),
            *clocks,
            _key("duplicates", "When differing rows share a key", "choice", options=doubles, default="fail"),
            *([marks] if at(wizard.work, ("missing", "kind")) == "disable" else []),
            _key("renew", "Send again after", "code", "Such as 7d, or nightly. This repairs edits made by hand."),
            _key("on_mapping_change", "When the mapping changes", "choice", options=resend, default="resend"),
            *[_key("on_schema_change", "When the source's columns change", "choice", options=follows, default="apply")]
            * bool(wizard.given("destination", "create_table") or wizard.given("on_schema_change")),
        ],
        "more": [
            _key("delete_when", "Remove a record when", "expression", placeholder="Such as is_deleted"),
            _key("removal_guard.percent", "Removal guard, in percent", "number", guard, placeholder="25"),
            _key("removal_guard.records", "Removal guard, in records", "number", placeholder="5"),
            _key("change_guard.percent", "Change guard, in percent", "number", emptied, placeholder="25"),
            _key("change_guard.records", "Change guard, in records", "number", placeholder="5"),
            _key("change_guard.changed_percent", "Most changed records, in percent", "number", "Empty: no limit."),
            _key("mask", "Masked fields", "names", "Traces and errors hold only a hash of them."),
            _key("unmask", "Unmasked fields", "names", "Personal data that a channel masks by default."),
            _key("exclude_fields", "Fields to leave out", "names", "They are not read, written or traced."),
            _key("trace_fields", "Further fields in traces", "names", "Source fields that the task does not use."),
            _key("searchable", "Searchable fields", "names", "A search finds records by them, as by the match."),
            _key("keep_removed_for", "Keep traces of removed records for", "code", placeholder="For good"),
            _key("max_attempts", "Set a record aside after", "number", "So many failures.", placeholder="Never"),
            _key("chunk_size", "Records in a chunk", "number", placeholder="5000"),
            _key("retries", "Retries of a chunk", "number", placeholder="3"),
            _key("debug", "Keep the first records of each run as samples", "flag"),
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
            _key("enabled", "Enabled", "flag", "If not, it runs only when it is started.", default=True),
        ],
        "more": [
            _key("not_before", "Not before", "code", "Such as 2027-03-01 08:00."),
            _key("timeout", "Stop a run after", "code", placeholder="6h"),
            *([_key("depends_on", "Depends on", "choices", waits, options=others)] if others else []),
            _key("notify.mute", "Send no notifications about it", "flag"),
        ],
    }


def _steps(wizard: Wizard) -> Sections:
    free = job_steps.invocable(wizard.spec["id"], wizard.tasks)
    tasks, channels = _named(filter(wizard.me.manages, free)), _channels(wizard, "runs_sql")
    nodes = job_steps.walk(wizard.work.get("steps", ()))
    return {".".join(map(str, path)): job_steps.controls(path, node, tasks, channels) for path, node in nodes}


_BY_STEP = {
    "basics": _basics,
    "source": _source,
    "destination": _destination,
    "tables": _tables,
    "target": _target,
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
        "mapping": "mapping reverse_mapping",
        "rules": "where checks on_missing duplicates renew on_mapping_change on_schema_change "
        "delete_when removal_guard mask searchable keep_removed_for "
        "unmask exclude_fields change_guard trace_fields max_attempts chunk_size retries debug conflict",
        "schedule": "schedule enabled not_before timeout depends_on notify",
        "steps": "steps",
    }
    return next((step for step, own in keys.items() if first in own.split()), "review")
