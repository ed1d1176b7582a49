"""Fixtures for every test. A server starts when a test first asks for it, and is kept for the session."""

import gc
import os
from contextlib import AsyncExitStack

import httpx
import hypothesis
import pytest

from syncline_common.service.app import create_app, open_runtime
from tests import order, variants
from tests.servers import databases
from tests.servers.choice import server
from tests.servers.settings import ADMIN_TOKEN, settings_on

# As in the command. At the default, much of the collection goes on looking for garbage among the imports.
gc.set_threshold(50_000)
pytest.register_assert_rewrite("syncline_connectors.conformance")
hypothesis.settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.register_profile("thorough", max_examples=2000, derandomize=False, deadline=None)
hypothesis.settings.load_profile("quick")

# A developer's own installation must not be reached by a test.
for _name in [name for name in os.environ if name.startswith(("SYNCLINE_", "OTEL_"))]:
    del os.environ[_name]
# The command would wrap its tables to this width, which parallel test processes inherit.
os.environ.pop("COLUMNS", None)


def pytest_addoption(parser):
    parser.addoption("--all-variants", action="store_true", help="Also run the cases in tests/variants.py.")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all-variants"):
        repeats = variants.repeats(items)
        config.hook.pytest_deselected(items=[item for item in items if item in repeats])
        items[:] = [item for item in items if item not in repeats]
    order.arrange(items)


def pytest_xdist_make_scheduler(config, log):
    return order.Dealer(config, log) if config.getoption("dist") == "loadfile" else None


def pytest_collection_finish():
    # Each full collection would go over every imported module, and hold up the services that run in this process.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def mongo_server():
    with server("mongo") as url:
        yield url


@pytest.fixture(scope="session")
def postgres_server():
    with server("postgres") as url:
        yield url


@pytest.fixture(scope="session")
def mysql_server():
    with server("mysql") as url:
        yield url


@pytest.fixture(scope="session")
def mariadb_server():
    with server("mariadb") as url:
        yield url


@pytest.fixture(scope="session")
def redis_url():
    with server("redis") as url:
        yield url


@pytest.fixture(scope="session")
def kafka_url():
    with server("kafka") as url:
        yield url


@pytest.fixture(scope="session")
def aws_url():
    """moto stands in for SQS and SNS."""
    from moto.server import ThreadedMotoServer

    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    yield f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
    moto.stop()


@pytest.fixture
def mongo_url(mongo_server):
    with databases.in_mongo(mongo_server) as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    with databases.in_postgres(postgres_server) as url:
        yield url


@pytest.fixture
def mysql_url(mysql_server):
    with databases.in_mysql(mysql_server) as url:
        yield url


@pytest.fixture
def mariadb_url(mariadb_server):
    with databases.in_mysql(mariadb_server) as url:
        yield url


@pytest.fixture
def settings(mongo_url, redis_url):
    """The bus is Redis Streams. To change a value, override this fixture and use `model_copy(update=…)`."""
    return settings_on(mongo_url, redis_url)


@pytest.fixture
async def runtime(settings):
    """Its bus can publish at once. To receive, subscribe and then start it."""
    async with open_runtime(settings) as opened:
        try:
            yield opened
        finally:
            await opened.bus.stop()


@pytest.fixture(scope="session")
def built_routes():
    """FastAPI analyses its routes again for each application, which takes longer than most tests do."""
    return {}


@pytest.fixture
async def serve(settings, built_routes):
    """`client = await serve(SERVICE, …)` runs the services in this process, and calls them as the admin."""
    async with AsyncExitStack() as stack:

        async def start(*services, settings=settings):
            app = create_app(settings, services)
            served = tuple((service.name, *map(id, service.routers)) for service in services)
            app.router.routes = list(built_routes.setdefault(served, app.router.routes))
            await stack.enter_async_context(app.router.lifespan_context(app))
            client = httpx.AsyncClient(
                transport=httpx.ASGITransport(app),
                base_url="http://syncline.test",
                headers={"Authorization": f"Bearer {ADMIN_TOKEN}"},
            )
            client.app = app
            return await stack.enter_async_context(client)

        yield start
