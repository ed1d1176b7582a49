"""The inputs of the steps that say what is read, and where it is written."""

from collections.abc import Iterable

from syncline_console import wording
from syncline_console.forms import Control, Input, Rows
from syncline_console.wizard import picking
from syncline_console.wizard.inputs import QUOTES, Sections, choices, keyed
from syncline_console.wizard.state import End, Wizard

TYPES = ("text", "integer", "decimal", "float", "boolean", "date", "timestamp", "timestamptz", "json")
_OPERATORS = ("=", "!=", "<", "<=", ">", ">=", "in", "like", "is null", "is not null")


def period() -> list[Control]:
    return [
        keyed("start_date", "Start date", "code", "A date, or such as yesterday -3 days."),
        keyed("end_date", "End date", "code", "Without a time, that day is included."),
    ]


def _file_options(end: End, offered: list[str]) -> list[Control]:
    formats = choices(("csv", "tsv", "xlsx", "xls", "json", "jsonl", "xml", "parquet"), "By the file's name")
    marks = {"": "Default", ".": "Point: 1.5", ",": "Comma: 1,5"}
    reads = {"": "The rows themselves", "log": "Only the rows that the database's log names"}
    known = [
        keyed(f"{end}.format", "Format", "choice", options=formats),
        keyed(f"{end}.delimiter", "Delimiter", "code", "One character. Write a tab as \\t.", exact=True),
        keyed(f"{end}.quote", "Quote", "code", "What encloses a cell, or none.", placeholder='"'),
        keyed(f"{end}.escape", "Escape", "code", "What stands before a quote that is text, or none if it is doubled."),
        keyed(f"{end}.columns", "Columns", "names", "Of a table without a header: their names, between commas."),
        keyed(f"{end}.footer_rows", "Footer rows", "number", "So many rows at the end are no records."),
        keyed(f"{end}.encoding", "Encoding", "code", placeholder="utf-8"),
        keyed(f"{end}.sheet", "Sheet"),
        keyed(f"{end}.records_path", "Path to the records", "code", "In JSON or XML, such as data.items."),
        keyed(f"{end}.member", "Files in a zip archive", "code"),
        keyed(f"{end}.min_age", "Leave files younger than", "code", placeholder="30s"),
        keyed(f"{end}.decimal", "Decimal mark", "choice", options=marks, refreshes=True),
        keyed(f"{end}.date_format", "Date format", "code", "Of dates written as text.", placeholder="%d.%m.%Y"),
        keyed(f"{end}.version", "Version field", "code", "It rises with each change, so a late call undoes nothing."),
        keyed(f"{end}.query", "Query", "expression", "A SELECT to read instead of an object."),
        keyed(f"{end}.capture", "Read", "choice", "The log also shows deletes.", options=reads),
        keyed(
            f"{end}.max_log_size", "Most log to hold back", "code", "Past it, the slot is dropped.", placeholder="10GB"
        ),
        keyed(f"{end}.bookmark", "Read only what has changed, by the system's own bookmark", "flag"),
        keyed(f"{end}.consume", "Remove or archive each item once it is through", "flag"),
        keyed(
            f"{end}.escape_formulas", "Put an apostrophe before what a spreadsheet would compute", "flag", default=True
        ),
    ]
    return [each for each in known if each.path[-1] in offered]


def type_of(wizard: Wizard, name: str) -> Input:
    field = wizard.fields("source").get(name)
    options = choices(TYPES, f"As it is ({field['kind']})" if field else "Remove this type")
    return Input(("spec", "source", "types", name), f"Read {name} as", "choice", options=options)


def _field_list(path: str, label: str, hint: str, fields: Iterable[str]) -> Input:
    """Ticks if the fields are known, and otherwise their names."""
    return keyed(path, label, "choices" if (options := choices(fields)) else "names", hint, options=options)


