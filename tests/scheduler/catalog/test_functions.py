"""Saving a task that calls a Python function, while no executor runs. The examples' tests have one that answers."""

from syncline_scheduler.service import SERVICE
from tests.routes import routes_of
from tests.scheduler.shop import PRICES, apply

CALLING = PRICES | {"where": "valid_gtin(ean)"}


async def test_unknown_function_is_refused_where_the_installation_has_none(client):
    (fault,) = (await apply(client, CALLING, expect=422))["errors"]
    assert fault["path"] == ["tasks", "prices", "where"] and "there is no function valid_gtin()" in fault["message"]
    assert (await client.get("/v1/functions")).json() == {"items": [], "faults": []}


async def test_function_that_nobody_can_confirm_is_saved_with_a_warning(serve, settings):
    client = await serve(routes_of(SERVICE), settings=settings.model_copy(update={"functions_packages": "rules"}))
    assert (await client.get("/v1/functions")).status_code == 503
    applied = await apply(client, CALLING)
    assert applied["tasks"]["created"] == ["prices"]
    assert [each["message"] for each in applied["warnings"]] == [
        "no executor answered, so only a run will show whether it has valid_gtin()"
    ]
