"""Files in a folder, a bucket, a drive, a mailbox or on a server."""

from contextlib import AbstractContextManager, ExitStack, closing

from syncline_connectors.protocol import Connection, Connector
from syncline_connectors.systems.files.settings import FilesSettings


def _connect(settings: FilesSettings) -> AbstractContextManager[Connection]:
    from syncline_connectors.systems.files.connection import FilesConnection
    from syncline_connectors.systems.files.places import place_for

    with ExitStack() as failing:
        place = failing.enter_context(closing(place_for(settings)))
        place.open()
        failing.pop_all()
    return closing(FilesConnection(place))


CONNECTOR = Connector(
    FilesSettings,
    _connect,
    source_options=frozenset(
        {"object", "format", "member", "min_age", "consume"}
        | {"delimiter", "quote", "escape", "encoding", "columns", "footer_rows", "sheet", "records_path"}
    ),
    destination_options=frozenset({"format", "delimiter", "encoding", "decimal", "sheet", "escape_formulas"}),
    actions=frozenset({"replace"}),
    default_action="replace",
    title="Files",
    description="CSV, Excel, JSON, XML or Parquet in a folder, on a server, in S3 or in Google Drive.",
)
