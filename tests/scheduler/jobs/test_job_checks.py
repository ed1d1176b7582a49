import pytest

from syncline_common.specs.job import ChannelQuery
from syncline_scheduler.catalog.checks import check_project
from syncline_scheduler.catalog.models import Project
from tests.scheduler.shop import PRICES, SHOP, SUPPLIER

YEAR = {"start_date": "2026-01-01", "end_date": "2026-12-31"}
REPLACED = {"channel": "supplier", "object": "out.csv", "action": "replace"}
BY_REGION = PRICES | {"where": "region = {{ region }}"}
SETS_X = {"assign": {"x": 1}}


def job(name, *steps, **keys):
    return {"id": name, "steps": list(steps), **keys}


def chain(length):
    return [job(f"j{n}", {"invoke": f"j{n + 1}"}) for n in range(1, length)] + [job(f"j{length}", "noop")]


def faults(*tasks):
    return check_project(Project(channels=[SUPPLIER, SHOP], tasks=list(tasks))).faults


@pytest.mark.parametrize(
    ("tasks", "path", "said"),
    [
        ([job("a", {"invoke": "a"})], "a.steps.0.invoke", "a → a"),
        ([job("a", "noop", {"invoke": "b"}), job("b", {"invoke": "a"})], "b.steps.0.invoke", "a → b → a"),
        (chain(7), "j5.steps.0.invoke", "5 levels deep: j1 → j2 → j3 → j4 → j5 → j6"),
        ([job("a", {"invoke": "price"}), PRICES], "a.steps.0.invoke", 'Did you mean "prices"?'),
        ([job("a", {"invok": "b"})], "a.steps.0.invok", 'Did you mean "invoke"?'),
        ([job("a", {"invoke": "a", "noop": True})], "a.steps.0", "exactly one of"),
        ([job("a", {"sql": {"channel": "supplier", "query": "x"}})], "a.steps.0.sql.channel", "cannot run SQL"),
        ([job("a", {"assign": {"channel": "shop", "query": "select max(id) from t"}})], "a.steps.0.assign", "a name"),
        ([job("a", {"assign": {"channel": "shop", "qeury": "x"}})], "a.steps.0.assign.qeury", 'mean "query"?'),
        ([job("a", {"assign": {"run_id": 1}})], "a.steps.0.assign", "can only be read"),
        ([job("a", {"parallel": [{"nope": 1}]})], "a.steps.0.parallel.0.nope", 'Did you mean "noop"?'),
        ([job("a", {"parallel": [SETS_X]}, {"continue_if": "x > 0"})], "a.steps.1.continue_if", '"x" is not declared'),
        ([job("a", *["noop"] * 201)], "a", "at most 200 steps"),
        ([BY_REGION], "prices.where", '"region" is not declared'),
        ([BY_REGION, job("a", {"invoke": "prices"}, params={"region": "eu"})], "prices.where", "not declared"),
        ([PRICES | {"debug_params": {"x": 1}}], "prices.debug_params.x", "not declared"),
        ([PRICES | {"where": "name like '%{{ task_id }}%'"}], "prices.where", "bound as a value"),
        ([PRICES | {"start_date": "03/04/2026"}], "prices.start_date", "is not a date"),
        ([PRICES | {"start_date": "today", "end_date": "2001-01-01"}], "prices", "is before start_date"),
        ([PRICES | YEAR | {"loop_by": "minute"}], "prices.loop_by", "more than the 10,000 slices"),
        ([PRICES | {"loop_by": "day", "start_date": "today"}], "prices.loop_by", '"end_date" is not declared'),
        ([PRICES | {"loop_by": "list"}], "prices", "go together"),
        (
            [BY_REGION | {"params": {"region": "eu"}, "on_missing": "delete", "destination": REPLACED}],
            "prices",
            "Remove on_missing",
        ),
    ],
)
def test_one_mistake_is_refused_at_its_place_with_its_cause(tasks, path, said):
    (fault,) = faults(*tasks)
    assert ".".join(map(str, fault.path)) == f"tasks.{path}"
    assert said in fault.message


def test_five_levels_are_allowed():
    assert faults(*chain(5)) == []


def test_a_parameter_reaches_a_task_only_if_each_level_passes_it():
    top = job("top", {"assign": {"region": "eu"}}, {"invoke": "middle", "pass_params": True})
    assert faults(top, job("middle", {"invoke": "prices", "pass_params": True}), BY_REGION) == []
    assert len(faults(top, job("middle", {"invoke": "prices"}), BY_REGION)) == 1


@pytest.mark.parametrize(
    ("query", "columns"),
    [
        ("select max(id) as last, o.region from orders o", ["last", "region"]),
        ('with t as (select 1 as a, 2 as b) select distinct coalesce(a, b) "A" -- c, d\n from t', ["A"]),
        ("select a is distinct from b as differs, 'x, y' as text;", ["differs", "text"]),
    ],
)
def test_a_query_assigns_the_names_of_its_columns(query, columns):
    assert ChannelQuery(channel="shop", query=query).columns == columns
