"""Apple's report files: gzipped lines of cells between tabs, without quoting, and without an id for a row."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from syncline_connectors.errors import UnreadableSource
from syncline_connectors.fields import Kind
from syncline_connectors.json_records import at
from syncline_connectors.kit.formats.packing import unpacked
from syncline_connectors.kit.http.replies import Reply
from syncline_connectors.kit.http.session import Request, required
from syncline_connectors.kit.reports.report import Asked, Column, Part, Report
from syncline_connectors.kit.reports.tables import require_headings
from syncline_connectors.systems.app_store_connect.api import Apple

Row = dict[str, Any]
ROWS_A_PART = 10_000
LONGEST_LINE = 1 << 20
_TOTAL = "Total_Rows"


def heading(text: str) -> str:
    """Apple's spelling varies in case and in hyphens."""
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def day_of(text: object) -> date:
    for form in ("%Y-%m-%d", "%m/%d/%Y"):
        try:
            return datetime.strptime(str(text), form).date()
        except ValueError:
            continue
    raise ValueError("is not a date")


def cell(title: str, description: str, kind: Kind = "text") -> Column:
    """A column that is named as in Apple's file."""
    return Column(heading(title), kind, description, convert=day_of if kind == "date" else None)


@dataclass(frozen=True)
class Layout:
    day: str
    """What a row's day is."""
    labels: Sequence[Column]
    """Names, which may be edited while a row stays the same."""
    dimensions: Sequence[Column]
    figures: Sequence[Column]
    optional: Sequence[str] = ()
    """The columns that some versions of the file lack."""

    @property
    def headings(self) -> list[str]:
        return [c.name for c in (*self.labels, *self.dimensions, *self.figures) if c.name not in self.optional]

    def report(self, name: str, about: str, fetch: Callable[[Apple, Asked], Iterable[Row]]) -> Report[Apple]:
        """`fetch` gives the rows of files, each with its `day`."""
        row_id = Column("row_id", "text", "Tells the rows of a day apart: a digest of all but names and figures.")
        columns = [Column("day", "date", self.day), row_id, *self.labels, *self.dimensions, *self.figures]

        def parts(api: Apple, asked: Asked) -> Iterator[Part]:
            rows = self._identified(fetch(api, asked))
            return iter(lambda: list(islice(rows, ROWS_A_PART)), [])

        return Report(name, about, columns, ["day", "row_id"], parts, day="day", made_once=True)

    def _identified(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Many dimensions are mostly empty, so they cannot be a key. Rows that differ in none of them are numbered."""
        seen: Counter[tuple[date, str]] = Counter()
        for row in rows:
            # Empty ones are left out, so that a dimension can be added here without changing the other rows' keys.
            given = sorted((column.name, row[column.name]) for column in self.dimensions if row.get(column.name))
            digest = hashlib.blake2b(json.dumps(given).encode(), digest_size=10).hexdigest()
            seen[row["day"], digest] += 1
            yield row | {"row_id": digest if (nth := seen[row["day"], digest]) == 1 else f"{digest}-{nth}"}


@contextmanager
def folder_for(asked: Asked) -> Iterator[Path]:
    with TemporaryDirectory(dir=asked.request.workdir) as folder:
        yield Path(folder)


def download(api: Apple, url: httpx.URL, file: Path) -> Reply:
    return api.send(Request("GET", url, accept="application/a-gzip, application/json, */*;q=0.8", into=file))


def said_in(reply: Reply) -> str:
    detail = at(reply.document, "errors.0.detail")
    return reply.quote(detail) if isinstance(detail, str) else reply.explained()


def has_file(reply: Reply, asked: Asked, what: str) -> bool:
    """Only "no sales" means that there are no rows. A report that is not ready, or has expired, tells nothing."""
    if reply.status not in (404, 410):
        return bool(required(reply))
    if "no sales" not in said_in(reply).lower():
        asked.lacks(f"Apple has no {what}: {said_in(reply)}")
    return False


def rows_in(file: Path, asked: Asked, headings: Sequence[str], what: str, *, counted: bool = False) -> Iterator[Row]:
    """By their columns' names. A financial report goes on after its count of rows, with sums that are no rows."""
    origin, count = f"Apple's {what}", 0
    with closing(_lines(file, asked, origin)) as lines:
        names = [heading(title) for title in next(lines, ())]
        require_headings(headings, names, origin)
        for cells in lines:
            if cells[0] == _TOTAL:
                if cells[1:2] != [str(count)]:
                    raise UnreadableSource(f"{origin} has {count:,} rows, but its {_TOTAL} says otherwise.")
                return
            count += 1
            if len(cells) < len(names) or any(cells[len(names) :]):
                raise UnreadableSource(f"Row {count:,} of {origin} has {len(cells)} cells, and not {len(names)}.")
            yield {name: text or None for name, text in zip(names, cells, strict=False)}
    if counted:
        asked.lacks(f"{origin} ends without its {_TOTAL}, so it may be cut short.")


def day_in(row: Row, name: str, what: str) -> date:
    try:
        return day_of(row[name])
    except ValueError:
        raise UnreadableSource(f"Apple's {what} has a row whose {name} is not a date.") from None


def _lines(file: Path, asked: Asked, origin: str) -> Generator[list[str]]:
    with file.open("rb") as packed, closing(unpacked(packed, origin, asked.request, bool, asked.warnings)) as parts:
        for part in parts:
            with TextIOWrapper(part.stream, "utf-8-sig", newline="\n") as text:
                try:
                    while line := text.readline(LONGEST_LINE):
                        if line.strip():
                            # A cell without a value may hold one space.
                            yield [each.strip() for each in line.split("\t")]
                except UnicodeError:
                    raise UnreadableSource(f"{origin} is not UTF-8 text. Check the channel's url.") from None
