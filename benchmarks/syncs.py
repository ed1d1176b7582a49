"""The catalogue, synced by every tool. They must leave the same data."""

import shutil
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pymongo import MongoClient

from benchmarks import catalog, peers
from benchmarks.figures import Figure
from benchmarks.rig import CACHE, Rig, Syncline, sql
from tests.servers import databases
from tests.servers import mysql as mysql_server
from tests.servers.process import scratch_folder

FIRST, SAME, CHANGED = "first load", "file unchanged", "2.5% changed"
REWRITE, MAPPED, FROM_TABLE, TWO_WAY, INTO_MYSQL = (
    f"{CHANGED}, {how}" for how in ("pages rewritten", "with a mapping", "from PostgreSQL", "two-way", "into MySQL")
)
SPLIT = (FIRST, CHANGED, REWRITE, FROM_TABLE)
OWN, PAUSED = "Syncline", "Syncline, tracer paused"
SMALL = 12_000
NIGHTS_SKIPPED, NIGHTS_TRIED = 7, 4
"""A ledger's pages are rewritten about every ninth night. The first nights after that are sent as one."""
MAPPING = {
    "source": {
        "channel": "inbox",
        "object": "catalog.csv",
        "types": {"price": "decimal", "stock": "integer", "weight_kg": "decimal", "active": "boolean"},
    },
    "mapping": {name: name for name in catalog.HEADER}
    | {
        "name": "brand || ' ' || name",
        "brand": "upper(brand)",
        "price": "round(price * 1.19, 2)",
        "weight_kg": "weight_kg + 0.25",
        "active": "active AND stock > 0",
        "category": "ref('category', category)",
    },
    "checks": ["price > 0"],
}
LOOKED_UP, LOOKUP_CHANGED = f"{CHANGED}, with a lookup", "2.5% of the lookup changed"
LOOKUP = {
    "source": {"channel": "inbox", "object": "catalog.csv", "types": {"price": "decimal"}},
    "lookups": {"family": {"channel": "shop", "object": "families", "on": {"code": "left(sku, 11)"}}},
    "mapping": {name: name for name in catalog.HEADER}
    | {"brand": "family.brand", "price": "round(price * family.factor, 2)"},
}
FAMILIES = """
    create table families (code text primary key, brand text, factor numeric(6, 4));
    insert into families
    select 'SKU-' || lpad(n::text, 7, '0'), 'Brand ' || n % 400, 1 + n % 97 / 100.0 from generate_series(0, {last}) n
"""


def _named(rows, work):
    return f"{rows:,} rows, {work}"


@dataclass
class _Sync:
    """One tool's source and shop. The source is a file, or the URL of a database with the table."""

    rig: Rig
    rows: int
    source: Path | str
    shop: str
    syncline: Syncline | None = None
    peer: str | None = None
    home: Path | None = None
    night: int = 0
    rewritten: int = 0
    """The last night on which the ledger's pages were."""

    def load(self):
        return self._run(created=self.rows)

    def again(self):
        return self._run(neutral=self.rows)

    def next_night(self, nights=1):
        changed = 0
        for night in range(self.night, self.night + nights):
            changed += catalog.changed(self.rows, night)
            if isinstance(self.source, Path):
                catalog.change_file(self.source, night)
            else:
                sql(self.source, catalog.change_table(night))
        self.night += nights
        return self._run(modified=changed)

    def check(self):
        self.rig.check(self.rows, self.night, self.shop, "by_dlt.products" if self.peer == "dlt" else "products")

    def _run(self, **expected):
        self.rig.settle(*(url for url in (self.source, self.shop) if str(url).startswith("postgresql:")))
        if self.peer:
            return peers.TOOLS[self.peer](self.source, self.shop, self.home)
        pages = self._pages()
        timing = self.syncline.run("import", **expected)
        if self._pages() != pages:
            self.rewritten = self.night
        return timing

    def _pages(self):
        with MongoClient(self.syncline.mongo_url) as client:
            heads = client.get_default_database().ledger_heads.find()
            return {segment["id"] for head in heads for segment in head["segments"] if segment["page"] is not None}


