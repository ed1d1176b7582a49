"""A whole database that is followed continuously: in Chromium, and as a receiver of OpenLineage events hears of it."""

import json
import re
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest
from playwright.sync_api import expect

from tests.scheduler.notify import receivers
from tests.servers import databases, logged
from tests.waiting import eventually


@pytest.fixture(scope="module", autouse=True)
def catalog():
    """It comes before `site`, whose process reads this variable."""
    with receivers.webhook() as receiver, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SYNCLINE_OPENLINEAGE_URL", receiver.url)
        yield receiver


@pytest.fixture(scope="module")
def servers(site):
    with logged.postgres() as server, ExitStack() as held:
        made = {}
        for name in ("live", "copy"):
            url = held.enter_context(databases.in_postgres(server))
            site.api.put(f"/v1/channels/{name}", json={"type": "postgres", "url": url}).raise_for_status()
            made[name] = held.enter_context(psycopg.connect(url, autocommit=True))
        made["live"].execute("CREATE TABLE people (id int PRIMARY KEY, mail text); CREATE TABLE notes (line text)")
        made["live"].execute("INSERT INTO people VALUES (1, 'canary@example.com'); INSERT INTO notes VALUES ('canary')")
        yield SimpleNamespace(**made)


def ending(catalog, job):
    def found():
        return [it for it in catalog.bodies if (it["job"]["name"], it["eventType"]) == (job, "COMPLETE")]

    return eventually(found)[0]


def inputs_of(output):
    fields = output["facets"]["columnLineage"]["fields"]
    return {name: [each["field"] for each in made["inputFields"]] for name, made in fields.items()}


def test_a_two_way_sync_has_lineage_in_both_directions(site, catalog, servers):
    servers.copy.execute('CREATE TABLE contacts ("No" int PRIMARY KEY, "Email" text)')
    ends = {
        "source": {"channel": "live", "object": "people"},
        "destination": {"channel": "copy", "object": "contacts", "action": "sync", "match": "no"},
    }
    site.save("both", ends | {"key": "id", "mapping": {"no": "ID", "email": "MAIL"}})
    site.run("both")
    there, back = ending(catalog, "both")["outputs"]
    assert (inputs_of(there), inputs_of(back)) == ({"No": ["id"], "Email": ["mail"]}, {"id": ["No"], "mail": ["Email"]})


def test_a_followed_database_is_one_row_with_its_lag_and_shows_its_schema_changes(site, page, catalog, servers):
    source = {"channel": "live", "objects": ["*"], "capture": "log"}
    ends = {"source": source, "destination": {"channel": "copy", "create_table": True}}
    site.save("mirror", ends | {"schedule": "continuous"})

    def following():
        runs = site.get("runs", task="mirror", status="running")["items"]
        return next((run["id"] for run in runs if run["continuous"]), None)

    run = eventually(following)
    page.goto("/tasks")
    row = page.get_by_role("row").filter(has_text="mirror")
    expect(row).to_have_count(1)
    expect(row).to_contain_text(re.compile("Up to date|behind"))
    page.get_by_role("link", name="Show the tables").click()
    expect(row).to_have_count(3)
    for path in ("", "runs", "tasks/mirror", f"runs/{run}"):
        page.goto(f"/{path}")
        expect(page.get_by_role("progressbar")).to_have_count(0)
    expect(page.locator("#lag")).to_be_visible()

    table = ending(catalog, "mirror.people")
    assert table["inputs"][0]["name"] == f"{servers.live.info.dbname}.public.people"
    assert inputs_of(table["outputs"][0]) == {"id": ["id"], "mail": ["mail"]}
    assert inputs_of(ending(catalog, "mirror.notes")["outputs"][0]) == {"line": ["line"]}
    assert table["run"]["facets"]["parent"]["run"]["runId"] == ending(catalog, "mirror")["run"]["runId"]

    servers.live.execute("ALTER TABLE people ADD COLUMN city text")
    site.run("mirror")
    page.goto("/tasks/mirror")
    page.get_by_role("row").filter(has_text="Schema changed").first.get_by_role("link").click()
    changes = page.locator(".card", has=page.get_by_role("heading", name="Schema changes"))
    changes.get_by_text("city").first.click()
    expect(changes.get_by_text(re.compile("ALTER TABLE.*city"))).to_be_visible()
    site.api.post("/v1/tasks/mirror/pause").raise_for_status()
    assert not re.search(r"canary|://[^/\"]*@", json.dumps(catalog.bodies))


def test_a_record_is_found_by_a_masked_field_that_its_task_does_not_send(site, page, servers):
    servers.copy.execute(
        "CREATE TABLE numbers (shop_id int GENERATED ALWAYS AS IDENTITY (START 700) PRIMARY KEY, no int)"
    )
    ends = {
        "source": {"channel": "live", "object": "people"},
        "destination": {"channel": "copy", "object": "numbers", "match": "no"},
    }
    site.save("numbers", ends | {"key": "id", "mapping": {"no": "id"}, "searchable": "mail", "mask": "mail"})
    site.run("numbers")
    texts = ("canary@example.com", "700", "Canary@example.com", "canary@")
    assert [len(site.get("traces", task="numbers", q=text)["items"]) for text in texts] == [1, 1, 0, 0]
    page.keyboard.press("/")
    page.keyboard.type("canary@example.com\n")
    expect(page).to_have_url(re.compile(r"/record\?type=numbers&key=1"))
