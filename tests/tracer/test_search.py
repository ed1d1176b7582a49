import json
import random
from datetime import timedelta
from unittest.mock import AsyncMock

import pyarrow as pa
import pytest

from syncline_common.security import masks
from syncline_common.stores.installation import Installation, Stamp
from syncline_common.stores.migrations import migrate
from syncline_common.stores.trace_terms import Indexes, Searched, TermPages
from syncline_common.stores.traces import Traces
from syncline_common.time import clock
from syncline_tracer.housekeeping import Housekeeping
from syncline_tracer.scopes import Selection
from syncline_tracer.search import finding, pages, terms, upkeep
from tests.tracer.world import erased, event, failed, make_task, minute, sent

MASK_KEY = "k" * 32
MAPPING = {"mail": "email", "name": "name"}


def customer(key, email, content=1, name="Ada", **fields):
    return sent(key, content, {"sku": key, "email": email, "name": name}, {"mail": email, "name": name}, **fields)


def removed(key):
    return sent(key, 2, state="removed", present=False)._replace(content=None, read=None, written=None)


async def search(world, text, limit=50, state=None, cursor=None, workspace="default", **which):
    ways = finding.ways_for(text, MASK_KEY)
    selection = Selection(workspace, **which)
    return await finding.search(world.db, selection, ways, state=state, cursor=cursor, limit=limit)


async def keys(world, text, **options):
    found, cursor = [], None
    while True:
        page = await search(world, text, cursor=cursor, **options)
        found += [trace.key for trace in page.items]
        if not (cursor := page.next):
            return found


async def indexed(world):
    return repr(await world.db.trace_terms.find().to_list(None)).lower()


async def edit(world, task, **spec):
    fields = make_task(task.id, **spec).dump()
    await world.db.tasks.update_one({"_id": task.uid}, {"$set": {"spec": fields["spec"], "updated_at": minute(9)}})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"id":1,"e_mail":"A@b.c"}', {"a@b.c"}),
        ('{"E-Mail": " x ", "n": 1}', {"x"}),
        ('{"email":12.50}', {"12.50"}),
        ('{"email":null}', set()),
        ('{"email":"null"}', {"null"}),
        ('{"email":""}', set()),
        (r'{"email":"a\"b\nc"}', {'a"b c'}),
        ('{"email":["a",7,{"b":1},null]}', {"a", "7"}),
        ('{"boss":{"email":"b"},"email":"a"}', {"a"}),
        (r'{"note":",\"email\":\"b\"","email":"a"}', {"a"}),
        ('{"_email":"a","emails":"b"}', set()),
        (json.dumps({"$cut": {"start": '{"email":"a","text":"cut he', "bytes": 70000}}), {"a"}),
        (json.dumps({"$cut": {"start": '{"email":"cut he', "bytes": 70000}}), set()),
    ],
)
@pytest.mark.parametrize("exact", [False, True])
def test_a_field_is_found_in_a_content_however_it_is_spelled(content, expected, exact):
    records = pa.Table.from_pylist([{"trace": b"t", "key": "K", "read": content}] * 2, terms.RECORDS).slice(1)
    found = terms.entries(records, Searched(read=["e mail"]), exact=exact)["term"].to_pylist()
    assert set(found) == {"kk", *(f"v{value}" for value in expected)}


@pytest.mark.parametrize(
    ("sizes", "merged"),
    [
        ([5, 5, 5], []),
        ([5, 5, 5, 5, 90_000], [5] * 4),
        ([1, 10_000, 10_000, 10_000, 10_000], [10_000] * 4),
        ([100_000] * 7, [100_000] * 5),
        ([200_000] * 9, []),
    ],
)
def test_runs_are_merged_with_their_like_and_within_a_bound(sizes, merged):
    named = {str(number): size for number, size in enumerate(sizes)}
    assert [named[run] for run in pages.to_merge(named)] == merged


