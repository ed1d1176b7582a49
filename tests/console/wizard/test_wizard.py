"""Tasks and jobs are set up in Chromium, as a person would."""

import re
import zipfile

from playwright.sync_api import expect
from ruamel.yaml import YAML

from tests.console import shop
from tests.console.browser import press, stat
from tests.console.steps import begin, choose, do, go_to, mapping_row, redrawn


def test_a_task_is_made_dry_run_and_run_and_its_wrong_price_leads_to_the_suppliers_file(site, page):
    site.run("import")
    begin(page, "Publish products", "erp", "shop")
    do(page, "items")
    expect(page.get_by_role("row", name="Primary key")).to_contain_text("id")
    expect(page.get_by_label("Key: sku")).to_be_checked()
    do(page, "Next")
    do(page, "products")
    do(page, "Next")
    expect(page.locator(".direction")).to_have_text(re.compile("From.*erp.*items.*To.*shop.*products", re.S))

    mapping_row(page, "price").get_by_label("Value").press_sequentially("round(ne")
    expect(page.get_by_role("listbox")).to_contain_text("net")
    page.keyboard.press("Enter")
    page.keyboard.type(" * 1.19, 2)")
    mapping_row(page, "currency").get_by_label("Gets").select_option("constant")
    mapping_row(page, "currency").get_by_label("Value").fill("EUR")
    do(page, "Next")
    do(page, "Next")
    choose(page, "Runs", "monthly")
    page.get_by_label("On the days").fill("last")
    expect(page.locator("#preview")).to_contain_text("last")
    expect(page.locator("#preview time")).to_have_count(5)
    choose(page, "Runs", "manual")
    do(page, "Next")
    expect(page.locator(".pipeline")).to_contain_text("4 fields")

    press(page, "Save and dry run")
    expect(stat(page, "To create")).to_have_text("4")
    expect(page.get_by_role("row", name=shop.WRONG)).to_contain_text("2249.1")
    assert shop.rows(site.folder, "SELECT * FROM products") == []
    press(page, "Run for real")
    expect(page.get_by_role("link", name="See the traces")).to_be_visible()
    expect(stat(page, "Created")).to_have_text("4")
    assert (shop.WRONG, "Steel kettle", 2249.1, "EUR") in shop.rows(site.folder, "SELECT * FROM products")

    page.goto("/")
    clicks = [
        page.get_by_role("link", name="Channels", exact=True),
        page.get_by_role("row", name="shop.db").get_by_role("link", name="Traces"),
        page.get_by_role("row", name=shop.WRONG).get_by_role("link", name="Record"),
        page.get_by_role("link", name="price", exact=True),
    ]
    for link in clicks:
        link.click()
    expect(page.locator("#way")).to_have_text(re.compile(r"shop.*2249\.1.*round\(net \* 1\.19, 2\).*erp.*1890", re.S))
    expect(page.locator("#way .origin")).to_have_text(re.compile(r"supplier\s*pricelist\.csv:4.*cost\s*1890\.00", re.S))
    expect(page.locator("#way .note")).to_have_count(0)


def test_a_new_table_is_designed_and_a_fault_leads_to_its_step(site, page):
    begin(page, "Costs", "supplier", "shop")
    do(page, "pricelist.csv")
    page.get_by_label("Key: sku").check()
    do(page, "Next")
    page.get_by_label("Write to").fill("costs")
    with redrawn(page):
        page.get_by_label("Create the table if it is missing").check()
    do(page, "Next")
    mapping_row(page, "cost").get_by_label("Remove this row").click()
    mapping_row(page, "name").get_by_label("Value").fill("upper(name")
    go_to(page, "Review")
    expect(page.get_by_role("alert")).to_contain_text("mapping.name")
    do(page, "Go to Mapping")
    mapping_row(page, "name").get_by_label("Value").fill("upper(name)")
    mapping_row(page, "name").get_by_label("Column").fill("title")
    go_to(page, "Review")
    press(page, "Save")
    press(page, "Run")
    expect(page.locator("#status")).to_have_text("Success")
    assert shop.rows(site.folder, "SELECT name, pk FROM pragma_table_info('costs')") == [("sku", 1), ("title", 0)]
    assert ("SKU-1", "OAK STOOL") in shop.rows(site.folder, "SELECT * FROM costs")


