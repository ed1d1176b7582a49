"""Runs transfers in this process, on a real MongoDB and real databases, with a clock that the test moves."""

import asyncio
import itertools
import re
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from syncline_common.ids import new_run_id, new_uid
from syncline_common.security.policy.code import Code
from syncline_common.security.policy.policy import OWN_MACHINE
from syncline_common.security.vault import Vault
from syncline_common.specs.channel import ChannelSpec
from syncline_common.stores import mongo
from syncline_common.stores.channels import Channel
from syncline_common.stores.ledger_heads import Head
from syncline_common.stores.requests import Request
from syncline_common.stores.run_models import VERIFIED, Run, RunOptions
from syncline_common.stores.run_pages import RunPage
from syncline_common.stores.store import create_indexes, declared
from syncline_common.stores.tasks import Task
from syncline_executor.host.execution import execute
from syncline_executor.host.stored import stored_ports
from syncline_executor.ports.context import RunContext
from syncline_executor.settings import ExecutorSettings
from syncline_tracer import lists
from syncline_tracer.outbox import Outbox
from syncline_tracer.scopes import Selection
from tests.aging import age

PRODUCTS = "create table products (id {serial}, sku text, name text, price numeric(10, 2), active boolean default true)"
VAULT = Vault("a key for the executor's tests")


class Stores:
    def __init__(self, url):
        self.loop = asyncio.new_event_loop()
        self.db = mongo.connect_blocking(url)
        self.wait = self.loop.run_until_complete
        self.motor = self.wait(self._open(url))

    @staticmethod
    async def _open(url):
        db = mongo.connect(url)
        await create_indexes(db, declared())
        return db

    def close(self):
        self.db.client.close()
        self.motor.client.close()
        self.loop.close()


