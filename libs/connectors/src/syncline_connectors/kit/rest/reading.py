"""Reads an object: its own pages or files, or for a child object those of each of its parents."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from syncline_common.specs.source import Source
from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.fields import Kind
from syncline_connectors.json_records import MISSING, Tabulator, at, records_of
from syncline_connectors.kit.formats.series import Series
from syncline_connectors.kit.http.downloads import Downloads, links_in
from syncline_connectors.kit.http.paging import Content, Position, json_content, require_all, walk
from syncline_connectors.kit.http.replies import Reply
from syncline_connectors.kit.http.session import Request, Session
from syncline_connectors.kit.records.calls import each
from syncline_connectors.kit.records.nesting import steps_of
from syncline_connectors.kit.rest.reports import run_report
from syncline_connectors.kit.rest.settings import Parent, RestObject, Retrieval
from syncline_connectors.kit.rest.templates import Values, request_for
from syncline_connectors.protocol import Batch, ReadRequest

Part = list[Any] | Batch
"""A page of JSON records, or a piece of a file."""


def cursor_values(since: str | None) -> dict[str, Any]:
    if since is None:
        return {}
    if since.lstrip("-").replace(".", "").isdecimal():
        return {"cursor": Decimal(since), "cursor_epoch": int(Decimal(since))}
    moment = datetime.fromisoformat(since)
    return {"cursor": since, "cursor_epoch": int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())}


@dataclass
class Reader:
    session: Session
    objects: dict[str, RestObject]
    values: Values
    position: Position | None = field(default_factory=Position)
    """In the outermost list: the first page of which not everything has been given yet. None after the last."""
    paged: bool = False
    """Whether some list came in pieces, between which it may have changed."""
    used: set[str] = field(default_factory=set)
    """The names of the placeholders in the lists that were asked for."""

    def batches(self, name: str, request: ReadRequest, series: Series) -> Generator[Batch]:
        """At least one. A wanted field such as `shipping.name` is read from where it would be written."""
        declared, number = self.objects[name].fields, 0
        tabulator, paths = Tabulator(declared), [each for each in request.wanted if len(steps_of(each, declared)) > 1]
        with closing(self._parts(name, request, series)) as parts:
            for number, part in enumerate(parts, 1):
                if isinstance(part, Batch):
                    yield _with_kinds(part, declared)
                else:
                    yield tabulator.batch([_with_members(record, paths) for record in part], f"{name}, page {number}")
        if not number:
            yield tabulator.batch([], name)

    def pages(self, name: str) -> Generator[list[Any]]:
        """As records, for a look-up or for the object's children."""
        with TemporaryDirectory(dir=self.session.shared.workdir) as workdir:
            request = ReadRequest(Source(channel="rest", object=name), Path(workdir))
            with closing(self._parts(name, request, Series((), []))) as parts:
                yield from (_records(part) if isinstance(part, Batch) else part for part in parts)

    def _parts(self, name: str, request: ReadRequest, series: Series) -> Generator[Part]:
        listing, parent = self.objects[name].listing, self.objects[name].parent
        if listing is None:
            raise InvalidTask(f'{name} cannot be read, because the channel gives it no "list". Add one.')
        if parent is None:
            yield from self._own_parts(name, listing, {}, request, series)
            return

        def children(record: Any) -> Iterator[Part]:
            inherited = _inherited(name, parent, record)
            if listing.is_nested:
                parts: Iterator[Part] = iter([_nested_list(name, listing, parent, record)])
            else:
                parts = self._own_parts(name, listing, inherited, request, series)
            for part in parts:
                yield _with_columns(part, inherited) if isinstance(part, Batch) else _with_fields(part, inherited)

        concurrency = 1 if listing.is_nested else self.session.settings.concurrency
        for parents in self.pages(parent.object):
            if listing.gives_files:
                yield from (part for record in parents for part in children(record))
            else:
                families = each(lambda record: list(children(record)), parents, concurrency)
                yield [child for family in families for page in family if isinstance(page, list) for child in page]

    def _own_parts(
        self, name: str, listing: Retrieval, inherited: Values, request: ReadRequest, series: Series
    ) -> Iterator[Part]:
        self.used.update(listing.names - inherited.keys())
        values, ready = {**self.values, **inherited}, None
        if listing.report:
            values, ready = run_report(self.session, name, listing.report, values)
        source = request.source.model_copy(update=listing.file_options)
        files = Downloads(
            self.session,
            replace(request, source=source),
            series,
            None if listing.download_path else listing.error_path,
            may_be_empty=listing.absent_is_empty,
            paginate=listing.paginate,
        )
        origins = (f"{name}, part {series.files + 1}" for _ in count())
        if not listing.method:
            assert ready is not None, "a list without a call of its own is nested, or is a report's"
            yield from files.linked(_links(listing, ready).items, origins)
            return
        first = self._first_request(name, listing, values)
        if listing.gives_files and not (listing.paginate or listing.download_path):
            yield from files.whole(first, next(origins))
            return
        if listing.download_path:
            content = partial(_links, listing)
        elif listing.gives_files:
            first, content = files.accepting(first), partial(_file_page, files, origins, count())
        else:
            content = partial(json_content, listing.records_path, listing.error_path, listing.absent_is_empty)
        outermost = not inherited
        start = (self.position if outermost else None) or Position()
        for page in walk(self.session, first, content, listing.paginate, listing.records_path, start):
            if not (listing.paginate or listing.download_path):
                require_all(page, listing.records_path)
            # A report is made once, and its pages do not shift.
            self.paged = self.paged or (page.number > 1 and not listing.report)
            if listing.download_path:
                yield from files.linked(page.records, origins)
            else:
                yield from page.records if listing.gives_files else [page.records]
            if outermost:
                self.position = page.following

    def _first_request(self, name: str, listing: Retrieval, values: Values) -> Request:
        try:
            return request_for(self.session, listing, values, reads=True)
        except ValueError as error:
            raise InvalidTask(f"The list of {name} cannot be asked for: {error}") from None


