"""Record content stays text, a viewer changes nothing, and another site can do nothing."""

import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from syncline_console.guard import POLICY
from syncline_console.rendering import url
from tests.console import shop
from tests.console.browser import press
from tests.console.shop import MARKUP, SCRIPT
from tests.console.site import routes

NO_PAGES = {"/requests", "/export", "/signin/sso", "/signin/callback", "/runs/{run_id}/differences.csv"}
PHONE = {"width": 390, "height": 800}
CHANGES = {
    "/workspace/{change}": ["/workspace/pause", "/workspace/resume"],
    "/tasks/{task_id}/draft/{decision}": ["/tasks/import/draft/publish", "/tasks/import/draft/discard"],
    "/failures/{action}": ["/failures/retry", "/failures/resolve", "/failures/ignore"],
}
FORM = {"all": "on", "cause:import": "invalid_value", "status": "pending"}
FORM |= {"name": "mine", "role": "admin", "do": "save", "id": "mine"}


@pytest.fixture(scope="module")
def ids(site):
    """Of things that hold the hostile product, by a route's parameter."""
    site.save("publish", shop.PUBLISH)
    site.api.put("/v1/notifications/rules/ops", json={"email": ["ops@example.com"]}).raise_for_status()
    job = site.run("evening")
    dry = site.run("publish", dry_run=True)
    site.run("publish")
    shop.deliver(site.folder, {SCRIPT: (MARKUP, "6.00")})
    run = site.run("import")
    site.token("spare", "viewer")
    return {
        "task_id": "import",
        "channel_id": "supplier",
        "rule_id": "ops",
        "parked_id": "none",
        "run_id": run,
        "trace_id": site.get("traces", task="import", key=SCRIPT)["items"][0]["id"],
        "token_id": site.get("tokens")["items"][0]["id"],
        "session_id": site.api.post("/v1/sessions").json()["id"],
        "job": job,
        "dry": dry,
    }


@pytest.fixture(scope="module")
def pages(ids):
    """Every route that gives a page, with each view that shows other content."""
    views = {
        "/tasks/{task_id}": ["/tasks/import", "/tasks/publish", "/tasks/evening"],
        "/tasks/{task_id}/edit": [
            *(f"/tasks/import/edit?step={step}" for step in ("basics", "source", "rules", "schedule")),
            *(f"/tasks/publish/edit?step={step}" for step in ("destination", "mapping", "review")),
            *(f"/tasks/evening/edit?step={step}" for step in ("steps", "review")),
        ],
        "/tasks/{task_id}/trace": [url("tasks", "import", "trace", key=MARKUP)],
        "/runs/{run_id}": [url("runs", ids[run]) for run in ("run_id", "job", "dry")]
        + [url("runs", ids["run_id"], show="samples")],
        "/record": [url("record", type="product", key=SCRIPT, task="publish", field="name")],
        "/search": [url("search", q=SCRIPT), url("search", q=MARKUP)],
        "/traces": ["/traces", url("traces", key=MARKUP)],
        "/new-channel": ["/new-channel", "/new-channel?type=rest"],
        "/signin": [url("signin", next=f"/{SCRIPT}")],
    }
    return [
        address for route in sorted(routes("get") - NO_PAGES) for address in views.get(route, [route.format_map(ids)])
    ]


def changes(ids):
    own = routes("post") - {"/signin", "/signout"}
    return [address for route in sorted(own) for address in CHANGES.get(route) or [route.format_map(ids)]]


def everything(site):
    lists = ("tasks", "channels", "runs", "pauses", "tokens", "notifications/rules", "failures", "traces")
    return {name: site.get(name)["items"] for name in lists}


def assert_harmless(page):
    assert page.locator("script:not([src^='/static/']), [onerror], img[src=x]").count() == 0, page.url


def test_a_product_named_as_a_script_is_text_on_every_page_and_no_page_is_wider_than_a_phone(sign_in, pages):
    # Without the policy, so that the escaping alone is tried.
    page, showing = sign_in(bypass_csp=True, viewport=PHONE), set()
    for address in pages:
        assert page.goto(address).status == 200, address
        assert_harmless(page)
        if SCRIPT in page.locator("body").text_content():
            showing.add(address.split("?")[0].split("/")[1])
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], address
    assert showing >= {"", "tasks", "runs", "traces", "record", "failures", "search", "channels"}


def test_it_is_text_in_what_a_page_loads_later_and_in_errors(sign_in, ids):
    page = sign_in(bypass_csp=True)
    page.goto("/channels/shop")
    press(page, "Ask the channel")
    expect(page.locator("#objects")).to_contain_text(SCRIPT)
    assert_harmless(page)

    page.goto("/tasks/import")
    page.get_by_label("More for import").click()
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text(SCRIPT)
    assert_harmless(page)

    assert page.goto(url("tasks", "import", "trace", key=f"{MARKUP}?")).status == 404
    expect(page.locator("main")).to_contain_text(MARKUP)
    assert_harmless(page)


