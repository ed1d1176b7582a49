"""`capture: log`, on real servers. The destination is SQLite."""

import threading
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import psycopg
import pytest
from bson import ObjectId

from syncline_common.security.policy.policy import OWN_MACHINE
from syncline_common.stores.probes import Probe
from syncline_connectors import logs
from syncline_connectors.errors import InvalidTask
from syncline_connectors.systems.postgres import log as postgres_log
from syncline_executor.host.execution import execute
from syncline_executor.host.probes import tending
from syncline_executor.host.probes.answers import ask
from syncline_executor.host.stored import load_channel
from syncline_executor.source.capture import await_changes
from syncline_executor.write.back.writing import WriteBack
from tests.connectors.databases import Mongo, Mysql, Postgres
from tests.executor.bench import VAULT
from tests.executor.faults import Crash
from tests.executor.verify.steps import found, listed, repair, verify, wrote
from tests.servers import databases, logged
from tests.waiting import eventually

ITEMS = "create table items (id integer primary key, name varchar(50), n integer)"
READS_THE_LOG = "replication slave, replication client, process"
TEN = "insert into items values " + ", ".join(f"({n}, 'item {n}', {n})" for n in range(1, 11))


def _server(name):
    @pytest.fixture(scope="module", name=f"logged_{name}")
    def started():
        with getattr(logged, name)() as url:
            yield url

    return started


_postgres, _mysql, _mariadb, _mongodb = map(_server, ("postgres", "mysql", "mariadb", "mongodb"))


class Captured:
    def __init__(self, bench, source):
        self.bench, self.source, self.run = bench, source, bench.run
        bench.shop.run("pragma user_version = 1")
        bench.channel("source", source.type, url=source.url)

    def start(self, *statements, table="items", source=None, **spec):
        for statement in statements:
            self.source.run(statement)
        source = {"channel": "source", "object": table, "capture": "log"} | (source or {})
        spec = {"key": "id", "on_missing": "delete", "destination": {"object": "copy", "create_table": True}} | spec
        self.bench.task(source=source, **spec)
        self.bench.did()
        return self

    def follow(self, *statements):
        """How many keys the run asked for, or None if it read all; and what it did."""
        for statement in statements:
            self.source.run(statement)
        self.last = run = self.run()
        assert run.error is None, run.error
        asked = next(phase.counts.get("by_key") for phase in run.phases if phase.name == "stage")
        return asked, run.counts.model_dump(exclude_defaults=True, include={"created", "modified", "removed", "failed"})

    def as_reader(self, table, *statements, columns=""):
        """In MySQL, with no more than the privileges that the manual names."""
        name, address = self.source.name, self.source.url.partition("@")[2]
        grants = f"grant select{columns} on {name}.{table} to {name}; grant {READS_THE_LOG} on *.* to {name}"
        self.source.run("; ".join([*statements, f"create user {name} identified by 'secret'", grants]))
        self.bench.channel("source", "mysql", url=f"mysql://{name}:secret@{address}")
        return self

    def is_equal(self, columns="id, name, n", table="items"):
        ours = self.bench.shop.rows(f"select {columns} from copy")
        return sorted(ours) == sorted(self.source.rows(f"select {columns} from {table}"))

    def tend(self):
        for slot in self.bench.db.log_slots.find({"workspace": self.bench.workspace}):
            tending.tend(self.bench.db, VAULT, OWN_MACHINE, slot["_id"])
        return self.bench.db.log_slots.find_one({"workspace": self.bench.workspace})

    def slots(self):
        slots = "select slot_name::text from pg_replication_slots where database = current_database()"
        return self.source.rows(f"{slots} union all select pubname::text from pg_publication")

    def faults(self, **probe):
        bench, uid = self.bench, self.bench.channels["source"]
        channel = load_channel(bench.db, VAULT, OWN_MACHINE, bench.workspace, uid, "production")
        probe = Probe(workspace="w", id="p", channel_uid=uid, kind="test", seconds=9, asked_at=bench.now, **probe)
        with pytest.raises(InvalidTask) as raised:
            ask(channel, probe, bench.folder, readers=list(bench.tasks.values()))
        return str(raised.value)


