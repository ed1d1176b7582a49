"""A webhook's signature and URL are managed in Chromium."""

import hmac

import httpx
from playwright.sync_api import expect

from tests.console.browser import press
from tests.console.steps import choose

JOB = {"steps": [{"noop": True}], "schedule": "webhook"}
SECRET = "canary-of-the-sender"


def call(url, secret=None):
    signed = {"X-Sign": f"sha256={hmac.digest(secret.encode(), b'{}', 'sha256').hex()}"} if secret else {}
    return httpx.post(url, content=b"{}", headers=signed, trust_env=False, timeout=60).status_code


def test_a_signature_is_added_kept_and_removed_and_the_page_says_who_can_call(site, page):
    site.save("signed", JOB | {"webhook": {"merge": True}})
    url = site.get("tasks/signed")["webhook_url"]
    page.goto("/tasks/signed")
    expect(page.get_by_text("Whoever knows this URL")).to_be_visible()
    page.get_by_role("link", name="Signature").click()
    expect(page.get_by_label("Secret", exact=True)).to_be_hidden()
    page.get_by_label("Calls are").select_option("hmac")
    page.get_by_label("Header", exact=True).fill("X-Sign")
    page.get_by_label("Text before the HMAC").fill("sha256=")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("no secret is saved")
    page.get_by_label("Secret", exact=True).fill(SECRET)
    press(page, "Save")
    expect(page.get_by_text("A call must be signed")).to_be_visible()
    assert (call(url), call(url, "another"), call(url, SECRET)) == (401, 401, 202)

    page.get_by_role("link", name="Signature").click()
    page.get_by_label("Accept a replaced secret for").fill("1h")
    assert SECRET not in page.content()
    press(page, "Save")
    expect(page.get_by_text("The webhook is saved.")).to_be_visible()
    assert (call(url), call(url, SECRET)) == (401, 202)

    page.get_by_role("link", name="Signature").click()
    page.get_by_label("Calls are").select_option("none")
    press(page, "Save")
    expect(page.get_by_text("Whoever knows this URL")).to_be_visible()
    assert site.spec("signed")["webhook"] == {"merge": True}
    assert call(url) == 202


def test_the_url_changes_only_when_a_new_one_is_asked_for(site, page):
    site.save("steady", JOB | {"webhook": {"merge": True}})
    first = site.get("tasks/steady")["webhook_url"]
    for schedule, answer in (("manual", 404), ("webhook", 202)):
        page.goto("/tasks/steady/edit?step=schedule")
        choose(page, "Runs", schedule)
        press(page, "Save")
        expect(page.get_by_text("The task is saved.")).to_be_visible()
        expect(page.get_by_label("Webhook URL")).to_have_count(int(schedule == "webhook"))
        assert call(first) == answer

    press(page, "New URL")
    press(page.get_by_role("dialog"), "New URL")
    expect(page.get_by_text("The webhook has a new URL.")).to_be_visible()
    assert (call(first), call(page.get_by_label("Webhook URL").input_value())) == (404, 202)
