"""The consoles, and the small pieces that every view is made of.

Anything that a record or a server wrote passes through `plain`, so it is never read as markup or as a control code.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

_UNSAFE = "\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
"""Beside the C0 controls: C1 controls, line separators, overrides of direction, and halves of a character."""
_CONTROL = re.compile(f"[\x00-\x1f{_UNSAFE}]")
_RAW_IN_JSON = re.compile(f"[{_UNSAFE}]")

NOTHING = "–"
DRY_WORDS = {"created": "to create", "modified": "to modify", "removed": "to remove", "failed": "would fail"}
COLOURS = {
    **dict.fromkeys(("success", "created", "create", "resolved"), "green"),
    **dict.fromkeys(("modified", "modify", "running", "link"), "cyan"),
    **dict.fromkeys(("removed", "remove", "disable"), "magenta"),
    **dict.fromkeys(("partial_success", "pending", "cancelled"), "yellow"),
    "failed": "red",
}

out = Console(markup=False, highlight=False, emoji=False)
if not out.is_terminal and "COLUMNS" not in os.environ:
    out.width = 100_000  # in a pipe a row stays one line, for grep
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

Cell = Text | str | int | None


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text), style)


def line(*parts: Text | str | tuple[str, str]) -> Text:
    """Joins texts, and pairs of a text and its style."""
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text().join(part if isinstance(part, Text) else plain(*part) for part in styled)


def value(content: Any, style: str = "") -> Text:
    """A record's value. Quotes appear where text would pass for something else, or hide its edges."""
    if content is None:
        return Text("NULL", f"{style} italic dim")
    if isinstance(content, str) and content == content.strip() and content not in ("", "NULL"):
        return plain(content, style)
    return plain(json.dumps(content, ensure_ascii=False), style)


def change(old: Any, new: Any) -> Text:
    if old != new and value(old).plain == value(new).plain:  # only the type differs, as with 7 and "7"
        old, new = (json.dumps(side, ensure_ascii=False) for side in (old, new))
    return line(value(old, "red"), (" → ", "dim"), value(new, "green"))


def state(name: str | None) -> Text:
    return plain((name or NOTHING).replace("partial_success", "partial"), COLOURS.get(name or "", "dim"))


def fault(error: Mapping[str, Any] | None) -> Text | None:
    return line((f"{error['code']}: ", "red"), error["message"]) if error else None


def flow(task: Mapping[str, Any]) -> str:
    """Also takes a trace, which has no spec."""
    if not task["channel"]:
        return "job"
    two_way = "spec" in task and task["spec"]["destination"].get("action") == "sync"
    return f"{task['source_channel']} {'↔' if two_way else '→'} {task['channel']}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(stamp: str | None) -> str:
    """In this machine's time zone."""
    return f"{datetime.fromisoformat(stamp).astimezone():%Y-%m-%d %H:%M:%S}" if stamp else NOTHING


def relative(stamp: str | None, now: datetime | None = None) -> str:
    if stamp is None:
        return NOTHING
    seconds = ((now or datetime.now(UTC)) - datetime.fromisoformat(stamp)).total_seconds()
    size, unit = next((s, u) for s, u in ((86400, "d"), (3600, "h"), (60, "m"), (0, "s")) if abs(seconds) >= s)
    amount = f"{int(abs(seconds) / (size or 1))}{unit}"
    return f"{amount} ago" if seconds > -1 else f"in {amount}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return NOTHING
    if milliseconds < 1000:
        return f"{milliseconds:.0f}ms"
    if milliseconds < 60_000:
        return f"{milliseconds / 1000:.1f}s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes}m {seconds}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60}m"


def _cell(cell: Cell) -> Text:
    if isinstance(cell, int):
        return Text(f"{cell:,}", "" if cell else "dim")
    return Text(NOTHING, "dim") if cell is None else line(cell)


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, prose: str = "") -> Table:
    """A column of numbers is set to the right. The column named `prose` gives way first when room is short."""
    listed = list(rows)
    cells = [[_cell(cell) for cell in row] for row in listed]
    grid = Table(box=None, pad_edge=False, header_style="bold dim", show_header=any(headers))
    for index, header in enumerate(headers):
        widest = max((row[index].cell_len for row in cells), default=0)
        grid.add_column(
            header.upper(),
            justify="right" if any(isinstance(row[index], int) for row in listed) else "left",
            overflow="fold",
            no_wrap=header != prose and widest <= 18,
        )
    for row in cells:
        grid.add_row(*row)
    return grid


def facts(rows: Iterable[tuple[Cell, Cell]]) -> Table:
    """Names with their values. One without a value is left out."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", overflow="fold", max_width=32)
    grid.add_column(overflow="fold")
    for name, fact in rows:
        if fact is not None:
            grid.add_row(_cell(name), _cell(fact))
    return grid


def indented(content: RenderableType, by: int = 2) -> Padding:
    return Padding(content, (0, 0, 0, by), expand=False)


def done(*parts: Text | str | tuple[str, str]) -> Text:
    return line(("✓ ", "green"), *parts)


def heading(text: str) -> Text:
    return Text("\n") + plain(text, "bold")


def command(*words: str) -> Text:
    """Quoted so that it can be pasted into a shell."""
    return plain(shlex.join(["syncline", *words]), "cyan")


def hint(label: str, *words: str) -> Text:
    return line((f"{label}: ", "dim"), command(*words))


def suggestions(commands: Sequence[tuple[Text, str]]) -> Text:
    """Commands to try, each with what it does as a shell's comment."""
    widest = max(typed.cell_len for typed, _ in commands)
    lines = (line("  ", typed, " " * (widest - typed.cell_len), (f"  # {does}", "dim")) for typed, does in commands)
    return Text("\n").join(lines)


def show(*parts: RenderableType) -> None:
    """A line of text is left to the terminal to wrap, so that it can be copied and searched as one line."""
    for part in parts:
        if isinstance(part, Text | str):
            out.print(part, soft_wrap=True)
        else:
            out.print(part)


def show_json(reply: object) -> None:
    text = json.dumps(reply, indent=2, ensure_ascii=False)
    sys.stdout.write(_RAW_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n")


def warn(message: str) -> None:
    err.print(line(("Warning: ", "bold yellow"), message), soft_wrap=True)


def complain(message: str) -> None:
    first, *rest = message.split("\n")
    err.print(line(("Error: ", "bold red"), first), *map(plain, rest), sep="\n", soft_wrap=True)


def list_faults(faults: Sequence[str], advice: Sequence[str], outcome: str) -> None:
    """Each line starts with `file:line:`, which editors and terminals make a link of."""
    for text in map(plain, faults):
        text.highlight_regex(r"^\S+:\d+:", "bold")
        err.print(text, soft_wrap=True)
    err.print(Text(f"✗ The project has {counted(len(faults), 'fault')}. {outcome}", "red"))
    for text in map(plain, advice):
        err.print(text, soft_wrap=True)