class Bench:
    """A workspace with the channels `supplier` (files) and `shop`. A task's default is list.csv → products."""

    def __init__(self, stores, folder, shop):
        self.stores, self.db, self.folder, self.shop = stores, stores.db, folder, shop
        self.workspace = new_uid()
        self.now = datetime(2026, 6, 1, 12, tzinfo=UTC)
        self.settings = ExecutorSettings()
        self.in_flight, self.waits, self.tasks, self.channels = [], [], {}, {}
        self._numbers = itertools.count(1)
        self.channel("supplier", "files", url=str(folder))
        self.channel("shop", shop.type, url=shop.url)

    def channel(self, name, type, **settings):
        sealed = VAULT.seal(self.workspace, ChannelSpec(id=name, type=type, **settings).model_dump_json())
        uid = self.channels.setdefault(name, new_uid())
        self._store(Channel(**self._basics(uid, name), type=type, sealed=sealed, address=""))

    def products(self, *more):
        self.shop.run(";".join([PRODUCTS.format(serial=self.shop.serial), *more]))

    def refuse(self, condition, events=("insert", "update")):
        """The shop refuses products for which the condition on `new` or `old` holds. SQLite only."""
        self.accept()
        for event in events:
            self.shop.run(
                f"create trigger no_{event} before {event} on products when {condition} "
                "begin select raise(abort, 'locked for stocktaking'); end"
            )

    def accept(self):
        self.shop.run(";".join(f"drop trigger if exists no_{event}" for event in ("insert", "update", "delete")))

    def file(self, *lines, name="list.csv"):
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    def prices(self, **prices):
        self.file("sku,price", *(f"{sku},{price}" for sku, price in prices.items()))

    def shop_prices(self):
        return [(sku, float(price)) for sku, price in self.shop.rows("select sku, price from products order by sku")]

    def task(self, id="import", source=None, destination=None, **spec):
        source = {"channel": "supplier", "object": "list.csv"} | (source or {})
        destination = {"channel": "shop", "object": "products"} | (destination or {})
        before = self.tasks.get(id)
        task = Task(
            **self._basics(before.uid if before else new_uid(), id),
            spec={"id": id, "key": "sku", "source": source, "destination": destination} | spec,
            version=before.version + 1 if before else 1,
            source_channel_uid=self.channels[source["channel"]],
            channel_uid=self.channels[destination["channel"]],
        )
        task.record = task.spec.record_type
        self.tasks[id] = self._store(task)

    def request(self, kind, task="import", **fields):
        uid, number = self.tasks[task].uid, next(self._numbers)
        basics = {"workspace": self.workspace, "id": new_uid(), "task_uid": uid, "scope": uid, "created_at": self.now}
        self._store(Request(**basics, number=number, kind=kind, **fields))

    def run(self, task="import", *, trigger="manual", after=timedelta(seconds=1), fold=True, **options):
        """The ended run. Options are fields of the Run, or else RunOptions."""
        self.now += after
        with tempfile.TemporaryDirectory() as workdir:
            context = self.claim(Path(workdir), task, trigger, **options)
            try:
                ending = execute(context)
            finally:
                self.db.runs.update_one({"_id": context.run.id}, {"$set": {"status": "failed", "ended_at": self.now}})
        if fold:
            self.fold()
        run = Run.load(self.db.runs.find_one({"_id": context.run.id}))
        return run.model_copy(update={"status": ending.status, "error": ending.error, "idle": ending.idle})

    def claim(self, workdir, task="import", trigger="manual", kind="transfer", id=None, **options):
        own = {name: options.pop(name) for name in list(options) if name in Run.model_fields}
        token, task = next(self._numbers), self.tasks[task]
        if read := getattr(getattr(task.spec, "source", None), "object", None):
            age(*self.folder.rglob(re.sub(r"(\{\{.*?\}\}|\*)+", "*", Path(read).name) or "*"))
        run = Run(
            workspace=self.workspace,
            id=id or new_run_id(),
            task_uid=task.uid,
            kind=kind,
            number=token,
            trigger=trigger,
            options=RunOptions(**options),
            status="running",
            token=token,
            queued_at=self.now,
            **own,
        )
        return RunContext(
            *stored_ports(
                self.db, VAULT, OWN_MACHINE, self.settings, run, task, token, lambda: self.now, self.in_flight.append
            ),
            vault=VAULT,
            settings=self.settings,
            run=self._store(run),
            token=token,
            task=task,
            workdir=workdir,
            now=lambda: self.now,
            check_lease=lambda: None,
            checkpoint=lambda: None,
            wait=self.waits.append,
            code=Code((self.folder / "functions",)),
        )

    def did(self, *args, **options):
        """Runs, and gives the counts that are not zero, `read` and a verification's aside. The run must finish."""
        run = self.run(*args, **options)
        assert run.error is None, run.error
        return run.counts.model_dump(exclude_defaults=True, exclude={"read", *VERIFIED})

    def listed(self, run, listing="failures"):
        pages = self.db.run_pages.find({"task_uid": run.task_uid, "run_id": run.id, "listing": listing}).sort("_id")
        return [item for page in pages for item in RunPage.load(page).items]

    def deliver(self, event):
        self.stores.wait(Outbox(self.stores.motor).receive(event))

    def fold(self):
        while self.in_flight:
            self.deliver(self.in_flight.pop(0))

    def sweep(self):
        self.stores.wait(Outbox(self.stores.motor).sweep(datetime.now(UTC) + timedelta(hours=1)))

    def traces(self, task="import"):
        page = self.stores.wait(lists.list_traces(self.stores.motor, Selection(self.workspace, task=task), limit=1000))
        return {trace.key: trace for trace in page.items}

    def failures(self, task="import"):
        page = self.stores.wait(lists.list_failures(self.stores.motor, Selection(self.workspace, task=task)))
        return {failure.key: failure for failure in page.items}

    def head(self, task="import"):
        stored = self.db.ledger_heads.find_one({"_id": self.tasks[task].uid})
        return stored and Head.load(stored)

    def _basics(self, uid, id):
        return {"workspace": self.workspace, "uid": uid, "id": id, "created_at": self.now, "updated_at": self.now}

    def _store(self, document):
        stored = document.dump()
        [name] = [store.name for store in declared() if store._model is type(document)]
        self.db[name].replace_one({"_id": stored["_id"]}, stored, upsert=True)
        return document
