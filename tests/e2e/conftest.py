"""A test that asks for `stack` runs once on Kafka and once on Redis Streams, except as `variants` says."""

from contextlib import closing

import pytest

from tests.e2e.stack import Stack
from tests.servers import databases
from tests.servers.settings import ADMIN_TOKEN, SECRET_KEY, new_bus_prefix


@pytest.fixture(scope="module")
def stack_env():
    """A module overrides this to set further variables for its services."""
    return {}


@pytest.fixture(scope="module", params=["kafka", "redis"])
def module_stack(request, mongo_server, redis_url, stack_env, tmp_path_factory):
    bus_url = request.getfixturevalue(f"{request.param}_url")
    with databases.in_mongo(mongo_server) as mongo_url:
        env = {
            "SYNCLINE_MONGO_URL": mongo_url,
            "SYNCLINE_REDIS_URL": redis_url,
            "SYNCLINE_BUS_URL": bus_url,
            "SYNCLINE_BUS_PREFIX": new_bus_prefix(),
            "SYNCLINE_SECRET_KEY": SECRET_KEY,
            "SYNCLINE_ADMIN_TOKEN": ADMIN_TOKEN,
            "SYNCLINE_KAFKA_PARTITIONS": "2",
            "SYNCLINE_DEBUG": "1",
            "SYNCLINE_LEASE": "6s",
            "SYNCLINE_SWEEP_EVERY": "2s",
        }
        with closing(Stack(tmp_path_factory.mktemp("stack"), env | stack_env)) as stack:
            yield stack


@pytest.fixture
def stack(module_stack):
    """The tests of a module share its processes and its database. Each finds one replica of every service ready."""
    module_stack.restore()
    yield module_stack
    # pytest shows this only if the test has failed.
    print(module_stack.new_logs())
