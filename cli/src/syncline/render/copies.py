"""What came of a copy."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from rich.console import Console, RenderableType
from rich.text import Text

from syncline.copying.call import Call, CopyFailed, CopyResult, TableResult
from syncline.render import schema_changes
from syncline.render.text import (
    COLOURS,
    DRY_WORDS,
    complain,
    counted,
    facts,
    fault,
    heading,
    hint,
    indented,
    line,
    table,
    warn,
)
from syncline_common.stores.run_models import Counts

FIRST_ROWS = 10
_MARKS = {"success": "✓", "partial_success": "!", "failed": "✗"}
_WORDS = {"created": "created", "modified": "modified", "removed": "removed", "failed": "failed"}


def show(result: CopyResult, call: Call, console: Console) -> None:
    for part in _view(result, call):
        console.print(part, soft_wrap=isinstance(part, Text))
    for warning in result.warnings:
        warn(warning)
    if result.error:
        complain(str(CopyFailed(result)))


def _view(result: CopyResult, call: Call) -> Iterator[RenderableType]:
    if len(result.tables) > 1:
        yield from _many(result)
    elif not result.error or any(count for name, count in result.counts if name != "read"):
        yield from _one(result, result.tables[0])
    if preview := list(islice(_previewed(result), FIRST_ROWS)):
        from syncline.render import runs

        yield from runs.preview(preview)
    yield from schema_changes.listed([each.model_dump() for each in result.schema_changes], whole=result.dry_run)
    if result.failures:
        yield from _failures(result, call)
    if result.saved:
        yield line(Text("\nSaved "), ", ".join(result.saved))
        yield hint("Run it with traces", "run", call.save or "", "--local")


def _previewed(result: CopyResult) -> Iterator[Mapping[str, Any]]:
    """Without a key, a digest stands for a row, and would tell a reader nothing."""
    for each in result.tables:
        for item in (item for item in each.preview if item.action != "skip"):
            named = [each.destination] * (len(result.tables) > 1) + [item.key] * bool(each.key)
            yield item.model_dump(mode="json") | {"key": " ".join(named)}


def _one(result: CopyResult, copied: TableResult) -> Iterator[RenderableType]:
    by_key = f"by {', '.join(copied.key)}" if copied.key else ""
    made = ("would be made" if result.dry_run else "new table") if copied.made else ""
    notes = ", ".join(filter(None, [made, by_key, "dry run" * result.dry_run]))
    yield line(_mark(result), copied.source, " → ", (copied.destination, "bold"), (f"  {notes}" * bool(notes), "dim"))
    yield line("  ", _counts(result.counts, result.dry_run))
    yield from _types(copied)


def _many(result: CopyResult) -> Iterator[RenderableType]:
    words = {"read": "read"} | (DRY_WORDS if result.dry_run else _WORDS)
    rows = (
        [
            each.destination,
            *(getattr(each.counts, name) for name in words),
            Text(each.error.code if each.error else "", "red"),
        ]
        for each in result.tables
    )
    yield table(["table", *words.values(), "error" if result.error else ""], rows, prose="table")
    for each in result.tables:
        if types := list(_types(each)):
            yield from (heading(each.destination), *types)
    dry = ("  dry run" * result.dry_run, "dim")
    yield line(
        Text("\n"),
        _mark(result),
        counted(len(result.tables), "table"),
        ": ",
        _counts(result.counts, result.dry_run),
        dry,
    )


def _types(copied: TableResult) -> Iterator[RenderableType]:
    by_type = defaultdict(list)
    for name, kind in copied.types.items():
        by_type[kind].append(name)
    if by_type:
        yield indented(facts((kind, ", ".join(names)) for kind, names in by_type.items()))


def _failures(result: CopyResult, call: Call) -> Iterator[RenderableType]:
    yield heading("Failed rows")
    shown = result.failures[:FIRST_ROWS]
    rows = (
        [each.origin or each.table, each.key if _has_key(result, each.table) else None, fault(dict(each))]
        for each in shown
    )
    yield indented(table(["at", "key", "error"], rows, prose="error"))
    more = f"{result.counts.failed - len(shown):,} more. " * (result.counts.failed > len(shown))
    yield line((f"  {more}" + (f"All are in {call.rejects}." if call.rejects else "--rejects FILE keeps them."), "dim"))


def _has_key(result: CopyResult, name: str) -> bool:
    return any(each.key for each in result.tables if each.destination == name)


def _mark(result: CopyResult) -> tuple[str, str]:
    return f"{_MARKS[result.status]} ", COLOURS[result.status]


def _counts(counts: Counts, dry_run: bool) -> Text:
    words = DRY_WORDS if dry_run else _WORDS
    parts = [(getattr(counts, name), word, COLOURS[name]) for name, word in words.items()]
    parts += [(counts.neutral - counts.skipped, "unchanged", "dim"), (counts.skipped, "skipped", "dim")]
    shown = [Text(f"{number:,} {word}", colour) for number, word, colour in parts if number]
    return Text(" · ").join([Text(f"{counts.read:,} read"), *shown])
