import asyncio
import json
from datetime import timedelta

import httpx
import pytest
from openlineage.client import event_v2 as ol
from openlineage.client import facet_v2 as facets
from openlineage.client.serde import Serde
from pydantic import ValidationError

from syncline_common.stores.ledger_heads import MadeFrom
from syncline_common.time import clock
from syncline_scheduler.lineage.datasets import System
from syncline_scheduler.lineage.emitting import Emitter, emitting
from syncline_scheduler.lineage.events import PRODUCER
from syncline_scheduler.lineage.settings import LineageSettings
from syncline_scheduler.notify.watching import notice_runs
from tests.scheduler.shop import PRICES, SUPPLIER, apply, claim, end, get, set_head, start

SHOP = {"id": "shop", "type": "postgres", "url": "postgres://app:canary@db.test/shop?sslpassword=canary"}
OWN = "syncline://default/c"
columns = facets.column_lineage_dataset


class Receiver:
    """`answers` are the statuses or errors of its next calls; after them it says 200."""

    def __init__(self, runtime):
        self.emitter, self.events, self.answers = Emitter(runtime, LineageSettings()), [], []
        self.notice = lambda: notice_runs(runtime, lineage=self.emitter)

    async def answer(self, request):
        assert (request.url.path, request.headers["Authorization"]) == ("/api/v1/lineage", "Bearer key")
        answer = self.answers.pop(0) if self.answers else 200
        if isinstance(answer, Exception):
            raise answer
        status = await answer() if callable(answer) else answer
        self.events += [json.loads(request.content)] if status == 200 else []
        return httpx.Response(status)

    async def sweep(self):
        async with httpx.AsyncClient(transport=httpx.MockTransport(self.answer)) as client:
            await self.emitter.note_running(clock.now())
            await self.emitter.send_due(client)
        return [event["eventType"] for event in self.events]


@pytest.fixture
def receiver(runtime, monkeypatch):
    monkeypatch.setenv("SYNCLINE_OPENLINEAGE_URL", "http://catalog.test")
    monkeypatch.setenv("SYNCLINE_OPENLINEAGE_API_KEY", "key")
    return Receiver(runtime)


def made_from(dataset, field, kind, subtype):
    return columns.InputField(*dataset, field, [columns.Transformation(kind, subtype)])


async def test_a_run_is_told_as_openlineage_s_own_client_would_tell_it(client, runtime, db, receiver):
    lookups = {"rate": {"channel": "shop", "object": "fx.rates", "on": {"code": "currency"}}}
    mapping = {"sku": "sku", "gross": "net * rate.factor", "origin": {"value": "canary"}}
    task = PRICES | {"lookups": lookups, "mapping": mapping, "where": "state <> 'canary'"}
    await apply(client, task, channels=[SUPPLIER, SHOP])
    await claim(db, run := await start(client))
    assert await receiver.sweep() == await receiver.sweep() == ["START"]
    found = MadeFrom(task_version=1, forward=[("sku", ["SKU"]), ("gross", ["Net", "rate.factor"]), ("origin", [])])
    await set_head(db, made_from=found.model_dump_json())
    await end(db, run, "failed", error={"code": "timeout", "message": "canary"}, counts={"created": 2, "modified": 1})
    await asyncio.gather(receiver.notice(), receiver.notice())
    assert await receiver.sweep() == ["START", "FAIL"]

    (began, ended), by = receiver.events, {"producer": PRODUCER}
    file, rates = ("file", "/srv/inbox/prices.csv"), ("postgres://db.test:5432", "shop.fx.rates")
    gross = [made_from(*each, "DIRECT", "TRANSFORMATION") for each in ((file, "Net"), (rates, "factor"))]
    deciding = [(file, "state", "FILTER"), (rates, "code", "JOIN"), (file, "currency", "JOIN")]
    lineage = columns.ColumnLineageDatasetFacet(
        {"sku": columns.Fields([made_from(file, "SKU", "DIRECT", "IDENTITY")]), "gross": columns.Fields(gross)},
        [made_from(dataset, field, "INDIRECT", subtype) for dataset, field, subtype in deciding],
        **by,
    )
    fields = [facets.schema_dataset.SchemaDatasetFacetFields(name, fields=None) for name in mapping]
    described = {"schema": facets.schema_dataset.SchemaDatasetFacet(fields, **by), "columnLineage": lineage}
    counted = {"outputStatistics": facets.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(3, **by)}
    error = facets.error_message_run.ErrorMessageRunFacet(f"timeout, in the run {run}", "PYTHON", **by)
    kind = facets.job_type_job.JobTypeJobFacet("BATCH", "SYNCLINE", "TRANSFER", **by)
    expected = ol.RunEvent(
        eventType=ol.RunState.FAIL,
        eventTime=ended["eventTime"],
        run=ol.Run(began["run"]["runId"], {"errorMessage": error}),
        job=ol.Job("syncline", "prices", {"jobType": kind}),
        inputs=[ol.InputDataset(*each, None, facets=None) for each in (file, rates)],
        outputs=[ol.OutputDataset(rates[0], "shop.public.products", counted, facets=described)],
        **by,
    )
    assert ended == Serde.to_dict(expected)
    assert list(began["outputs"][0]["facets"]["columnLineage"]["fields"]) == ["sku", "gross"]
    assert "canary" not in json.dumps(receiver.events)


