"""Follows one written value back through the tasks that touched its record.

A value that a task read came from the last write to that field of that object before the read.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any, NamedTuple

from syncline_common.names import folded
from syncline_common.specs.lookup_names import WHOLE
from syncline_common.specs.params import PLACEHOLDER
from syncline_tracer.stories import Write, is_all_kept, story
from syncline_tracer.views import Input, LookedUp, Overwrite, Provenance, Step


class Put(NamedTuple):
    """One field of a write."""

    write: Write
    field: str

    @property
    def value(self) -> Any:
        return self.write.values[self.field]

    @property
    def at(self) -> datetime:
        """A content that is sent again, as after a restart, keeps its own time, but the trace's moves."""
        trace, content = self.write.trace, self.write.content
        last = content is trace.history[0] and trace.state != "removed"
        return max(content.at, trace.changed_at) if last and trace.changed_at else content.at


class Row(NamedTuple):
    """One that a lookup has matched."""

    channel: str
    object: str
    on: tuple[tuple[str, str], ...]
    """Its fields, with their values as a key spells them."""

    def is_in(self, write: Write) -> bool:
        written = {folded(name): value for name, value in write.values.items()}
        here = write.trace.channel == self.channel and same_object(write.recipe.object, self.object)
        return here and all(_meaning(written.get(folded(name))) == _meaning(value) for name, value in self.on)


def looked_up(reader: Write, name: str) -> LookedUp | None:
    if (parts := reader.looked_up(name)) is None:
        return None
    lookup, read = reader.recipe.lookups[parts[0]], {folded(n): it for n, it in (reader.content.read or {}).items()}
    row = {on: value for on in lookup.on if (value := read.get(folded(f"{parts[0]}.{on}"))) is not None}
    is_one = len(row) == len(lookup.on) and not any(isinstance(value, list) for value in row.values())
    return LookedUp(name=parts[0], channel=lookup.channel, object=lookup.object, row=row if is_one else {})


def row_of(found: LookedUp | None) -> Row | None:
    if not (found and found.channel and found.object):
        return None
    spelled = ((name, value if isinstance(value, str) else json.dumps(value)) for name, value in found.row.items())
    return Row(found.channel, found.object, tuple(spelled))


