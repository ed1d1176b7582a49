"""What a task with `write_back` must keep to, so that storing an outcome in the source changes no record."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from syncline_common.names import folded
from syncline_common.specs import expressions
from syncline_common.specs.destination import UNLINKED

if TYPE_CHECKING:
    from syncline_common.specs.transfer import Transfer

OUTCOME = ("link", "state", "error", "synced_at")
"""In its expressions, these names come before the mapped fields."""
STAMP = re.compile(r"(last|date|system)?(updated?|modified|changed|modstamp)(at|on|date|time)?(gmt|utc)?")
"""The folded names of fields in which a source usually notes each write."""


def names_in(given: object) -> set[str]:
    """Those that one field's expression uses, in lower case."""
    return {name.lower() for name in expressions.parse(given).columns} if isinstance(given, str) else set()


def selects_by_it(spec: "Transfer") -> bool:
    """Whether `where` or the filter uses a written field, as in `where: not exported`."""
    selecting = [*names_in(spec.where), *(condition.field for condition in spec.source.filter)]
    holders = [name.partition(".")[0] for name in spec.write_back]  # `meta.done` is a part of `meta`
    return not set(map(folded, [*spec.write_back, *holders])).isdisjoint(map(folded, selecting))


def stirred(spec: "Transfer", *, by: "Transfer") -> str | None:
    """A field that the task sends, and that the write-back of another changes after each of its sends."""
    moving = {folded(name): name for name, given in by.write_back.items() if "synced_at" in names_in(given)}
    if not moving:
        return None
    if spec.mapping:
        texts = [text for text in spec.mapping.values() if isinstance(text, str)]
        sent = sorted(name for text in texts for name in spec.scope.source_columns(text))
        return next((name for name in sent if folded(name) in moving or STAMP.fullmatch(folded(name))), None)
    left_out = set(map(folded, [*spec.write_back, *spec.exclude_fields]))
    return next((name for own, name in moving.items() if own not in left_out), None)


def faults(spec: "Transfer") -> Iterator[str]:
    source, action = spec.source, spec.destination.action
    if action == "sync":
        yield 'a sync writes to its source already, so it takes no write_back. Use "reverse_mapping"'
    if source.query or spec.transform or ("source", "object") in spec.templates:
        yield "write_back updates the rows of one source.object, so it takes no query, transform or parameter there"
    if source.consume:
        yield "a consumed row leaves its source, so write_back would find nothing to update. Remove one of them"
    if action in UNLINKED and not spec.key:
        yield 'write_back finds a source record by its key. Name it in "key"'
    retyped = {folded(name) for name, kind in source.types.items() if kind != "text"}
    for name in (name for name in spec.key if folded(name) in retyped):
        yield f'write_back finds a source record by its key, so source.types cannot change the type of "{name}"'
    if selects_by_it(spec) and (spec.on_missing != "keep" or action == "replace"):
        yield (
            "where or source.filter uses a field that write_back sets, so a record that was just sent would be "
            "removed again. Select by other fields"
        )
    used = _used(spec)
    for name, given in spec.write_back.items():
        if place := used.get(folded(name)):
            yield f'write_back sets "{name}", which {place} uses, so it would change its own record. Use another field'
        if isinstance(given, str):
            yield from _of_expression(spec, f"write_back.{name}", given)


def _used(spec: "Transfer") -> dict[str, str]:
    """The source fields that make a record, each with a place that uses it."""
    source, mapped = spec.source, set(map(folded, spec.mapping or ()))
    used = dict.fromkeys(map(folded, spec.key if spec.mapping else [*spec.key, *spec.match_fields]), "the key")
    used |= {folded(source.cursor.field): "the cursor"} if source.cursor else {}
    for place, text in spec.expression_texts.items():
        of_an_item = place.startswith("children.") and not place.endswith(".items")
        if not (of_an_item or place == "where" or place.startswith("write_back.")):
            names = set(map(folded, spec.scope.source_columns(text)))
            used |= dict.fromkeys(names - mapped if place.startswith("checks.") else names, place)
    return used


def _of_expression(spec: "Transfer", place: str, text: str) -> Iterator[str]:
    parsed = expressions.parse(text)
    if parsed.reads_the_clock:
        yield f"{place} reads the clock, so it would never be done. Use synced_at"
    if parsed.references or parsed.placeholders:
        yield f"{place} takes no ref, key_of or parameter. Map that to a field, and name the field here"
    if "link" in names_in(text) and spec.destination.action in UNLINKED:
        yield f'{place} uses link, but the action "{spec.destination.action}" keeps no links'
    known = set(map(folded, [*OUTCOME, *(spec.mapping or ()), *spec.children]))
    for name in (name for name in parsed.columns if spec.mapping and folded(name) not in known):
        yield f'{place} uses "{name}", which is neither a mapped field nor one of {", ".join(OUTCOME)}'
