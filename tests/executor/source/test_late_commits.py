"""An executor that was frozen in the middle of a write, and wakes after its lease, commits nothing to a database."""

from dataclasses import replace
from unittest.mock import patch

import pytest

from syncline_common.stores.run_models import Status
from syncline_connectors.shared import Shared
from syncline_connectors.sql.writer import SqlWriter
from syncline_executor.host.execution import execute
from syncline_executor.ports.interruptions import LeaseLost
from tests.waiting import eventually

OPEN_WRITES = {
    "postgres": "select count(*) from pg_stat_activity where datname = current_database() and backend_xid is not null",
    "mysql": "select count(*) from information_schema.processlist where db = database() and id <> connection_id()",
}


class Frozen:
    """A run that creates one record in a table without a unique key."""

    def __init__(self, bench, workdir, lease_seconds):
        bench.products()
        bench.task()
        bench.prices(A=1)
        self.bench, self.writing, self.taken_over = bench, False, False
        self.on_create = self.after_check = self.after_insert = lambda: None
        self.context = replace(bench.claim(workdir), check_lease=self._check_lease, lease_seconds=lease_seconds)

    def run(self):
        real = SqlWriter.create

        def create(writer, *args):
            if self.taken_over:
                return real(writer, *args)
            self.on_create()
            self.writing, keep = True, writer._table.keep
            with patch.object(writer._table, "keep", lambda *args, first=False: self._keep(keep, args, first)):
                return real(writer, *args)

        with patch.object(SqlWriter, "create", create):
            return execute(self.context).status

    def take_over(self):
        self.taken_over = True
        self.bench.db.runs.update_one({"_id": self.context.run.id}, {"$set": {"status": "failed", "token": None}})
        assert self.bench.did() == {"created": 1}

    def outwait(self):
        shop = self.bench.shop
        eventually(lambda: shop.rows(OPEN_WRITES[shop.type]) == [(0,)], "the server to roll back")
        self.take_over()

    def _keep(self, keep, args, first):
        keep(*args, first=first)
        if not first:
            self.after_insert()

    def _check_lease(self):
        if self.taken_over:
            raise LeaseLost
        if self.writing:
            self.after_check()


def test_a_write_that_begins_after_the_takeover_is_rolled_back(sql_bench, tmp_path_factory):
    frozen = Frozen(sql_bench, tmp_path_factory.mktemp("frozen"), lease_seconds=300)
    frozen.on_create = frozen.take_over
    assert frozen.run() == Status.QUEUED
    assert frozen.taken_over and sql_bench.shop_prices() == [("A", 1)]


@pytest.mark.parametrize("moment", ["after_insert", "after_check"])
@pytest.mark.parametrize("name", ["pg_bench", "my_bench"])
def test_the_server_ends_the_transaction_of_a_frozen_executor(request, name, moment, tmp_path_factory):
    bench = request.getfixturevalue(name)
    frozen = Frozen(bench, tmp_path_factory.mktemp("frozen"), lease_seconds=2)
    setattr(frozen, moment, frozen.outwait)
    assert frozen.run() == Status.QUEUED
    assert frozen.taken_over and bench.shop_prices() == [("A", 1)]


def test_an_sql_step_that_has_lost_its_lease_is_rolled_back(sql_bench):
    def lost():
        raise LeaseLost

    sql_bench.products()
    connector = sql_bench.shop.connector
    settings = connector.settings(url=sql_bench.shop.url)
    with connector.connect(settings, Shared(check_lease=lost)) as connection, pytest.raises(LeaseLost):
        connection.execute("insert into products (sku, price) values ('A', 1)")
    assert sql_bench.shop_prices() == []
