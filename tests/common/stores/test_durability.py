import pytest
from pymongo import WriteConcern

from syncline_common.stores import mongo
from syncline_common.stores.durability import lasting

JOURNAL, MAJORITY = WriteConcern(w=1, j=True), WriteConcern(w="majority")


@pytest.mark.parametrize(
    ("hello", "wanted"), [({}, JOURNAL), ({"setName": "rs0"}, MAJORITY), ({"msg": "isdbgrid"}, MAJORITY)]
)
def test_only_a_server_that_stands_alone_is_not_asked_for_a_majority(hello, wanted):
    assert lasting(hello, MAJORITY) == wanted


async def test_services_and_runs_wait_for_the_journal_of_a_single_server(runtime, mongo_url):
    blocking = mongo.connect_blocking(mongo_url)
    with blocking.client:
        for db in (runtime.db, runtime.db.delegate, blocking):
            assert db.traces.write_concern == JOURNAL and db.codec_options.tz_aware