def _links(listing: Retrieval, reply: Reply) -> Content:
    path = listing.download_path or ""
    if listing.error_path and (objection := reply.objection(path, listing.error_path)):
        raise UnreadableSource(objection)
    return Content.of(links_in(reply, path, may_be_absent=listing.absent_is_empty), reply)


def _file_page(files: Downloads, origins: Iterator[str], numbers: Iterator[int], reply: Reply) -> Content:
    return files.page(reply, next(origins), first=not next(numbers))


def _inherited(name: str, parent: Parent, record: Any) -> dict[str, Any]:
    inherited = {own: at(record, theirs) for own, theirs in parent.fields.items()}
    if lacking := [parent.fields[own] for own, value in inherited.items() if value is MISSING]:
        raise UnreadableSource(f'A record of {parent.object} has no "{lacking[0]}". Check {name}\'s parent.fields.')
    return inherited


def _nested_list(name: str, listing: Retrieval, parent: Parent, record: Any) -> list[Any]:
    if not isinstance(children := at(record, listing.records_path), list | None):
        raise UnreadableSource(
            f'A record of {parent.object} has no list at "{listing.records_path}". Check {name}\'s records_path.'
        )
    return children or []


def _records(batch: Batch) -> list[Any]:
    """A row that is passed over could be the counterpart that is looked for, or have children."""
    if batch.bad_rows:
        raise UnreadableSource("{}: {}".format(*batch.bad_rows[0]))
    return records_of(pa.table(batch.rows), batch.fields)


def _with_members(record: Any, paths: Sequence[str]) -> Any:
    members = {path: value for path in paths if (value := at(record, path)) is not MISSING}
    return record | members if members and isinstance(record, dict) else record


def _with_fields(records: list[Any], inherited: Values) -> list[Any]:
    return [{**record, **inherited} if isinstance(record, dict) else record for record in records]


def _with_columns(batch: Batch, inherited: Values) -> Batch:
    one, same = Tabulator().batch([inherited], batch.origin), pa.repeat(0, batch.rows.num_rows)
    if one.bad_rows:
        raise UnreadableSource(f"The parent of {batch.origin} cannot be read. {one.bad_rows[0].message}")
    fields = [field for field in batch.fields if field.name not in inherited]
    columns = {field.name: batch.rows[field.name] for field in fields}
    columns |= {name: one.rows[name].take(same) for name in inherited}
    own_types = {name: types for name, types in batch.own_types.items() if name not in inherited}
    own_types |= {name: types.take(same) for name, types in one.own_types.items()}
    return replace(batch, rows=pa.table(columns), fields=[*fields, *one.fields], own_types=own_types)


def _with_kinds(batch: Batch, declared: Mapping[str, Kind]) -> Batch:
    """The object's `fields` hold for the columns that come as text."""
    texts = {column.name for column in batch.rows.schema if pa.types.is_string(column.type)} & declared.keys()
    fields = [
        field.model_copy(update={"kind": declared[field.name], "inferred": False}) if field.name in texts else field
        for field in batch.fields
    ]
    return replace(batch, fields=fields, own_types={n: types for n, types in batch.own_types.items() if n not in texts})