@pytest.fixture
def pg(bench, logged_postgres):
    with databases.in_postgres(logged_postgres) as url:
        yield Captured(bench, Postgres(url))


@pytest.fixture
def my(bench, logged_mysql):
    with databases.in_mysql(logged_mysql) as url:
        yield Captured(bench, Mysql(url))


@pytest.fixture
def maria(bench, logged_mariadb):
    with databases.in_mysql(logged_mariadb) as url:
        yield Captured(bench, Mysql(url))


@pytest.fixture
def documents(bench, logged_mongodb):
    with databases.in_mongo(logged_mongodb) as url, closing(Mongo(url)) as source:
        yield Captured(bench, source)


@pytest.fixture(params=["pg", "my", "maria"])
def sql(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["my", "maria"])
def binlog(request):
    return request.getfixturevalue(request.param)


def test_a_write_back_outlives_a_crash_and_its_echo_in_the_log_sends_nothing(pg):
    table = "create table items (id integer primary key, n integer, seen timestamptz, copy_id integer, at timestamptz)"
    stamp = "create function stamp() returns trigger language plpgsql as 'begin new.seen = now(); return new; end'"
    trigger = "create trigger stamp before update on items for each row execute function stamp()"
    pg.start(
        table, stamp, trigger, "insert into items values (1, 1)", write_back={"copy_id": "link", "at": "synced_at"}
    )
    assert [pg.follow(), pg.follow()] == [(1, {}), (0, {})]
    pg.source.run("insert into items values (2, 2)")
    with patch.object(WriteBack, "write", side_effect=Crash), pytest.raises(Crash):
        pg.run()
    assert [pg.follow(), pg.follow(), pg.follow()] == [(1, {}), (1, {}), (0, {})]
    assert pg.source.rows("select copy_id from items order by id") == [(1,), (2,)]


def test_only_the_rows_that_the_log_names_are_read_and_one_that_is_not_found_is_removed(sql):
    sql.start(ITEMS, TEN)
    assert sql.follow() == (0, {})
    changes = "insert into items values (11, 'new', 0)", "update items set n = n + 1 where id = 2"
    more = "delete from items where id = 3", "update items set id = 40 where id = 4"
    assert sql.follow(*changes, *more) == (5, {"created": 2, "modified": 1, "removed": 2})
    assert sql.is_equal() and sql.last.counts.read == 3
    assert sql.follow("alter table items add extra integer default 7") == (None, {"modified": 10})
    assert sql.follow("update items set extra = 8 where id = 1") == (1, {"modified": 1})
    assert sql.is_equal("id, extra")
    sql.source.run("truncate table items")
    assert sql.run().error.code == sql.run().error.code == "removal_guard"
    assert sql.bench.did(allow_removals=True) == {"removed": 10}


def test_a_verification_excuses_what_the_log_names_and_leaves_it_for_the_next_run(sql):
    sql.start(ITEMS, TEN)
    sql.bench.shop.run("update copy set n = 99 where id = 1; delete from copy where id = 2")
    sql.source.run("update items set n = 0 where id = 3; delete from items where id = 4")
    assert found(verify(sql.bench)) == {"matching": 6, "different": 1, "missing": 1, "excused": 2}
    assert sql.follow()[1].items() >= {"removed": 1}.items()
    assert sql.bench.shop.rows("select id, n from copy where id in (3, 4)") == [(3, 0)]
    repair(sql.bench)
    assert sql.is_equal() and sql.follow("update items set n = 0 where id = 5") == (1, {"modified": 1})


def test_a_verification_finds_the_changes_that_the_log_has_not_named(my):
    my.start(ITEMS, TEN)
    my.source.run("set sql_log_bin = 0; update items set n = 0 where id = 1; delete from items where id = 2")
    assert my.follow() == (0, {})
    assert listed(my.bench, verify(my.bench)) == {"1": ("different", ("n", 0, 1)), "2": ("extra",)}
    assert wrote(repair(my.bench)) == {"modified": 1, "removed": 1} and my.is_equal()


