from pathlib import Path

import duckdb
import pytest

from syncline_connectors.errors import UnreadableSource
from syncline_executor.run.faults import explained


def write():
    Path("/dev/full").write_bytes(b"x")


def query():
    duckdb.connect().execute("COPY (SELECT 1) TO '/dev/full' (FORMAT csv, USE_TMP_FILE false)")


def read_that_blames_its_file():
    try:
        write()
    except OSError:
        raise UnreadableSource("list.zip cannot be read.") from None


def unreadable():
    raise UnreadableSource("Line 2 says: No space left on device")


@pytest.mark.parametrize(
    ("work", "code"),
    [
        (write, "disk_full"),
        (query, "disk_full"),
        (read_that_blames_its_file, "disk_full"),
        (unreadable, "unreadable_source"),
    ],
)
def test_a_full_disk_is_named_as_the_cause(work, code):
    with pytest.raises((OSError, duckdb.Error, UnreadableSource)) as fault:
        work()
    assert explained(fault.value, "run", []).code == code
