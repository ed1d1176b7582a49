"""Tokens, usage and the audit log, in Chromium."""

from playwright.sync_api import expect

from tests.console.browser import press
from tests.waiting import eventually


def test_loading_the_page_again_makes_no_second_token(site, page):
    page.goto("/tokens")
    page.get_by_label("Name").fill("once")
    press(page, "Make a token")
    expect(page.get_by_label("New token")).to_be_visible()
    page.reload()
    expect(page.get_by_label("New token")).to_have_count(0)
    assert [token["name"] for token in site.get("tokens")["items"]].count("once") == 1


def test_only_an_expired_token_is_marked(site, page):
    made = [site.api.post("/v1/tokens", json={"name": life, "expires_in": life}).json() for life in ("1s", "30d")]
    eventually(lambda: site.api.get("/v1/me", headers={"Authorization": f"Bearer {made[0]['token']}"}).is_error)
    page.goto("/tokens")
    expect(page.get_by_role("row").filter(has=page.get_by_text("Expired", exact=True))).to_contain_text([made[0]["id"]])
    expect(page.get_by_text("Expired", exact=True)).to_have_count(1)


def test_usage_leads_from_what_is_stored_to_its_task(site, page):
    site.run("import")
    page.get_by_role("link", name="Usage").click()
    largest = page.locator("tbody tr").first
    expect(largest.get_by_role("cell").nth(1)).to_have_text(str(site.get("usage")["items"][0]["records"]))
    expect(largest).to_contain_text("kB")
    expect(page.locator(".stats")).to_contain_text("Tasks, of 20,000")
    largest.get_by_role("link", name="import").click()
    expect(page).to_have_url(f"{site.url}/w/default/tasks/import")


def test_the_audit_log_tells_tokens_of_one_name_apart(site, page):
    second = {"Authorization": f"Bearer {site.token('admin', 'admin')}"}
    site.api.post("/v1/tasks/import/pause", headers=second).raise_for_status()
    page.goto("/audit?by=ADMIN")
    expect(page.locator("#results")).to_contain_text("Paused")
    page.get_by_role("link", name="the first token").first.click()
    expect(page.get_by_label("Only the token")).to_be_checked()
    expect(page.locator("#results")).not_to_contain_text("Paused")
