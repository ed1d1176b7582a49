"""A project goes from its files through the console and back, and on into a fresh installation."""

import os
import re
import shutil
import subprocess
import zipfile
from contextlib import contextmanager

import httpx
from playwright.sync_api import expect

from syncline.project.folder import check_offline, load_project
from syncline.project.starter import TASK, write_starter
from tests.aging import age
from tests.cli.running import SYNCLINE, up
from tests.console import shop
from tests.console.browser import press
from tests.console.site import Site
from tests.console.steps import go_to, mapping_row
from tests.servers.ports import free_port
from tests.waiting import eventually

PASSWORD = "canary-of-the-books"
MARK = "differs from its file"


@contextmanager
def started(folder, *options):
    with up(folder, folder.parent / "state", *options) as running:
        link = eventually(lambda: re.search(r"open +(\S+)\n", running.log.read_text()))[1]
        headers = {"Authorization": f"Bearer {(folder / '.syncline/token').read_text().strip()}"}
        with httpx.Client(base_url=running.url, headers=headers, timeout=60, trust_env=False) as api:
            yield Site(folder, running.url, link, api)


def syncline(site, *arguments, code=0):
    env = os.environ | {"XDG_STATE_HOME": str(site.folder.parent / "state")}
    done = subprocess.run([*SYNCLINE, *arguments], cwd=site.folder, env=env, capture_output=True, text=True)
    assert done.returncode == code, done
    return done.stdout + done.stderr


def save(page, said):
    press(page, "Save")
    expect(page.get_by_text(said)).to_be_visible()


def add_channel(page, kind, name, url):
    page.goto(f"/new-channel?type={kind}")
    page.get_by_label("Id").first.fill(name)
    page.get_by_label("URL").first.fill(url)
    save(page, "The channel is saved.")


def edit_in_the_console(page, site, exported):
    page.goto(f"/tasks/{TASK}/edit")
    go_to(page, "Mapping")
    mapping_row(page, "price").get_by_label("Value").fill("round(net * 2, 2)")
    with page.expect_download() as download:
        press(page, "Export as YAML")
    with zipfile.ZipFile(download.value.path()) as archive:
        archive.extractall(exported)
    save(page, "The task is saved.")
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARK)

    add_channel(page, "postgres", "books", f"postgresql://reader:{PASSWORD}@127.0.0.1:1/books")
    page.goto("/channels/books/edit")
    page.get_by_label("Name").fill("The books")
    save(page, "The channel is saved.")
    add_channel(page, "files", "outbox", "./outbox")
    feed = {"source": {"channel": "shop", "object": "products"}, "mapping": {"sku": "sku", "price": "price"}}
    site.save("feed", feed | {"destination": {"channel": "outbox", "object": "feed.csv"}})

    page.goto("/notifications/rule")
    page.get_by_label("Id").first.fill("ops")
    page.get_by_label("E-mail to").fill("ops@example.com")
    save(page, "The rule is saved.")
    page.goto("/tasks/spare")
    page.get_by_label("More for spare").click()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_text('The task "spare" is deleted.')).to_be_visible()


def refusal_for_another_workspace(site, path):
    token = site.api.post("/v1/workspaces", json={"id": "north"}).json()["token"]["token"]
    north = {"Authorization": f"Bearer {token}"}
    site.api.put("/v1/channels/theirs", json={"type": "files", "url": str(path)}, headers=north).raise_for_status()
    return site.api.get("/v1/channels/theirs/objects", headers=north).json()["detail"]


def everything(site):
    return site.api.post("/v1/export", json={}).raise_for_status().json()


def test_nothing_is_lost_from_files_to_edits_to_pull_to_a_fresh_installation(browser, tmp_path):
    first, fresh, exported, port = tmp_path / "first", tmp_path / "fresh", tmp_path / "exported", str(free_port())
    write_starter(first)
    age(first / "inbox")
    (first / "tasks/spare.yaml").write_text("steps: [noop]\n")
    task_file = first / f"tasks/{TASK}.yaml"
    written = task_file.read_text()

    with browser.new_context(base_url=f"http://127.0.0.1:{port}") as context:
        page = context.new_page()
        with started(first, "--port", port) as site:
            page.goto(site.link)
            page.get_by_role("link", name="Tasks", exact=True).wait_for()
            edit_in_the_console(page, site, exported)
            edited = everything(site)
        with started(first, "--port", port) as site:
            assert everything(site) == edited
            assert "changed in the console (mapping.price)" in (first / "up.log").read_text()
            page.goto("/tasks")
            expect(page.get_by_role("row", name=TASK)).to_contain_text(MARK)
            assert "+ mapping.price: round(net * 1.19, 2)" in syncline(site, "apply", "--diff", "--force")
            assert "BOOKS_PASSWORD" in syncline(site, "pull")
            page.reload()
            expect(page.get_by_role("row", name=TASK)).not_to_contain_text(MARK)

    assert task_file.read_text() == written.replace("net * 1.19", "net * 2")
    shutil.copytree(first, fresh, ignore=shutil.ignore_patterns(".syncline"))
    assert not [path for path in fresh.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]
    (fresh / ".env").write_text(f"BOOKS_PASSWORD={PASSWORD}\n")
    with started(fresh) as site:
        assert everything(site) == edited
        for task in (TASK, "feed"):
            site.run(task)
        assert "leads out of the workspace's folder" in refusal_for_another_workspace(site, fresh / "inbox")
    assert "SKU-1,42" in (fresh / "outbox/feed.csv").read_text()
    assert shop.rows(first, "SELECT count(*) FROM products") == [(0,)]

    project = load_project(exported)
    check_offline(project)
    assert project.entries["tasks"][TASK].content == edited["tasks"][TASK] | {"id": TASK}
    assert project.entries["channels"]["shop"].content == edited["channels"]["shop"] | {"id": "shop"}
