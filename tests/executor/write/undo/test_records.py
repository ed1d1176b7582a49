"""What an undo does with each record, and what it leaves alone."""

import json
from contextlib import suppress
from datetime import timedelta
from unittest.mock import patch

import pytest

from syncline_common.security.vault import Vault
from syncline_common.stores.before_images import BeforeImages
from syncline_common.stores.run_models import Run
from syncline_executor.host.ledger_store import LedgerStore
from syncline_executor.host.shelf import StoredShelf
from syncline_executor.ledger.kept import unpack
from tests.executor.bench import VAULT
from tests.executor.faults import Crash, crash_at
from tests.executor.write.undo.shops import content, offer, stock, undid, undo

LIST = {"object": "list.jsonl"}


def priced(bench, **prices):
    offer(bench, [{"sku": sku, "price": price} for sku, price in prices.items()])


@pytest.fixture
def damaged(bench):
    """The content before a run that changes K1 and K2, removes K3 and creates K5 and K6, and that run."""
    stock(bench)
    bench.task(source=LIST, on_missing="delete")
    priced(bench, K1=10, K3=30)
    bench.did()
    before = content(bench)
    priced(bench, K1=1, K2=2, K5=5, K6=6)
    return before, bench.run(allow_removals=True)


def kept_text(bench):
    run = Run.load(bench.db.runs.find_one({"workspace": bench.workspace}))
    shelf = StoredShelf(bench.db, VAULT, run, 0)
    parts = [unpack(shelf.pieces(part)) for part in shelf.parts()]
    tables = [table for part in parts for table in (part.records, *(t for c in part.changes for t in c[2:]))]
    return repr([table.to_pylist() for table in tables if table is not None])


def test_a_dry_run_shows_only_the_tasks_fields_and_the_undo_leaves_traces(bench, damaged):
    before, run = damaged
    shown = bench.listed(undo(bench, run, dry_run=True), "preview")
    assert {it["key"]: (it["action"], [tuple(each.values()) for each in it["changes"]]) for it in shown} == {
        "K1": ("modify", [("price", 1, 10)]),
        "K2": ("modify", [("price", 2, 20)]),
        "K3": ("create", [("sku", None, "K3"), ("price", None, 30)]),
        "K5": ("remove", []),
        "K6": ("remove", []),
    }
    assert (undid(bench, run), content(bench)) == ({"created": 1, "modified": 2, "removed": 2}, before)
    traces = bench.traces()
    assert [traces[key].state for key in ("K1", "K3", "K5")] == ["modified", "created", "removed"]
    assert run.id in traces["K1"].reason
    assert "three" not in json.dumps(list(bench.db.traces.find({"workspace": bench.workspace})), default=str)
    assert (undid(bench, run), content(bench)) == ({"neutral": 5}, before)


def test_after_an_undo_the_next_run_sends_what_differs_and_owns_no_row_that_only_the_bad_run_linked(bench, damaged):
    before, run = damaged
    after = content(bench)
    undid(bench, run)
    again = bench.run(allow_removals=True)
    assert (again.counts.written, content(bench)) == (5, after)
    undid(bench, again)
    priced(bench, K1=10, K3=30)
    assert (bench.did(), content(bench)) == ({"neutral": 2}, before)


def test_what_a_person_has_changed_since_is_left_alone_and_listed(bench, damaged):
    _, run = damaged
    bench.shop.run("""
        update products set price = 7 where sku = 'K1'; update products set stock = 0 where sku in ('K2', 'K5');
        insert into products (sku, price) values ('K3', 33);
        insert into reviews (product, stars) select id, 2 from products where sku = 'K6'
    """)
    left = dict.fromkeys(("K1", "K3", "K5", "K6"), "changed_since")
    assert undid(bench, run, dry_run=True) == undid(bench, run) == {"modified": 1} | left
    assert bench.shop.rows("select sku, price, stock from products where sku <> 'K4' order by sku") == [
        *(("K1", 7, 5), ("K2", 20, 0), ("K3", 33, None), ("K5", 5, 0), ("K6", 6, None))
    ]
    assert not bench.failures()


def test_what_a_later_run_has_changed_waits_for_that_runs_undo(bench, damaged):
    before, run = damaged
    priced(bench, K1=100, K2=2, K3=30, K5=5, K6=6)
    later = bench.run()
    assert undid(bench, run) == {"modified": 1, "removed": 2, "K1": "changed_since", "K3": "changed_since"}
    assert undid(bench, later) == {"modified": 1, "removed": 1}
    assert (undid(bench, run), content(bench)) == ({"modified": 1, "created": 1, "neutral": 3}, before)


