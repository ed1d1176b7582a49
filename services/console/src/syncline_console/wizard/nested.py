"""The rows for `write_back`, and for `children`: one for each list, and one for each field of its items."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from syncline_common.service.faults import Fault
from syncline_console.apis import Json
from syncline_console.forms import Control, Input, Rows, list_parts, list_text

_NAMES = ("parent", "key")
_LISTS = (
    "With a parent, the items go to a table or child resource of that name. Without one, they are a list in the "
    "record. With a key, an item is updated in place."
)
_OUTCOME = "An expression can use link, state, error, synced_at and the mapped fields."
_FIELDS = "An expression on one item. A list without such rows sends its items' fields under their own names."


def _rule_columns(field: str, fields: Sequence[str] = (), placeholder: str = "") -> list[Input]:
    return [
        Input(("name",), field, "code", options={name: name for name in fields}),
        Input(("kind",), "Gets", "choice", options={"expression": "Expression", "constant": "Constant"}),
        Input(("value",), "Value", "expression", placeholder=placeholder),
    ]


def sections(step: str, work: Json, takes_children: bool, to_write: Sequence[str] | None) -> dict[str, list[Control]]:
    """What a channel cannot do is shown only while it has a value, so that it can be emptied."""
    if step == "mapping" and (takes_children or work.get("children")):
        return {"children": _children()}
    if step == "rules" and (to_write is not None or work.get("write_back")):
        columns = _rule_columns("Source field", to_write or (), "link")
        return {"write_back": [Rows(("write_back",), "Fields to set", columns, _OUTCOME)]}
    return {}


def _children() -> list[Control]:
    lists = [
        Input(("name",), "Write to", "code", placeholder="order_lines"),
        Input(("items",), "The record's list", "expression", placeholder="lines"),
        Input(("parent",), "Parent's id goes in", "code", placeholder="order_id"),
        Input(("key",), "Key of an item", "code", placeholder="sku"),
    ]
    fields = [Input(("list",), "Of", "code", placeholder="order_lines"), *_rule_columns("Field")]
    return [
        Rows(("children", "lists"), "Lists", lists, _LISTS),
        Rows(("children", "fields"), "Fields of the items", fields, _FIELDS, needs="name"),
    ]


def unfold(children: Json | None, as_row: Callable[[str, Any], Json]) -> Json:
    given = (children or {}).items()
    lists = [
        {"name": name, "items": own["items"].strip()} | {key: _text(own.get(key)) for key in _NAMES}
        for name, own in given
    ]
    fields = [as_row(*rule) | {"list": name} for name, own in given for rule in (own.get("mapping") or {}).items()]
    return {part: rows for part, rows in (("lists", lists), ("fields", fields)) if rows}


def fold(held: Json, saved: Json | None, as_rules: Callable[[Any, Json | None], Json]) -> Json:
    """What has no input, such as `types`, stays."""
    children = {}
    for row in held.get("lists") or ():
        old = (saved or {}).get(row["name"], {})
        rules = as_rules([each for each in held.get("fields") or () if each["list"] == row["name"]], old.get("mapping"))
        names = {key: old.get(key) if row[key] == _text(old.get(key)) else list_parts(row[key]) for key in _NAMES}
        own = old | {"items": row["items"]} | names | {"mapping": rules}
        children[row["name"]] = {key: value for key, value in own.items() if value}
    return children


def faults_in(held: Json) -> list[Fault]:
    """What folding would lose without a word."""
    lists = Counter(row["name"] for row in held.get("lists") or ())
    fields = Counter((row["list"], row["name"]) for row in held.get("fields") or ())
    twice = [[name] for name, count in lists.items() if count > 1]
    twice += [[of, "mapping", name] for (of, name), count in fields.items() if count > 1]
    return [
        *(Fault(path=["children", *path], message="this name is used twice. Keep one of the rows") for path in twice),
        *(
            Fault(path=["children"], message=f'the field {name} is of "{of}", which is not among the lists')
            for of, name in fields
            if of not in lists
        ),
    ]


def _text(names: str | list[str] | None) -> str:
    return list_text([names] if isinstance(names, str) else names or [], str)
