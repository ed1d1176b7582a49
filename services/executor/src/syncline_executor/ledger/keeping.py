"""Keeps what a run overwrites or removes, before that takes effect, with the records' entries as they were."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.ids import new_uid
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.before_images import Kind
from syncline_common.stores.ledger_heads import Replaced
from syncline_connectors.images import Restorable, RestorableFile, Step
from syncline_connectors.kit.records.lists import Adopted
from syncline_executor.columns import Column, differs, only_where, with_columns
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.kept import WAS, About, Kept, Side, pack
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.shelf import PIECE_BYTES

LARGEST_FILE = 2**30
_NOBODY = entry_format.SCHEMA.empty_table().select(WAS)


def digest_of(path: Path | None) -> str | None:
    if path is None:
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Keeper:
    """It does nothing until it is told what to `watch`."""

    def __init__(self, context: RunContext) -> None:
        self._context, self._on, self._chunk, self._way = context, False, new_uid(), "traces"
        self._fields: Sequence[str] = ()
        self._is_masked: Callable[[str], bool] = lambda _: True
        self._addresses: dict[Side, str] = {}
        self._entries, self._links = _NOBODY, pa.array([], pa.string())
        self._moved: dict[str, str] = {}
        self.lists: dict[str, Adopted] = {}
        self.aliases: dict[str, str] = {}
        """By key, the one that a record had when it was written. A sync learns a new record's key by that write."""

    def watch(self, spec: Transfer, source: object, destination: object) -> None:
        """Before their writers are opened."""
        context, run = self._context, self._context.run
        self._spec, self._until = spec, (run.started_at or run.queued_at) + spec.keep_undo
        self._shelf = context.installation.shelf(context.token) if context.store.lasts else None
        # The tables of a continuous run take turns batch by batch, which no order of their undos could reverse.
        self._on = bool(self._shelf and self._until > context.now()) and not (run.continuous and run.part)
        sides: dict[Side, object] = {"destination": destination}
        sides |= {"source": source} if spec.destination.action == "sync" else {}
        has_images = all(isinstance(connection, Restorable) for connection in sides.values())
        self._way = "rows" if has_images else "traces"
        for side, connection in sides.items():
            if has_images and isinstance(connection, Restorable):
                connection.keep_images(partial(self._keep_rows, "rows", side) if self._on else None)
        if spec.write_back and isinstance(source, Restorable):
            source.keep_images(partial(self._keep_rows, "write_back", "source") if self._on else None)

    def watch_file(self, replacer: object, replaced: Replaced | None, warn: Callable[[str], None]) -> None:
        """`replaced`: what the ledger says of the object before the swap."""
        if self._on and isinstance(replacer, RestorableFile):
            self._way = "file"
            replacer.keep_files(partial(self._keep_file, replaced, warn))

    def shows(self, fields: Sequence[str], is_masked: Callable[[str], bool]) -> None:
        self._fields, self._is_masked = fields, is_masked

    def about(self, entries: pa.Table | Sequence[Entry], links: Column | Sequence[str | None]) -> None:
        """The records of the writer's next call, in its order, with the links that it is given."""
        if self._way == "rows":
            self.about_rows(entries, links)

    def about_rows(self, entries: pa.Table | Sequence[Entry], links: Column | Sequence[str | None]) -> None:
        """The same for a write-back, whose rows are kept whatever the destination is."""
        if self._on:
            table = entries if isinstance(entries, pa.Table) else entry_format.to_table(entries)
            self._entries, self._moved = table.select(WAS), {}
            self._links = links.combine_chunks() if isinstance(links, pa.ChunkedArray) else pa.array(links, pa.string())

    def concluded(self, before: pa.Table, after: pa.Table, changed: Column, values: pa.Table | None) -> None:
        """What no image tells of a chunk's records."""
        if not self._on:
            return
        came = {
            "state": only_where(changed, after["state"]),
            "new_link": after["link"],
            "new_content": after["content"],
        }
        records = with_columns(before.select(WAS), **came)
        wanted = pc.field("state").is_null() & pc.field("new_link").is_valid() & differs("link", "new_link")
        if self._spec.destination.action == "sync":
            aliases = pa.array(map(self.aliases.get, before["key"].to_pylist()), pa.string())
            records, wanted = with_columns(records, alias=aliases), pc.field("alias").is_valid()
        if self._way != "rows":
            wanted = wanted | pc.field("state").is_valid()
        if len(records := records.filter(wanted)):
            params = {name: value for name, value in self._context.params.items() if name != "tmp_dir"}
            about = self._about("destination", self._spec.destination.object, self._fields, params=params)
            self._put("records", Kept(about, records, values=None if values is None else values[:0]))
        self._chunk, self.aliases = new_uid(), {}

    def _keep_rows(self, kind: Kind, side: Side, step: Step) -> None:
        if step.owners is None:
            self._way, records = "table", _NOBODY
        elif isinstance(step.owners, range):
            records = self._entries.slice(step.owners.start, len(step.owners))
        else:
            links = _first_names(step.owners, self._moved) if self._moved else step.owners
            records = self._entries.take(pc.index_in(pa.array(links, pa.string()), self._links))
            self._moved |= {new: self._moved.get(old, old) for old, new in step.moved.items()}
        fields = step.written or (self._fields if side == "destination" else ())
        way = "table" if step.owners is None else "rows"
        about = self._about(side, step.changes[0].table, fields, way=way, match=step.match, complete=step.complete)
        self._put(kind, Kept(about, records, step.changes))

    def _keep_file(self, replaced: Replaced | None, warn: Callable[[str], None], old: Path | None, new: Path) -> None:
        name, size = self._spec.destination.object, old.stat().st_size if old else 0
        if too_large := size > LARGEST_FILE:
            warn(f"The old {name} is larger than 1 GiB, so it is not kept, and this run cannot be undone.")
        facts = {"old": digest_of(old), "new": digest_of(new), "replaced": replaced, "complete": not too_large}
        header = pack(Kept(self._about("destination", name, (), **facts), _NOBODY))
        blocks = 0 if too_large else ceil(size / PIECE_BYTES)
        assert self._shelf is not None
        self._shelf.put("file", chain(header, _blocks(old) if old and blocks else ()), 1 + blocks, self._until)

    def _about(self, side: Side, name: str, fields: Sequence[str], **more: Any) -> About:
        if side not in self._addresses:
            task = self._context.task
            uid = task.source_channel_uid if side == "source" else task.channel_uid
            self._addresses[side] = self._context.installation.channel(uid).settings.address()
        where = {"chunk": self._chunk, "side": side, "address": self._addresses[side], "object": name, "way": self._way}
        masked = list(filter(self._is_masked, fields))
        return About(**where | more, fields=list(fields), masked=masked, lists=self.lists)

    def _put(self, kind: Kind, kept: Kept) -> None:
        assert self._shelf is not None
        self._context.check_lease()
        pieces = pack(kept)
        self._shelf.put(kind, pieces, len(pieces), self._until)


def _first_names(links: Sequence[str], moved: Mapping[str, str]) -> list[str]:
    return [moved.get(link, link) for link in links]


def _blocks(path: Path) -> Iterator[bytes]:
    """Each is a stream of its own."""
    with path.open("rb") as file:
        while block := file.read(PIECE_BYTES):
            sink = pa.BufferOutputStream()
            with pa.CompressedOutputStream(sink, "zstd") as packed:
                packed.write(block)
            yield bytes(sink.getvalue())
