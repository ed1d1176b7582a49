import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncline_common.specs.transfer import Transfer
from syncline_scheduler.catalog.checks import check_project
from syncline_scheduler.catalog.models import Project
from tests.scheduler.shop import PRICES, SHOP, SUPPLIER


def faults(*tasks, channels=(SUPPLIER, SHOP), **rest):
    return check_project(Project(channels=list(channels), tasks=list(tasks), **rest)).faults


@pytest.mark.parametrize(
    ("edit", "path", "words"),
    [
        ({"maping": {}}, ["maping"], 'Did you mean "mapping"?'),
        ({"source": {"chanel": "supplier", "object": "a"}}, ["source", "chanel"], 'Did you mean "channel"?'),
        ({"source": {"object": "a"}}, ["source", "channel"], "is missing"),
        ({"source": {"channel": "suplier", "object": "a"}}, ["source", "channel"], 'Did you mean "supplier"?'),
        ({"source": {"channel": "supplier", "query": "select 1"}}, ["source", "query"], 'does not take "query"'),
        ({"mapping": {"sku": "sku", "price": "net *"}}, ["mapping", "price"], "not an SQL expression"),
        ({"mapping": {"sku": "sku", "price": 5}}, ["mapping", "price"], "text, or a mapping (keys: value)"),
        ({"mapping": {"sku": "sku", "c": {"valeu": 1}}}, ["mapping", "c", "valeu"], 'Did you mean "value"?'),
        ({"mapping": {"sku": "sku", "c": {"value": [1]}}}, ["mapping", "c", "value"], "must be true or false, or"),
        ({"mapping": {"sku": "sku", "a.b": "ref('product', x)"}}, ["mapping", "a.b"], 'Did you mean "products"?'),
        ({"checks": ["true", "ref('zzz', x) > ''"]}, ["checks", 1], 'record type "zzz"'),
        ({"mapping": {"sku": "sku", "a": "uper(a)"}}, ["mapping", "a"], "no function uper(). Did you mean upper()?"),
        ({"where": "date(day) > ifnull(a.nosuch(), b) -- c"}, ["where"], "no function nosuch()"),
        ({"checks": ["[nosuch(x) for x in {{ run_id }}] = []"]}, ["checks", 0], "no function nosuch()"),
        ({"transform": "from source, unnest(a), range(2) select rank() over (), nosuch(a)"}, ["transform"], "nosuch"),
        ({"schedule": "often"}, ["schedule"], "'webhook'"),
        ({"schedule": {"every": "500ms"}}, ["schedule", "every"], "at least 1s"),
        ({"schedule": {"every": "99999w"}}, ["schedule", "every"], "at most 3660d"),
        ({"schedule": {"every": 10}}, ["schedule", "every"], "with its unit"),
        ({"schedule": {"evry": "5m"}}, ["schedule", "evry"], 'Did you mean "every"?'),
        ({"renew": "nighty"}, ["renew"], "or write 'nightly'"),
        ({"on_missing": {"disabled": {"a": 1}}}, ["on_missing", "disabled"], 'Did you mean "disable"?'),
        ({"assertions": [{"min_rows": 0}]}, ["assertions", 0, "min_rows"], "greater than or equal to 1"),
        ({"mapping": {"sku": "sku", "day": "2026-01-02"}}, ["mapping", "day"], '{value: "2026-01-02"}'),
        ({"mapping": {"sku": "sku", "agent": " 007 "}}, ["mapping", "agent"], "SQL would make a number of 007"),
        ({"name": "x" * 501}, ["name"], "this can have at most 500 characters"),
        ({"depends_on": ["a b"]}, ["depends_on", 0], "an id has the letters a to z"),
        ({"webhook": {"id_header": "a b"}}, ["webhook", "id_header"], "not in the form that is needed"),
        ({"key": []}, ["key"], "is missing"),
        ({"key": ""}, ["key"], "at least 1 character"),
        ({"renamed_from": "prices"}, ["renamed_from"], "still in use"),
        ({"mapping": {"price": "net"}}, [], "destination.match"),
    ],
)
def test_one_mistake_gives_one_fault_at_its_place(edit, path, words):
    [fault] = faults(PRICES | edit)
    assert fault.path == ["tasks", "prices", *path]
    assert words in fault.message


@pytest.mark.parametrize(
    ("channel", "path", "words"),
    [
        (SHOP | {"type": "sqllite"}, ["type"], "The types are: "),
        ({"id": "shop", "type": "sqlite", "urll": "/a.db"}, ["urll"], 'Did you mean "url"?'),
        (SHOP | {"development": {"urll": "/a.db"}}, ["development", "urll"], 'Did you mean "url"?'),
        (SHOP | {"password:canary/p@ss": None}, [], "space missing"),
    ],
)
def test_a_faulty_channel_is_blamed_and_its_tasks_are_not(channel, path, words):
    [fault] = faults(PRICES, channels=[SUPPLIER, channel])
    assert fault.path == ["channels", "shop", *path]
    assert words in fault.message
    assert "canary" not in fault.message


def test_every_fault_is_reported_at_once():
    nameless = {key: value for key, value in PRICES.items() if key != "id"}
    found = faults(PRICES, PRICES, nameless, workspace={"timezone": "Mars/Base"})
    assert [fault.path for fault in found] == [["workspace", "timezone"], ["tasks", "prices", "id"], ["tasks", 2, "id"]]


def test_a_saved_task_is_blamed_only_for_what_this_project_breaks():
    channels = {"supplier": "files", "shop": "sqlite"}
    orders = Transfer(**PRICES | {"id": "orders", "record": "order", "where": "ref('products', sku) is not null"})
    renamed_type = Project(tasks=[PRICES | {"record": "article"}])
    [fault] = check_project(renamed_type, channels, [Transfer(**PRICES), orders]).faults
    assert fault.path == ["tasks", "orders", "where"]
    assert check_project(renamed_type, channels, [orders]).faults == []


NAMES = st.sampled_from([*Transfer.model_fields, "every", "value", "channel", "disable", "str", "[key]", ""])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(NAMES, JUNK, max_size=3))
def test_any_task_is_either_read_or_has_a_fault(edit):
    checked = check_project(Project(channels=[SUPPLIER, SHOP], tasks=[PRICES | edit]))
    assert checked.tasks or checked.faults


def test_the_checks_load_without_the_web_framework():
    script = "import sys, syncline_scheduler.catalog.checks; sys.exit('fastapi' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_task_that_was_saved_with_an_unknown_function_still_opens_and_blocks_no_other():
    saved = Transfer.model_validate(PRICES | {"id": "old", "where": "nosuch(sku)"})
    project = Project(channels=[SUPPLIER, SHOP], tasks=[PRICES])
    assert check_project(project, {"supplier": "files", "shop": SHOP["type"]}, [saved]).faults == []