@contextmanager
def _own(rig, rows, *, erp=None, shop=None, action="upsert", spec=None):
    """A new stack whose task `import` reads a copy of the file, or else the table in `erp`."""
    with ExitStack() as held:
        shop, syncline = shop or held.enter_context(rig.shop()), held.enter_context(rig.syncline())
        source = erp or shutil.copyfile(catalog.first_night(rows, CACHE), syncline.inbox / "catalog.csv")
        task = {
            "source": {"channel": "erp" if erp else "inbox", "object": "products" if erp else "catalog.csv"},
            "destination": {"channel": "shop", "object": "products", "action": action},
            "key": "sku",
        }
        tasks = {"import": task | (spec or {})} | (_categories(syncline, shop) if spec is MAPPING else {})
        syncline.apply({"shop": shop} | ({"erp": erp} if erp else {}), tasks)
        yield _Sync(rig, rows, source, shop, syncline)


def _categories(syncline, shop):
    """The task whose links the mapping looks up."""
    sql(shop, "create table categories (id serial primary key, code text unique)")
    (syncline.inbox / "categories.csv").write_text("code\n" + "".join(f"CAT-{n:03d}\n" for n in range(120)))
    source, destination = {"channel": "inbox", "object": "categories.csv"}, {"channel": "shop", "object": "categories"}
    return {"categories": {"source": source, "destination": destination, "key": "code", "record": "category"}}


@contextmanager
def _peer(rig, rows, name, *, erp=None, shop=None):
    with ExitStack() as held:
        shop, home = shop or held.enter_context(rig.shop()), held.enter_context(scratch_folder("peer", on_disk=True))
        source = erp or shutil.copyfile(catalog.first_night(rows, CACHE), home / "catalog.csv")
        yield _Sync(rig, rows, source, shop, peer=name, home=home)


@contextmanager
def _filled(rig, rows):
    """A database that holds the first night."""
    with rig.shop() as url:
        peers.psql(catalog.first_night(rows, CACHE), url, rig.folder)
        yield url


def _peers(options, *usual):
    return usual if options.peers is None else options.peers


def _open(rig, rows, tool):
    """It stays for the next part."""
    rig.kept[tool] = rig.keeping.enter_context(_own(rig, rows) if tool == OWN else _peer(rig, rows, tool))
    return rig.kept[tool]


def _loaded(rig, rows, tool):
    if tool not in rig.kept:
        _open(rig, rows, tool).load()
    return rig.kept[tool]


def _in_turns(timings, work, syncs, rounds):
    for _ in range(rounds):
        for sync in syncs:
            timings.add(_named(sync.rows, work), sync.peer or OWN, sync.next_night())


def _ratio(timings, rows, what, over, under, **target):
    """Gives no figure if a side was not timed. Each side is a work, a tool, and perhaps which of its times."""
    sides = [(_named(rows, work), *rest) for work, *rest in (over, under)]
    if all(timings.has(*side[:2]) for side in sides):
        own, other = sides if sides[0][1].startswith(OWN) else sides[::-1]
        behind = f"{timings.of(*own):.2f} s against {timings.of(*other):.2f} s"
        yield Figure(own[0], what, timings.of(*sides[0]) / timings.of(*sides[1]), behind=behind, **target)


def _faster(timings, rows, work, times, peer_work=None):
    for peer, target in (("Sling", times), ("dlt", None)):
        sides = (peer_work or work, peer), (work, OWN)
        yield from _ratio(timings, rows, f"times faster than {peer}", *sides, at_least=target)


def _memory(timings, work, tool, limit):
    return Figure(work, "executor's peak memory, MB", timings.of(work, tool, "megabytes"), at_most=limit)


def _untraced(rig, timings, rows, nights):
    with _own(rig, rows) as sync:
        sync.syncline.stack["tracer"].kill()
        timings.add(_named(rows, FIRST), PAUSED, sync.load())
        for _ in range(nights):
            timings.add(_named(rows, CHANGED), PAUSED, sync.next_night())


