"""The console under `syncline serve`, beside one process for each service, with real PostgreSQL and SFTP."""

import re
from contextlib import closing
from decimal import Decimal

import httpx
import psycopg
import pytest
from playwright.sync_api import expect

from tests.console.browser import press, stat
from tests.console.site import Site
from tests.console.steps import begin, choose, do, go_to, mapping_row
from tests.e2e.stack import Stack
from tests.servers import databases
from tests.servers.settings import ADMIN_TOKEN, SECRET_KEY, new_bus_prefix
from tests.servers.sftp import PASSWORD, sftp_server


@pytest.fixture(scope="module")
def site(mongo_server, redis_url, tmp_path_factory):
    with databases.in_mongo(mongo_server) as mongo_url:
        env = {
            "SYNCLINE_MONGO_URL": mongo_url,
            "SYNCLINE_REDIS_URL": redis_url,
            "SYNCLINE_BUS_URL": redis_url,
            "SYNCLINE_BUS_PREFIX": new_bus_prefix(),
            "SYNCLINE_SECRET_KEY": SECRET_KEY,
            "SYNCLINE_ADMIN_TOKEN": ADMIN_TOKEN,
        }
        with closing(Stack(tmp_path_factory.mktemp("served"), env)) as stack:
            stack.restore()
            control = stack["scheduler"].url
            console = stack.add_replica("console", SYNCLINE_URL=control, SYNCLINE_TRACES_URL=stack["tracer"].url)
            headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
            with httpx.Client(base_url=control, headers=headers, timeout=60, trust_env=False) as api:
                yield Site(stack.folder, console.url, "", api)


@pytest.fixture
def page(sign_in):
    return sign_in(ADMIN_TOKEN)


@pytest.fixture
def database(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


def add_channel(page, kind, name, settings):
    page.goto(f"/new-channel?type={kind}")
    page.get_by_text("More settings").click()
    for label, value in ({"Id": name} | settings).items():
        page.get_by_label(label, exact=True).fill(value)
    press(page, "Save")
    expect(page.get_by_text("The channel is saved.")).to_be_visible()
    page.goto("/")


def test_a_file_on_sftp_goes_into_postgresql_and_leaves_its_generated_ids_alone(page, database, postgres_url, tmp_path):
    database.execute("CREATE TABLE goods (id serial PRIMARY KEY, sku text NOT NULL UNIQUE, price numeric(10, 2))")
    database.execute("INSERT INTO goods (sku, price) VALUES ('B', 1)")
    (tmp_path / "goods.csv").write_text("id;sku;net\n1;A;1.200,50\n2;B;2,25\n")
    with sftp_server(tmp_path) as sftp:
        remote = {"URL": sftp.settings["url"], "Password": PASSWORD, "Host key": sftp.settings["host_key"]}
        add_channel(page, "files", "partner", remote)
        add_channel(page, "postgres", "stock", {"URL": postgres_url})
        begin(page, "Goods", "partner", "stock")
        do(page, "goods.csv")
        page.get_by_label("Key: id").check()
        page.get_by_text("More about reading").click()
        choose(page, "Decimal mark", ",")
        do(page, "Next")
        do(page, "goods")
        do(page, "Next")
        expect(mapping_row(page, "id").get_by_label("Value")).to_have_value("")
        mapping_row(page, "price").get_by_label("Value").fill("gross * 2")
        go_to(page, "Review")
        expect(page.get_by_role("alert")).to_contain_text('goods.csv has no field "gross"')
        do(page, "Go to Mapping")
        mapping_row(page, "price").get_by_label("Value").fill("net * 2")
        go_to(page, "Review")
        press(page, "Save and dry run")
        expect(stat(page, "To create")).to_have_text("1")
        press(page, "Run for real")
        page.get_by_role("link", name="See the traces").click()
    expect(page.locator("[data-row]")).to_have_count(2)
    expect(page).to_have_url(re.compile("/w/default/"))
    rows = database.execute("SELECT id = 1, sku, price FROM goods ORDER BY sku").fetchall()
    assert rows == [(False, "A", Decimal(2401)), (True, "B", Decimal("4.5"))]


def test_a_table_in_postgresql_is_exported_to_sftp_and_the_review_sees_a_server_that_is_gone(
    site, page, database, postgres_url, tmp_path
):
    database.execute("CREATE TABLE orders AS SELECT 7 AS id, 1.5 AS total")
    site.api.put("/v1/channels/books", json={"type": "postgres", "url": postgres_url}).raise_for_status()
    with sftp_server(tmp_path) as sftp:
        site.api.put("/v1/channels/outbox", json={"type": "files", **sftp.settings}).raise_for_status()
        page.goto("/")
        begin(page, "Orders", "books", "outbox")
        do(page, "orders")
        do(page, "Next")
        page.get_by_label("Write to").fill("orders.csv")
        go_to(page, "Review")
        expect(page.get_by_text("are in order")).to_be_visible()
        press(page, "Save")
        press(page, "Run")
        expect(page.locator("#status")).to_have_text("Success")
    assert (tmp_path / "orders.csv").read_text().splitlines() == ["id,total", "7,1.5"]
    page.goto("/tasks/orders/edit?step=review")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("cannot run.*destination.object", re.S))
