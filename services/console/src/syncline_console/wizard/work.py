"""A task while it is edited.

Inputs write most keys straight into a copy of the spec. The rest are unfolded into rows and parts, and are folded back
only if they were changed. So a save keeps all that the wizard does not know, and the spelling of all else.
"""

from collections import Counter
from copy import deepcopy
from typing import Any

from syncline_common.service.faults import Fault
from syncline_common.specs.expressions import reads_as_another_number
from syncline_console.apis import Json
from syncline_console.forms import Path, as_map, as_rows, at, list_parts, list_text, put, scalar, scalar_text
from syncline_console.wizard import job_steps, lookups, nested, picking, timing

_OF_A_TRANSFER = ("source", "destination", "key", "record")
_SHARED_PARTS = ("params", "debug_params", "schedule")
_LOOKUPS = ("lookups", "lookup_types")
_AS_A_CONSTANT = 'For the text itself, choose "Constant" in its row'


def unfold(spec: Json) -> Json:
    missing, comments = spec.get("on_missing", "keep"), at(spec, ("destination", "comments")) or {}
    parts = {
        "spec": deepcopy(spec),
        "kind": "job" if "steps" in spec else "tables" if at(spec, ("source", "objects")) else "transfer",
        "picking": picking.mode_of(spec),
        "each": picking.unfold(spec.get("objects")),
        "params": as_rows(spec.get("params")),
        "debug_params": as_rows(spec.get("debug_params")),
        "schedule": timing.unfold(spec.get("schedule")),
        "steps": [job_steps.unfold(step) for step in spec.get("steps", ())],
        "filter": [_filter_row(condition) for condition in at(spec, ("source", "filter")) or ()],
        "checks": [{"check": check.strip()} for check in spec.get("checks", ())],
        "missing": {"kind": missing}
        if isinstance(missing, str)
        else {"kind": "disable", "values": as_rows(missing["disable"])},
        "mapping": {"mode": "each" if spec.get("mapping") else "same"},
        "lookups": lookups.unfold(spec.get("lookups")),
        "lookup_types": lookups.unfold_types(spec.get("lookups")),
        "back": [mapping_row(name, rule) for name, rule in (spec.get("reverse_mapping") or {}).items()],
        "children": nested.unfold(spec.get("children"), mapping_row),
        "write_back": [mapping_row(name, rule) for name, rule in (spec.get("write_back") or {}).items()],
    }
    rows = [mapping_row(name, rule, comments.get(name, "")) for name, rule in (spec.get("mapping") or {}).items()]
    put(parts, ("mapping", "rows"), rows or None)
    return parts


def mapping_row(name: str, rule: Any = "", comment: str = "") -> Json:
    kind, value = ("constant", scalar_text(rule["value"])) if isinstance(rule, dict) else ("expression", rule.strip())
    return {"name": name, "kind": kind, "value": value, "comment": comment}


def _filter_row(condition: Json) -> Json:
    value = condition.get("value")
    text = "" if value is None else list_text(value) if isinstance(value, list) else scalar_text(value)
    return {"field": condition["field"], "op": condition.get("op", "="), "value": text}


def _condition(row: Json) -> Json:
    if row["op"].startswith("is "):
        return {"field": row["field"], "op": row["op"]}
    listed = list(map(scalar, list_parts(row["value"])))
    return row | {"value": listed if row["op"] == "in" else scalar(row["value"])}


def fold(work: Json, saved: Json) -> Json:
    """The spec to save. `saved` is the one that `work` was unfolded from."""
    spec: Json = deepcopy(work.get("spec", {}))
    before, is_job = unfold(saved), work.get("kind") == "job"
    for part in (
        *_SHARED_PARTS,
        *(
            ("steps",)
            if is_job
            else ("filter", "checks", "missing", "mapping", "back", "each", "children", "write_back", *_LOOKUPS)
        ),
    ):
        if (work.get(part) or None) != (before[part] or None):
            for path, value in _folded(part, work, saved).items():
                put(spec, path, value or None)
    if saved.get("schedule") == "webhook" and spec.get("schedule") != "webhook":
        spec.pop("webhook", None)
    if is_job:
        # A new task may have begun as a transfer.
        own = spec if saved else {key: value for key, value in spec.items() if key not in _OF_A_TRANSFER}
        return own | {"steps": spec.get("steps", [])}
    if not at(spec, ("source", "cursor", "field")):
        put(spec, ("source", "cursor"), None)
    return spec


