"""A channel's objects, with their fields."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from syncline.api import Json
from syncline.render.text import indented, line, table


def object_list(objects: list[Json]) -> Iterator[RenderableType]:
    for place, each in enumerate(objects):
        if place:
            yield Text()
        yield line((each["name"], "bold"), "  ", (each["description"] or "", "dim"))
        rows = [
            [field["name"], _kind(field), field["native_type"], _notes(field, each), field["description"]]
            for field in each["fields"]
        ]
        if rows:
            yield indented(table(["field", "kind", "type", "notes", "description"], rows, prose="description"))


def _kind(field: Json) -> str:
    return f"list of {field['element']}" if field["element"] else str(field["kind"])


def _notes(field: Json, owner: Json) -> str:
    is_key = field["name"] in owner["primary_key"]
    notes = {
        "primary key": is_key,
        "unique": not is_key and [field["name"]] in owner["unique"],
        "required": field["required"],
        "computed": not field["writable"],
    }
    return ", ".join(note for note, applies in notes.items() if applies)
