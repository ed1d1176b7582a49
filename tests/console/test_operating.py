"""A day's work in Chromium: runs, traces, failures, channels, rules and tokens."""

import os
import re
import subprocess
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from tests.cli.running import SYNCLINE
from tests.console import shop
from tests.console.browser import press, stat
from tests.waiting import eventually


@pytest.fixture(scope="module", autouse=True)
def stocked(site):
    site.save("publish", shop.PUBLISH)
    site.run("import")
    site.run("publish")


def test_the_keyboard_finds_a_price_that_was_edited_in_the_erp(site, page):
    shop.rows(site.folder, "UPDATE items SET net = 345 WHERE sku = 'SKU-2'", "erp")
    site.run("publish")
    page.keyboard.press("/")
    page.keyboard.type("SKU-2\n")
    page.wait_for_url("**/record?*")
    page.keyboard.type("jjjjjj\n")
    expect(page.locator("#way .note")).to_contain_text("It read net = 345, which is not what was last written to erp")
    page.wait_for_load_state()
    page.keyboard.type("gf")
    expect(page.get_by_role("heading", level=1)).to_have_text("Failures")


def test_any_two_contents_are_compared_and_a_restart_sends_the_record_again(site, page):
    for name in ("Ash stool", "Elm stool"):
        shop.deliver(site.folder, {"SKU-1": (name, "21.00")})
        site.run("import")
    page.goto("/tasks/import/traces")
    page.get_by_label("Key, link or value").press_sequentially("SKU-1\n")
    expect(page.locator("#results tbody tr")).to_have_count(1)
    page.get_by_role("link", name="SKU-1").click()
    expect(page.locator(".diff .old").first).to_contain_text("Ash stool")
    page.wait_for_load_state()
    page.get_by_label("Old: content 1").check()
    expect(page.locator(".diff .old").first).to_contain_text("Oak stool")
    expect(page.locator(".diff .new").first).to_contain_text("Elm stool")

    shop.rows(site.folder, "UPDATE items SET name = 'spoilt' WHERE sku = 'SKU-1'", "erp")
    press(page, "Restart")
    expect(page.get_by_text("Restarted.")).to_be_visible()
    site.run("import")
    assert shop.rows(site.folder, "SELECT name FROM items WHERE sku = 'SKU-1'", "erp") == [("Elm stool",)]


def test_restart_all_asks_first_and_retry_sends_what_was_refused(site, page):
    lock = "CREATE TRIGGER stocktaking BEFORE UPDATE ON products BEGIN SELECT RAISE(ABORT, 'locked'); END"
    shop.rows(site.folder, "UPDATE products SET price = 0")
    shop.rows(site.folder, lock)
    page.goto("/tasks/publish/traces")
    press(page, "Restart all")
    press(page.get_by_role("dialog"), "Restart all")
    expect(page.get_by_text("Restarted.")).to_be_visible()
    site.run("publish")
    shop.rows(site.folder, "DROP TRIGGER stocktaking")

    page.goto("/failures")
    expect(page.get_by_role("row", name="Refused by the destination").first).to_contain_text("4")
    page.get_by_label("SKU-3", exact=True).check()
    press(page.locator("#records"), "Ignore")
    expect(page.get_by_role("link", name="Ignored 1")).to_be_visible()
    page.get_by_label("Invalid value in import").check()
    press(page.locator("#causes"), "Resolve")
    expect(page.get_by_role("link", name="Resolved 1")).to_be_visible()
    page.wait_for_load_state()
    page.get_by_label("All causes").check()
    press(page.locator("#causes"), "Retry")
    eventually(lambda: shop.rows(site.folder, "SELECT sku FROM products WHERE price = 0") == [("SKU-3",)])


def test_a_paused_tasks_run_waits_is_cancelled_and_is_found_by_the_filters(site, page):
    page.goto("/tasks?group=integration")
    expect(page.locator(".band")).to_contain_text(["erp ⇄ shop", "erp ⇄ supplier", "Jobs"])
    page.get_by_label("More for evening").click()
    press(page, "Pause")
    press(page.get_by_role("row", name="evening Paused"), "Run")
    expect(page.get_by_text("The task is paused, so this run waits")).to_be_visible()
    press(page, "Cancel")
    expect(page.locator("#status")).to_have_text("Cancelled")

    page.goto("/runs")
    page.get_by_label("Period").select_option("1h")
    page.get_by_label("Cancelled").check()
    expect(stat(page, "Runs")).to_have_text("1")
    page.goto("/runs?period=days&first=2001-01-01&last=2001-01-31")
    expect(page.get_by_text("No run fits")).to_be_visible()


def test_a_channel_is_added_tested_and_deleted(site, page):
    page.goto("/new-channel")
    page.get_by_role("link", name="SQLite").click()
    page.wait_for_load_state()
    page.get_by_label("Id").fill("shop")
    page.get_by_label("URL").fill(str(site.folder / "shop.db"))
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text('There is already a channel "shop"')
    page.get_by_label("Id").fill("copy")
    press(page, "Save")
    page.wait_for_url("**/channels/copy")
    press(page, "Test the connection")
    expect(page.locator("#tested .good")).to_be_visible()
    page.get_by_label("More", exact=True).click()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_text('The channel "copy" is deleted.')).to_be_visible()
    assert site.api.get("/v1/channels/copy").status_code == 404


def test_every_channel_type_has_a_form_that_asks_for_what_it_requires(site):
    with site.visitor(site.token("builder", "admin")) as admin:
        assert "<strong>Amazon SQS</strong>" in admin.get("/new-channel").text
        for each in site.get("channel-types")["items"]:
            form = admin.get("/new-channel", params={"type": each["type"]}).raise_for_status().text
            asked = {name.split(".")[0] for name in re.findall(r' name="([^"]+)"', form)}
            assert asked >= set(each["settings"].get("required", ())), each["type"]


