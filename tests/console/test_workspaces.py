"""A tab stays in its workspace, whatever the browser signs in to later."""

import pytest
from playwright.sync_api import expect

from tests.console.browser import press

JOB = {"steps": [{"assign": {"day": "'Monday'"}}]}


@pytest.fixture(scope="module")
def acme(site):
    return site.api.post("/v1/workspaces", json={"id": "acme"}).raise_for_status().json()["token"]["token"]


def enter(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")
    page.locator("[data-zone]").wait_for()


def test_an_open_tab_deletes_its_own_task_after_a_sign_in_to_another_workspace(site, page, acme):
    as_acme = {"Authorization": f"Bearer {acme}"}
    site.save("twin", JOB)
    site.api.put("/v1/tasks/twin", json=JOB, headers=as_acme).raise_for_status()
    page.goto("/tasks/twin")
    expect(page).to_have_url("/w/default/tasks/twin")

    other = page.context.new_page()
    other.goto("/w/acme/tasks/twin")
    expect(other.locator("main")).to_contain_text("belongs to the workspace acme")
    enter(other, acme)
    expect(other).to_have_url("/w/acme/tasks/twin")

    page.bring_to_front()
    page.get_by_label("More for twin").click()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page).to_have_url("/w/default/tasks")
    assert site.api.get("/v1/tasks/twin").status_code == 404
    assert site.api.get("/v1/tasks/twin", headers=as_acme).status_code == 200


def test_a_token_of_another_workspace_leads_to_its_own_overview_and_says_so(page, acme):
    page.goto("/signin?next=/w/default/tasks")
    enter(page, acme)
    expect(page).to_have_url("/w/acme/")
    expect(page.get_by_role("status")).to_contain_text('This token is for the workspace "acme"')


def test_a_form_acts_only_where_its_address_says_and_signing_out_leaves_every_workspace(site, acme):
    with site.visitor(site.token("both", "admin")) as visitor:
        assert visitor.post("/w/acme/workspace/pause").headers["location"] == "/signin"
        visitor.post("/signin", data={"token": acme})
        visitor.post("/workspace/pause")
        assert "names no workspace" in visitor.get("/").text
        visitor.post("/signout")
        assert not visitor.cookies
    for headers in ({}, {"Authorization": f"Bearer {acme}"}):
        assert site.api.get("/v1/pauses", headers=headers).json()["items"] == []