async def test_a_record_is_found_by_key_link_match_field_and_searchable(world, get, runtime):
    task = await world.task("customers", mapping=MAPPING, searchable="Name")
    other = await world.task("elsewhere", workspace="other", mapping=MAPPING)
    secret = masks.masked(masks.mask_key(runtime.vault, "default"), "Eve@example.com")
    records = [
        customer("71", "ada@example.com", link="900"),
        customer("7", "bob@example.com", name="Bob", link="901"),
        customer("A-1", secret, name="Eve", link="7"),
        customer('["10248","11"]', "x" * 300, name="Dan"),
    ]
    await world.fold(task, 1, records)
    await world.fold(other, 1, records)

    async def found(text, **filters):
        return [trace["key"] for trace in (await get("traces", q=text, **filters))["items"]]

    assert await found("7") == ["7", "A-1", "71"]
    assert await found(" a-") == await found("eve") == ["A-1"]
    assert await found("900") == await found("ADA@example.com") == ["71"]
    assert await found("10248") == await found("[10248, 11]") == await found("x" * 300) == ['["10248","11"]']
    assert await found("10248, 11") == await found("10248,11") == ['["10248","11"]']
    assert await found("Eve@example.com") == ["A-1"]
    for text in ("eve@example.com", "Eve@example", "masked:", "ada@", "90", "x" * 299, ".*", "\0", "[", "\\Q"):
        assert await found(text) == [], text
    assert await found("7", state="failed") == await found("7", mode="development") == []
    assert "eve@" not in await indexed(world)
    for refused in ({"q": " "}, {"q": "x" * 1001}, {"q": "7", "key": "7"}):
        await get("traces", expect=422, **refused)
    await get("traces", expect=400, q="7", cursor="x")


async def test_only_present_values_find_a_record(world):
    task = await world.task("customers", mapping=MAPPING)
    await world.fold(task, 1, [customer("1", "first@x")])
    await world.fold(task, 2, [customer("1", "second@x", 2)])
    await world.fold(task, 3, [failed("1", 3, written={"mail": "refused@x"})])
    assert [await keys(world, f"{name}@x") for name in ("first", "second", "refused")] == [[], ["1"], ["1"]]


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("Οδυσσεύς", "ΟΔΥΣΣΕΎΣ"),
        ("Straße", "STRASSE"),
        ("I\u015f\u0131k \u0130zmir", "I\u015eIK izmir"),
        ("Jose\u0301", "JOS\u00c9"),
        ("New\u00a0York", "new york"),
    ],
)
def test_letters_that_differ_only_in_case_or_encoding_are_alike(stored, typed):
    among_others = terms.spelled(terms.VALUE, pa.array(["A", stored, "Ü"])).to_pylist()
    assert among_others == ["va", terms.term(terms.VALUE, typed), terms.term(terms.VALUE, "ü")]
    assert among_others[2] != terms.term(terms.VALUE, "u")


async def test_a_record_that_failed_before_it_was_mapped_is_found_by_what_was_read(world):
    mapping = {"mail": "lower(email)", "name": "first || last", "city": "town"}
    task = await world.task("customers", mapping=mapping, searchable=["name", "city"])
    read = {"email": "ada@x", "first": "Ada", "last": "King", "town": "Bath"}
    await world.fold(task, 1, [failed("1", read=read)._replace(written=None), sent("2", 1, read, {"mail": "other"})])
    assert [await keys(world, text) for text in ("ada@x", "bath", "king")] == [["1"], ["1"], []]