def source(wizard: Wizard) -> Sections:
    offered, fields = wizard.at_end("source")["source_options"], wizard.fields("source")
    more = _file_options("source", [*offered, "decimal", "date_format"])
    if "cursor" in offered:
        hint = "A time or number that rises with each change. Only what changed since the last run is read."
        more.append(keyed("source.cursor.field", "Read incrementally by", "code", hint, options=choices(fields)))
        more.append(keyed("source.cursor.lookback", "Look back", "number", placeholder="5m"))
        hint = "Once a day, a run reads again from where the cursor stood this long before. 0s: never."
        more.append(keyed("source.cursor.recheck", "Check again", "code", hint, placeholder="7d"))
    if wizard.given("transform") or wizard.given("source", "bad_rows"):
        ways = {"fail": "Fail the run", "skip": "Leave it out of the transform"}
        more.append(keyed("source.bad_rows", "When a row cannot be read", "choice", options=ways, default="fail"))
    if "filter" in offered:
        columns = [
            Input(("field",), "Field", "code", options=choices(fields)),
            Input(("op",), "Is", "choice", options=choices(_OPERATORS)),
            Input(("value",), "Value", "code"),
        ]
        more.append(Rows(("filter",), "Read only rows where", columns, QUOTES))
    return {
        "object": [keyed("source.object", "Read from", "code", "A table, file or resource. * stands for any text.")],
        "main": period() if (wizard.description("source") or {}).get("needs_dates") else [],
        "ticks": [
            _field_list("key", "Key", "The key is the field, or the fields, that tell one record from another.", fields)
        ],
        "types": [type_of(wizard, name) for name in fields],
        "other_types": [type_of(wizard, name) for name in wizard.given("source", "types") or () if name not in fields],
        "more": more,
    }


def destination(wizard: Wizard) -> Sections:
    able = wizard.at_end("destination")
    both = wizard.at_end("source")["actions"]
    actions = {name: wording.action(name) for name in able["actions"] if name != "sync" or name in both}
    hint = "Tasks with the same record type and key speak of the same thing."
    named = wizard.given("destination", "object") or ""
    main: list[Control] = [
        keyed(
            "destination.action", "Action", "choice", options=actions, default=able["default_action"], refreshes=True
        ),
        keyed("record", "Record type", "code", hint, placeholder=named, options=choices(_record_types(wizard))),
    ]
    if "create_table" in able["destination_options"]:
        hint = "Its columns, types and comments are designed in the next step."
        main.append(
            keyed("destination.create_table", "Create the table if it is missing", "flag", hint, refreshes=True)
        )
    if wizard.action == "upsert" or wizard.given("destination", "drained"):
        hint = "For a staging table. What is gone from it is not sent again."
        main.append(keyed("destination.drained", "Its reader empties it", "flag", hint))
    hint = "A match finds a record that is already there. Without one, the fields that the key is mapped to do."
    match = _field_list("destination.match", "Match", hint, wizard.fields("destination"))
    matches = wizard.action not in ("append", "replace") or wizard.given("destination", "match")
    return {
        "object": [keyed("destination.object", "Write to", "code", "A table, file or resource.", required=True)],
        "main": main,
        "ticks": [match] if matches else [],
        "more": _file_options("destination", able["destination_options"]),
    }


def tables(wizard: Wizard) -> Sections:
    mode, listed = wizard.work.get("picking"), choices(wizard.listed)
    if mode == "all":
        ticks = keyed("source.exclude", "Leave out", "choices", "Views are left out in any case.", options=listed)
    else:
        ticks = keyed("source.objects", "Copy", "choices", "A table that is added later is not copied.", options=listed)
    names = [
        keyed("source.objects", "Tables", "names", "Between commas. * stands for any text.", locked=mode == "all"),
        keyed("source.exclude", "Leave out", "names", placeholder="audit_*"),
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


def target(wizard: Wizard) -> Sections:
    changes = {"apply": "Follow the change", "fail": "Stop that table, and let a person decide"}
    return {
        "main": [
            keyed("destination.schema", "Schema", "code", "It is made if it is missing."),
            keyed("destination.prefix", "Prefix", "code", "What stands before each table's name."),
            keyed("destination.create_table", "Create the tables, with their types, keys and indexes", "flag"),
            keyed("on_schema_change", "When a table's columns change", "choice", options=changes, default="apply"),
        ]
    }


def _record_types(wizard: Wizard) -> list[str]:
    return sorted({task["record"] for task in wizard.tasks if task["record"]})
