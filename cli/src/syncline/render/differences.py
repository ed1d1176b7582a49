"""What a verification has found."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from syncline.api import Json
from syncline.render.text import facts, heading, indented, line, value

_COLOURS = {"missing": "red", "different": "yellow", "extra": "magenta"}
_WORDS = {"excused": "due or failed", "unowned": "not the task's"}


def differing(counts: Json) -> int:
    return sum(counts.get(kind, 0) for kind in _COLOURS)


def counted(counts: Json, *, has_ended_well: bool) -> list[Text]:
    """Nothing, unless the run has verified."""
    names = [name for name in ("matching", *_COLOURS, *_WORDS) if counts.get(name)]
    parts = [Text(f"{counts[name]:,} {_WORDS.get(name, name)}", _COLOURS.get(name, "dim")) for name in names]
    if "matching" not in counts or differing(counts) or not has_ended_well:
        return parts
    if counts.get("excused") and not counts["matching"]:
        return [*parts, Text("nothing was compared", "yellow")]
    return [*parts, Text("nothing differs", "green")]


def listed(records: list[Json]) -> Iterator[RenderableType]:
    yield heading("Differences")
    for record in records:
        kind, table = (record["kind"], _COLOURS[record["kind"]]), f"{record['table']} " if "table" in record else ""
        yield line("  ", kind, " ", table, (record["key"], "bold"), (f"  {record['reason'] or ''}".rstrip(), "dim"))
        rows = [
            (
                it["field"],
                line(("is ", "dim"), value(it["found"], "red"), (", should be ", "dim"), value(it["expected"])),
            )
            for it in record["fields"]
        ]
        if rows:
            yield indented(facts(rows), 4)
