"""A task of many tables, from the wizard to its run's page and the command, in a browser."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from syncline_console.wizard import work
from tests.console.browser import press
from tests.console.shop import SCRIPT
from tests.console.steps import choose, do, go_to


def test_the_wizard_picks_tables_from_a_list_and_the_run_lists_them(site, sign_in):
    with closing(sqlite3.connect(site.folder / "shop.db")) as shop:
        shop.executescript("insert into products values ('A', 'Lamp', 5, 'EUR'); create table unwanted (id)")
    page = sign_in()
    page.goto("/new-task")
    page.get_by_label("Name", exact=True).first.fill("Mirror")
    choose(page, "Kind", "tables")
    choose(page, "From", "shop")
    choose(page, "To", "erp")
    do(page, "Next")
    expect(page.get_by_label("Leave out: unwanted")).not_to_be_checked()
    choose(page, "Which tables", "some")
    for table in ("products", SCRIPT):
        page.get_by_label(f"Copy: {table}").check()
    page.get_by_text("Keys and fields of single tables").click()
    page.get_by_label("Table", exact=True).fill("products")
    page.get_by_label("Fields to leave out").fill("currency, name")
    do(page, "Next")
    page.get_by_label("Prefix").fill("shop_")
    go_to(page, "Sync rules")
    expect(page.get_by_label("Send only records where")).to_have_count(0)
    go_to(page, "Review")
    press(page, "Save and dry run")
    expect(page.locator("#tables")).to_contain_text("1 to create")
    assert site.spec("mirror") == {
        "id": "mirror",
        "name": "Mirror",
        "source": {"channel": "shop", "objects": [SCRIPT, "products"]},
        "destination": {"channel": "erp", "create_table": True, "prefix": "shop_"},
        "objects": {"products": {"exclude_fields": ["currency", "name"]}},
    }

    press(page, "Run for real")
    expect(page.locator("#tables")).to_contain_text("1 created")
    expect(page.locator("#tables")).to_contain_text("2 of 2 done")
    page.goto("/tasks")
    expect(page.get_by_text("mirror.products")).to_have_count(0)
    page.get_by_role("link", name="Show the tables").click()
    page.get_by_role("link", name="mirror.products").click()
    page.get_by_role("link", name="Edit", exact=True).click()
    expect(page.get_by_label("Copy: products")).to_be_checked()
    for path in (
        "tasks/mirror/traces",
        "tasks/mirror/failures",
        "traces",
        "failures",
        "",
        "channels/erp",
        "tasks/mirror",
    ):
        assert page.goto(f"/{path}").ok, path
    expect(page.locator("#tables")).to_contain_text(SCRIPT)
    assert "exclude_fields" in site.api.post("/v1/export", json={"tasks": ["mirror"]}).text


def test_an_edit_keeps_the_rules_that_the_wizard_does_not_show():
    saved = {"source": {"objects": ["*"]}, "objects": {"a": {"where": "x", "mask": ["iban"]}, "b": {"key": ["id"]}}}
    edited = work.unfold(saved)
    edited["each"] = [edited["each"][0] | {"mask": "", "key": 'id, "a, b"'}]
    assert work.fold(edited, saved)["objects"] == {"a": {"where": "x", "key": ["id", "a, b"]}}
