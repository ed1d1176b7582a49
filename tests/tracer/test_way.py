"""A value is followed back to the write that its reader saw."""

import pytest

from syncline_common.specs.source import Source
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.run_models import Run
from syncline_tracer.store import fold_event
from syncline_tracer.way import same_object
from tests.tracer.world import event, minute, sent, shown

COPIED = {"sku": "sku", "price": "price"}


@pytest.fixture
def write(world):
    """A run that takes a moment, at that minute."""

    async def run(task, at, number, read, written=None, began=None, **fields):
        times = {"queued_at": minute(0), "started_at": minute(began or at)}
        kept = Run(id=f"run{at}", workspace="default", task_uid=task.uid, number=at, trigger="manual", **times)
        await world.db.runs.insert_one(kept.dump())
        await world.fold(task, at, [sent("A", number, {"price": read}, {"price": written or read}, **fields)])

    return run


@pytest.fixture
def follow(get):
    async def way(task):
        return (await get("records/product", key="A", task=task, field="price"))["way"]

    return way


@pytest.fixture
async def chain(world):
    take_in = await world.task("import", "supplier", "erp", objects=("list.csv", "items"))
    return take_in, await world.task("publish", "erp", "shop", objects=("items", "products"))


def told(way):
    return [(step["task"], step["story"]["value"], *(read["provenance"] for read in step["inputs"])) for step in way]


async def test_another_table_with_the_same_field_is_not_the_origin(world, chain, write, follow):
    other = await world.task("rivals", "supplier", "erp", objects=("rivals.csv", "rival_prices"))
    await write(chain[0], 1, 1, 10, origin="list.csv:4")
    await write(other, 2, 1, 99)
    await write(chain[1], 3, 1, 10)
    way = await follow("publish")
    assert told(way) == [("publish", 10, "task"), ("import", 10, "source")]
    assert [way[1][name] for name in ("origin", "at", "run", "overwritten")] == ["list.csv:4", shown(1), "run1", None]


async def test_of_two_writers_only_the_last_before_the_read_is_the_origin(world, chain, write, follow):
    sale = await world.task("sale", "supplier", "erp", objects=("sale.csv", "items"))
    await write(chain[0], 1, 1, 10)
    await write(sale, 2, 1, 7)
    await write(chain[1], 3, 1, 7)
    assert told(await follow("publish")) == [("publish", 7, "task"), ("sale", 7, "source")]
    [step] = await follow("import")
    assert step["overwritten"] == {"task": "sale", "field": "price", "value": 7, "at": shown(2)}

    await world.fold(chain[0], 4, [sent("A", 1, state="modified")._replace(content=None)])
    assert [(await follow(task))[0]["overwritten"] is None for task in ("import", "sale")] == [True, False]


async def test_a_write_after_the_read_is_no_edit(chain, write, follow):
    await write(chain[0], 1, 1, 10)
    await write(chain[1], 2, 1, 10)
    await write(chain[0], 3, 2, 12)
    way = await follow("publish")
    assert told(way) == [("publish", 10, "task"), ("import", 10, "source")]
    assert way[1]["overwritten"]["value"] == 12


@pytest.mark.parametrize(("began", "expected"), [(2, ("task", 10)), (4, ("edited", 12))], ids=["overlap", "undone"])
async def test_an_earlier_value_is_an_edit_unless_the_runs_overlapped(chain, write, follow, began, expected):
    await write(chain[0], 1, 1, 10)
    await write(chain[0], 3, 2, 12)
    await write(chain[1], 5, 1, 10, began=began)
    way = await follow("publish")
    reader, writer = told(way)
    assert (reader[2], writer[1]) == expected
    assert [step["displaced"] for step in way] == [False, reader[2] == "edited"]


async def test_a_write_that_has_left_the_history_is_neither_an_edit_nor_a_beginning(chain, write, follow):
    await write(chain[0], 1, 1, 10)
    await write(chain[1], 2, 1, 10)
    for number in range(2, 7):
        await write(chain[0], number + 1, number, 10 + number)
    assert told(await follow("publish")) == [("publish", 10, "forgotten")]


@pytest.mark.parametrize(("read", "writers"), [(10, ["import"]), (20, [])])
async def test_a_query_is_followed_only_where_it_passed_a_value_on(world, chain, write, follow, read, writers):
    report = await world.task("report", "erp", "shop")
    report.spec = report.spec.model_copy(update={"source": Source(channel="erp", query="select * from Items")})
    await write(chain[0], 1, 1, 10)
    await write(report, 2, 1, read)
    first, *rest = told(await follow("report"))
    assert (first, [step[0] for step in rest]) == (("report", read, "query"), writers)


async def test_the_formula_is_the_one_that_wrote_the_value(world, write, follow):
    task = await world.task("publish", mapping=COPIED | {"price": "price * 119"})
    await write(task, 1, 1, 10, 1190)
    edited = task.model_copy(update={"version": 2})
    edited.spec = Transfer.model_validate(task.spec.model_dump(exclude_unset=True) | {"mapping": COPIED})
    await world.db.tasks.replace_one({"_id": task.uid}, edited.dump())
    [step] = await follow("publish")
    assert (step["story"]["expression"], step["story"]["expression_exact"]) == ("price * 119", True)

    await write(edited, 2, 2, 11)
    [step] = await follow("publish")
    assert (step["story"]["expression"], step["story"]["cause"]) == (None, "task")


@pytest.mark.parametrize(("version", "exact"), [(1, True), (2, False)])
async def test_a_content_of_the_first_release_says_when_its_formula_may_be_another(world, follow, version, exact):
    task = await world.task("publish", mapping=COPIED | {"price": "price * 2"})
    await world.db.tasks.update_one({"_id": task.uid}, {"$set": {"version": version}})
    await fold_event(world.db, event(task, 1, [sent("A", 1, {"price": 1})]).model_copy(update={"recipe": None}))
    [step] = await follow("publish")
    assert (step["story"]["expression"], step["story"]["expression_exact"]) == ("price * 2", exact)


async def test_a_field_that_the_task_never_wrote_cannot_be_followed(chain, write, get):
    await write(chain[0], 1, 1, 10)
    await get("records/product", 404, key="A", task="import", field="cost")
    await get("records/product", 422, key="A", field="price")


@pytest.mark.parametrize(
    ("written", "read", "expected"),
    [
        ("Items", "public.items", True),
        ("archive.items", "items", False),
        ("items", "items_old", False),
        ("out/{{ start_date:%Y }}.csv", "out/2026.csv", True),
        ("out/{{ start_date:%Y }}.csv", "in/2026.csv", False),
    ],
)
def test_an_object_is_known_under_each_spelling(written, read, expected):
    assert same_object(written, read) is expected
