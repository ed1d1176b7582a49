"""The tests of a module share one `syncline up` and one browser."""

import re
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect

from tests.cli.running import up
from tests.console import shop
from tests.console.browser import chromium
from tests.console.site import Site
from tests.servers import databases
from tests.servers.settings import new_bus_prefix
from tests.waiting import PATIENCE_SECONDS, eventually

ZONE = "Asia/Kolkata"
expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def site(mongo_server, redis_url, tmp_path_factory):
    """On the session's servers, because starting its own takes `up` longer than many a test."""
    folder = tmp_path_factory.mktemp("shop")
    shop.write_project(folder)
    servers = {"SYNCLINE_REDIS_URL": redis_url, "SYNCLINE_BUS_PREFIX": new_bus_prefix()}
    with (
        databases.in_mongo(mongo_server) as mongo_url,
        up(folder, tmp_path_factory.mktemp("state"), env=servers | {"SYNCLINE_MONGO_URL": mongo_url}) as running,
    ):
        link = eventually(lambda: re.search(r"open +(\S+)\n", running.log.read_text()))[1]
        headers = {"Authorization": f"Bearer {(folder / '.syncline/token').read_text().strip()}"}
        with httpx.Client(base_url=running.url, headers=headers, timeout=60, trust_env=False) as api:
            yield Site(folder, running.url, link, api)


# While Playwright is open its event loop runs in this thread, and no asynchronous test could.
@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def sign_in(site, browser):
    """By the printed link, or with a token. An alert or a script's error on any page fails the test."""
    mishaps = []

    def on_dialog(dialog):
        if dialog.type != "beforeunload":
            mishaps.append(f"{dialog.type}: {dialog.message}")
        dialog.accept()

    def open_page(token=None, **options):
        # Without a graphics card, a spinner keeps a core busy.
        context = browser.new_context(base_url=site.url, timezone_id=ZONE, reduced_motion="reduce", **options)
        stack.enter_context(context)
        page = context.new_page()
        page.on("dialog", on_dialog)
        page.on("pageerror", mishaps.append)
        page.goto("/signin" if token else site.link)
        if token:
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
        expect(page.locator("[data-zone]")).to_contain_text(re.compile("Asia/(Kolkata|Calcutta)"))
        page.wait_for_load_state()
        return page

    with ExitStack() as stack:
        yield open_page
    assert mishaps == []


@pytest.fixture
def page(sign_in):
    return sign_in()
