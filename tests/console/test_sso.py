"""Signing in at a provider on loopback and out again, in Chromium and with the command."""

import io
import re
import stat
import webbrowser

import httpx
import pytest
from playwright.sync_api import expect

from syncline.stack.hosting import hosted, listen
from syncline_scheduler.service import SERVICE as SCHEDULER
from syncline_tracer.service import SERVICE as TRACER
from tests.cli.conftest import state, syncline
from tests.console.browser import loaded, press
from tests.console.site import Site
from tests.routes import routes_of
from tests.servers import databases
from tests.servers.oidc import OLD_AUTHLIB, oidc_provider
from tests.servers.ports import free_port
from tests.servers.settings import ADMIN_TOKEN, settings_on
from tests.waiting import PATIENCE_SECONDS

__all__ = ["state", "syncline"]
pytestmark = OLD_AUTHLIB
ROLES = {"data": {"default": "operator", "north": "admin"}}


@pytest.fixture(scope="module")
def provider():
    with oidc_provider() as running:
        yield running


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def site(mongo_server, redis_url, provider, port):
    with databases.in_mongo(mongo_server) as mongo_url, listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        own = provider.settings(f"{url}/signin/callback", f"http://localhost:{port}/callback")
        settings = settings_on(mongo_url, redis_url, public_url=url, oidc_roles=ROLES, **own)
        with (
            hosted(settings, [routes_of(SCHEDULER), routes_of(TRACER)], listener, {}),
            httpx.Client(
                base_url=url, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}, trust_env=False, timeout=60
            ) as api,
        ):
            api.post("/v1/workspaces", json={"id": "north"}).raise_for_status()
            yield Site(None, url, "", api)


def accepts(site, secret):
    return site.api.get("/v1/me", headers={"Authorization": f"Bearer {secret}"}).is_success


def test_a_person_signs_in_switches_workspace_and_is_signed_out_for_good(site, provider, browser):
    def enter(subject):
        loaded(page.get_by_role("link", name="Sign in with single sign-on")).click()
        loaded(page.get_by_placeholder("sub")).fill(subject)
        press(page, "Authorize")

    def secret():
        (held,) = {cookie["value"] for cookie in context.cookies() if re.match(r"syncline_\d", cookie["name"])}
        return held

    with browser.new_context(base_url=site.url, reduced_motion="reduce") as context:
        page = context.new_page()
        page.goto("/w/north/sessions")
        enter(provider.person("outsider", "<b>chess</b>"))
        expect(page.locator("main")).to_contain_text(re.compile("outsider@example.com may not use.*<b>chess</b>"))
        enter(provider.person("member", "data"))
        expect(page.get_by_role("row").filter(has_text="This session")).to_contain_text("member@example.com")

        loaded(page.get_by_label("Switch the workspace")).click()
        page.get_by_role("link", name="default", exact=True).click()
        expect(page.locator(".reader")).to_contain_text("member@example.com operator")
        first = secret()
        press(page, "Sign out")
        loaded(page.get_by_label("Token"))
        assert not accepts(site, first)

        page.goto("/w/north/sessions")
        enter("member")
        loaded(page.get_by_label("More for the session")).click()
        second = secret()
        press(page, "End all of theirs")
        press(page.get_by_role("dialog"), "End all of theirs")
        loaded(page.get_by_label("Token"))
        assert not accepts(site, second)


def test_only_the_browser_that_started_a_sign_in_finishes_it(site, provider):
    with site.visitor() as starter, site.visitor() as other:
        there = [
            starter.get("/signin/sso", params={"next": it}).headers["location"] for it in ("//else", "/runs?a=b.c", "/")
        ]
        back = [provider.authorize(url, provider.person("tabs", "data")) for url in there[:2]]
        assert other.get(back[0]).status_code == 401 and not other.cookies
        assert "planted" not in other.get("/signin/callback?error=planted").text
        assert [starter.get(url).headers["location"] for url in back] == ["/", "/runs?a=b.c"]
        assert [each["name"] for each in site.get("sessions")["items"]].count("tabs@example.com") == 1


def test_no_cookie_holds_a_token_and_one_that_does_is_dropped(site):
    token = site.token("guest", "viewer")
    with site.visitor(token) as visitor:
        held = dict(visitor.cookies)
        assert token not in held.values() and visitor.get("/tasks").status_code == 200
        visitor.post("/signout")
        assert not any(accepts(site, secret) for secret in held.values())
        for name in held:
            visitor.cookies.set(name, token, "127.0.0.1")
        assert visitor.get("/tasks", follow_redirects=True).url.path == "/signin"
        assert not visitor.cookies


@pytest.fixture
def login(site, provider, port, syncline, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("syncline.callback.PATIENCE_SECONDS", PATIENCE_SECONDS)

    def call(subject, *options, code=0):
        def browse(url):
            back = provider.authorize(url, subject).replace("localhost", "127.0.0.1")
            assert provider.http.get(f"http://127.0.0.1:{port}/callback?state=other&code=1").status_code == 404
            httpx.get(back, trust_env=False, verify=False)

        monkeypatch.setattr(webbrowser, "open", browse)
        return syncline("login", site.url, "--port", port, *options, code=code)

    return call


def test_the_command_signs_in_acts_as_the_person_and_signs_out(site, provider, syncline, login, state, monkeypatch):
    assert "as shell@example.com" in login(provider.person("shell", "data"), "--workspace", "north").out
    saved = state / "syncline/logins.json"
    secret = re.search(r"syls_[\w-]+", saved.read_text())[0]
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert re.search(r"shell@example.com +admin +command", syncline("session", "list").out)
    with monkeypatch.context() as patch:
        patch.setenv("SYNCLINE_WORKSPACE", "default")
        assert syncline("whoami", "--json").json["role"] == "operator"
    assert "only in: default, north" in login("shell", "--workspace", "west", code=1).err
    assert "may not use" in login(provider.person("stranger"), code=1).err
    syncline("logout")
    assert not accepts(site, secret) and secret not in saved.read_text()

    login("shell", "--workspace", "north")
    assert "Ended 1 session" in syncline("session", "end", "--of", "shell@example.com").out
    assert "syncline login" in syncline("tasks", code=1).err
    syncline("logout")


def test_without_a_browser_the_address_is_pasted(provider, syncline, login, monkeypatch, capsys, tmp_path):
    class Paste(io.StringIO):
        def readline(self):
            return provider.authorize(re.search(r"http\S+", capsys.readouterr().err)[0], provider.person("far", "data"))

    monkeypatch.setattr("sys.stdin", io.StringIO("http://localhost/callback?state=other&code=1\n"))
    assert "not the address" in login(None, "--no-browser", code=1).err
    monkeypatch.setattr("sys.stdin", Paste())
    login(None, "--no-browser")
    assert syncline("whoami", "--json").json["name"] == "far@example.com"

    (tmp_path / ".syncline").mkdir()
    (tmp_path / ".syncline/up.lock").touch()
    assert "has data of its own" in syncline("tasks", code=1).err