def first_load(rig, timings, options):
    rows = options.rows
    for _ in range(options.rounds):
        rig.release()
        _untraced(rig, timings, rows, nights=1)
        for tool in (*_peers(options, "psql", "dlt", "Sling"), OWN):
            timings.add(_named(rows, FIRST), tool, _open(rig, rows, tool).load())
    for sync in rig.kept.values():
        sync.check()
    sling = (FIRST, "Sling")
    yield from _ratio(timings, rows, "tracer paused, in Sling's time", (FIRST, PAUSED), sling, at_most=1)
    yield from _ratio(timings, rows, "tracer running, in Sling's time", (FIRST, OWN), sling, at_most=1.5)
    traced = (FIRST, OWN, "traced")
    yield from _ratio(timings, rows, "traces readable, in dlt's time", traced, (FIRST, "dlt"), at_most=1.2)
    yield _memory(timings, _named(rows, FIRST), OWN, 500)


def _time_resync(rig, timings, options, tools):
    """Of the tools that no earlier part has timed."""
    waiting = [tool for tool in tools if not timings.has(_named(options.rows, CHANGED), tool)]
    syncs = [_loaded(rig, options.rows, tool) for tool in waiting]
    _in_turns(timings, CHANGED, syncs, options.rounds)
    for sync in syncs:
        sync.check()


def resync(rig, timings, options):
    rows = options.rows
    _time_resync(rig, timings, options, (OWN, *_peers(options, "Sling")))
    yield from _faster(timings, rows, CHANGED, 12)
    traced = (CHANGED, OWN, "traced")
    yield from _ratio(timings, rows, "traces readable, in Sling's time", traced, (CHANGED, "Sling"), at_most=0.33)
    yield _memory(timings, _named(rows, CHANGED), OWN, 500)
    for _ in range(options.rounds):
        timings.add(_named(rows, SAME), OWN, _loaded(rig, rows, OWN).again())
    yield from _faster(timings, rows, SAME, 30, peer_work=CHANGED)


def rewrite(rig, timings, options):
    rows = options.rows
    _time_resync(rig, timings, options, _peers(options, "Sling"))
    sync = _loaded(rig, rows, OWN)
    for _ in range(options.rounds):
        if (skipped := sync.rewritten + NIGHTS_SKIPPED - sync.night) > 0:
            sync.next_night(skipped)
        for _ in range(NIGHTS_TRIED):
            timing = sync.next_night()
            if sync.rewritten == sync.night:
                break
        assert sync.rewritten == sync.night, "no night rewrote the pages; a small ledger has none"
        timings.add(_named(rows, REWRITE), OWN, timing)
    yield from _faster(timings, rows, REWRITE, 8, peer_work=CHANGED)
    yield _memory(timings, _named(rows, REWRITE), OWN, 500)


def mapping(rig, timings, options):
    rows = options.rows
    _time_resync(rig, timings, options, [OWN])
    rig.release()
    with _own(rig, rows, spec=MAPPING) as sync:
        sync.syncline.run("categories")
        sync.load()
        _in_turns(timings, MAPPED, [sync], options.rounds)
    yield from _ratio(timings, rows, "in the time without one", (MAPPED, OWN), (CHANGED, OWN), at_most=1.3)


