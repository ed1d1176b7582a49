"""What the texts in a destination's column stand for, now that `source.types` gives them a type.

The database's own cast would take `1.234` for a fraction and `01/02/2026` for January, whatever the source means.
"""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from duckdb.sqltypes import VARCHAR

from syncline_common.specs.source import Source
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Field
from syncline_connectors.protocol import Readable, ReadRequest
from syncline_executor.engine import Engine, scalar
from syncline_executor.values import Notation, to_field

_TEXTS = "held_texts"


def converted(
    engine: Engine, destination: Readable, table: Source, field: Field, notation: Notation, workdir: Path
) -> Iterator[tuple[str, object]]:
    """Each distinct text with its value. Raises InvalidTask before the first, if any has none."""
    engine.execute(f"CREATE OR REPLACE TABLE {_TEXTS} (was VARCHAR)")
    with destination.read(ReadRequest(table, workdir, uses=field.name.__eq__)) as reading:
        for batch in reading.batches:
            engine.from_arrow(pa.table({"was": batch.rows[field.name].cast(pa.string())})).distinct().insert_into(
                _TEXTS
            )
    engine.execute(f"CREATE OR REPLACE TABLE {_TEXTS} AS SELECT DISTINCT was FROM {_TEXTS} WHERE was IS NOT NULL")
    value, fault = to_field(engine, _TEXTS, "was", field, notation, of=VARCHAR)
    if unfit := scalar(engine, f"SELECT count(*) FROM {_TEXTS} WHERE ({value}) IS NULL AND ({fault}) IS NOT NULL"):
        raise InvalidTask(f"{unfit:,} of the different texts that it holds cannot be read as {field.kind}.")
    return _pairs(engine, f"SELECT was, {value} FROM {_TEXTS}")


def _pairs(engine: Engine, select: str) -> Iterator[tuple[str, object]]:
    for batch in engine.sql(select).to_arrow_reader(50_000):
        yield from zip(batch[0].to_pylist(), batch[1].to_pylist(), strict=True)
    engine.execute(f"DROP TABLE {_TEXTS}")