def test_an_old_value_that_the_database_refuses_fails_alone_and_is_not_quoted(pg_bench):
    stock(pg_bench)
    pg_bench.task(source=LIST, destination={"action": "delete"})
    offer(pg_bench, [{"sku": "K1"}, {"sku": "K2"}])
    run = pg_bench.run(allow_removals=True)
    pg_bench.shop.run("update products set code = 'one' where sku = 'K4'")
    done = undo(pg_bench, run)
    (left,) = pg_bench.listed(done)
    assert (done.counts.created, left["key"], left["code"]) == (1, "K1", "not_undoable")
    assert "code" not in left["message"]
    assert pg_bench.shop.rows("select count(*) from reviews") == [(1,)]


@pytest.mark.parametrize("step", range(1, 14, 2))
def test_a_run_that_crashed_is_undone_as_far_as_it_got(bench, step):
    stock(bench)
    bench.task(source=LIST, chunk_size=2)
    before = content(bench)
    priced(bench, K1=1, K5=5, K2=2, K6=6)
    assert crash_at(bench, step + 2)
    run = Run.load(bench.db.runs.find_one({"workspace": bench.workspace}))
    if step % 4 == 1:
        bench.run(id=run.id)
    assert undo(bench, run).error is None
    assert content(bench) == before
    bench.did()
    assert bench.shop_prices() == [("K1", 1), ("K2", 2), ("K3", 30), ("K4", 40), ("K5", 5), ("K6", 6)]


@pytest.mark.parametrize("commits", range(4))
def test_an_undo_that_crashed_goes_on_and_counts_each_record_once(bench, commits, monkeypatch):
    monkeypatch.setattr("syncline_executor.run.undoing.BATCH", 1)
    stock(bench)
    bench.task(source=LIST, chunk_size=3)
    before, real, left = content(bench), LedgerStore.commit, iter(range(commits, -1, -1))
    offer(bench, [{"sku": f"K{n}", "code": code} for n, code in ((1, "two"), (2, "one"), (3, "x"), (5, "y"))])
    run = bench.run()

    def commit(*args):
        if not next(left):
            raise Crash
        real(*args)

    with patch.object(LedgerStore, "commit", commit), suppress(Crash):
        undo(bench, run, id="undo", started_at=(began := bench.now))
        raise AssertionError("It did not crash")
    assert undid(bench, run, id="undo", started_at=began, rescues=1) == {"modified": 3, "removed": 1}
    assert content(bench) == before


@pytest.mark.parametrize(
    "dies_at", ["syncline_executor.write.undo.rows._apply", "syncline_executor.write.undo.books.Books.close"]
)
@pytest.mark.parametrize("removal", [{"on_missing": "delete"}, {"delete_when": "price = 0"}], ids=str)
@pytest.mark.parametrize("returns", [False, True])
def test_after_an_undo_that_died_the_next_run_knows_what_it_brought_back(bench, dies_at, removal, returns):
    bench.shop.run("create table products (id integer primary key autoincrement, sku text, price integer)")
    bench.task(**removal)
    bench.prices(A=1, B=2, C=3)
    bench.run()
    bench.prices(A=1, C=3, **{"B": 0} if "delete_when" in removal else {})
    run = bench.run()
    with patch(dies_at, side_effect=Crash), pytest.raises(Crash):
        undo(bench, run)
    if returns:
        bench.prices(A=1, B=2, C=3)
    assert bench.run().status == "success"
    assert bench.shop_prices() == [("A", 1), *[("B", 2)] * returns, ("C", 3)]