def test_a_channels_credential_is_never_shown_and_its_stars_are_never_saved(site):
    url = "postgresql://reader:opensesame@127.0.0.1:1/books"
    site.api.put("/v1/channels/books", json={"type": "postgres", "url": url}).raise_for_status()
    with site.visitor(site.token("keeper", "admin")) as admin:
        pages = [admin.get(path).text for path in ("/channels", "/channels/books", "/channels/books/edit")]
        shown = re.search(r'name="url"[^>]* value="([^"]+)"', pages[-1])[1]
        refusal = admin.post("/channels/books/edit", data={"name": "Books", "url": shown.replace(":1/", ":2/")}).text
        assert admin.post("/channels/books/edit", data={"name": "Books", "url": shown}).status_code == 303
    same = {"id": "books", "name": "Books", "type": "postgres", "url": url}
    assert site.api.post("/v1/apply", json={"channels": [same], "edit": True}).json()["channels"]["unchanged"]
    assert "opensesame" not in "".join(pages)
    assert "Enter it again" in refusal


def test_a_rule_is_saved_and_a_token_is_shown_once_and_revoked(site, page):
    page.goto("/notifications/rule")
    page.get_by_label("Id", exact=True).fill("operations")
    page.get_by_label("E-mail to").fill("ops@example.com, desk@example.com")
    press(page, "Save")
    expect(page.get_by_role("row", name="operations")).to_contain_text("ops@example.com, desk@example.com")

    page.goto("/tokens")
    page.get_by_label("Name").fill("guest")
    press(page, "Make a token")
    token = page.get_by_label("New token").input_value()
    with site.visitor(token) as guest:
        assert guest.get("/tasks").status_code == 200
        page.goto("/tokens")
        assert token not in page.content()
        press(page.get_by_role("row", name="guest"), "Revoke")
        press(page.get_by_role("dialog"), "Revoke")
        expect(page.get_by_text("The token is revoked.")).to_be_visible()
        assert guest.get("/tasks").headers["location"] == "/signin?next=%2Ftasks"


def test_a_key_with_a_line_break_is_ignored_and_restarted(site, page):
    (site.folder / "inbox/odd.csv").write_text('sku,name,cost\n"two\nlines %41",Tea,free\n')
    site.save("odd", shop.IMPORT | {"source": shop.IMPORT["source"] | {"object": "odd.csv"}, "record": "odd"})
    site.run("odd")
    page.goto("/tasks/odd/failures")
    page.get_by_label("All records on this page").check()
    press(page.locator("#records"), "Ignore")
    page.get_by_role("link", name="Ignored 1").click()
    page.get_by_role("link", name="two lines").click()
    with page.expect_request("**/restart") as restart:
        press(page, "Restart")
    assert unquote(restart.value.post_data_json["key"]) == "two\nlines %41"


def test_a_schema_change_that_waits_is_previewed_and_made_from_the_runs_page(site, page):
    ends = {"source": {"channel": "erp", "object": "items"}, "destination": {"channel": "shop", "object": "copied"}}
    ends["destination"]["create_table"] = True
    site.save("copy", ends | {"key": "id", "on_schema_change": "fail"})
    site.run("copy")
    shop.rows(site.folder, 'ALTER TABLE items ADD COLUMN "<b>size</b>" INTEGER', "erp")
    page.goto(f"/runs/{site.run('copy')}")
    changes = page.locator("section", has=page.get_by_role("heading", name="Schema changes"))
    expect(changes).to_contain_text("Needs you")
    expect(changes).to_contain_text('ALTER TABLE "copied" ADD COLUMN "<b>size</b>" INTEGER;')
    page.get_by_role("button", name="Preview the changes").click()
    expect(changes).to_contain_text("Would do")
    page.get_by_role("button", name="Run for real").click()
    expect(page.get_by_role("button", name="Run again")).to_be_visible()
    assert shop.rows(site.folder, 'SELECT DISTINCT "<b>size</b>" + 0 FROM copied') == [(None,)]


def test_the_command_and_the_console_show_what_differs_and_the_button_repairs_it(site, page):
    site.save("listed", shop.PUBLISH | {"destination": {"channel": "shop", "object": "listed"}})
    shop.rows(site.folder, "CREATE TABLE listed (sku TEXT PRIMARY KEY, name TEXT, price DECIMAL(10, 2), currency TEXT)")
    site.run("listed")
    shop.rows(site.folder, f"UPDATE listed SET name = '{shop.MARKUP}' WHERE sku = 'SKU-2'")
    shop.rows(site.folder, "DELETE FROM listed WHERE sku = 'SKU-1'")
    env = os.environ | {"SYNCLINE_URL": site.url, "SYNCLINE_TOKEN": site.token("checker", "operator")}
    command = subprocess.run([*SYNCLINE, "verify", "listed"], cwd=site.folder, env=env, capture_output=True, text=True)
    assert (command.returncode, "missing SKU-1" in command.stdout) == (3, True)

    page.goto("/tasks/listed")
    press(page, "Verify")
    expect(page.get_by_role("row", name="SKU-2")).to_contain_text(f"name is {shop.MARKUP}, should be Linen lamp")
    expect(stat(page, "Missing")).to_have_text("1")
    expect(page.locator("#status")).to_have_text("Differs")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as CSV").click()
    assert ",SKU-1,SKU-1,missing," in download.value.path().read_text()
    press(page, "Repair")
    press(page.get_by_role("dialog"), "Repair")
    expect(stat(page, "Created")).to_have_text("1")
    press(page, "Verify again")
    expect(page.get_by_text("Nothing differs.")).to_be_visible()
