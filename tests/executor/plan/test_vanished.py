"""on_missing in a task that reads slices: only what has left a slice that was read again in full is removed."""

import random
from datetime import UTC, date, datetime
from unittest.mock import patch

import pytest

from syncline_common.specs.basics import TaskBasics
from syncline_common.specs.run_params import RunParams
from syncline_common.stores.run_models import Given, Round, Status
from syncline_common.time.loops import slices_of
from syncline_executor.plan import vanished
from syncline_executor.ports.interruptions import HandBack
from syncline_executor.run import loops
from syncline_executor.run.resuming import cut_at, identity_of, resumed_at
from tests.executor.faults import Crash, crash_after
from tests.servers.rest_shop import Reply, running_shop

BY_LIST = {"loop_by": "list", "loop_list": "{{ parts }}", "params": {"parts": "1,2"}, "on_missing": "delete"}


def publish(bench, **parts):
    for part, skus in parts.items():
        bench.file("sku,price", *(f"{sku},1" for sku in skus), name=f"part-{part[1:]}.csv")


def held(bench):
    return "".join(sku for (sku,) in bench.shop.rows("select sku from products order by sku"))


@pytest.fixture
def parts(bench):
    bench.products()
    bench.task(source={"object": "part-{{ loop_value }}.csv"}, **BY_LIST)
    publish(bench, _1="AB", _2="CD")
    assert bench.did() == {"created": 4}
    return bench


@pytest.mark.parametrize("seed", range(2))
def test_a_record_goes_just_when_every_slice_that_had_it_was_read_again_without_it(bench, seed):
    """Against a model, while records come, go, move and double, and reads take some slices, break or are cut short."""
    chance, slices_by_sku, removed = random.Random(seed), {}, 0
    bench.products()
    bench.task(source={"object": "part-{{ loop_value }}.csv"}, **BY_LIST)
    for _ in range(7):
        source = {part: chance.sample("ABCDEFGHIJKL", chance.randint(0, 4)) for part in "123"}
        read = chance.sample("123", chance.randint(1, 3))
        fault, faulty = chance.choice([None, None, None, "bad row", "no file"]), chance.choice(read)
        publish(bench, **{f"_{part}": skus for part, skus in source.items()})
        if fault == "bad row":
            bench.file("sku,price", *(f"{sku},1" for sku in source[faulty]), "Z,1,2,3", name=f"part-{faulty}.csv")
        elif fault == "no file":
            (bench.folder / f"part-{faulty}.csv").unlink()
        ids = dict(bench.shop.rows("select sku, id from products"))
        run = bench.run(given=Given(assigned={"parts": ",".join(read)}), allow_removals=True, fold=False)
        assert (run.error is not None) == (fault == "no file"), run.error

        left = set()
        for part in read[: read.index(faulty)] if fault == "no file" else read:
            for sku, had in slices_by_sku.items():
                if part in had and not (fault and part == faulty):
                    # Its last slice stays on record, in case this run does not get to remove it.
                    left.add(sku) if had <= {part, "left"} else had.remove(part)
                    had.update(["left"] if sku in left else [])
            for sku in source[part]:
                had = slices_by_sku.get(sku, set())
                slices_by_sku[sku] = {part} if "left" in had else had | {part}
                left.discard(sku)
        for sku in () if fault else left:
            del slices_by_sku[sku]
        after = dict(bench.shop.rows("select sku, id from products"))
        assert sorted(after) == sorted(slices_by_sku)
        assert all(after[sku] == ids[sku] for sku in after.keys() & ids.keys())
        assert (run.counts.created, run.counts.removed) == (len(after.keys() - ids), len(ids.keys() - after))
        removed += run.counts.removed
    assert removed


