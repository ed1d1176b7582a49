"""Which side of a join the engine holds in memory, when the source is a stream."""

import pyarrow as pa
import pytest

from syncline_connectors.fields import Field
from syncline_connectors.protocol import Batch
from syncline_executor.engine import open_engine, rows, scalar, types_of
from syncline_executor.mapping.query import STAGED, Query, sized
from syncline_executor.source.spool import Spool


@pytest.fixture
def engine(tmp_path):
    with open_engine(tmp_path, "200MB") as opened:
        yield opened


def staged(engine, folder, **columns):
    spool = Spool(folder / "spool")
    spool.add(Batch(pa.table(columns), [Field(name=name, kind="any") for name in columns], "list"))
    spool.flush()
    engine.register(STAGED, spool)
    return spool


@pytest.mark.parametrize(("records", "links", "join"), [(5_000, 100, "LEFT"), (100, 5_000, "RIGHT")])
def test_the_smaller_side_is_held(engine, tmp_path, records, links, join):
    spool = staged(engine, tmp_path, code=pa.arange(0, records))
    engine.execute(f"CREATE TABLE links AS SELECT range AS given, -range AS link FROM range({links})")
    query = Query(engine, data=spool, size=spool.size)
    query.add({"__link": "found.link"}, join="LEFT JOIN links AS found ON found.given = __f0")
    counted = f"SELECT count(*), count(__link), min(__link) FROM {query.over()}"
    assert rows(engine, counted) == [(records, 100, -99)]
    assert f"Join Type: {join}" in rows(engine, f"EXPLAIN {counted}")[0][1]
    assert str(5 * records) not in query.over(query.whole)


def test_telling_the_size_changes_no_type_and_adds_no_row(engine, tmp_path):
    json, uuid = pa.array(["{}"], pa.json_()), pa.array([bytes(16)], pa.uuid())
    staged(engine, tmp_path, empty=pa.nulls(1), lists=[[None]], nested=[{"a": None, "b": 1.5}], json=json, uuid=uuid)
    assert types_of(engine, f"FROM {sized(STAGED, 1)}") == types_of(engine, f"FROM {STAGED}")
    assert scalar(engine, f"SELECT count(*) FROM {sized(STAGED, 1)}") == 1