@dataclass(frozen=True)
class Ways:
    writes: Sequence[Write]
    """Of all tasks, each task's newest first."""
    starts: Mapping[str, datetime]
    """When each run began, if it is still kept."""
    rows: Mapping["Row", "Ways | None"] = field(default_factory=dict)
    """Of the looked-up rows that tasks may have written. None: no trace of theirs was found."""

    def back_from(self, task: str, field: str) -> list[Step]:
        """Empty if the task has not written the field. Each step comes before those that fed it."""
        kept = list(takewhile(lambda write: write.whole, (write for write in self.writes if write.trace.task == task)))
        last = next((put for put in self._puts(field) if put.write in kept), None)
        return list(self._steps(last, [], displaced=self._overwrite(last) is not None)) if last else []

    def _steps(self, put: Put, passed: list[Put], *, displaced: bool) -> Iterator[Step]:
        passed.append(put)
        write, trace, content = put.write, put.write.trace, put.write.content
        own = [each for each in self.writes if each.trace is trace and each.content.number <= content.number]
        told = story(put.field, own)
        sources = {name: self._origin(write, name, value) for name, value in told.inputs.items()}
        yield Step(
            task=trace.task,
            trace=trace.id,
            record=trace.record,
            key=trace.key,
            channel=trace.channel,
            object=write.recipe.object,
            source_channel=trace.source_channel,
            origin=(write.recipe.action != "sync" and content.origin) or write.recipe.source_object,
            at=content.at,
            run=content.run,
            story=told,
            inputs=[
                Input(field=name, value=told.inputs[name], provenance=how, lookup=looked_up(write, name))
                for name, (how, *_) in sources.items()
            ],
            displaced=displaced,
            overwritten=self._overwrite(put),
        )
        for how, feeder, ways in sources.values():
            if feeder and feeder not in passed:
                yield from ways._steps(feeder, passed, displaced=displaced or how == "edited")

    def _origin(self, reader: Write, name: str, value: Any) -> tuple[Provenance, Put | None, "Ways"]:
        """With the ways of the record whose write it is."""
        if (found := looked_up(reader, name)) is None:
            return (*self._source(reader, name, value), self)
        if (row := row_of(found)) is None or row not in self.rows:
            return "query" if found.channel and not found.object else "source", None, self
        _, own = reader.looked_up(name) or ("", WHOLE)
        if (ways := self.rows[row]) is None or own == WHOLE:
            return "lookup", None, self
        # To the task that wrote the row, the lookup is a reader like any other.
        as_a_source = {"source_object": row.object, "query": None, "transforms": False}
        reader = replace(
            reader,
            trace=reader.trace.model_copy(update={"source_channel": row.channel}),
            content=reader.content.model_copy(update={"origin": None}),
            recipe=reader.recipe.model_copy(update=as_a_source),
        )
        ways = replace(ways, starts={**ways.starts, **self.starts}, rows=self.rows)
        return (*ways._source(reader, own, value), ways)

    def _puts(self, field: str) -> list[Put]:
        whole = (write for write in self.writes if write.whole)
        return [Put(write, name) for write in whole for name in write.values if name.casefold() == field.casefold()]

    def _source(self, reader: Write, field: str, value: Any) -> tuple[Provenance, Put | None]:
        recipe = reader.recipe
        earlier = [put for put in self._puts(field) if _feeds(put.write, reader) and put.write is not reader]
        visible = self._visible(earlier, reader)
        agreeing = next((put for put in visible if _meaning(put.value) == _meaning(value)), None)
        if recipe.action == "sync":
            return "sync", agreeing
        if recipe.transforms or recipe.query is not None:
            return "transform" if recipe.transforms else "query", agreeing
        if agreeing:
            return "task", agreeing
        if any(_writes_back_to(write, reader) for write in self.writes):
            return "sync", None
        if any(self._may_be_lost(write, reader) for write in self.writes if _feeds(write, reader)):
            return "forgotten", None
        return ("edited", visible[0]) if visible else ("source", None)

    def _visible(self, puts: Sequence[Put], reader: Write) -> list[Put]:
        """Those that the reader may have seen, newest first: the last before its run, and any during it."""
        read_by, began = reader.content.at, self.starts.get(reader.content.run)
        timed = [(put.at if put.at <= read_by else put.write.content.at, put) for put in puts]
        visible = []
        for at, put in sorted(timed, key=lambda each: each[0], reverse=True):
            if at <= read_by:
                visible.append(put)
                if began and at < began:
                    break
        return visible

    @staticmethod
    def _may_be_lost(feeder: Write, reader: Write) -> bool:
        """Whether what this task wrote before the read is no longer in its history, or was too large for it."""
        if not feeder.whole:
            return feeder.content.at <= reader.content.at
        return not is_all_kept(feeder.trace) and feeder.trace.history[-1].at > reader.content.at

    def _overwrite(self, put: Put) -> Overwrite | None:
        last = max((each for each in self._puts(put.field) if _same_row(each.write, put.write)), key=lambda p: p.at)
        if last.at <= put.at or _meaning(last.value) == _meaning(put.value):
            return None
        return Overwrite(task=last.write.trace.task, field=last.field, value=last.value, at=last.at)


def _same_row(one: Write, other: Write) -> bool:
    if one.trace is other.trace:
        return True
    links = {one.trace.link, other.trace.link} - {None}
    in_one = one.trace.channel == other.trace.channel and same_object(one.recipe.object, other.recipe.object)
    return in_one and len(links) <= 1 and "append" not in (one.recipe.action, other.recipe.action)


def _feeds(writer: Write, reader: Write) -> bool:
    return writer.trace.channel == reader.trace.source_channel and _reads(reader, writer.recipe.object)


def _writes_back_to(writer: Write, reader: Write) -> bool:
    same_channel = writer.trace.source_channel == reader.trace.source_channel
    return writer.recipe.action == "sync" and same_channel and _reads(reader, writer.recipe.source_object or "")


def _reads(reader: Write, name: str) -> bool:
    read, origin = reader.recipe.source_object, reader.content.origin
    if read is None:
        table = re.escape(name.rpartition(".")[2])
        return bool(re.search(rf"(?<!\w){table}(?!\w)", reader.recipe.query or "", re.IGNORECASE))
    if origin and re.search(r"[*?\[]|\{\{", read):
        read = re.sub(r":\d+$", "", origin)
    return same_object(name, read)


def same_object(written: str, read: str) -> bool:
    """A parameter in the written name may have had any value."""

    def plain(name: str) -> str:
        return name.casefold().removeprefix("./").removeprefix("public.")

    return plain(written) == plain(read) or fnmatchcase(plain(read), plain(PLACEHOLDER.sub("*", written)))


def _meaning(value: Any) -> Any:
    """A system may give back 18.9 for "18.90", 1 for true, or a time in another zone."""
    for read in (Decimal, datetime.fromisoformat):
        with suppress(ArithmeticError, ValueError):
            meant = read(str(int(value) if isinstance(value, bool) else value))
            return value if isinstance(meant, Decimal) and not meant.is_finite() else meant
    return value