def test_a_record_that_leaves_the_filter_or_where_is_removed(pg):
    pg.start(ITEMS, TEN, where="n < 100", source={"filter": [{"field": "name", "op": "like", "value": "item%"}]})
    leaving = "update items set n = 100 where id = 1", "update items set name = 'other' where id = 2"
    assert pg.follow(*leaving) == (2, {"removed": 2})
    assert pg.follow("update items set n = 1, name = 'item' where id < 3") == (2, {"created": 2})


def test_a_failed_record_and_a_restarted_one_are_read_again_though_the_log_does_not_name_them(pg):
    pg.start(ITEMS, TEN)
    pg.bench.shop.run("create trigger no before update on copy begin select raise(abort, 'no'); end")
    assert pg.follow("update items set n = 0 where id = 1") == (1, {"failed": 1})
    pg.bench.shop.run("drop trigger no; update copy set n = 99 where id = 2")
    pg.bench.request("restart", keys=["2"])
    assert pg.follow() == (2, {"modified": 2})
    assert pg.is_equal()


def test_with_too_many_keys_or_an_edited_task_all_rows_are_compared_and_only_differences_sent(pg):
    pg.start(ITEMS, TEN)
    with patch.object(logs, "MOST_KEYS", 2):
        assert pg.follow("update items set n = 0 where id < 5") == (None, {"modified": 4})
    with patch.object(postgres_log, "MOST_MESSAGES", 2):
        assert pg.follow(*(f"update items set n = 1 where id = {n}" for n in (2, 3, 4))) == (3, {"modified": 3})
    pg.start(where="id < 10")
    assert pg.bench.shop.rows("select count(*) from copy") == [(9,)]


PG_KEYS = {
    "char(6)": "'ab'",
    "numeric(8, 3)": "-1.5",
    "timestamptz": "'2026-03-01 10:00:00.25+05:30'",
    "timestamp": "'2026-03-01 10:00:00'",
    "date": "'2026-03-01'",
    "uuid": "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
    "bytea": r"'\x00ff'",
    "boolean": "true",
    "text": "' \"é\\ '",
}
MYSQL_KEYS = {
    "char(80)": "'ab'",
    "decimal(22, 11)": "-12345678901.5",
    "timestamp(3)": "'2026-03-01 10:00:00.25'",
    "datetime": "'2026-03-01 10:00:00'",
    "date": "'2026-03-01'",
    "binary(4)": "X'00ff0000'",
    "bigint unsigned": "18446744073709551615",
    "mediumint": "-5",
    "varchar(9) character set latin1": "'é€'",
}
MYSQL_OTHERS = {
    "json": "'{\"a\": 1}'",
    "enum('a', 'b')": "'b'",
    "set('a', 'b')": "'a,b'",
    "bit(10)": "5",
    "time(3)": "'10:00:00'",
    "double": "1.5",
    "float": "1.5",
    "year": "2020",
    "mediumtext": "'long'",
    "varchar(300)": "null",
}


def test_a_key_of_any_usual_type_finds_its_row_and_its_entry(sql):
    keys, others = (PG_KEYS, {}) if sql.source.type == "postgres" else (MYSQL_KEYS, MYSQL_OTHERS)
    names = [f"k{n}" for n in range(len(keys))]
    columns = [*(f"o{n} {type_}" for n, type_ in enumerate(others)), *map(" ".join, zip(names, keys, strict=True))]
    values = ", ".join([*others.values(), *keys.values()])
    table = f"create table items ({', '.join(columns)}, id integer, n integer, primary key ({', '.join(names)}, id))"
    sql.bench.shop.run("create table copy (id integer, n integer)")
    sql.start(
        table,
        *(f"insert into items values ({values}, {n}, 0)" for n in range(3)),
        key=[*names, "id"],
        mapping={"id": "id", "n": "n"},
        destination={"object": "copy", "match": "id"},
    )
    changes = "update items set n = 1 where id = 1", "delete from items where id = 2"
    asked, did = sql.follow(*changes)
    assert asked and did == {"modified": 1, "removed": 1}
    sql.bench.request("restart")
    assert sql.follow() == (2, {}), "the ledger's own spelling finds the rows too"
    assert sql.is_equal("id, n")