def test_every_link_and_form_names_its_workspace(site, pages):
    with site.visitor(site.api.headers["Authorization"].removeprefix("Bearer ")) as admin:
        shown = "".join(admin.get(address, follow_redirects=True).text for address in pages)
    found = set(re.findall(r'(?:href|action|hx-get|hx-post)="([^"#][^"]*)"', shown))
    assert {each for each in found if not each.startswith(("/w/default/", "/static/"))} == {"/signin", "/signout"}


def test_a_viewer_is_refused_on_every_route_that_changes_something(site, ids):
    with site.visitor(site.token("onlooker", "viewer")) as viewer:
        before = everything(site)
        answers = {address: viewer.post(address, data=FORM).status_code for address in changes(ids)}
    assert answers == dict.fromkeys(answers, 403)
    assert everything(site) == before


def test_a_viewer_is_offered_no_change_on_any_page(site, pages):
    with site.visitor(site.token("reader", "viewer")) as viewer:
        before = everything(site)
        replies = {address: viewer.get(address, follow_redirects=True) for address in pages}
    closed = {address.split("?")[0].split("/")[-1] for address, reply in replies.items() if reply.status_code != 200}
    assert closed == {"edit", "new-task", "new-channel", "rule", "tokens", "sessions", "audit", "parked", "functions"}
    assert {reply.status_code for reply in replies.values()} == {200, 403}
    offers = r'(?:method="post" action|hx-post|formaction)="([^"]*)"'
    assert {found for reply in replies.values() for found in re.findall(offers, reply.text)} == {"/signin", "/signout"}
    assert everything(site) == before


def test_every_route_needs_a_sign_in_and_every_answer_has_the_policy(site, ids, pages):
    with site.visitor() as nobody:
        asked = [*pages, "/export?task=import", "/requests?id=1&said=2"]
        replies = [nobody.get(address) for address in asked if not address.startswith("/signin")]
        replies += [nobody.post(address, data=FORM) for address in changes(ids)]
        assert {reply.headers["location"].split("?")[0] for reply in replies} == {"/signin"}
        replies += [nobody.get(address) for address in ("/signin", "/nowhere", "/static/console.js")]
    assert {reply.headers["content-security-policy"] for reply in replies} == {POLICY}


def test_the_policy_stops_inline_scripts_and_no_script_sees_the_token(page):
    blocked = page.evaluate(
        """() => new Promise((tell) => {
            addEventListener("securitypolicyviolation", (event) => tell(event.blockedURI));
            document.body.append(Object.assign(document.createElement("script"), { text: "alert(3)" }));
        })"""
    )
    assert blocked == "inline"
    assert re.findall(r"(\w+)=", page.evaluate("document.cookie")) == ["syncline_zone"]


@contextmanager
def other_site(folder, html):
    """On another port of the same host, where the browser does send the console's cookie along."""
    (folder / "index.html").write_text(html)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def test_another_site_can_neither_frame_the_console_nor_post_to_it(site, page, tmp_path):
    form = f'<form method="post" action="{site.url}/workspace/pause"><button>Win</button></form>'
    with other_site(tmp_path, f'{form}<iframe src="{site.url}/tasks"></iframe>') as address:
        with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
            page.goto(address)
        press(page, "Win")
        expect(page.locator("body")).to_contain_text("came from another site")
    assert site.get("pauses")["items"] == []


@pytest.mark.parametrize("headers", [{}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}])
def test_without_fetch_metadata_only_the_own_origin_may_post(site, ids, headers):
    with site.visitor(site.api.headers["Authorization"].removeprefix("Bearer ")) as admin:
        del admin.headers["Sec-Fetch-Site"]
        addresses = [*changes(ids), "/signin", "/signout"]
        assert {admin.post(address, data=FORM, headers=headers).status_code for address in addresses} == {403}
        assert admin.post("/signout", headers={"Origin": site.url}).status_code == 303


def test_a_link_signs_in_only_with_this_starts_code_and_leads_nowhere_else(site):
    with site.visitor() as visitor:
        assert visitor.post("/signin", data={"code": site.token("planted", "viewer")}).status_code == 401
        assert not visitor.cookies
        for wanted in ("//example.com", "/\\example.com", "https://example.com"):
            reply = visitor.post("/signin", data={"code": site.link.partition("#")[2], "next": wanted})
            assert reply.headers["location"] == "/"