async def test_events_wait_in_order_for_a_receiver_and_nothing_waits_for_it(client, runtime, db, receiver):
    await apply(client, PRICES)
    await end(db, await start(client, dry_run=True))
    await end(db, await start(client))
    await receiver.notice()

    async def while_it_hangs():
        await end(db, run := await start(client), "cancelled")
        await receiver.notice()
        assert (await get(client, f"/v1/runs/{run}"))["status"] == "cancelled"
        return 503

    for trouble in (httpx.ConnectError("down"), while_it_hangs):
        receiver.answers = [trouble]
        assert await receiver.sweep() == []
        await db.lineage_events.update_many({"attempts": {"$gt": 0}}, {"$set": {"due_at": clock.now() - timedelta(1)}})
    receiver.answers = [400]
    assert sorted(await receiver.sweep()) == ["ABORT", "COMPLETE", "START"], "the refused START is dropped"
    assert [event["eventType"] for event in receiver.events if event["eventType"] != "COMPLETE"] == ["START", "ABORT"]


async def test_without_a_url_there_is_nobody_to_tell(runtime):
    async with emitting(runtime) as emitter:
        assert emitter is None


@pytest.mark.parametrize(
    ("type", "url", "name", "expected"),
    [
        ("postgres", "postgresql://u:p@h:6/d", "t", ("postgres://h:6", "d.public.t")),
        ("postgres", "postgres://u:12/secret@h/d", "t", (OWN, "t")),
        ("postgres", "postgres://u:se#cret@h/d", "t", (OWN, "t")),
        ("postgres", "host=h password=secret", "t", (OWN, "t")),
        ("mysql", "mysql://u:p@[::1]/d", "t", ("mysql://[::1]:3306", "d.t")),
        ("mongodb", "mongodb://u:p@a:1,b:2/d", "t", (OWN, "t")),
        ("files", "s3://id:secret@bucket/in?token=secret", "a?.csv", ("s3://bucket", "in/a?.csv")),
        ("files", "sftp://u:secret@h/in", "a.csv", ("sftp://h", "/in/a.csv")),
        ("files", "https://h/secret/", "a.csv?sig=secret", (OWN, "a.csv")),
        ("files", "inbox", "a.csv", (OWN, "a.csv")),
        ("outbound_webhook", "https://hooks.test/secret", "orders", (OWN, "orders")),
    ],
)
def test_a_dataset_s_name_holds_no_secret(type, url, name, expected):
    assert System("default", "c", type, url).dataset(name) == expected


@pytest.mark.parametrize("url", ["marquez:5000", "ftp://u:secret@h", "http://[secret"])
def test_an_address_that_is_not_http_is_refused_without_repeating_it(url):
    with pytest.raises(ValidationError, match="write an address") as refusal:
        LineageSettings(openlineage_url=url)
    assert "secret" not in str(refusal.value)
