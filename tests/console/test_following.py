"""Previews, origins, retries and mail in Chromium: from SFTP into PostgreSQL, and back out into a file."""

import asyncio
import re
import threading
from contextlib import AsyncExitStack, contextmanager

import psycopg
import pytest
import trustme
from playwright.sync_api import expect

from tests.aging import write_aged
from tests.console.browser import loaded, press, stat
from tests.scheduler.notify import receivers
from tests.servers import databases
from tests.servers.sftp import sftp_server
from tests.waiting import eventually


@contextmanager
def in_a_thread(manager):
    """Playwright's event loop has this one."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(stack.enter_async_context(manager), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture(scope="module", autouse=True)
def mailbox(tmp_path_factory):
    """It comes before `site`, whose process reads these variables."""
    authority, trusted = trustme.CA(), tmp_path_factory.mktemp("mail") / "ca.pem"
    authority.cert_pem.write_to_path(trusted)
    server = receivers.mail_server(authority.issue_cert("127.0.0.1"), starttls=True)
    with in_a_thread(server) as box, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SYNCLINE_SMTP_URL", f"smtp://{receivers.LOGIN}127.0.0.1:{box.port}")
        patch.setenv("SYNCLINE_SMTP_FROM", "syncline@example.com")
        patch.setenv("SSL_CERT_FILE", str(trusted))
        yield box


@pytest.fixture(scope="module")
def sql(site, postgres_server):
    with databases.in_postgres(postgres_server) as url, psycopg.connect(url, autocommit=True) as connection:
        site.api.put("/v1/channels/stock", json={"type": "postgres", "url": url}).raise_for_status()
        yield connection.execute


@pytest.fixture(scope="module")
def remote(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    with sftp_server(folder) as sftp:
        site.api.put("/v1/channels/partner", json={"type": "files", **sftp.settings}).raise_for_status()
        yield folder


@pytest.fixture
def feed(site, sql, remote):
    """Saves a task that reads NAME.csv into a table, and gives a function that delivers that file."""

    def save(name, table=None, file=None, **spec):
        sql(f"CREATE TABLE IF NOT EXISTS {table or name} (id serial PRIMARY KEY, sku text, price numeric(10, 2))")
        source = {"channel": "partner", "object": file or f"{name}.csv"}
        ends = {"source": source, "destination": {"channel": "stock", "object": table or name}}
        site.save(name, ends | {"key": "sku", "record": name} | spec)

        def deliver(*lines, to=f"{name}.csv"):
            write_aged(remote / to, "\n".join(["sku,price", *lines, ""]))

        return deliver

    return save


def export(table, **spec):
    ends = {"source": {"channel": "stock", "object": table}, "destination": {"channel": "partner", "object": "out.csv"}}
    return ends | {"key": "sku", "record": "good"} | spec


def test_a_price_is_followed_to_its_own_table_by_the_formula_that_wrote_it(site, page, feed, remote):
    feed("goods", record="good")("A,10")
    feed("rivals", record="good")("A,99")
    site.save("export", export("goods", mapping={"sku": "sku", "price": "price * 119"}))
    first, *_ = [site.run(task) for task in ("goods", "rivals", "export")]
    site.save("export", export("goods", mapping={"sku": "sku", "price": "price * 1.19"}))
    page.goto("/record?type=good&key=A&task=export&field=price")
    way = page.locator("#way")
    expect(way).to_have_text(re.compile(rf"1190.*price \* 119.*goods\.csv:2.*It began here.*today.*{first}", re.S))
    expect(way).not_to_contain_text(re.compile("rivals|not what was last written"))

    feed("sale", table="goods", record="good")("A,7")
    site.run("sale")
    page.goto("/record?type=good&key=A&task=goods&field=price")
    expect(way).to_contain_text("sale overwrote it with 7")
    expect(way).not_to_contain_text("It began here")
    page.get_by_role("link", name="Follow that value").click()
    expect(way.locator(".origin")).to_have_text(re.compile(r"sale\.csv:2.*It began here", re.S))

    page.goto(f"/runs/{site.start('export', dry_run=True)}")
    expect(page.locator(".changes")).to_have_text(re.compile(r"^\s*price\s*1190\.00\s*8\.33\d*\s*$"))
    press(page, "Run for real")
    page.get_by_role("link", name="See the traces").wait_for()
    (remote / "out.csv").unlink()
    press(page, "Run again")
    expect(stat(page, "Created")).to_have_text("1")


def test_run_for_real_removes_only_what_the_preview_showed(site, page, feed, sql):
    deliver, lines = feed("dozen", on_missing="delete"), [f"S{number},1" for number in range(12)]
    deliver(*lines)
    site.run("dozen")
    deliver(*lines[:5])
    page.goto(f"/runs/{site.run('dozen')}")
    expect(page.locator("main .note.bad")).to_contain_text("If they should go, approve the preview")
    press(page, "Preview the removals")
    expect(stat(page, "To remove")).to_have_text("7")
    deliver("other,1")
    press(page, "Run for real")
    expect(page.locator("main .note.bad")).to_contain_text("did not show: 5")
    assert sql("SELECT count(*) FROM dozen").fetchone() == (12,)

    deliver(*lines[:5])
    press(page, "Preview the removals")
    press(page, "Run for real")
    expect(stat(page, "Removed")).to_have_text("7")
    page.goto("/tasks/dozen/trace?key=S11")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Removed")
    expect(page.get_by_role("button", name="Restart")).to_have_count(0)


def test_retry_reads_the_file_that_failed_and_the_page_shows_what_came_of_it(site, page, feed, sql):
    deliver = feed("regions", file="{{ region }}.csv", params={"region": "north"})
    sql("ALTER TABLE regions ADD CONSTRAINT cheap CHECK (price < 100)")
    deliver("N,1", to="north.csv")
    deliver('" S 1 ",500', "T,600", "U,1,2,3", to="south.csv")
    run = site.run("regions", params={"region": "south"})
    page.goto("/tasks/regions/runs")
    expect(stat(page, "Partly successful")).to_have_text("1")
    page.keyboard.press("/")
    page.keyboard.type(" S 1 \n")
    page.get_by_role("link", name="History").click()
    expect(page.get_by_role("heading", name="Not written to stock")).to_be_visible()

    page.goto("/tasks/regions/failures")
    expect(page.locator("#records").get_by_role("row", name="no key")).to_contain_text("south.csv:4")
    page.get_by_label("T", exact=True).check()
    press(page.locator("#records"), "Ignore")
    page.get_by_role("link", name="Ignored 1").click()
    page.wait_for_url("**status=ignored*")
    page.locator("#records td:last-child a").click()
    expect(page.get_by_label("Breadcrumb")).to_contain_text(run)

    sql("ALTER TABLE regions DROP CONSTRAINT cheap")
    page.goto("/tasks/regions/failures")
    page.get_by_label("Refused by the destination in regions").check()
    press(page.locator("#causes"), "Retry")
    expect(page.get_by_role("link", name="Resolved 1")).to_be_visible()
    assert sql("SELECT sku FROM regions").fetchall() == [(" S 1 ",)]


def test_a_preview_in_which_a_record_would_fail_is_not_in_step(site, page, feed):
    feed("spoilt")("A,free")
    page.goto(f"/runs/{site.run('spoilt', dry_run=True)}")
    expect(page.get_by_role("heading", name="Failed records")).to_be_visible()
    page.get_by_role("link", name="What would change").click()
    expect(page.get_by_text("Nothing would be written, but 1 record would fail.")).to_be_visible()


def test_mail_goes_over_tls_with_a_login_and_its_link_outlives_the_run(site, page, feed, mailbox):
    rule = {"email": ["ops@example.com", "nobody@example.com"], "tasks": ["absent"]}
    feed("absent")
    site.api.put("/v1/notifications/rules/ops", json=rule).raise_for_status()
    page.goto("/notifications")
    press(page, "Send a test")
    expect(page.get_by_role("status")).to_contain_text(re.compile("reached some recipients.*refused nobody@"))

    run = site.run("absent")
    letter = eventually(lambda: mailbox.letters[1:])[0]
    assert (mailbox.logins, mailbox.recipients) == (["mailer"] * 2, [["ops@example.com"]] * 2)
    link = re.search(r"/w/\S+", letter.get_content())[0]
    page.goto(link)
    expect(page.locator("#status")).to_have_text("Failed")
    page.goto(link.replace(run, "pruned00"))
    expect(page.get_by_text("That run is no longer kept")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_have_text("absent")


def test_under_a_pause_of_all_a_task_is_resumed_without_an_error_and_the_runs_say_why_they_wait(site, page):
    for paused in ("workspace", "tasks/import"):
        site.api.post(f"/v1/{paused}/pause").raise_for_status()
    page.goto("/tasks/import")
    loaded(page.get_by_label("More for import")).click()
    press(page, "Resume")
    expect(page.get_by_role("status").locator(".warn")).to_contain_text('"import" is resumed. Its runs still wait')
    page.goto("/runs")
    expect(page.get_by_text("All tasks are paused")).to_be_visible()
    press(page, "Resume")
    expect(page.get_by_text("All tasks are paused")).to_have_count(0)


def test_a_blanked_column_is_previewed_before_it_is_let_through(site, page, feed, sql):
    deliver = feed("blanked")
    deliver(*(f"S{number},1" for number in range(8)))
    site.run("blanked")
    deliver(*(f"S{number}," for number in range(8)))
    page.goto(f"/runs/{site.run('blanked')}")
    stopped = page.url
    expect(page.locator("#approval")).to_contain_text("8 to modify")
    expect(page.locator(".changes del")).to_have_count(8)
    press(page, "Approve")
    press(page.get_by_role("dialog"), "Approve")
    expect(stat(page, "Modified")).to_have_text("8")
    assert sql("SELECT count(price) FROM blanked").fetchone() == (0,)
    page.goto(stopped)
    expect(page.locator("#approval")).to_contain_text("Approved by")


def test_a_row_that_was_renamed_is_said_to_be_the_same_record(site, page, feed, sql):
    deliver = feed("renamed")
    deliver("A,1", "B,1", "C,1")
    site.run("renamed")
    sql("UPDATE renamed SET sku = 'a-1' WHERE sku = 'A'")
    deliver("A,2", "B,1", "C,1")
    site.run("renamed")
    page.goto("/tasks/renamed/trace?key=A")
    expect(page.locator("main .note.bad")).to_contain_text('press "It is the same record"')
    press(page, "It is the same record")
    expect(page.get_by_text("The next run keeps the link, and brings the two in step.")).to_be_visible()
    site.run("renamed")
    assert sql("SELECT id, sku, price FROM renamed ORDER BY id").fetchall() == [(1, "A", 2), (2, "B", 1), (3, "C", 1)]


def test_a_changed_row_is_taken_for_another_record_only_after_a_question(site, page, feed, sql):
    deliver = feed("usurped")
    deliver("A,1", "B,1", "C,1")
    site.run("usurped")
    sql("UPDATE usurped SET sku = 'X' WHERE sku = 'A'")
    deliver("A,2", "B,1", "C,1")
    site.run("usurped")
    page.goto("/tasks/usurped/trace?key=A")
    expect(page.get_by_role("button", name="Restart")).to_have_count(0)
    press(page, "It is another record")
    expect(page.get_by_role("dialog")).to_contain_text("sends this record as a new one")
    press(page.get_by_role("dialog"), "It is another record")
    expect(page.get_by_text("The next run takes that row for another record.")).to_be_visible()
    site.run("usurped")
    assert sql("SELECT sku, price FROM usurped ORDER BY id").fetchall() == [("X", 1), ("B", 1), ("C", 1), ("A", 2)]


def test_a_page_stops_asking_once_it_is_told_to_load_again(site, page, feed):
    feed("awaited")("A,1")
    site.run("awaited")
    page.clock.install()
    page.route("**/requests?*", lambda route: route.fulfill(headers={"HX-Redirect": "#still-loading"}))
    page.goto("/tasks/awaited/trace?key=A")
    press(page, "Restart")
    page.wait_for_url("**#still-loading")
    page.evaluate("window.asked = 0; document.addEventListener('htmx:beforeSend', () => window.asked++)")
    page.clock.run_for(2_000)
    assert page.evaluate("window.asked") == 0


def test_each_conflict_is_ended_by_the_side_that_was_chosen_for_it(site, page, sql):
    for table in ("here", "there"):
        sql(f"CREATE TABLE {table} (sku text PRIMARY KEY, price int); INSERT INTO {table} VALUES ('A', 1), ('B', 1)")
    there = {"channel": "stock", "object": "there", "action": "sync"}
    site.save("both", {"source": {"channel": "stock", "object": "here"}, "destination": there, "key": "sku"})
    site.run("both")
    sql("UPDATE here SET price = 2; UPDATE there SET price = 3")
    site.run("both")
    for key, side in (("A", "source"), ("B", "destination")):
        page.goto("/tasks/both/failures")
        expect(page.get_by_role("link", name="Pending 2")).to_be_visible()
        press(page.locator("#records tr", has=page.get_by_label(key, exact=True)), f"Keep the {side}'s")
        expect(page.get_by_text(f"The next run writes the {side}'s values.")).to_be_visible()
    site.run("both")
    assert sql("TABLE here UNION TABLE there ORDER BY 1").fetchall() == [("A", 2), ("B", 3)]


def test_a_run_is_undone_from_its_page_after_a_preview(site, page, feed, sql):
    deliver = feed("cents")
    deliver("A,1", "B,2")
    site.run("cents")
    deliver("A,100", "B,200", "C,300")
    page.goto(f"/runs/{site.run('cents')}")
    sql("UPDATE cents SET price = 3 WHERE sku = 'B'")
    press(page, "Undo…")
    expect(page.locator("main")).to_contain_text(re.compile(r"price\s*100\.00\s*1\.00"))
    assert sql("SELECT count(*) FROM cents").fetchone() == (3,)
    press(page, "Undo for real")
    expect(page.locator("main")).to_contain_text("It has been changed since the run")
    expect(stat(page, "Removed")).to_have_text("1")
    assert sql("SELECT sku, price FROM cents ORDER BY sku").fetchall() == [("A", 1), ("B", 3)]
    assert site.get("tasks/cents")["paused"]
    page.get_by_role("link", name="See the traces").wait_for()
    page.get_by_role("link", name=re.compile("^the run ")).click()
    expect(page.locator("main")).to_contain_text("This run has been undone")
    page.goto("/tasks/cents/trace?key=A")
    expect(page.locator("main")).to_contain_text("It was put back as it was")
    page.goto("/record?type=cents&key=A&task=cents&field=price")
    expect(page.locator("#way")).to_contain_text(re.compile("A run was undone.*put it back in an undo", re.S))
