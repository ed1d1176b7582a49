"""Reports that a system hands out as a file."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing

from syncline_common.specs.source import Source
from syncline_connectors.errors import UnreadableSource
from syncline_connectors.kit.formats.series import Series
from syncline_connectors.kit.http.downloads import Downloads
from syncline_connectors.kit.http.session import Request, Session
from syncline_connectors.kit.reports.report import Asked
from syncline_connectors.protocol import Batch, ReadRequest

_FILE = "The report's file"


def csv_table(session: Session, asked: Asked, request: Request, headings: Sequence[str]) -> Iterator[Batch]:
    """For a file that is only a header and rows, packed or not. A search for "Total" is a row like any other."""
    source = Source(channel="reports", object="report", format="csv", delimiter=",", footer_rows=0)
    reading = ReadRequest(source, asked.request.workdir, headings)
    downloads = Downloads(session, reading, Series(headings, asked.warnings))
    with closing(downloads.whole(request, _FILE)) as batches:
        for batch in batches:
            require_headings(headings, batch.rows.column_names, _FILE)
            yield batch


def require_headings(headings: Sequence[str], found: Collection[str], file: str) -> None:
    """A column that the system has renamed would read as empty, and blank the destination's figures."""
    if missing := [heading for heading in headings if heading not in found]:
        raise UnreadableSource(
            f'{file} has no column "{missing[0]}". The system may have changed the report: look for a newer Syncline.'
        )