def test_a_key_that_the_log_spells_in_another_way_is_still_removed(pg):
    table = "create domain code as char(5); create table items (id code primary key, cost money unique, n integer)"
    rows = "insert into items select n, n, n from generate_series(1, 9) n; alter table items replica identity full"
    pg.start(table, rows, mapping={"id": "id", "n": "n"})
    assert pg.follow("delete from items where n = 1") == (2, {"removed": 1})
    pg.bench.db.tasks.delete_one({"_id": pg.bench.tasks.pop("import").uid})
    pg.start(key="cost", mapping={"cost": "cost"}, destination={"object": "costs", "create_table": True})
    assert pg.follow("delete from items where n = 2") == (None, {"removed": 1})


def test_a_removal_that_an_unreadable_row_has_kept_back_is_made_up_for_later(pg):
    table = "create table items (id numeric(5, 1) primary key, n integer)"
    pg.start(table, "insert into items select n, n from generate_series(1, 9) n")
    pg.source.run("insert into items values ('NaN', 0); delete from items where n = 1")
    assert pg.bench.did(trigger="scheduled") == {"failed": 1}
    pg.source.run("delete from items where n = 0")
    assert pg.bench.did(trigger="scheduled") == {}
    assert pg.bench.did(trigger="scheduled", after=timedelta(hours=1)) == {"removed": 1, "neutral": 8}
    assert pg.follow() == (0, {})


def test_a_lost_slot_leads_to_a_comparison_that_sends_only_the_differences(pg):
    pg.start(ITEMS, TEN)
    drop = "select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database()"
    assert pg.follow("delete from items where id = 1", drop) == (None, {"removed": 1})
    assert "slot was lost" in pg.last.warnings[0]
    assert pg.follow("delete from items where id = 2") == (1, {"removed": 1})
    with patch.object(postgres_log.PostgresLog, "_await_earlier_writers", lambda *_: pg.source.run(drop)):
        assert pg.follow("delete from items where id = 3") == (None, {"removed": 1}), "lost in the middle of a read"


def test_a_purged_binary_log_leads_to_a_comparison_and_a_rotated_one_does_not(binlog):
    binlog.start(ITEMS, TEN)
    rotated = "delete from items where id = 1", "flush binary logs", "delete from items where id = 2"
    assert binlog.follow(*rotated, "flush binary logs") == (2, {"removed": 2})
    binlog.source.run("delete from items where id = 3; flush binary logs")

    def purged():
        binlog.source.run(f"purge binary logs to '{binlog.source.rows('show binary logs')[-1][0]}'")
        return len(binlog.source.rows("show binary logs")) == 1

    eventually(purged, "the purge")
    assert binlog.follow() == (None, {"removed": 1})
    assert "no longer has" in binlog.last.warnings[0]


def test_rows_that_a_foreign_key_deletes_or_a_statement_hides_are_found(binlog):
    tables = (
        "create table a (id integer primary key, note integer)",
        "create table b (id integer primary key, a integer, foreign key (a) references a (id) on delete cascade)",
        f"{ITEMS[:-1]}, foreign key (n) references b (id) on delete cascade on update cascade)",
        "insert into a values (1, 0), (2, 0)",
        "insert into b values (1, 1), " + ", ".join(f"({n}, 2)" for n in range(2, 11)),
    )
    binlog.as_reader("*", *tables, TEN).start()
    assert binlog.follow("update a set note = 1", "update b set a = 1 where id = 2") == (0, {})
    assert binlog.follow("delete from a where id = 1") == (None, {"removed": 2})
    assert binlog.follow("update b set id = 30 where id = 3") == (None, {"modified": 1})
    assert binlog.follow("set binlog_row_image = minimal; update items set id = 50 where id = 5")[0] == 2
    assert binlog.follow("set binlog_format = statement; update items set name = 'x' where id = 4")[0] is None
    assert binlog.is_equal()


