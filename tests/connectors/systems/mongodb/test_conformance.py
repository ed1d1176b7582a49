from datetime import UTC, datetime

import pyarrow as pa
import pytest

from syncline_common.specs.destination import Destination
from syncline_connectors.conformance import Conformance
from tests.connectors.examples import SECRET

EXAMPLES = [
    ("mongodb", {"url": f"mongodb://shop:{SECRET}@SERVER/shop"}),
]
TYPES = {
    "text": ["string"],
    "integer": ["long"],
    "decimal": ["decimal"],
    "float": ["double"],
    "boolean": ["bool"],
    "timestamptz": ["date"],
    "json": ["object", "array"],
    "binary": ["binData"],
}


@pytest.fixture
def connection(mongo):
    properties = {f"a_{kind}": {"bsonType": [*types, "null"]} for kind, types in TYPES.items()}
    properties |= {"code": {"bsonType": "string"}, "quantity": {"bsonType": ["int", "null"], "minimum": 0}}
    things = mongo.db.create_collection(
        "things", validator={"$jsonSchema": {"required": ["code"], "properties": properties}}
    )
    things.create_index("code", unique=True)
    with mongo.connect() as connection:
        yield connection


class TestConformance(Conformance):
    types = ["mongodb"]
    samples = {kind: Conformance.samples[kind] for kind in TYPES} | {
        "timestamptz": [datetime(2026, 6, 1, 10, tzinfo=UTC), datetime(1850, 1, 1, 0, 0, 0, 1000, tzinfo=UTC)],
        "json": ['{"w": 1}', '{"w": 2.5}', '[null, "null"]', "[]", "{}"],
    }


def test_a_single_server_confirms_a_write_only_once_its_journal_has_it(mongo, connection):
    mongo.db.command("profile", 2)
    with connection.writer(Destination(channel="shop", object="things"), ["code"]) as writer:
        writer.create(pa.table({"code": ["a"]}), [""])
    concern = mongo.db.system.profile.find_one({"op": "insert"})["command"]["writeConcern"]
    assert (concern["w"], concern["j"]) == (1, True)
