from pathlib import Path
from unittest.mock import patch

import duckdb
import pytest
from pymongo.errors import OperationFailure

from syncline_connectors.errors import UnreadableSource
from syncline_executor.host.ledger_store import LedgerStore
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


def test_a_run_that_finds_the_disk_of_mongodb_full_is_handed_back(bench):
    bench.products()
    bench.task()
    bench.file("sku,price", "A,1")
    with patch.object(LedgerStore, "commit", side_effect=OperationFailure("Available space of 0 bytes", 14031)):
        assert bench.run().status == "queued"
    assert bench.did() == {"created": 1}