def test_a_two_way_sync_is_asked_only_what_it_takes_and_no_side_is_blamed_for_a_value(site, page):
    shop.rows(site.folder, "CREATE TABLE buyers (mail TEXT PRIMARY KEY, town TEXT)", "erp")
    shop.rows(site.folder, "CREATE TABLE buyers (mail TEXT PRIMARY KEY, city TEXT)")
    shop.rows(site.folder, "INSERT INTO buyers VALUES ('a@example.com', 'OSLO')")
    ends = {"source": {"channel": "erp", "object": "buyers"}, "destination": {"channel": "shop", "object": "buyers"}}
    site.save("buyers", ends | {"key": "mail", "mapping": {"mail": "mail", "city": "upper(town)"}})
    page.goto("/tasks/buyers/edit?step=destination")
    choose(page, "Action", "sync")
    go_to(page, "Sync rules")
    expect(page.get_by_label("Send again after")).to_have_count(0)
    choose(page, "When both sides change a field", "destination")
    do(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("cannot tell the way back")
    back = page.get_by_role("group", name="The way back")
    press(back, "Add a row")
    for row, (field, value) in enumerate({"mail": "mail", "town": "lower(city)"}.items()):
        back.get_by_label("Source field").nth(row).fill(field)
        back.get_by_label("Value").nth(row).fill(value)
    press(page, "Save")
    expect(page.get_by_role("row", name="lower(city)")).to_be_visible()
    assert site.spec("buyers")["conflict"] == "destination"

    site.run("buyers")
    assert shop.rows(site.folder, "SELECT * FROM buyers", "erp") == [("a@example.com", "oslo")]
    page.goto("/record?type=buyers&key=a@example.com&task=buyers&field=city")
    expect(page.locator("#way")).to_contain_text("may have been entered in shop")
    expect(page.locator("#way")).not_to_contain_text("It began here")
    page.goto("/tasks")
    expect(page.get_by_role("row").filter(has=page.get_by_title("Two-way sync"))).to_contain_text("buyers")


def test_a_saved_task_shows_its_fixed_target_is_saved_from_any_step_and_exports(site, page):
    site.run("import")
    before = site.spec("import")
    page.goto("/tasks/import/edit")
    expect(page.get_by_label("From", exact=True)).to_be_disabled()
    for step in ("Source", "Destination"):
        go_to(page, step)
    expect(page.get_by_label("Write to")).to_be_disabled()
    for step in ("Mapping", "Schedule", "Sync rules"):
        go_to(page, step)
    page.get_by_label("Send again after").fill("7d")
    press(page, "Save")
    expect(page.get_by_text("The task is saved.")).to_be_visible()
    assert site.spec("import") == before | {"renew": "7d"}

    page.get_by_label("More for import").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as YAML").click()
    site.save("import", YAML(typ="safe").load(zipfile.Path(download.value.path(), "tasks/import.yaml").read_text()))
    assert site.spec("import") == before | {"renew": "7d"}


def test_a_save_does_not_undo_what_someone_else_has_saved_meanwhile(site, page):
    site.save("contested", {"steps": [{"invoke": "import"}]})
    page.goto("/tasks/contested/edit")
    page.get_by_label("Name", exact=True).first.fill("Mine")
    site.save("contested", {"name": "Theirs", "steps": [{"invoke": "import"}]})
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("someone has changed this task")
    assert site.spec("contested")["name"] == "Theirs"


def test_a_jobs_steps_are_edited_and_its_picker_leaves_out_cycles(site, page):
    site.save("weekly", {"steps": [{"invoke": "evening"}]})
    site.save("monthly", {"steps": [{"parallel": [{"invoke": "weekly"}, {"noop": True}]}]})
    kept = site.spec("evening")["steps"][0]
    page.goto("/tasks/evening/edit?step=steps")
    steps = page.locator(".step-editor > li")
    offered = steps.first.get_by_label("Task", exact=True).evaluate("list => [...list.options].map(each => each.value)")
    assert set(offered) & {"import", "evening", "weekly", "monthly"} == {"import"}

    do(page, "Remove this step", steps.last)
    do(page, "Add a step")
    choose(page, "Step", "sql", steps.last)
    steps.last.get_by_label("Channel").select_option("shop")
    steps.last.get_by_label("SQL").fill("CREATE TABLE by_the_job (n)")
    do(page, "Move up", steps.last)
    press(page, "Save")
    expect(page.locator(".graph a")).to_contain_text(["weekly", "evening", "import"])
    assert site.spec("evening")["steps"] == [{"sql": {"channel": "shop", "query": "CREATE TABLE by_the_job (n)"}}, kept]
    press(page, "Run")
    expect(page.locator("#status")).to_have_text("Partial success")
    assert shop.rows(site.folder, "SELECT * FROM by_the_job") == []


def test_an_operator_changes_a_schedule_and_is_told_whom_to_ask_for_the_rest(site, sign_in):
    site.token("chief", "admin")
    site.save("guarded", {"steps": [{"noop": True}], "managers": ["another"]})
    site.save("open", {"steps": [{"invoke": "import"}]})
    page = sign_in(site.token("shift", "operator"))
    page.goto("/tasks/open/edit?step=steps")
    expect(page.get_by_text("Ask an admin")).to_contain_text("chief")
    expect(page.locator("option[value=import]")).to_have_count(1)
    expect(page.locator("option[value=guarded]")).to_have_count(0)
    go_to(page, "Schedule")
    choose(page, "Runs", "webhook")
    press(page, "Save")
    expect(page.get_by_label("Webhook URL")).to_have_value(re.compile(f"{site.url}/hooks/.+"))
    assert page.goto("/tasks/guarded/edit").status == 403


def test_text_that_a_browser_would_respell_is_kept_and_a_space_is_a_delimiter(site, page):
    there = {"channel": "shop", "object": "notes", "create_table": True, "comments": {"name": "Two\nlines"}}
    mapping = {"sku": "sku", "name": "name ||\r\n'!'"}
    site.save("spelled", shop.IMPORT | {"name": "Two\nlines", "destination": there, "mapping": mapping})
    before = site.spec("spelled")
    page.goto("/tasks/spelled/edit")
    for step in ("Mapping", "Source"):
        go_to(page, step)
    page.get_by_text("More about reading").click()
    page.get_by_label("Delimiter").fill(" ")
    press(page, "Save")
    expect(page.get_by_text("The task is saved.")).to_be_visible()
    assert site.spec("spelled") == before | {"source": before["source"] | {"delimiter": " "}}


def test_a_list_and_a_write_back_are_added_and_run(site, page):
    shop.rows(site.folder, "create table kits (sku text primary key, parts json, shop_id integer)", "erp")
    shop.rows(site.folder, """insert into kits values ('K', '[{"no": "A"}, {"no": "B"}]', null)""", "erp")
    shop.rows(site.folder, "create table kits (id integer primary key, sku text)")
    shop.rows(site.folder, "create table parts (kit_id integer, sku text)")
    ends = {"source": {"channel": "erp", "object": "kits"}, "destination": {"channel": "shop", "object": "kits"}}
    site.save("kits", ends | {"key": "sku", "mapping": {"sku": "sku"}})

    def fill(group, texts):
        for label, text in texts.items():
            page.get_by_role("group", name=group, exact=True).get_by_label(label, exact=True).fill(text)

    page.goto("/tasks/kits/edit?step=mapping")
    page.get_by_text("Nested records").click()
    fill("Lists", {"Write to": "parts", "The record's list": "parts", "Parent's id goes in": "kit_id"})
    fill("Fields of the items", {"Of": "parts", "Field": "sku", "Value": "no"})
    go_to(page, "Sync rules")
    page.get_by_text("Write the outcome back to the source").click()
    fill("Fields to set", {"Source field": "shop_id", "Value": "link"})
    press(page, "Save")
    expect(page.get_by_text("The task is saved.")).to_be_visible()
    site.run("kits")
    assert shop.rows(site.folder, "select * from parts") == [(1, "A"), (1, "B")]
    assert shop.rows(site.folder, "select shop_id from kits", "erp") == [(1,)]
