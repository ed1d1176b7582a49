"""What saving a two-way sync checks."""

from collections.abc import Iterator, Mapping

from syncline_common.specs import expressions, params
from syncline_common.specs.children import Constant
from syncline_common.specs.policies import Disable
from syncline_common.specs.transfer import Transfer
from syncline_connectors import registry
from syncline_scheduler.catalog.wording import Path

_IN_PART = "a sync compares both sides in full, so that it can tell a new or removed record from one that was not read"
_WHOLE = "a sync keeps one object in step with one other, field by field"
_REFUSED: dict[tuple[str, ...], str] = {
    **dict.fromkeys([("source", name) for name in ("query", "filter", "cursor", "bookmark", "consume")], _IN_PART),
    **dict.fromkeys([("where",), ("loop_by",)], _IN_PART),
    **dict.fromkeys([("transform",), ("children",), ("field_groups",)], _WHOLE),
    **dict.fromkeys(
        [("source", "decimal"), ("source", "date_format")], "a sync could not write values back in this notation"
    ),
    ("lookups",): "a sync writes values back, and could not undo a lookup. Use two one-way tasks",
    ("destination", "create_table"): "a sync reads its destination, so that must exist",
    ("delete_when",): "a sync would bring the removed record back. Map the flag instead",
    ("renew",): "in a sync an edit of the destination is a change, so there is nothing to repair",
    ("duplicates",): "a sync writes back to the source, so a key must find one row there",
    ("on_mapping_change",): "a sync compares the sides' own values, so it would not see a change of the mapping",
}
_ONLY_HERE = [("reverse_mapping",), ("conflict",), ("source", "modified_at"), ("destination", "modified_at")]


def sync_faults(task: Transfer, types: Mapping[str, str | None]) -> Iterator[tuple[Path, str]]:
    given = task.model_dump(exclude_defaults=True)

    def is_set(place: tuple[str, ...]) -> bool:
        return place[-1] in (given.get(place[0], {}) if place[1:] else given)

    if task.destination.action != "sync":
        for place in filter(is_set, _ONLY_HERE):
            yield place, 'only the action "sync" takes this. Set destination.action, or remove it'
        return
    for place in filter(is_set, _REFUSED):
        yield place, f'"{place[-1]}" does not go with the action "sync": {_REFUSED[place]}. Remove it'
    if (source := types.get(task.source.channel)) and "sync" not in registry.connector_for(source).actions:
        yield ("source", "channel"), f"a sync writes single records back to its source, which a {source} channel cannot"
    if (task.source.channel, task.source.object) == (task.destination.channel, task.destination.object):
        yield ("destination", "object"), "this is the source itself. A sync needs two objects"
    back = task.reverse_mapping or {}
    shaped: list[Path] = [place for place in task.templates if place[0] != "assertions"]
    for at in [*shaped, *(("reverse_mapping", name) for name, text in back.items() if params.names_in(str(text)))]:
        yield at, "a sync takes no parameters here, because the same records must always give the same values"
    yield from _mapping_faults(task)
    yield from _clock_faults(task)


def _mapping_faults(task: Transfer) -> Iterator[tuple[Path, str]]:
    forward, back = task.mapping or {}, task.reverse_mapping
    for name, text in forward.items() if back is None else ():
        if isinstance(text, str) and not _renamed(text):
            message = 'this is not a plain rename, so a sync cannot tell the way back. Add a "reverse_mapping"'
            yield ("mapping", name), message
    for name in task.on_missing.disable if isinstance(task.on_missing, Disable) else ():
        column = _renamed(forward.get(name)) if forward else name
        if not column or (back is not None and (_renamed(back.get(column)) or "").casefold() != name.casefold()):
            message = f'a sync disables records on either side, so "{name}" must be a plain rename in both directions'
            yield ("on_missing", "disable", name), message


def _clock_faults(task: Transfer) -> Iterator[tuple[Path, str]]:
    forward = task.mapping or {}
    renamed = [column for text in forward.values() if (column := _renamed(text))]
    written = {"source": list(task.reverse_mapping or renamed), "destination": list(forward)}
    for side, clock in (("source", task.source.modified_at), ("destination", task.destination.modified_at)):
        if clock is None and task.conflict == "newest":
            yield ("conflict",), f'"newest" needs the time of each change. Name its field in {side}.modified_at'
        elif clock and clock.casefold() in {name.casefold() for name in written[side]}:
            yield (side, "modified_at"), f'the {side} sets "{clock}" itself, but the task would write it. Do not map it'


def _renamed(text: str | Constant | None) -> str | None:
    return expressions.parse(text).plain_column if isinstance(text, str) else None
