"""What saving checks of `lookups`."""

import pytest

from syncline_common.specs.lookup_names import Scope
from syncline_common.specs.transfer import Transfer
from syncline_scheduler.catalog.checks import check_project
from syncline_scheduler.catalog.models import Project
from syncline_scheduler.catalog.rules import needs_admin
from tests.scheduler.shop import PRICES, SHOP, SUPPLIER, apply

RATE = {"channel": "rates", "object": "rates.csv", "on": {"code": "currency"}}
CHANNELS = [SUPPLIER, SHOP, SUPPLIER | {"id": "rates"}, {"id": "calls", "type": "webhook"}]


@pytest.mark.parametrize(
    ("lookups", "path", "words"),
    [
        ({"rate": RATE | {"channel": "ratse"}}, ["rate", "channel"], 'Did you mean "rates"?'),
        ({"rate": RATE | {"channel": "calls"}}, ["rate", "channel"], "has no rows to look up"),
        ({"rate": RATE | {"object": None, "query": "select 1"}}, ["rate", "query"], 'does not take "query"'),
        ({"rate": RATE | {"query": "select 1"}}, ["rate"], 'either "object" or "query"'),
        ({"rate": RATE | {"values": [{"code": 1}]}}, ["rate"], 'either "channel"'),
        ({"rate": {"values": [{"code": 1}], "sheet": "a", "on": "code"}}, ["rate"], 'take no "sheet"'),
        ({"rate": RATE | {"optinal": True}}, ["rate", "optinal"], 'Did you mean "optional"?'),
        ({"rate": RATE | {"order_by": "day"}}, ["rate"], "many: true"),
        ({"rate": RATE | {"on": {"code": "uper(a)"}}}, ["rate", "on", "code"], "no function uper()"),
        ({"rate": RATE | {"on": {"code": "a +"}}}, ["rate", "on", "code"], "not an SQL expression"),
        ({"my rate": RATE}, [], "cannot name a lookup"),
        ({"source": RATE}, [], "cannot name a lookup"),
        ({"a": RATE | {"on": {"x": "b.x"}}, "b": RATE | {"on": {"x": "a.x"}}}, [], "a and b use each other"),
        ({f"rate{n}": RATE for n in range(21)}, [], "at most 20"),
        ({"rate": RATE | {"on": {}}}, None, 'needs "on"'),
    ],
)
def test_one_mistake_gives_one_fault_at_its_place(lookups, path, words):
    [fault] = check_project(Project(channels=CHANNELS, tasks=[PRICES | {"lookups": lookups}])).faults
    assert fault.path == ["tasks", "prices", *([] if path is None else ["lookups", *path])]
    assert words in fault.message


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("net * Rate.factor", ("net", "rate.factor")),
        ('rate."net price" || rate.name.lower()', ("rate.net price", "rate.name")),
        ("rate.size.width", ("rate.size",)),
        ("rate is not null", ("rate.code",)),
        ("to_json(rate)", ("rate.*",)),
        ("[rate.a for rate in lines]", ("lines.*",)),
        ("'rate.factor' || currency || currency.symbol", ("currency", "currency.symbol")),
    ],
)
def test_looked_up_field_becomes_one_name(text, columns):
    assert set(Scope(("rate", "lines", "currency"), (("rate", "code"), ("lines", None))).columns(text)) == set(columns)


def test_only_an_admin_changes_what_is_looked_up():
    before = Transfer.model_validate(PRICES | {"lookups": {"rate": RATE}})
    assert needs_admin(before, Transfer.model_validate(PRICES | {"lookups": {"rate": RATE | {"object": "pay.csv"}}}))


async def test_channel_that_only_a_lookup_uses_cannot_be_deleted(client):
    task = PRICES | {"lookups": {"rate": {"channel": "rates", "object": "rates.csv", "true": "code"}}}
    await apply(client, task, channels=CHANNELS)
    assert (await client.get("/v1/tasks/prices")).json()["spec"]["lookups"]["rate"]["on"] == {"code": '"code"'}
    refused = await client.delete("/v1/channels/rates")
    assert (refused.status_code, "prices" in refused.text) == (409, True)
    pruning = await apply(client, task, prune=True, expect=422)
    assert "rates" in pruning["errors"][0]["message"]