async def test_a_mask_that_is_added_hides_what_was_traced_before(world, get, runtime):
    task = await world.task("customers", mapping=MAPPING | {"note": "email"})
    secret = masks.masked(masks.mask_key(runtime.vault, "default"), "Eve@x")
    read, written = {"email": "Eve@x", "name": "Eve", "n": 1.5}, {"mail": "Eve@x", "note": "to eve@X", "name": "Eve"}
    cut = {"$cut": {"start": '{"name":"Long","email":"Eve@x and so o', "bytes": 70_000}}
    refused = failed("1", 2, read=read, written=written, error_message="EVE@X is taken", link="Eve@x")
    await world.fold(task, 1, [sent("1", 1, read, written, link="Eve@x"), sent("2", 1, cut), customer("3", secret)])
    await world.fold(task, 2, [refused])
    await edit(world, task, mapping=MAPPING | {"note": "name"}, mask="mail", searchable="name")

    traces = {trace["key"]: trace for trace in (await get("traces"))["items"]}
    shown = [traces, await get("failures"), await get("records/product", key="1", task="customers", field="mail")]
    shown += [await get(f"traces/{traces['1']['id']}{rest}") for rest in ("", "/diff")]
    assert "eve@x" not in json.dumps(shown).lower()
    assert traces["1"]["history"][1]["read"] == read | {"email": secret}
    assert (traces["1"]["link"], traces["1"]["error"]["message"]) == (secret, f"{secret} is taken")
    assert traces["2"]["history"][0]["read"]["$cut"]["start"].startswith('{"name":"Long","email":"masked:')
    assert traces["3"]["history"][0]["written"] == {"mail": secret, "name": "Ada"}
    for text, expected in {"Eve@x": ["1", "3"], "eve@x": [], "EVE": ["1"]}.items():
        assert [trace["key"] for trace in (await get("traces", q=text))["items"]] == expected, text


async def test_a_change_of_other_fields_adds_nothing_to_the_index(world):
    task = await world.task("customers", mapping=MAPPING)
    await world.fold(task, 1, [customer("1", "a@x", link="9")])
    before = await indexed(world)
    await world.fold(task, 2, [customer("1", "a@x", 2, name="Renamed", link="9")])
    assert await indexed(world) == before


async def test_pages_of_results_agree_with_a_scan_before_and_after_merging(world, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ENTRIES", 8)
    monkeypatch.setattr(finding, "MOST_CHECKED", 20)
    chance, task = random.Random(1), await world.task("customers", mapping=MAPPING)
    mails = {
        "".join(chance.choices("abé", k=chance.randint(1, 7))): chance.choice(["a", "b", "ab"]) for _ in range(600)
    }
    listed = list(mails.items())
    batches = [listed[:120], *(listed[120:][part::8] for part in range(8))]
    for number, batch in enumerate(batches, 1):
        await world.fold(task, number, [customer(*each) for each in batch])
    await world.fold(task, 10, [failed(listed[-1][0], 2, written={"mail": listed[-1][1]})])

    async def check():
        for text in ("a", "ab", "éb", "bbbbbbbb"):
            found = await keys(world, text, limit=37)
            assert sorted(found) == sorted(key for key, mail in listed if key.startswith(text) or mail == text)
        assert await keys(world, listed[-1][1], state="failed") == [listed[-1][0]]

    await check()
    await Housekeeping(world.db).sweep(minute(20))
    assert len(await world.db.trace_terms.distinct("run")) == 1
    await check()


async def test_traces_without_an_index_and_fields_added_later_become_findable(world, monkeypatch):
    monkeypatch.setattr(upkeep, "TRACES_AT_ONCE", 2)
    task = await world.task("customers", mapping=MAPPING)
    await world.fold(task, 1, [*(customer(f"c{n}", f"{n}@x", name="Ada") for n in range(4)), failed("c4")])
    for store in (TermPages, Indexes):
        await store(world.db).clear()
    monkeypatch.setattr(finding, "PATIENCE_SECONDS", 0)
    assert (await search(world, "c")).indexing == ["customers"]
    await Housekeeping(world.db).sweep(minute(2))
    assert (await search(world, "c")).indexing == []
    assert (len(await keys(world, "c")), await keys(world, "3@x"), await keys(world, "ada")) == (5, ["c3"], [])

    monkeypatch.setattr(finding, "PATIENCE_SECONDS", 600)
    await edit(world, task, mapping=MAPPING, searchable="name")
    assert len(await keys(world, "ada")) == 4
    assert await world.db.trace_terms.distinct("build") == [1]


async def test_what_an_old_tracer_writes_during_an_upgrade_becomes_findable(world, monkeypatch):
    await Installation(world.db).replace(Stamp(version=1))
    await migrate(world.db)
    task = await world.task("customers", mapping=MAPPING)
    await world.fold(task, 1, [customer("c1", "1@x")])
    with monkeypatch.context() as old:
        old.setattr(TermPages, "add_pages", AsyncMock())
        await world.fold(task, 2, [customer("c2", "2@x")])
    for minutes, found in (59, ["c1"]), (61, ["c1", "c2"]), (200, ["c1", "c2"]):
        await Housekeeping(world.db).sweep(clock.now() + timedelta(minutes=minutes))
        assert await keys(world, "c") == found
    assert await world.db.trace_terms.distinct("build") == [1]


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 1, 0), (0, 2, 1, 0)])
async def test_an_erasure_reaches_the_index_in_any_order(world, order):
    task = await world.task("customers", mapping=MAPPING)
    batches = [
        [customer("gone", "gone@x", link="gone-link"), customer("back", "former@x"), customer("stays", "stays@x")],
        [erased("gone"), erased("back")],
        [customer("back", "present@x")],
    ]
    for number in order:
        await world.fold(task, number + 1, batches[number])
    assert "gone" not in (stored := await indexed(world)) and "former" not in stored
    assert [await keys(world, text) for text in ("stays@x", "present@x", "b")] == [["stays"], ["back"], ["back"]]


