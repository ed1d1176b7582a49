"""A task with masked fields stores its links encrypted, since a link may be made of such a field.

The columns leave the segment as one sealed value in its metadata. Only a run's own folder has them in the clear.
"""

from base64 import b64decode, b64encode

import pyarrow as pa
import pyarrow.parquet as pq

from syncline_common.security.vault import Vault
from syncline_executor.columns import columns_of, with_columns
from syncline_executor.ledger.entry import whole
from syncline_executor.ledger.segments import encode

_SECRET = ("link", "witness", "groups", "match", "recheck", "digest", "former_link", "former_witness")
_KEY = b"sealed"


def sealed(parquet: bytes, vault: Vault, workspace: str) -> bytes:
    entries, sink = whole(pq.read_table(pa.BufferReader(parquet))), pa.BufferOutputStream()
    pq.write_table(entries.select(_SECRET), sink, compression="zstd")
    secret = vault.seal_for_good(workspace, b64encode(sink.getvalue()).decode())
    return encode(whole(entries.drop_columns(list(_SECRET))), {_KEY: b64encode(secret)})


def opened(stored: bytes, vault: Vault, workspace: str) -> bytes:
    file = pq.ParquetFile(pa.BufferReader(stored))
    secret = b64decode(vault.open(workspace, b64decode(file.metadata.metadata[_KEY])))
    return encode(whole(with_columns(file.read(), **columns_of(pq.read_table(pa.BufferReader(secret))))))