def test_a_column_that_the_user_cannot_see_does_not_shift_the_key(binlog):
    secret = "alter table items add secret integer default 5 first"
    binlog.as_reader("items", ITEMS, TEN, secret, columns=" (id, name, n)").start()
    assert binlog.follow("update items set n = 0 where id = 1") == (None, {"modified": 1})


def test_a_mysql_commit_that_is_logged_but_not_yet_visible_is_waited_for(my):
    my.start(ITEMS, TEN)
    before = my.source.rows("show binary log status")
    my.source.run("set global binlog_group_commit_sync_delay = 1000000")
    writing = threading.Thread(target=my.source.run, args=["update items set n = 0 where id = 1"])
    writing.start()
    try:
        eventually(lambda: my.source.rows("show binary log status") != before, "the commit in the log")
        assert my.follow() == (1, {"modified": 1})
    finally:
        writing.join()
        my.source.run("set global binlog_group_commit_sync_delay = 0")


def test_a_postgres_commit_that_is_logged_but_not_yet_visible_is_not_passed_over(pg):
    def standbys(names):
        pg.source.run(f"alter system set synchronous_standby_names = '{names}'")
        pg.source.run("select pg_reload_conf()")

    def waits():
        if not pg.source.rows("select 1 from pg_stat_activity where wait_event = 'SyncRep'"):
            if not (writers and writers[-1].is_alive()):
                writers.append(threading.Thread(target=pg.source.run, args=["update items set n = n + 1 where id = 1"]))
                writers[-1].start()
            return False
        return True

    pg.start(ITEMS, TEN)
    writers = []
    standbys("nobody")
    try:
        eventually(waits, "a commit that waits for the standby")
        with patch.object(postgres_log, "VISIBLE_WITHIN", 0):
            assert "does not show yet" in pg.run().error.message
    finally:
        standbys("")
        writers[-1].join()
    assert pg.follow() == (1, {"modified": 1}) and pg.is_equal()


def test_a_table_without_a_replica_identity_is_never_published(pg):
    pg.source.run("create table items (id integer, name text, n integer); insert into items values (1, 'a', 1)")
    pg.bench.task(source={"channel": "source", "object": "items", "capture": "log"}, key="id")
    pg.bench.products()
    assert "ALTER TABLE items REPLICA IDENTITY FULL" in pg.run().error.message
    assert "ALTER TABLE items REPLICA IDENTITY FULL" in pg.faults()
    assert pg.slots() == []
    pg.start("alter table items replica identity full")
    assert pg.follow("update items set n = 2") == (1, {"modified": 1})
    pg.source.run("alter table items replica identity default")
    pg.tend()
    pg.source.run("update items set n = 3")


def test_partitions_are_followed_and_one_that_comes_or_goes_is_noticed(pg):
    low = "create table low partition of items for values from (0) to (100)"
    pg.start(f"{ITEMS} partition by range (id)", low, TEN)
    high = "create table high partition of items for values from (100) to (200)"
    assert pg.follow(high, "insert into items values (101, 'a', 1)") == (None, {"created": 1})
    assert pg.follow("update items set id = 102 where id = 2") == (2, {"created": 1, "removed": 1})
    assert pg.follow("alter table items detach partition high") == (None, {"removed": 2})


def test_a_write_from_before_its_table_was_published_is_not_lost(pg):
    pg.start(ITEMS, TEN, "create table other (like items including all); insert into other select * from items")
    with psycopg.connect(pg.source.url) as slow, patch.object(postgres_log, "WRITERS_END_WITHIN", 0):
        slow.execute("update other set n = 0 where id = 1")
        pg.start(table="other")
    assert pg.follow() == (None, {"modified": 1})


