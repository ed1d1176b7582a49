import pytest

from syncline_common.stores import mongo
from syncline_common.stores.store import create_indexes
from syncline_common.stores.trace_summaries import Summaries
from syncline_common.stores.trace_terms import Indexes, TermPages
from syncline_common.stores.traces import Traces
from syncline_tracer.service import SERVICE
from tests.routes import routes_of
from tests.tracer.world import World


@pytest.fixture
async def world(mongo_url):
    db = mongo.connect(mongo_url)
    await create_indexes(db, (Traces, Summaries, TermPages, Indexes))
    yield World(db)
    db.client.close()


@pytest.fixture
async def get(serve):
    client = await serve(routes_of(SERVICE))

    async def call(path, expect=200, **params):
        response = await client.get(f"/v1/{path}", params=params)
        assert response.status_code == expect, response.text
        return response.json()

    call.client = client
    return call
