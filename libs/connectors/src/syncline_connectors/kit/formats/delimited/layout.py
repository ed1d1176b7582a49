"""Learns from a file's start which delimiter it has and where its header is.

Sniffers take a ragged file for one column, or a short header for a title. The names that the task uses tell more.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import StringIO

import pyarrow as pa

from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.fields import Field
from syncline_connectors.kit.formats.delimited.dialect import Dialect
from syncline_connectors.kit.formats.header import (
    Header,
    Row,
    column_names,
    distinct,
    filled,
    find_header,
    may_hide_rows,
)
from syncline_connectors.protocol import ReadRequest

HEAD_BYTES = 128 << 10
"""The header must end within these. It is also the longest cell that the csv module takes."""
HEAD_ROWS = 200
_NOT_CSV = {r"(?i)\s*<(\?xml|!doctype|html)": "XML or a web page", r'\s*(\[\s*)?\{\s*"': "JSON"}


@dataclass(frozen=True)
class Layout:
    name: str
    dialect: Dialect
    delimiter: str
    spaced: bool
    """A space follows every delimiter, and belongs to it."""
    surely_quoted: bool
    """False: the file may come from a program that knows no quotes, and writes them as any other character."""
    header: Row
    header_offset: int
    header_line: int
    """Where the table starts, if it has no header."""
    first_data_line: int
    fields: Sequence[Field]
    width: int
    """The cells in a row. Those beyond the fields must be empty."""


def find_layout(head: str, name: str, request: ReadRequest, warnings: list[str]) -> Layout:
    source, whole = request.source, len(head) <= HEAD_BYTES
    for signature, what in _NOT_CSV.items():
        if re.match(signature, head):
            raise UnreadableSource(f"{name} is {what}, not CSV or TSV. Export it as CSV.")
    dialect = Dialect.of(source)
    if declared := re.match(r'(?i)"?sep=(.)"?[,;\t| ]*(?:[\r\n]|$)', head):
        dialect = replace(dialect, delimiters=source.delimiter or declared[1])
    if not dialect.delimiters.isascii() or set(dialect.delimiters) & set('"\r\n\0'):
        raise (InvalidTask if source.delimiter else UnreadableSource)(
            f"{dialect.delimiters!r} cannot be the delimiter of {name}. Use an ASCII character other than a quote."
        )
    if source.escape is None and dialect.quote and f"\\{dialect.quote}" in head[:HEAD_BYTES]:
        dialect = max(dialect, replace(dialect, escape="\\"), key=lambda each: _sound_rows(head, name, each))
    raw_lines = _lines(head, name, dialect)
    lines = ["\n", *raw_lines[1:]] if declared else raw_lines

    absent = [mark for mark in dialect.delimiters if mark not in head]  # they all give the same single column
    splits = {mark: _rows(lines, mark, whole=whole) for mark in dialect.delimiters if mark not in absent[1:]}
    headers = {mark: _header([row for *_, row in rows], request) for mark, rows in splits.items() if rows}
    if len(headers) < len(splits) and (not headers or whole):
        cause = "is empty" if whole else f"has no complete row in its first {HEAD_BYTES >> 10} KB"
        raise UnreadableSource(f"{name} {cause}. It needs a {'' if source.columns else 'header '}row.")
    delimiter = max(headers, key=lambda mark: headers[mark].merit)
    rows, position = splits[delimiter], headers[delimiter].position
    start, end, header = rows[position]
    spaced = _is_spaced(header, [row for *_, row in rows[position + 1 :]])
    if spaced:
        rows = _rows(lines, delimiter, whole=whole, spaced=True)
        header = rows[position][2]
    header = dialect.reveal(pa.chunked_array([header])).fill_null("").to_pylist()
    if source.columns:
        header, end, position = source.columns, start, -1
    if any("\0" in cell for cell in header):
        raise UnreadableSource(f"{name} is not text in a known encoding. Set source.encoding, or export it as CSV.")
    names = column_names(header, [row for *_, row in rows[position + 1 :]])
    named = distinct([column for column in names if column], request.wanted, f"{name}:{start + 1}", warnings)
    if may_hide_rows([row for *_, row in rows[: max(position, 0)]], len(named), request.wanted):
        warnings.append(f"{name}: the header is on line {start + 1}. The rows above it were not read.")
    return Layout(
        name=name,
        dialect=dialect,
        delimiter=delimiter,
        spaced=spaced,
        surely_quoted=delimiter == "," or source.quote is not None or source.escape is not None,
        header=header,
        header_offset=len("".join(raw_lines[:start]).encode()),
        header_line=start + 1,
        first_data_line=end + 1,
        fields=[Field(name=column) for column in named],
        width=len(names),
    )


def _lines(head: str, name: str, dialect: Dialect) -> list[str]:
    return list(StringIO(b"".join(dialect.hide([head[:HEAD_BYTES].encode()], name)).decode(), newline=""))


def _header(rows: Sequence[Row], request: ReadRequest) -> Header:
    if not (count := len(request.source.columns)):
        return find_header(rows, request.wanted)
    fitting = sum(len(row) >= count and not filled(row[count:]) for row in rows)
    return Header(0, (fitting, len(rows[0]) > 1, 0, 0))


def _sound_rows(head: str, name: str, dialect: Dialect) -> int:
    """The most cells that it finds in rows that are well quoted and equally long."""
    lines, cells = _lines(head, name, dialect), Counter[tuple[str, int]]()
    for delimiter in dialect.delimiters:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        while reader.line_num < len(lines):
            try:
                width = len(next(reader))
            except csv.Error:
                continue
            cells[delimiter, width] += width
    return max(cells.values(), default=0)


def _is_spaced(header: Row, rows: Sequence[Row]) -> bool:
    """The rows must mostly agree. Not all cells do, because quoted ones have no space before them."""
    spaced = [cell.startswith(" ") for row in rows for cell in row[1:] if cell]
    return len(header) > 1 and all(cell.startswith(" ") for cell in header[1:]) and 2 * sum(spaced) >= len(spaced)


def _rows(lines: list[str], delimiter: str, *, whole: bool, spaced: bool = False) -> list[tuple[int, int, Row]]:
    """The first rows that are not blank, each with the number of lines before it and up to its end."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced)
    rows: list[tuple[int, int, Row]] = []
    start = 0
    for row in reader:
        if len(rows) == HEAD_ROWS or (reader.line_num == len(lines) and not whole):
            break
        if filled(row):
            rows.append((start, reader.line_num, row))
        start = reader.line_num
    return rows
