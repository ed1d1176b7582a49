"""Excel workbooks. A cell keeps its type, and a row's line is its number in the sheet."""

import io
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain, islice, zip_longest
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from syncline_common.names import caseless, folded
from syncline_connectors.errors import UnreadableSource
from syncline_connectors.fields import Field
from syncline_connectors.kit.formats import OLE, is_excel_xml
from syncline_connectors.kit.formats.delimited.layout import HEAD_ROWS
from syncline_connectors.kit.formats.footer import without_footer
from syncline_connectors.kit.formats.header import column_names, distinct, find_header, may_hide_rows
from syncline_connectors.kit.formats.packing import ZIP
from syncline_connectors.kit.formats.records import Found, batches_of
from syncline_connectors.kit.formats.workbook import html, xls, xlsx, xml2003
from syncline_connectors.kit.formats.workbook.sheet import Broken, Cells, Sheet
from syncline_connectors.protocol import BadRow, Batch, ReadRequest

Rows = Iterator[tuple[int, Cells]]
MAX_XLS_BYTES = 200 << 20
_CALCULATE = "The workbook has to be calculated first: open it in a spreadsheet and save it."


class _Opened(NamedTuple):
    sheet: Sheet
    head: list[tuple[int, Cells]]
    """Its first rows that are not blank, with their numbers."""
    rest: Rows


def read(stream: BinaryIO, name: str, request: ReadRequest, warnings: list[str]) -> Generator[Batch]:
    with _sheets_of(stream, name, request.source.encoding) as sheets:
        yield from read_sheets(sheets, name, request, warnings)


def _sheets_of(stream: BinaryIO, name: str, encoding: str | None) -> AbstractContextManager[list[Sheet]]:
    start, size = stream.read(1024), stream.seek(0, io.SEEK_END)
    stream.seek(0)
    if start.startswith(ZIP):
        return xlsx.sheets_of(stream, name)
    if size > MAX_XLS_BYTES:
        raise UnreadableSource(f"{name} is larger than {MAX_XLS_BYTES >> 20} MB, the limit for xls. Save it as CSV.")
    if start.startswith(OLE):
        return xls.sheets_of(stream, name)
    return (xml2003.sheets_of if is_excel_xml(start) else html.sheets_of)(stream, name, encoding)


def read_sheets(sheets: Sequence[Sheet], name: str, request: ReadRequest, warnings: list[str]) -> Generator[Batch]:
    chosen = _chosen(sheets, name, request, warnings)
    readings = chain([chosen], iter(lambda: _open(chosen.sheet), None))
    yield from without_footer(lambda: _table(next(readings), name, request, warnings), request)


def _open(sheet: Sheet) -> _Opened:
    rows = ((number, cells) for number, cells in enumerate(sheet.rows(), 1) if not all(map(_is_blank, cells)))
    return _Opened(sheet, list(islice(rows, HEAD_ROWS)), rows)


def _table(opened: _Opened, name: str, request: ReadRequest, warnings: list[str]) -> Generator[Batch]:
    _, head, rest = opened
    texts, names = [_texts(cells) for _, cells in head], request.source.columns
    position = 0 if names else find_header(texts, request.wanted).position
    line, header = head[position]
    start = min(next(at for at, cell in enumerate(row) if cell.strip()) for row in texts[position:])
    if names:
        # The names count from column A, unless the table is further right than they reach.
        end = max(at + 1 for row in texts for at, cell in enumerate(row) if cell.strip())
        start = min(start, max(0, end - len(names)))
        rows = (row for row in chain(head, rest) if _texts(row[1][start : start + len(names)]) != names)
    else:
        named = column_names(texts[position][start:], [row[start:] for row in texts[position + 1 :]])
        names = distinct([column for column in named if column], request.wanted, f"{name}:{line}", warnings)
        rows = (row for row in chain(head[position + 1 :], rest) if row[1] != header or len(names) == 1)
    if may_hide_rows(texts[:position], len(names), request.wanted):
        warnings.append(f"{name}: the header is in row {line}. The rows above it were not read.")
    for batch in batches_of(_records(rows, names, start, name, request.uses), name, request.source.decimal):
        if not batch.fields:
            batch.rows = pa.table({column: pa.array([], pa.string()) for column in names})
            batch.fields = [Field(name=column, kind="any", inferred=True) for column in names]
        yield batch


def _chosen(sheets: Sequence[Sheet], name: str, request: ReadRequest, warnings: list[str]) -> _Opened:
    """The sheet named, or else the one visible sheet that has the key and the most of the task's columns."""
    given, wanted = request.source.sheet, [folded(column) for column in request.wanted]
    choices = [sheet for sheet in sheets if (caseless(sheet.name) == caseless(given) if given else sheet.visible)]
    if given and not choices:
        raise UnreadableSource(f'{name} has no sheet "{given}". Set source.sheet to one of: {_listed(sheets)}.')
    best, best_merit, best_header, rivals = None, (False, 0), set[str](), list[Sheet]()
    for opened in (opened for opened in map(_open, choices) if opened.head):
        texts = [_texts(cells) for _, cells in opened.head]
        header = set(map(folded, request.source.columns or texts[find_header(texts, request.wanted).position]))
        merit = (bool(wanted) and wanted[0] in header, len(header.intersection(wanted)))
        if best is None or merit > best_merit:
            best, best_merit, best_header, rivals = opened, merit, header, [opened.sheet]
        elif merit == best_merit and (merit[0] or header == best_header):
            rivals.append(opened.sheet)
    if best is None:
        raise UnreadableSource(f"{name} is empty. It needs a header row.")
    if len(rivals) > 1:
        raise UnreadableSource(
            f"Several sheets of {name} have the task's columns: {_listed(rivals)}. Set source.sheet to one of them."
        )
    if len(choices) > 1:
        only = f'Only "{best.sheet.name}" was read: source.sheet chooses.'
        warnings.append(f"{name} has the sheets {_listed(sheets)}. {only}")
    return best


def _listed(sheets: Sequence[Sheet]) -> str:
    return ", ".join(f'"{sheet.name}"' for sheet in sheets)


def _records(
    rows: Iterable[tuple[int, Cells]], names: Sequence[str], start: int, name: str, uses: Callable[[str], bool]
) -> Iterator[Found | BadRow]:
    end = start + len(names)
    for line, cells in rows:
        record, fault = dict(zip_longest(names, cells[start:end])), None
        if not all(map(_is_blank, cells[:start] + cells[end:])):
            fault = f"This row has a cell outside the header's {len(names)} columns. Name that column, or clear it."
        for column, cell in record.items() if Broken in map(type, cells) else ():
            if isinstance(cell, Broken):
                record[column] = cell.error
                if uses(column) and cell.error is None:
                    fault = f"{column} is a formula without a result. {_CALCULATE}"
                elif uses(column):
                    fault = f"{column} shows the error {cell.error}. Correct its formula."
        yield BadRow(f"{name}:{line}", fault) if fault else Found(record, line)


def _is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _texts(cells: Cells) -> list[str]:
    return ["" if cell is None else cell.error or "=" if isinstance(cell, Broken) else str(cell) for cell in cells]
