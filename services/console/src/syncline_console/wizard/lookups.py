"""A task's lookups as rows: one for each field that has to match. What the rows do not show is kept as it was."""

from collections.abc import Iterable, Iterator, Sequence

from syncline_common.service.faults import Fault
from syncline_console.apis import Json
from syncline_console.forms import Control, Input, Rows
from syncline_console.wizard.quoting import as_expression

MATCHES = {"one": "One, or fail", "optional": "One, or none", "many": "A list, or fail", "any": "A list, or none"}
_FLAGS = {"one": (), "optional": ("optional",), "many": ("many",), "any": ("optional", "many")}
_SHOWN = ("channel", "object", "on", "optional", "many", "types")
_OF_ANY_CHANNEL = ("decimal", "date_format", "order_by", "fields")


def controls(work: Json, channels: Json, fields: Sequence[tuple[str, str]], types: Json) -> list[Control]:
    """`fields` has each lookup with each of its fields, as far as they are known."""
    written = any(not row["channel"] for row in work.get("lookups") or ())
    columns = [
        Input(("name",), "Lookup", "code", placeholder="rate"),
        Input(("channel",), "Channel", "choice", options={"": "Its values" if written else "Choose…"} | channels),
        Input(("object",), "Table or file", "code"),
        Input(("field",), "Its field", "code", options={field: field for _, field in fields}),
        Input(("value",), "Must equal", "expression"),
        Input(("matches",), "Matches", "choice", options=MATCHES),
    ]
    hint = (
        "Use its fields in any expression, as in rate.factor. To match on a second field, add a row of the same name."
    )
    dotted = {f"{name}.{field}": f"{name}.{field}" for name, field in fields}
    typed = [
        Input(("name",), "Looked-up field", "code", options=dotted),
        Input(("type",), "Read as", "choice", options=types),
    ]
    hints = "A file gives text. Choose a type for a field that you compute with."
    return [Rows(("lookups",), "Lookups", columns, hint), Rows(("lookup_types",), "Types", typed, hints)]


def unfold(lookups: Json | None) -> list[Json]:
    return [
        {
            "name": name,
            "channel": lookup.get("channel") or "",
            "object": lookup.get("object") or "",
            "field": field,
            "value": value.strip(),
            "matches": next(k for k, on in _FLAGS.items() if set(on) == set(filter(lookup.get, _FLAGS["any"]))),
        }
        for name, lookup in (lookups or {}).items()
        for field, value in (_pairs(lookup.get("on")) or {"": ""}).items()
    ]


def _pairs(on: Json | list[str] | str | None) -> Json:
    """A name alone stands for the record's field of that name."""
    if isinstance(on, dict):
        return on
    return {name: as_expression(name) for name in ([on] if isinstance(on, str) else on or ())}


def unfold_types(lookups: Json | None) -> list[Json]:
    return [
        {"name": f"{name}.{field}", "type": kind}
        for name, lookup in (lookups or {}).items()
        for field, kind in (lookup.get("types") or {}).items()
    ]


def fold(rows: Iterable[Json], types: Iterable[Json], saved: Json | None) -> Json:
    """A lookup's first row says where it is read."""
    lookups: Json = {}
    for row in rows:
        if (name := row["name"]) not in lookups:
            lookups[name] = _begun(row, (saved or {}).get(name, {}))
        if row["field"]:
            lookups[name].setdefault("on", {})[row["field"]] = row["value"]
    for name, old in (saved or {}).items():
        if old.get("on") and lookups.get(name, {}).get("on") == _pairs(old["on"]):
            lookups[name]["on"] = old["on"]
    for row in types:
        name, _, field = row["name"].partition(".")
        if name in lookups and field:
            lookups[name].setdefault("types", {})[field] = row["type"]
    return lookups


def _begun(row: Json, saved: Json) -> Json:
    moved = row["channel"] != (saved.get("channel") or "")
    kept = {key: it for key, it in saved.items() if key not in _SHOWN and (key in _OF_ANY_CHANNEL or not moved)}
    flags = dict.fromkeys(_FLAGS.get(row["matches"], ()), True)
    unfit = ["query"] * bool(row["object"]) + ["order_by"] * ("many" not in flags)
    place = {key: row[key] for key in ("channel", "object") if row[key]}
    return place | {key: value for key, value in kept.items() if key not in unfit} | flags


def faults_in(rows: list[Json], types: Iterable[Json]) -> Iterator[Fault]:
    """What folding would lose without a word."""
    first: dict[str, Json] = {}
    matched = set()
    for row in rows:
        name, own = row["name"], first.setdefault(row["name"], row)
        if any(row[key] not in ("", own[key]) for key in ("channel", "object")) or (name, row["field"]) in matched:
            message = "rows with one name are one lookup, so give them the same object, and each another field"
            yield Fault(path=["lookups", name], message=message)
        elif bool(row["field"]) != bool(row["value"]):
            yield Fault(path=["lookups", name], message="give both its field, and what that must equal")
        matched.add((name, row["field"]))
    for row in types:
        name, _, field = row["name"].partition(".")
        if first and not (field and name in first):
            message = (
                f'"{row["name"]}" is no looked-up field. Write it as {next(iter(first))}.FIELD, or remove its type'
            )
            yield Fault(path=["lookups"], message=message)
