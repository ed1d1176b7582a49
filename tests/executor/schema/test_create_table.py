import pytest
from pydantic import ValidationError

from syncline_common.specs.transfer import Transfer
from syncline_connectors.registry import unsupported
from tests.connectors.databases import Sqlite
from tests.executor.systems.test_database_cases import stored

CREATE = {"create_table": True}
COMMENT = "Gross; it's \\ 100% {{ sure }} */ $1"


@pytest.fixture(autouse=True)
def _empty_sqlite_file(tmp_path):
    Sqlite(tmp_path).run("")


def described(bench):
    with bench.shop.connect() as connection:
        return next((each for each in connection.objects() if each.name == "products"), None)


def test_table_is_made_from_the_mapped_types_and_grows_with_the_mapping(sql_bench):
    bench = sql_bench
    kinds = {"qty": "integer", "net": "decimal", "day": "date", "seen": "timestamptz", "ok": "boolean", "doc": "json"}
    bench.file(
        "sku,qty,net,day,seen,ok,doc", "ab,1,0.000000012345,2026-01-02,2026-01-02T03:04:05.678901Z,yes,[1]", "AB,,,,,,"
    )
    mapping = {"sku": "sku"} | {name: name for name in kinds}
    bench.task(source={"types": kinds}, destination=CREATE | {"comments": {"net": COMMENT}}, mapping=mapping)
    dry = bench.run(dry_run=True)
    assert (dry.counts.created, described(bench)) == (2, None)
    assert "A real run would create products with the columns sku, qty" in dry.warnings[0]

    assert bench.did() == {"created": 2}
    table = described(bench)
    assert {field.name: field.kind for field in table.fields} == {"sku": "text"} | kinds
    assert table.primary_key == ["sku"]
    assert table.fields[2].description.replace("* /", "*/") == COMMENT

    grown = CREATE | {"comments": {"tags": "For search"}}
    bench.task(source={"types": kinds}, destination=grown, mapping=mapping | {"tags": "[sku, 'x']"})
    assert bench.did(dry_run=True) == bench.did() == {"modified": 2}
    assert described(bench).fields[-1].description == "For search"
    assert [tags.replace(" ", "") for (tags,) in stored(bench, "tags")] == ['["AB","x"]', '["ab","x"]']
    assert bench.did() == {"neutral": 2}


def test_comments_and_digits_of_the_source_are_carried_over(pg_bench):
    pg_bench.shop.run("""
        create table given (sku text, price numeric(7, 2)); comment on column given.price is 'Net';
        insert into given values ('a', 1.5)
    """)
    pg_bench.task(source={"channel": "shop", "object": "given"}, destination=CREATE)
    assert pg_bench.did() == {"created": 1}
    price = described(pg_bench).fields[1]
    assert (price.native_type, price.description) == ("numeric(7,2)", "Net")


def test_names_that_postgres_would_cut_stop_the_run_before_any_write(pg_bench):
    pg_bench.file(f"sku,{'x' * 63}a,{'x' * 63}b", "1,2,3")
    pg_bench.task(destination=CREATE)
    assert f'"{"x" * 63}a" is longer than 63 bytes' in pg_bench.run().error.message
    assert described(pg_bench) is None


@pytest.mark.parametrize("mistake", [{"key": "skew"}, {"destination": CREATE | {"comments": {"prize": "Net"}}}])
def test_mistake_in_the_task_makes_no_table(bench, mistake):
    bench.prices(a=1)
    bench.task(**{"destination": CREATE} | mistake)
    assert bench.run().error.code == "invalid_task"
    assert described(bench) is None


def test_table_that_was_dropped_is_filled_again(bench):
    bench.prices(a=1)
    bench.task(destination=CREATE)
    bench.run()
    bench.shop.run("drop table products")
    assert bench.did() == {"created": 1}


def test_column_that_was_dropped_is_filled_again(bench):
    bench.prices(a=1)
    bench.task(source={"types": {"price": "integer"}}, destination=CREATE)
    bench.run()
    bench.shop.run("alter table products drop column price")
    assert bench.did(dry_run=True) == bench.did() == {"modified": 1}
    assert (bench.shop_prices(), bench.did()) == ([("a", 1)], {"neutral": 1})


def test_child_table_that_was_dropped_is_filled_again(bench):
    bench.file('[{"sku": "a", "tags": [{"tag": "new"}]}]', name="a.json")
    children = {"tags": {"items": "tags", "parent": "sku", "mapping": {"tag": "tag"}}}
    bench.task(source={"object": "a.json"}, destination=CREATE, mapping={"sku": "sku"}, children=children)
    bench.run()
    bench.shop.run("drop table tags")
    assert bench.did() == {"modified": 1}
    assert (bench.shop.rows("select sku, tag from tags"), bench.did()) == ([("a", "new")], {"neutral": 1})


def test_new_collection_gets_a_unique_index_on_the_match(mongo_bench):
    mongo_bench.prices(a=1)
    mongo_bench.task(destination=CREATE)
    assert mongo_bench.did() == {"created": 1}
    assert described(mongo_bench).unique == [["_id"], ["sku"]]


def spec(children=None, **destination):
    ends = {"source": {"channel": "a", "object": "b"}, "destination": {"channel": "c", "object": "d"} | destination}
    return Transfer(id="t", key="sku", children=children or {}, **ends)


def test_saving_refuses_what_could_not_act():
    children = {"lines": {"items": "lines", "parent": "id"}}
    assert set(unsupported(spec(children, comments={"a": "b"}, **CREATE), "sqlite", "mongodb")) == {
        ("children", "lines"),
        ("destination", "comments"),
    }
    for wrong in ({"comments": {"a": "b"}}, CREATE | {"action": "delete"}, {"children": children, "action": "link"}):
        with pytest.raises(ValidationError):
            spec(**wrong)
