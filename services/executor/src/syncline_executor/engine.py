"""The DuckDB in which a run stages, maps and plans."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import pyarrow as pa
from pydantic import ByteSize, TypeAdapter

from syncline_executor.values.sql import literal

Engine: TypeAlias = duckdb.DuckDBPyConnection

THREAD_BYTES = 50 * 10**6
"""With less for each thread, buffers that cannot be spilled use up the limit."""
COLUMN_BYTES = 2**17
"""What one thread holds for the expressions that convert a column, however few rows there are."""
USUAL_COLUMNS = 100
_BYTES = TypeAdapter(ByteSize)

warnings.filterwarnings("ignore", "Arrow output on a DB-API result", module=__name__)


def open_engine(workdir: Path, memory_limit: str) -> Engine:
    """Users' expressions run here, so it has no network, extensions or environment, and no files but the run's."""
    no_extensions = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    engine = duckdb.connect(config={"threads": _threads(memory_limit), **no_extensions})
    # The order matters: until external access is off, SQL can read Python variables.
    for setting in (
        f"memory_limit = {literal(memory_limit)}",
        f"temp_directory = {literal(str(workdir / 'spill'))}",
        "GLOBAL TimeZone = 'UTC'",
        "preserve_insertion_order = false",
        "enable_progress_bar = false",
        f"allowed_directories = [{literal(str(workdir))}]",
        "enable_external_access = false",
        "allowed_configs = ['memory_limit']",
        "lock_configuration = true",
    ):
        engine.execute(f"SET {setting}")
    return engine


def make_room_for(engine: Engine, columns: int, memory_limit: str) -> None:
    """Raises the limit for a wide source."""
    if columns > USUAL_COLUMNS:
        more = (columns - USUAL_COLUMNS) * COLUMN_BYTES * _threads(memory_limit)
        engine.execute(f"SET memory_limit = '{_BYTES.validate_python(memory_limit) + more}B'")


def _threads(memory_limit: str) -> int:
    return max(1, min(os.cpu_count() or 1, _BYTES.validate_python(memory_limit) // THREAD_BYTES))


def rows(engine: Engine, sql: str) -> list[tuple[Any, ...]]:
    return engine.execute(sql).fetchall()


def scalar(engine: Engine, sql: str) -> Any:
    return rows(engine, sql)[0][0]


def table(engine: Engine, sql: str) -> pa.Table:
    return engine.sql(sql).to_arrow_table()


def unordered_table(engine: Engine, sql: str) -> pa.Table:
    """For long SQL, which `table` would parse and bind twice. It copies the rows once more, and loses an ORDER BY."""
    return engine.execute(sql).to_arrow_table()


def types_of(engine: Engine, sql: str) -> dict[str, Any]:
    """Binds the query without running it."""
    relation = engine.sql(sql)
    return dict(zip(relation.columns, relation.types, strict=True))


@contextmanager
def lent(engine: Engine, name: str, data: pa.Table) -> Iterator[str]:
    """Lets SQL see Arrow data under a name, for a while."""
    engine.register(name, data)
    try:
        yield name
    finally:
        engine.unregister(name)


def texts(values: Sequence[str]) -> pa.Table:
    """A list for SQL to join with. Binding one as a parameter is far slower."""
    return pa.table({"text": pa.array(values, pa.string())})