@pytest.mark.parametrize("key", [[], ["line"]], ids=["replaced", "keyed"])
def test_children_go_back_with_their_ids_and_other_columns(sql_bench, key):
    bench = sql_bench
    bench.shop.run(f"""
        create table orders (id {bench.shop.serial}, sku varchar(9));
        create table lines_ (
            id {bench.shop.serial}, order_id integer, line integer, amount integer, picked integer,
            foreign key (order_id) references orders (id));
        insert into orders (sku) values ('A'), ('B'), ('D'), ('Z');
        insert into lines_ (order_id, line, amount, picked)
        values (1, 1, 5, 1), (1, 2, 6, 0), (2, 1, 7, 1), (3, 1, 1, 1), (4, 1, 1, 1)
    """)
    children = {"lines_": {"items": "items", "parent": "order_id", "key": key}}
    bench.task(source=LIST, destination={"object": "orders"}, children=children, delete_when="sku = 'B'")
    items = [{"line": 1, "amount": 50}, {"line": 3, "amount": 9}]
    offer(bench, [{"sku": sku, "items": items} for sku in "ABCD"])
    before, run = content(bench, "orders", "lines_"), bench.run(allow_removals=True)
    bench.shop.run("update lines_ set picked = 9 where order_id = 3 and line = 3")
    assert undid(bench, run) == {"created": 1, "modified": 1, "removed": 1, "D": "changed_since"}
    bench.shop.run("update lines_ set picked = null where picked = 9")
    assert (undid(bench, run), content(bench, "orders", "lines_")) == ({"modified": 1, "neutral": 3}, before)


def test_a_stamp_that_the_database_sets_goes_back_too(my_bench):
    my_bench.shop.run("""
        create table products (sku varchar(9) primary key, price integer,
                               changed datetime(6) default current_timestamp(6) on update current_timestamp(6));
        insert into products values ('A', 1, '2020-01-01')
    """)
    my_bench.task()
    my_bench.prices(A=2, B=3)
    before, first = content(my_bench, "products"), my_bench.run()
    my_bench.prices(A=4, B=5)
    assert undid(my_bench, my_bench.run()) == {"modified": 2}
    assert (undid(my_bench, first), content(my_bench, "products")) == ({"modified": 1, "removed": 1}, before)


STAMPING = {
    "postgres": """
        create function touch() returns trigger language plpgsql as 'begin new.changed := now(); return new; end';
        create trigger touch before update on products for each row execute function touch()""",
    "mysql": "create trigger touch before update on products for each row set new.changed = now()",
    "sqlite": """create trigger touch after update of price on products
        begin update products set changed = datetime('now') where sku = new.sku; end""",
}


def test_a_time_that_a_person_has_set_keeps_a_created_row_and_a_triggers_stamp_does_not(sql_bench):
    bench, shop = sql_bench, sql_bench.shop
    shop.run("create table products (sku varchar(9) primary key, price integer, changed timestamp, sent timestamp)")
    shop.run(STAMPING[shop.type])
    bench.task()
    bench.prices(A=1, B=2)
    run = bench.run()
    shop.run("update products set price = price; update products set sent = '2030-01-01' where sku = 'B'")
    assert undid(bench, run) == {"removed": 1, "B": "changed_since"}


def test_a_renamed_column_holds_its_records_up_and_a_dropped_one_only_those_that_need_it(bench, damaged):
    if bench.shop.type == "mongodb":
        pytest.skip("A document has no columns.")
    before, run = damaged
    after = content(bench)
    bench.shop.run("alter table products rename column stock to left_")
    held = dict.fromkeys(("K3", "K5", "K6"), "not_undoable")
    assert undid(bench, run, dry_run=True) == {"modified": 2} | held
    bench.shop.run("alter table products rename column left_ to stock; alter table products rename column id to no_")
    held |= dict.fromkeys(("K1", "K2"), "not_undoable")
    assert (undid(bench, run), content(bench)) == (held, after)
    bench.shop.run("alter table products rename column no_ to id; alter table products drop column active")
    assert undid(bench, run) == {"created": 1, "modified": 2, "removed": 2}
    assert content(bench)["products"] == [row[:-1] for row in before["products"]]


def test_an_update_is_not_reported_as_undone_if_its_column_was_renamed(sql_bench):
    bench = sql_bench
    bench.shop.run("create table products (sku varchar(9) primary key, price integer)")
    bench.shop.run("insert into products values ('A', 1)")
    bench.task()
    bench.prices(A=2)
    run = bench.run()
    bench.shop.run("alter table products rename column price to amount")
    assert undid(bench, run) == {"A": "not_undoable"}