def test_a_key_that_is_not_the_replica_identity_has_the_table_compared(pg):
    pg.start(ITEMS, TEN, key="name", mapping={"name": "name", "n": "n"})
    assert pg.follow() == (0, {})
    assert pg.follow("delete from items where id = 1") == (None, {"removed": 1})
    assert "REPLICA IDENTITY FULL" in pg.last.warnings[0]


def test_an_idle_slot_is_advanced_by_a_run_and_between_runs(pg):
    def behind():
        pg.source.run("insert into other values (1)")
        return pg.source.rows("select pg_current_wal_flush_lsn()")[0][0]

    def has_passed(position):
        own = "from pg_replication_slots where database = current_database()"
        return pg.source.rows(f"select confirmed_flush_lsn >= '{position}' {own}")[0][0]

    pg.start(ITEMS, TEN, "create table other (id integer)")
    position = behind()
    assert not has_passed(position) and pg.follow() == (0, {}) and has_passed(position)
    pg.source.run("delete from items where id = 1")
    position = behind()
    with patch.multiple(tending, WORTH_MOVING=0, UNUSED_FOR=timedelta()):
        assert pg.tend()["held"] > 0 and has_passed(position)
    assert pg.follow() == (1, {"removed": 1})


@pytest.mark.parametrize("how", ["deleted", "archived", "switched", "moved"])
def test_no_slot_outlives_its_task(pg, how):
    bench = pg.start(ITEMS, TEN).bench
    assert pg.tend()["error"] is None and len(pg.slots()) == 2
    if how == "deleted":
        bench.db.tasks.delete_one({"_id": bench.tasks["import"].uid})
        bench.db.channels.delete_one({"_id": bench.channels["source"]})
    elif how == "archived":
        bench.db.tasks.update_one({"_id": bench.tasks["import"].uid}, {"$set": {"archived": True}})
    elif how == "switched":
        bench.task(source={"channel": "source", "object": "items"}, key="id")
    else:
        bench.channel("source", "postgres", url=f"{pg.source.url}_elsewhere")
    with patch.object(tending, "UNUSED_FOR", timedelta()):
        assert pg.tend() is None and pg.slots() == []


def test_a_slot_that_holds_more_than_max_log_size_is_dropped_and_the_table_compared_later(pg):
    pg.start(ITEMS, TEN, source={"max_log_size": "1MB"})
    pg.source.run("delete from items where id = 1; select pg_logical_emit_message(true, 'x', repeat('x', 2000000))")
    assert pg.tend()["dropped_at"] and pg.slots() == []
    assert pg.follow() == (None, {"removed": 1})
    assert "max_log_size" in pg.last.warnings[0] and not pg.tend()["dropped_at"]


def test_a_dry_run_makes_no_slot(pg):
    pg.source.run(f"{ITEMS}; {TEN}")
    source = {"channel": "source", "object": "items", "capture": "log"}
    pg.bench.task(source=source, destination={"object": "copy", "create_table": True}, key="id")
    assert pg.bench.did(dry_run=True) == {"created": 10} and pg.slots() == []


def test_waiting_gives_the_commit_time_of_the_oldest_change_that_the_ledger_lacks(pg, tmp_path):
    pg.start(ITEMS, TEN)
    context = pg.bench.claim(tmp_path)
    with pg.source.connect() as source:
        assert await_changes(context, source, 0) is None
        ((before,),) = pg.source.rows("update items set n = 0 where id = 1 returning now()")
        ((later,),) = pg.source.rows("update items set n = 0 where id = 2 returning now()")
        assert before < await_changes(context, source, 9) < later


def test_a_file_is_replaced_only_when_the_log_shows_a_change(pg):
    destination = {"channel": "supplier", "object": "items.csv", "action": "replace"}
    pg.start(ITEMS, TEN, destination=destination)
    assert pg.follow() == (0, {})
    assert pg.follow("delete from items where id = 1") == (None, {"removed": 1})
    (pg.bench.folder / "items.csv").unlink()
    pg.follow()
    assert len((pg.bench.folder / "items.csv").read_text().splitlines()) == 10


