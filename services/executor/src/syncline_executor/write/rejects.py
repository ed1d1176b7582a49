"""The rows of failed records as they were read, for a caller who wants to mend them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from syncline_common.stores.run_items import FailedRecord
from syncline_connectors.json_records import spell
from syncline_executor.engine import Engine, lent, rows, texts
from syncline_executor.ports.outcomes import Rejected
from syncline_executor.source.spool import Spool
from syncline_executor.write.change import Change
from syncline_executor.write.chunk import Chunk


def with_rows(
    failed: Sequence[tuple[Change, FailedRecord]], chunk: Chunk, spool: Spool, engine: Engine
) -> list[FailedRecord]:
    """A key whose rows differ has all of them."""
    numbers: defaultdict[str, list[int]] = defaultdict(list)
    if doubled := [change.entry.key for change, _ in failed if change.verdict == "duplicate"]:
        with lent(engine, "rejected", texts(doubled)):
            for key, row in rows(engine, 'SELECT key, "row" FROM doubled WHERE key IN (FROM rejected) ORDER BY 2'):
                numbers[key].append(row)
    wanted = [
        numbers.get(change.entry.key) or ([chunk.rows["__row"][change.index].as_py()] if change.index >= 0 else [])
        for change, _ in failed
    ]
    ordered = sorted({row for some in wanted for row in some})
    taken = spool.take(ordered)
    columns = [_as_text(taken[f"__f{number}"]) for number in range(len(spool.fields))]
    names = [field.name for field in spool.fields]
    origins = map(spool.origin_of, taken["__origin"].to_pylist(), taken["__line"].to_pylist())
    read = {
        row: (origin, dict(zip(names, values, strict=True)))
        for row, origin, *values in zip(ordered, origins, *columns, strict=True)
    }
    return [
        Rejected(**dict(failure), rows=[read[row] for row in some])
        for (_, failure), some in zip(failed, wanted, strict=True)
    ]


def _as_text(column: pa.ChunkedArray) -> list[Any]:
    if (
        pa.types.is_nested(column.type)
        or pa.types.is_binary(column.type)
        or isinstance(column.type, pa.BaseExtensionType)
    ):
        return [None if value is None else _spelled(value) for value in column.to_pylist()]
    return list(column.cast(pa.string()).to_pylist())


def _spelled(value: object) -> str:
    try:
        return spell(value)
    except ValueError:
        return str(value)