@pytest.mark.parametrize("meanwhile", ["erasure", "edit", "crash"])
async def test_what_happens_between_a_batch_s_traces_and_its_terms_is_made_up_for(world, monkeypatch, meanwhile):
    task, add_pages = await world.task("customers", mapping=MAPPING), TermPages.add_pages

    async def late(store, given):
        monkeypatch.setattr(TermPages, "add_pages", add_pages)
        if meanwhile == "crash":
            raise ConnectionError
        if meanwhile == "erasure":
            await world.fold(task, 2, [erased("one")])
        else:
            await edit(world, task, mapping=MAPPING, searchable="name")
            await search(world, "one")
        await add_pages(store, given)

    monkeypatch.setattr(TermPages, "add_pages", late)
    batch = [customer("one", "one@x")]
    if meanwhile == "crash":
        with pytest.raises(ConnectionError):
            await world.fold(task, 1, batch)
        await world.fold(task, 2, [customer("one", "one@x", 2)])
    await world.fold(task, 1, batch)
    assert ("one@x" in await indexed(world)) == (meanwhile != "erasure")
    assert await keys(world, "ada" if meanwhile == "edit" else "one@x") == ["one"] * (meanwhile != "erasure")


async def test_traces_of_removed_records_expire_only_where_the_task_says_so(world):
    kept, expiring = await world.task("kept"), await world.task("expiring", keep_removed_for="1h")
    for task in (kept, expiring):
        await world.fold(task, 1, [sent(f"{task.id}-{name}") for name in ("old", "recent", "back", "present")])
        await world.fold(task, 2, [removed(f"{task.id}-old"), removed(f"{task.id}-back")])
        await world.fold(task, 30, [removed(f"{task.id}-recent"), sent(f"{task.id}-back", 2)])
        await world.complete(task, 30)
    await world.commit(late := event(expiring, 1, [sent("expiring-old")]))
    housekeeping = Housekeeping(world.db)
    await housekeeping.sweep(minute(2) + timedelta(minutes=61))
    assert await world.db[Traces.name].count_documents({}) == 8, "an earlier outcome is still on its way"

    await world.db.ledger_heads.update_one({"_id": late.scope}, {"$set": {"outbox": []}})
    await housekeeping.sweep(minute(2) + timedelta(minutes=70))
    assert await keys(world, "expiring") == ["expiring-back", "expiring-present", "expiring-recent"]
    assert await world.db[Traces.name].count_documents({}) == 7
    assert "expiring-old" not in await indexed(world)