def test_any_run_can_be_given_keys(pg, tmp_path):
    pg.start(ITEMS, TEN, source={"capture": None})
    pg.source.run("update items set n = 0; delete from items where id in (2, 3)")
    (tmp_path / "work").mkdir()
    assert execute(replace(pg.bench.claim(tmp_path / "work"), keys=["1", "2"])).error is None
    assert pg.bench.shop.rows("select id, n from copy where id < 5") == [(1, 0), (3, 3), (4, 4)]


def test_a_change_stream_names_the_documents_and_a_field_that_one_has_lost_is_emptied(documents):
    items, third = documents.source.db["items"], ObjectId()
    items.insert_many([{"_id": each, "name": "a", "n": 1} for each in ("one", 2, third, *range(10, 20))])
    documents.start(key="_id")
    assert documents.follow() == (0, {})
    items.update_one({"_id": "one"}, {"$unset": {"name": 1}})
    items.update_one({"_id": 2}, {"$set": {"n": 2}, "$unset": {"name": 1}})
    items.delete_one({"_id": third})
    assert documents.follow() == (3, {"modified": 2, "removed": 1})
    assert documents.bench.shop.rows("select _id, n from copy where name is null order by n") == [("one", 1), ("2", 2)]
    items.delete_one({"_id": 10})
    assert documents.follow() == (1, {"removed": 1})
    documents.source.db.fresh.insert_many(list(items.find({"_id": {"$ne": 11}})))
    documents.source.db.fresh.rename("items", dropTarget=True)
    assert documents.follow() == (None, {"removed": 1})
    assert documents.follow() == (0, {})


def test_channel_test_names_each_missing_setting_and_grant_with_its_statement(bench, postgres_url, mongo, maria):
    source = Postgres(postgres_url)
    source.run(f"create role {source.name} login password 'secret'")
    address = postgres_url.partition("@")[2]
    faults = Captured(bench, Postgres(f"postgresql://{source.name}:secret@{address}")).faults(capture=True)
    assert "ALTER SYSTEM SET wal_level = logical" in faults and f'ALTER ROLE "{source.name}" REPLICATION' in faults
    assert "GRANT CREATE ON DATABASE" in faults
    assert "rs.initiate()" in Captured(bench, mongo).faults(capture=True)
    name, address = maria.source.name, maria.source.url.partition("@")[2]
    maria.source.run(f"create user {name} identified by 'secret'; grant select on {name}.* to {name}")
    plain = Captured(bench, Mysql(f"mysql://{name}:secret@{address}"))
    maria.source.run(plain.faults(capture=True).partition("Run: ")[2] + f"; {ITEMS}; {TEN}")
    plain.start()
    maria.source.run("delete from items where id = 1")
    assert plain.follow() == (1, {"removed": 1})


def test_change_of_a_function_compares_all_rows_once(pg, tmp_path):
    code = "import syncline\n@syncline.function\ndef capped(n: int) -> int: return min(n, {})"
    (file := tmp_path / "functions/own.py").parent.mkdir()
    file.write_text(code.format(10))
    pg.start(ITEMS, TEN, mapping={"id": "id", "n": "capped(n)"})
    assert pg.follow("update items set n = 0 where id = 1") == (1, {"modified": 1})
    file.write_text(code.format(8))
    assert pg.follow() == (None, {"modified": 2})
    assert pg.follow() == (0, {})


def test_change_in_a_lookup_reaches_rows_that_the_log_does_not_name(pg):
    kinds = (
        "create table kinds (n integer, label text); insert into kinds select n, 'kind' from generate_series(1, 20) n"
    )
    lookups = {"kind": {"channel": "source", "object": "kinds", "on": "n"}}
    pg.start(ITEMS, TEN, kinds, lookups=lookups, mapping={"id": "id", "label": "kind.label"})
    assert pg.follow("update kinds set label = 'new' where n = 3") == (None, {"modified": 1})
    assert pg.follow("update items set n = 3 where id = 1") == (1, {"modified": 1})
    assert pg.follow() == (0, {})
    assert pg.bench.shop.rows("select id from copy where label = 'new' order by id") == [(1,), (3,)]
