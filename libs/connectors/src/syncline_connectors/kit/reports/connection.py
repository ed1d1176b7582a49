"""Reads a system's reports."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, Generic

import pyarrow as pa

from syncline_common.specs.source import Source
from syncline_connectors.fields import Description
from syncline_connectors.json_records import Tabulator, at, records_of
from syncline_connectors.kit.http.paging import Page
from syncline_connectors.kit.names import object_named
from syncline_connectors.kit.reports.days import days_of
from syncline_connectors.kit.reports.report import Api, Asked, Part, Report
from syncline_connectors.protocol import BadRow, Batch, DaysRead, Reading, ReadRequest


class ReportConnection(Generic[Api]):
    """`api` is what each report's `fetch` is given, usually a session. A system that also writes derives from it."""

    def __init__(self, api: Api, reports: Iterable[Report[Api]], test: Callable[[Api], object]) -> None:
        self.api, self.reports, self._test = api, {report.name: report for report in reports}, test

    def report_for(self, source: Source) -> Report[Api]:
        """Override this for `source.query`, or for names such as `looks/7`."""
        return self.reports[object_named(source.object, self.reports, "The channel")]

    def test(self) -> None:
        self._test(self.api)

    def objects(self) -> list[Description]:
        return [report.described for report in self.reports.values()]

    def describe(self, name: str) -> Description:
        return self.report_for(Source(channel="reports", object=name)).described

    def default_key(self, source: Source) -> Sequence[str]:
        return self.report_for(source).key

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        report = self.report_for(request.source)
        whole = not report.day or (report.dates_optional and request.params.get("start_date") is None)
        asked = Asked(request, None if whole else days_of(request.params, report.name))

        def batches() -> Generator[Batch]:
            number = 0
            for number, part in enumerate(self._parts(report, asked), 1):
                yield _batch(report, part, f"{report.name}, page {number}")
            if not number:
                yield _batch(report, [], report.name)
            reading.complete, reading.paged = asked.complete, number > 1 and not report.made_once

        with closing(batches()) as drawn:
            reading = Reading(drawn, warnings=asked.warnings)
            if report.day and asked.period:
                reading.days = DaysRead(report.day, *asked.period)
            yield reading

    def _parts(self, report: Report[Api], asked: Asked) -> Iterator[Part]:
        if asked.period is None:
            yield from report.fetch(self.api, asked)
            return
        for days in asked.period.split(report.days_a_call or 10**6):
            piece = replace(asked, period=days)
            yield from report.fetch(self.api, piece)
            asked.complete = piece.complete


def once_each(
    member: str, fetch: Callable[[Api, Asked], Iterable[list[Any]]]
) -> Callable[[Api, Asked], Iterator[list[Any]]]:
    """For a live list. As it shifts, a record may come twice, with other counts, and would fail as a duplicate."""

    def fetched(api: Api, asked: Asked) -> Iterator[list[Any]]:
        seen: set[str] = set()

        def is_new(record: Any) -> bool:
            if not isinstance(name := at(record, member), str):
                return True
            known = name in seen
            seen.add(name)
            return not known

        return (list(filter(is_new, records)) for records in fetch(api, asked))

    return fetched


def _batch(report: Report[Any], part: Part, origin: str) -> Batch:
    file = part if isinstance(part, Batch) else None
    if isinstance(part, Batch):
        records: Sequence[Any] = records_of(pa.table(part.rows), part.fields)
    else:
        records = part.records if isinstance(part, Page) else part
    rows, bad_rows = [], list(file.bad_rows if file else ())
    for number, record in enumerate(records, 1):
        try:
            if not isinstance(record, dict):
                raise ValueError("it is not a JSON object")
            rows.append({column.name: column.value(record) for column in report.columns})
        except ValueError as error:
            bad_rows.append(BadRow(origin, f"Record {number} cannot be read: {error}."))
    batch = Tabulator({column.name: column.kind for column in report.columns}).batch(rows, origin)
    skipped = file.skipped if file else ()
    return replace(batch, fields=report.described.fields, bad_rows=[*bad_rows, *batch.bad_rows], skipped=skipped)