def test_a_user_who_may_not_read_a_column_still_writes_and_the_undo_warns(pg_bench):
    stock(pg_bench)
    shop, role = pg_bench.shop, f"clerk_{pg_bench.workspace}"
    shop.run(f"""
        create role {role} login password 'x';
        grant select (id, sku, price), insert, update (price), delete on products to {role}
    """)
    pg_bench.channel("shop", "postgres", url=f"postgresql://{role}:x@{shop.url.rpartition('@')[2]}")
    pg_bench.task(source=LIST, mapping={"sku": "sku", "price": "price"}, delete_when="price = 0")
    priced(pg_bench, K4=0, K5=5)
    run = pg_bench.run(allow_removals=True)
    done = undo(pg_bench, run)
    assert (done.counts.created, "could not read" in done.warnings[0]) == (1, True)
    # Someone may have reviewed it, and the cascade would take that along.
    assert [(it["key"], it["code"]) for it in pg_bench.listed(done)] == [("K5", "not_undoable")]
    shop.run(f"grant select on reviews, banners to {role}")
    assert undid(pg_bench, run) == {"removed": 1, "neutral": 1}
    assert shop.rows("select id, price from products where sku in ('K4', 'K5')") == [(4, 40)]


@pytest.mark.parametrize("server", ["postgres", "mysql"])
def test_through_a_view_nothing_unseen_is_removed_and_the_undo_warns_of_what_it_lacks(server, request):
    bench = request.getfixturevalue({"postgres": "pg_bench", "mysql": "my_bench"}[server])
    stock(bench)
    bench.shop.run("create view offers as select sku, price from products")
    bench.task(source=LIST, destination={"object": "offers"}, delete_when="price = 0")
    priced(bench, K1=1, K4=0, K5=5)
    run = bench.run(allow_removals=True)
    bench.shop.run("insert into reviews (product, stars) select id, 2 from products where sku = 'K5'")
    done = undo(bench, run)
    assert (done.counts.created, done.counts.modified, "a view" in done.warnings[0]) == (1, 1, True)
    assert [(it["key"], it["code"]) for it in bench.listed(done)] == [("K5", "not_undoable")]
    assert bench.shop.rows("select count(*) from reviews") == [(4,)]


def test_a_column_that_a_view_works_out_is_neither_read_nor_put_back(pg_bench):
    stock(pg_bench)
    pg_bench.shop.run("create view offers as select sku, price, 1 / (id - id) as note from products")
    pg_bench.task(source=LIST, destination={"object": "offers"}, delete_when="price = 0")
    before = pg_bench.shop.rows("select sku, price from products order by sku")
    priced(pg_bench, K1=1, K4=0)
    assert undid(pg_bench, pg_bench.run(allow_removals=True)) == {"created": 1, "modified": 1}
    assert pg_bench.shop.rows("select sku, price from products order by sku") == before


def test_what_is_kept_is_encrypted_masked_when_shown_and_reached_by_erasure_and_rotation(bench, damaged):
    before, run = damaged
    stored = list(bench.db.before_images.find({"workspace": bench.workspace}))
    assert stored and not any(b"products" in each["data"] for each in stored)
    bench.task(source=LIST, on_missing="delete", mask=["price"])
    shown = bench.listed(undo(bench, run, dry_run=True), "preview")
    assert {c["new"][:7] for it in shown for c in it["changes"] if c["field"] == "price"} == {"masked:"}

    assert "three" in kept_text(bench)
    bench.request("erase", keys=["K3"])
    bench.run(kind="upkeep")
    assert not {"three", "K3"} & set(kept_text(bench).replace("'t", "'").split("'"))

    async def rotate():
        store = BeforeImages(bench.stores.motor)
        async for sealed in store.sealed_values():
            if sealed.workspace == bench.workspace:
                await store.reseal(
                    sealed, Vault("new").seal(sealed.workspace, VAULT.open(sealed.workspace, sealed.value))
                )

    bench.stores.wait(rotate())
    assert all(Vault("new").open(bench.workspace, it["key"]) for it in bench.db.before_images.find({"run_id": run.id}))
    old = ["a key for the executor's tests"]
    with patch("tests.executor.bench.VAULT", Vault("new", old, old)):
        assert undid(bench, run) == {"modified": 2, "removed": 2}
    assert content(bench)["products"] == [row for row in before["products"] if row[1] != "K3"]


def test_nothing_is_undone_once_it_has_expired_or_if_nothing_was_kept(bench, damaged):
    _, run = damaged
    assert undo(bench, run, after=timedelta(days=7)).error.code == "nothing_kept"
    bench.task(source=LIST, keep_undo="0s")
    priced(bench, K1=3)
    unkept = bench.run()
    assert bench.db.before_images.count_documents({"run_id": unkept.id}) == 0
    assert undo(bench, unkept).error.code == "nothing_kept"
    assert undid(bench, bench.run()) == {}
