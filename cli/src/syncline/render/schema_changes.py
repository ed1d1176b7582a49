"""What a run did to its destination's tables, or would do."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import RenderableType

from syncline.render.text import heading, line

LISTED = 30
_STATES = {"planned": ("would do", "cyan"), "needed": ("needs you", "red"), "postponed": ("postponed", "yellow")}


def listed(changes: Sequence[Mapping[str, Any]], *, whole: bool) -> Iterator[RenderableType]:
    """Unless it is `whole`, it leaves out the statements that were run, and the making of new tables."""
    shown = [each for each in changes if whole or (each["kind"], each["state"]) != ("created", "done")]
    if shown:
        yield heading("Schema")
    for change in shown if whole else shown[:LISTED]:
        word, colour = _STATES.get(change["state"], ("", ""))
        table = f"{change['table']}  " * bool(change["table"])
        state = f"{word}: " * bool(word and change["statements"])
        yield line("  ", (table, "bold"), (state, colour), change["message"])
        for statement in change["statements"] if whole or change["state"] != "done" else ():
            yield from (line("    ", (part, "dim")) for part in f"{statement};".split("\n"))
    if not whole and len(shown) > LISTED:
        yield line("  ", (f"… and {len(shown) - LISTED:,} more. --json lists them all.", "dim"))
