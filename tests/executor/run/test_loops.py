import pytest

from syncline_common.stores.run_models import Given, Status
from syncline_executor.ports.interruptions import HandBack
from syncline_executor.run import loops

DAYS = {"start_date": "2026-05-01", "end_date": "2026-05-03", "loop_by": "day"}


def daily_files(bench):
    bench.products()
    for day in (1, 2, 3):
        bench.file("sku,price", f"D{day},{day}", ",9", name=f"list-050{day}.csv")


@pytest.mark.parametrize(
    ("pattern", "loop", "values"),
    [
        ("list-{{ start_date:%m%d }}.csv", DAYS, ["2026-05-01", "2026-05-02", "2026-05-03"]),
        ("list-*.csv", {"loop_by": "file"}, ["list-0501.csv", "list-0502.csv", "list-0503.csv"]),
        ("list-050{{ loop_value }}.csv", {"loop_by": "list", "loop_list": [1, 2, 3]}, ["1", "2", "3"]),
    ],
    ids=["day", "file", "list"],
)
def test_a_rescued_loop_goes_on_at_its_slice_and_keeps_what_it_had_done(bench, monkeypatch, pattern, loop, values):
    daily_files(bench)
    bench.task(
        source={"object": pattern},
        mapping={"sku": "sku", "name": "{{ loop_value }} || ''", "price": "{{ loop_index }}"},
        **loop,
    )
    begun, run_transfer = [], loops.run_transfer

    def dying_once(context, *others, **options):
        begun.append(context.params["loop_index"])
        if begun == [0, 1]:
            raise HandBack
        run_transfer(context, *others, **options)

    monkeypatch.setattr(loops, "run_transfer", dying_once)
    first = bench.run()
    run = bench.run(id=first.id, loop=first.loop)
    assert (first.status, run.status, begun) == (Status.QUEUED, Status.PARTIAL_SUCCESS, [0, 1, 1, 2])
    assert (run.counts.read, run.counts.created, run.counts.failed, run.loop.done, run.loop.total) == (6, 3, 3, 3, 3)
    assert len(bench.listed(run)) == 3
    assert bench.shop.rows("select name, price from products order by sku") == list(zip(values, range(3), strict=True))
    assert bench.head().complete_runs == []


def test_a_failed_slice_ends_the_run_there(bench):
    daily_files(bench)
    bench.task(
        source={"object": "list-{{ loop_value }}.csv"}, params={"days": ""}, loop_by="list", loop_list="{{ days }}"
    )
    run = bench.run(given=Given(assigned={"days": "0501, 0599, 0503"}))
    assert (run.error.code, run.loop.value, run.counts.created) == ("object_not_found", "0599", 1)


def test_a_limit_holds_for_the_whole_loop(bench):
    daily_files(bench)
    bench.task(source={"object": "list-{{ start_date:%m%d }}.csv"}, **DAYS)
    assert bench.run(limit=3).counts.read == 3


def test_a_loop_that_turns_out_too_long_writes_nothing(bench):
    daily_files(bench)
    bench.task(source={"object": "list-{{ start_date:%m%d }}.csv"}, **DAYS)
    run = bench.run(given=Given(assigned={"end_date": "9999-01-01"}))
    assert ("10,000 slices" in run.error.message, bench.shop_prices()) == (True, [])


def test_each_slice_can_replace_a_file_of_its_own(bench):
    daily_files(bench)
    destination = {"channel": "supplier", "object": "out/{{ start_date:%d }}.csv", "action": "replace"}
    bench.task(source={"object": "list-{{ start_date:%m%d }}.csv"}, destination=destination, **DAYS)
    assert bench.run().counts.created == 3
    written = {path.name: path.read_text().split()[1:] for path in (bench.folder / "out").iterdir()}
    assert written == {f"0{day}.csv": [f"D{day},{day}"] for day in (1, 2, 3)}


@pytest.mark.parametrize("loop", [{"loop_by": "day"}, {}], ids=["in a loop", "without"])
def test_a_failed_record_of_an_earlier_day_is_tried_again_with_that_days_parameters(bench, loop):
    bench.products()
    for day in (1, 2):
        bench.file("sku,price", f"D{day},{day}", name=f"list-050{day}.csv")
    mapping, period = {"sku": "sku", "name": {"value": "of {{ start_date }}"}}, {"end_date": "2026-05-01"}
    bench.task(
        source={"object": "list-{{ start_date:%m%d }}.csv"}, mapping=mapping, start_date="2026-05-01", **period | loop
    )
    bench.refuse("new.sku = 'D1'")
    assert bench.did() == {"failed": 1}
    next_day = Given(assigned={"start_date": "2026-05-02", "end_date": "2026-05-02"})
    assert bench.did(given=next_day, trigger="scheduled") == {"created": 1, "failed": 1}
    bench.accept()
    assert bench.did(given=next_day, trigger="scheduled") == {"created": 1, "neutral": 1}
    assert bench.shop.rows("select sku, name from products order by 1") == [
        ("D1", "of 2026-05-01"),
        ("D2", "of 2026-05-02"),
    ]