def _folded(part: str, work: Json, saved: Json) -> dict[Path, Any]:
    held = work.get(part) or {}
    match part:
        case "schedule":
            return {(part,): timing.fold(held)}
        case "steps":
            return {(part,): [job_steps.fold(node) for node in held]}
        case "filter":
            return {("source", part): [_condition(row) for row in held]}
        case "each":
            return {("objects",): picking.fold(work.get(part) or [], saved.get("objects"))}
        case "lookups" | "lookup_types":
            rows, types = (work.get(each) or () for each in _LOOKUPS)
            return {("lookups",): lookups.fold(rows, types, saved.get("lookups"))}
        case "checks":
            return {(part,): [row["check"] for row in held]}
        case "missing":
            disables = held.get("kind") == "disable"
            return {("on_missing",): {"disable": as_map(held.get("values"))} if disables else held.get("kind")}
        case "mapping":
            return _mapping(held.get("rows", ()) if held.get("mode") == "each" else (), work, saved)
        case "children":
            return {(part,): nested.fold(held, saved.get(part), _rules)}
        case "write_back":
            return {(part,): _rules(held, saved.get(part))}
        case "back":
            return {("reverse_mapping",): _rules(held, saved.get("reverse_mapping"))}
    return {(part,): as_map(held)}


def _rules(rows: Any, saved: Json | None) -> Json:
    rules = {
        row["name"]: {"value": scalar(row["value"])} if row["kind"] == "constant" else row["value"] for row in rows
    }
    for name, old in (saved or {}).items():
        if isinstance(old, str) and rules.get(name) == old.strip():
            rules[name] = old
    return rules


def _mapping(rows: Any, work: Json, saved: Json) -> dict[Path, Any]:
    rules = _rules(rows, saved.get("mapping"))
    if not rows or not at(work, ("spec", "destination", "create_table")):
        return {("mapping",): rules}
    comments = {row["name"]: row["comment"] for row in rows if row.get("comment")}
    return {("mapping",): rules, ("destination", "comments"): comments}


def faults_in(work: Json) -> list[Fault]:
    """What folding would lose without a word, so that the API never sees it, and what a row's own inputs put right."""
    mapped = at(work, ("mapping", "mode")) == "each" and work.get("kind") != "job"
    disables = at(work, ("missing", "kind")) == "disable" and work.get("kind") != "job"
    steps = job_steps.walk(work.get("steps", ()) if work.get("kind") == "job" else ())
    lists: dict[Path, Any] = {
        ("params",): work.get("params"),
        ("debug_params",): work.get("debug_params"),
        ("mapping",): at(work, ("mapping", "rows")) if mapped else None,
        ("reverse_mapping",): work.get("back"),
        ("write_back",): work.get("write_back"),
        ("objects",): work.get("each"),
        ("on_missing", "disable"): at(work, ("missing", "values")) if disables else None,
        **{(*path, "assign"): node.get("assign") for path, node in steps if node.get("kind") == "assign"},
    }
    faults = [
        Fault(path=[*path, name], message="this name is used twice. Keep one of the rows")
        for path, rows in lists.items()
        for name, count in Counter(row["name"] for row in rows or ()).items()
        if count > 1
    ]
    faults += [
        Fault(path=[key, row["name"]], message=f"SQL would make a number of {row['value']}. {_AS_A_CONSTANT}")
        for key in ("mapping", "reverse_mapping")
        for row in lists[key,] or ()
        if row["kind"] == "expression" and reads_as_another_number(row["value"])
    ]
    faults += nested.faults_in(work.get("children") or {})
    if work.get("kind") == "transfer":
        faults += lookups.faults_in(work.get("lookups") or [], work.get("lookup_types") or ())
    if mapped and not lists["mapping",]:
        faults.append(Fault(path=["mapping"], message="give at least one field a value"))
    if work.get("kind") == "tables" and not at(work, ("spec", "source", "objects")):
        faults.append(Fault(path=["source", "objects"], message="choose at least one table"))
    return faults


def begun_as(kind: str, work: Json) -> Json:
    """One table and many have little in common but the task's name and its channels."""
    spec: Json = {}
    for path in (("id",), ("name",), ("source", "channel"), ("destination", "channel")):
        put(spec, path, at(work, ("spec", *path)))
    if kind == "tables":
        put(spec, ("source", "objects"), ["*"])
        put(spec, ("destination", "create_table"), True)
    return unfold(spec) | {"kind": kind}