def lookup(rig, timings, options):
    """Ten products share each row of the lookup, which is a table in the shop."""
    rows = options.rows
    _time_resync(rig, timings, options, [OWN])
    rig.release()
    with _own(rig, rows, spec=LOOKUP) as sync:
        sql(sync.shop, FAMILIES.format(last=(rows - 1) // 10))
        sync.load()
        _in_turns(timings, LOOKED_UP, [sync], options.rounds)
        for number in range(options.rounds):
            chosen = f"where right(code, 7)::int % {catalog.CHANGE_EVERY} = {number}"
            changed = len(sql(sync.shop, f"update families set factor = factor + 1 {chosen} returning code"))
            rig.settle(sync.shop)
            timings.add(_named(rows, LOOKUP_CHANGED), OWN, sync.syncline.run("import", modified=10 * changed))
    for work in (LOOKED_UP, LOOKUP_CHANGED):
        yield from _ratio(timings, rows, "in the time of a plain re-sync", (work, OWN), (CHANGED, OWN), at_most=1.5)


def _time_from_table(rig, timings, options, names):
    rows = options.rows
    with _filled(rig, rows) as erp, _own(rig, rows, erp=erp) as own, ExitStack() as held:
        # Sling writes every row whatever the table holds, so the quickest tool fills it.
        shops = {name: held.enter_context(_filled(rig, rows)) if name == "Sling" else None for name in names}
        others = [held.enter_context(_peer(rig, rows, name, erp=erp, shop=shop)) for name, shop in shops.items()]
        for sync in (own, *(sync for sync in others if not shops[sync.peer])):
            sync.load()
        for _ in range(options.rounds):
            timings.add(_named(rows, FROM_TABLE), OWN, own.next_night())
            for sync in others:
                sync.night = own.night
                timings.add(_named(rows, FROM_TABLE), sync.peer, sync.again())
        for sync in (own, *others):
            sync.check()


def postgres(rig, timings, options):
    _time_from_table(rig, timings, options, [name for name in _peers(options, "Sling") if name != "psql"])
    yield from _faster(timings, options.rows, FROM_TABLE, 7)


def two_way(rig, timings, options):
    rows = options.rows
    if not timings.has(_named(rows, FROM_TABLE), OWN):
        _time_from_table(rig, timings, options, [])
    with (
        _filled(rig, rows) as erp,
        _filled(rig, rows) as shop,
        _own(rig, rows, erp=erp, shop=shop, action="sync") as sync,
    ):
        timings.add(_named(rows, "two-way, pairing equal tables"), OWN, sync.again())
        _in_turns(timings, TWO_WAY, [sync], options.rounds)
        sync.check()
    yield from _ratio(timings, rows, "in the one-way time", (TWO_WAY, OWN), (FROM_TABLE, OWN), at_most=4)


def mysql(rig, timings, options):
    rows = options.rows
    with ExitStack() as held:
        server = held.enter_context(mysql_server.mysql(durable=True))
        shop, other = (held.enter_context(databases.in_mysql(server)) for _ in range(2))
        admin = held.enter_context(databases.mysql_admin(shop))
        # Sling stores `true` as 0 in MySQL's boolean, so both tools get text.
        admin.execute(catalog.TABLE.replace("text PRIMARY KEY", "varchar(20) PRIMARY KEY").replace("boolean", "text"))
        syncs = [held.enter_context(_own(rig, rows, shop=shop))]
        timings.add(_named(rows, f"{FIRST}, into MySQL"), OWN, syncs[0].load())
        if "Sling" in _peers(options, "Sling"):
            syncs.append(held.enter_context(_peer(rig, rows, "Sling", shop=other)))
            copy = f"{other.rpartition('/')[2]}.products"
            admin.execute(f"create table {copy} like products")
            admin.execute(f"insert into {copy} select * from products")
        _in_turns(timings, INTO_MYSQL, syncs, options.rounds)
        assert len({_mysql_digest(sync.shop) for sync in syncs}) == 1, "the tools left different data"
    yield from _faster(timings, rows, INTO_MYSQL, 5)


def _mysql_digest(url):
    with databases.mysql_admin(url) as admin:
        admin.execute(f"select count(*), sum(crc32(concat_ws('|', {', '.join(catalog.HEADER)}))) from products")
        return admin.fetchone()


def time_small(rig, timings, options):
    """Gives the work's name."""
    if not timings.has(_named(SMALL, CHANGED), OWN):
        with ExitStack() as held:
            opening = [_own(rig, SMALL), *(_peer(rig, SMALL, name) for name in _peers(options, "Sling"))]
            syncs = list(map(held.enter_context, opening))
            for sync in syncs:
                sync.load()
            _in_turns(timings, CHANGED, syncs, options.rounds)
            for sync in syncs:
                sync.check()
    return _named(SMALL, CHANGED)


def small(rig, timings, options):
    time_small(rig, timings, options)
    yield from _ratio(timings, SMALL, "in Sling's time", (CHANGED, OWN), (CHANGED, "Sling"), at_most=1)


def huge(rig, timings, options):
    """Ten times the rows. It is loaded once, and each round is a night."""
    rows = options.rows
    if not timings.has(_named(rows, FIRST), PAUSED):
        _untraced(rig, timings, rows, options.rounds)
    _untraced(rig, timings, rows * 10, options.rounds)
    for work in (FIRST, CHANGED):
        seconds, base = (timings.of(_named(size, work), PAUSED) for size in (rows * 10, rows))
        behind = f"{seconds:.1f} s against {base:.2f} s"
        yield Figure(_named(rows * 10, work), "tracer paused, in the time of a tenth", seconds / base, None, 11, behind)
        yield _memory(timings, _named(rows * 10, work), PAUSED, 700)