def test_a_dry_run_shows_the_removals_of_all_slices_and_a_moved_record_is_none(parts):
    publish(parts, _1="", _2="CB")
    run = parts.run(dry_run=True)
    assert sorted(each["key"] for each in parts.listed(run, "preview") if each["action"] == "remove") == ["A", "D"]
    assert (parts.did(), held(parts)) == ({"removed": 2, "neutral": 2}, "BC")
    assert (parts.traces()["A"].state, parts.did()) == ("removed", {"neutral": 2})


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_record_that_a_crashed_run_wrote_is_removed_once_it_has_left(parts, is_committed):
    publish(parts, _1="ABE")
    if is_committed:
        with patch.object(vanished.Vanishing, "store", side_effect=Crash), pytest.raises(Crash):
            parts.run(fold=False)
    else:
        crash_after(parts, "create")
    assert held(parts) == "ABCDE"
    publish(parts, _1="AB")
    parts.run()
    assert held(parts) == "ABCD"


def test_a_rescued_loop_still_removes_what_its_earlier_slices_lack(parts, monkeypatch):
    publish(parts, _1="A")
    begun, run_transfer = [], loops.run_transfer

    def dying_once(context, *others, **options):
        begun.append(context.params["loop_index"])
        if begun == [0, 1]:
            raise HandBack
        run_transfer(context, *others, **options)

    monkeypatch.setattr(loops, "run_transfer", dying_once)
    first = parts.run()
    assert (first.status, parts.did(id=first.id, loop=first.loop)["removed"], held(parts)) == (Status.QUEUED, 1, "ACD")


def test_a_limited_run_removes_nothing_and_a_refused_removal_is_tried_after_any_read(parts):
    publish(parts, _1="A")
    assert (parts.did(limit=3), held(parts)) == ({"neutral": 3}, "ABCD")
    parts.refuse("true", events=["delete"])
    assert parts.did()["failed"] == 1
    parts.accept()
    assert (parts.did(given=Given(assigned={"parts": "2"})), held(parts)) == ({"removed": 1, "neutral": 2}, "ACD")


def test_the_guard_holds_for_each_slice_and_for_all(parts):
    parts.task(source={"object": "part-{{ loop_value }}.csv"}, removal_guard={"percent": 50, "records": 1}, **BY_LIST)
    publish(parts, _2="")
    error = parts.run().error
    assert (error.code, "2 of the 2 records of 2 are missing" in error.message) == ("removal_guard", True)
    publish(parts, _1="", _2="CD")
    assert "2 of the 2 records of 1 are missing" in parts.run().error.message
    publish(parts, _2="")
    assert ("4 of the 4 records of the slices" in parts.run().error.message, held(parts)) == (True, "ABCD")
    assert parts.did(allow_removals=True) == {"removed": 4}


def test_a_vanished_record_is_disabled_once_and_sent_again_when_it_returns(parts):
    spec = BY_LIST | {"on_missing": {"disable": {"active": False}}}
    parts.task(source={"object": "part-{{ loop_value }}.csv"}, **spec)
    first = Given(assigned={"parts": "1"})
    publish(parts, _1="A")
    assert [parts.did(given=first) for _ in range(2)] == [{"removed": 1, "neutral": 1}, {"neutral": 1}]
    assert parts.shop.rows("select sku from products where not active") == [("B",)]
    publish(parts, _1="AB")
    assert (parts.did(given=first).get("removed"), parts.traces()["B"].state != "removed") == (None, True)


def test_a_record_in_too_many_slices_is_never_removed(parts, monkeypatch):
    monkeypatch.setattr(vanished, "MOST_SLICES", 1)
    publish(parts, _2="ACD")
    assert "more than 1 slices" in parts.run().warnings[0]
    publish(parts, _1="B", _2="CD")
    assert (parts.did(), held(parts)) == ({"neutral": 3}, "ABCD")


def days(first, last):
    return Given(assigned={"start_date": f"2026-05-0{first}", "end_date": f"2026-05-0{last}"})


@pytest.fixture
def sales(bench):
    bench.products("create table sales (sku text, day date)")
    bench.shop.run("insert into sales values ('A', '2026-05-01'), ('B', '2026-05-02'), ('C', '2026-05-02')")
    bench.shop.run("insert into sales values ('D', '2026-05-03'), ('E', '2026-05-04')")
    return bench


