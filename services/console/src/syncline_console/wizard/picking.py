"""The tables of a task while they are edited: how they are chosen, and the rules that the wizard offers for each."""

from syncline_console.apis import Json
from syncline_console.forms import at, list_parts, list_text, put, scalar

MODES = {
    "all": "Every table, and those that are added later",
    "some": "The tables that I tick",
    "patterns": "By names and patterns",
}
RULES = {"key": "Key", "exclude_fields": "Fields to leave out", "mask": "Fields to mask in traces"}
"""Any other rule of a table is kept as its file has it."""


def mode_of(spec: Json) -> str:
    objects = at(spec, ("source", "objects")) or ["*"]
    by_patterns = at(spec, ("source", "exclude")) or any("*" in name or "?" in name for name in objects)
    return "all" if objects == ["*"] else "patterns" if by_patterns else "some"


def change_mode(work: Json, before: str) -> None:
    """Patterns can say what was ticked. Ticks start afresh."""
    if (mode := work.get("picking")) != before and mode != "patterns":
        put(work, ("spec", "source", "objects"), ["*"] if mode == "all" else None)
        put(work, ("spec", "source", "exclude"), None)


def unfold(objects: Json | None) -> list[Json]:
    return [
        {"name": name} | {key: list_text(rules.get(key) or (), str) for key in RULES}
        for name, rules in (objects or {}).items()
    ]


def fold(rows: list[Json], saved: Json | None) -> Json:
    objects = {}
    for row in rows:
        kept = {key: value for key, value in (saved or {}).get(row["name"], {}).items() if key not in RULES}
        named = {key: [scalar(it) if it.startswith('"') else it for it in list_parts(row[key])] for key in RULES}
        objects[row["name"]] = kept | {key: names for key, names in named.items() if names}
    return objects