def test_a_moving_window_removes_only_from_the_days_that_it_reads_again(sales):
    bounds = [
        {"field": "day", "op": op, "value": f"{{{{ {end}_date }}}}"} for op, end in ((">=", "start"), ("<", "end"))
    ]
    source = {"channel": "shop", "object": "sales", "filter": bounds}
    sales.task(source=source, mapping={"sku": "sku", "name": "day"}, on_missing="delete")
    sales.did(given=days(1, 4))
    sales.shop.run("delete from sales where sku in ('A', 'B', 'E')")
    assert (sales.did(given=days(2, 3)), held(sales)) == ({"removed": 1, "neutral": 2}, "ACDE")


def test_a_longer_period_of_a_query_does_not_hold_the_shorter_one(sales):
    query = "select max(sku) as sku from sales where day >= {{ start_date }} and day < {{ end_date }}"
    sales.task(source={"channel": "shop", "object": None, "query": query}, on_missing="delete")
    for period in (days(2, 2), days(1, 4)):
        assert sales.did(given=period, allow_removals=True) == {"created": 1}


def test_a_slice_that_where_selects_loses_only_its_own_records(sales):
    where = "day = CAST({{ start_date }} AS DATE)"
    source = {"channel": "shop", "object": "sales"}
    sales.task(source=source, mapping={"sku": "sku"}, where=where, loop_by="day", on_missing="delete")
    sales.did(given=days(1, 3))
    sales.shop.run("delete from sales where sku in ('A', 'B'); update sales set day = '2026-06-01' where sku = 'D'")
    assert (sales.did(given=days(2, 3))["removed"], held(sales)) == (2, "AC")


def test_what_a_paged_slice_lacks_is_confirmed_by_a_second_read(bench):
    reads = iter(["ABC", "AC", "ABC", "AC", "AC"])
    listed = []

    def page(call):
        listed[:] = next(reads) if call.query["skip"] == "0" else listed
        return Reply(200, [{"sku": sku} for sku in listed[int(call.query["skip"]) :][:1]])

    with running_shop() as shop:
        shop.on("GET", page)
        listing = {"get": "/products?region={{ loop_value }}", "paginate": {"offset": "skip"}}
        bench.channel("api", "rest", **shop.channel({"list": listing}))
        bench.products()
        bench.task(source={"channel": "api", "object": "products"}, **BY_LIST | {"loop_list": ["eu"]})
        assert [bench.run().counts.removed for _ in range(3)] == [0, 0, 1]


def test_a_record_that_ages_out_of_a_list_stays_unless_the_task_asks_for_slices(bench):
    with running_shop() as shop:
        bench.channel("api", "rest", **shop.channel({"list": {"get": "/products?changed_in={{ days }}"}}))
        bench.products()
        bench.task(source={"channel": "api", "object": "products"}, params={"days": 7}, on_missing="delete")
        for skus in ("ABC", "BC"):
            shop.on("GET", Reply(200, [{"sku": sku} for sku in skus]), times=1)
            assert "on_missing does nothing" in bench.run().warnings[0]
        assert held(bench) == "ABC"


def loop(first, last, **params):
    period = {"start_date": str(date(2026, 5, first)), "end_date": str(date(2026, 5, last))}
    whole = RunParams(period | params, {}, datetime(2026, 6, 1, tzinfo=UTC), "UTC")
    slices = slices_of(TaskBasics(id="t", loop_by="day"), whole)
    return slices, identity_of(1, whole, slices)


@pytest.mark.parametrize(
    ("later", "begins_at"),
    [(loop(3, 9), 3), (loop(4, 10), 2), (loop(2, 9), 0), (loop(7, 9), 0), (loop(3, 9, region="us"), 0)],
    ids=["the same", "a day on", "with a day that was not done", "past it", "other parameters"],
)
def test_a_loop_leaves_out_only_the_slices_that_the_cut_run_has_done(later, begins_at):
    assert resumed_at(cut_at(3, *loop(3, 9), Round(id="r")), *later) == begins_at
