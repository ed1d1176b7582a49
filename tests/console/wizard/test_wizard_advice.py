"""What the wizard proposes, what its review says, and what it keeps."""

import re

import pytest
from playwright.sync_api import expect

from tests.aging import write_aged
from tests.console import shop
from tests.console.browser import press
from tests.console.steps import begin, choose, do, go_to, mapping_row, redrawn


def test_a_generated_key_is_not_proposed_even_if_the_mapping_step_is_skipped(site, page):
    for system in ("erp", "shop"):
        shop.rows(site.folder, "CREATE TABLE people (id INTEGER PRIMARY KEY, mail TEXT UNIQUE, town TEXT)", system)
    shop.rows(site.folder, "INSERT INTO people VALUES (1, 'a@example.com', 'Oslo')", "erp")
    shop.rows(site.folder, "INSERT INTO people VALUES (1, 'b@example.com', 'Rome'), (7, 'a@example.com', NULL)")
    begin(page, "Люди", "erp", "shop")
    do(page, "people")
    do(page, "Next")
    do(page, "people")
    expect(page.get_by_label("Match: mail")).to_be_checked()
    go_to(page, "Review")
    expect(page.get_by_text("are in order")).to_be_visible()
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Люди")
    press(page, "Run")
    expect(page.locator("#status")).to_have_text("Success")
    assert shop.rows(site.folder, "SELECT * FROM people") == [
        (1, "b@example.com", "Rome"),
        (7, "a@example.com", "Oslo"),
    ]


def test_a_date_typed_as_an_expression_is_refused_and_saved_as_a_constant(site, page):
    site.save("dated", shop.PUBLISH | {"mapping": {"sku": "sku"}})
    page.goto("/tasks/dated/edit?step=mapping")
    mapping_row(page, "name").get_by_label("Value").fill("2026-01-02")
    do(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text(re.compile('make a number of 2026-01-02.*choose "Constant"'))
    mapping_row(page, "name").get_by_label("Gets").select_option("constant")
    press(page, "Save")
    expect(page.get_by_text("The task is saved.")).to_be_visible()
    assert site.spec("dated")["mapping"]["name"] == {"value": "2026-01-02"}


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"mapping": {"sku": "sku", "name": "nme"}}, 'has no field "nme". Did you mean "name"?'),
        ({"mapping": {"sku": "sku", "gross": "cost"}}, 'items has no field "gross"'),
        ({"mapping": {"sku": "sku", "net": "name * 2"}}, 'computes with "name", which the source gives as text'),
        ({"where": "strftime(cost, 1)"}, "cannot be computed"),
        ({"destination": {"channel": "erp", "object": "gone"}}, '"gone" does not exist'),
        ({"source": {"channel": "supplier", "object": "gone.csv"}}, "gone.csv"),
    ],
)
def test_the_review_does_not_call_a_task_in_order_whose_run_fails(site, edit, said):
    site.save("doomed", shop.IMPORT | edit)
    with site.visitor(site.api.headers["Authorization"].removeprefix("Bearer ")) as admin:
        shown = admin.get("/tasks/doomed/edit?step=review").text.replace("&#34;", '"')
    assert "cannot run as things stand" in shown
    assert said in shown
    assert "in order." not in shown
    assert site.get(f"runs/{site.run('doomed', dry_run=True)}")["status"] == "failed"


def test_the_review_finds_a_field_by_every_spelling_that_a_run_does(site, page):
    site.save("spelled", shop.IMPORT | {"mapping": {"SKU": "Sku", "na_me": '"NA ME"', "net": "cost * 2"}})
    page.goto("/tasks/spelled/edit?step=review")
    expect(page.get_by_text("are in order")).to_be_visible()
    assert site.get(f"runs/{site.run('spelled', dry_run=True)}")["status"] == "partial_success"


def test_the_type_of_a_field_that_is_gone_is_reported_and_can_be_removed(site, page):
    source = shop.IMPORT["source"]
    site.save("leftover", shop.IMPORT | {"source": source | {"types": source["types"] | {"weight": "integer"}}})
    page.goto("/tasks/leftover/edit?step=review")
    expect(page.get_by_role("alert")).to_contain_text('no field "weight"')
    do(page, "Go to Source")
    page.get_by_label("Read weight as").select_option(label="Remove this type")
    go_to(page, "Review")
    expect(page.get_by_text("are in order")).to_be_visible()
    press(page, "Save")
    expect(page.get_by_text("The task is saved.")).to_be_visible()
    assert site.spec("leftover")["source"] == source


def test_choosing_a_decimal_comma_reads_the_fields_that_have_one_as_numbers(site, page):
    write_aged(site.folder / "inbox/komma.csv", "nr;preis;plz;name\n1;1.234,50;01067;Tee, grün\n2;3;80331;Zimt\n")
    begin(page, "Komma", "supplier", "shop")
    do(page, "komma.csv")
    page.get_by_label("Key: nr").check()
    page.get_by_text("More about reading").click()
    choose(page, "Decimal mark", ",")
    expect(page.get_by_label("Read preis as")).to_have_value("decimal")
    do(page, "Next")
    page.get_by_label("Write to").fill("komma")
    with redrawn(page):
        page.get_by_label("Create the table if it is missing").check()
    go_to(page, "Review")
    press(page, "Save")
    press(page, "Run")
    expect(page.locator("#status")).to_have_text("Success")
    assert shop.rows(site.folder, "SELECT CAST(preis AS REAL), plz FROM komma") == [(1234.5, "01067"), (3, "80331")]


def test_a_channel_that_is_added_from_the_wizard_appears_in_its_lists(page):
    page.goto("/new-task")
    page.get_by_label("Name", exact=True).first.fill("Half done")
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Add a channel").click()
    other = popup.value
    other.get_by_role("link", name="SQLite").click()
    other.get_by_label("Id", exact=True).fill("archive")
    other.get_by_label("URL", exact=True).fill("./shop.db")
    press(other, "Save")
    expect(page.get_by_label("From", exact=True)).to_contain_text("archive")
    expect(page.get_by_label("Name", exact=True).first).to_have_value("Half done")


def test_a_half_filled_wizard_outlives_a_lost_sign_in_until_it_is_saved(site, page):
    site.save("patient", {"steps": [{"noop": True}]})
    page.goto("/tasks/patient/edit")
    page.get_by_label("Name", exact=True).first.fill("Half done")
    go_to(page, "Schedule")
    # A preview that came after the sign-in is lost would lead to the sign-in page by itself.
    with page.expect_response(lambda reply: reply.request.method == "POST"):
        page.get_by_label("Enabled").uncheck()
    page.context.clear_cookies(name=re.compile(r"syncline_\d"))
    press(page, "Next")
    page.get_by_label("Token").fill(site.token("back", "admin"))
    press(page, "Sign in")
    do(page, "Continue with it")
    expect(page.get_by_label("Enabled")).not_to_be_checked()
    press(page, "Save")
    expect(page.get_by_text("The task is saved.")).to_be_visible()
    assert site.spec("patient") == {"id": "patient", "name": "Half done", "enabled": False, "steps": [{"noop": True}]}
    page.goto("/tasks/patient/edit")
    expect(page.locator("#kept")).to_be_hidden()


def walk(page, task):
    """Through every step, so that each form is read."""
    page.goto(f"/tasks/{task}/edit")
    for step in ("Source", "Destination", "Mapping", "Sync rules", "Schedule", "Review"):
        go_to(page, step)


@pytest.mark.parametrize(
    "spec",
    [
        shop.PUBLISH
        | {
            "source": shop.PUBLISH["source"] | {"cursor": {"field": "id", "lookback": 0, "recheck": "0s"}},
            "destination": shop.PUBLISH["destination"] | {"drained": True},
            "change_guard": {"percent": 12.5, "records": 0},
            "trace_fields": ["id"],
            "retry_failures": {"limit": 5},
        },
        shop.IMPORT
        | {
            "source": shop.IMPORT["source"]
            | {
                "quote": "none",
                "escape": "\\",
                "footer_rows": 0,
                "columns": ["sku", "name", "cost"],
                "bad_rows": "skip",
            },
            "transform": "SELECT * FROM source",
        },
    ],
    ids=["table", "file"],
)
def test_a_walk_through_every_step_keeps_every_key(site, page, spec):
    site.save("rich", spec)
    before = site.spec("rich")
    walk(page, "rich")
    go_to(page, "Basics")
    page.get_by_label("Name", exact=True).first.fill("Renamed")
    press(page, "Save")
    expect(page.get_by_text("The task is saved.")).to_be_visible()
    assert site.spec("rich") == before | {"name": "Renamed"}


def test_guards_and_traced_fields_are_set_in_the_wizard(site, page):
    site.save("staged", shop.PUBLISH)
    page.goto("/tasks/staged/edit?step=destination")
    page.get_by_label("Its reader empties it").check()
    go_to(page, "Sync rules")
    page.get_by_text("Removals, retries and masking").click()
    page.get_by_label("Change guard, in percent").fill("50")
    page.get_by_label("Further fields in traces").fill("id")
    press(page, "Save")
    expect(page.get_by_text("The task is saved.")).to_be_visible()
    spec = site.spec("staged")
    assert (spec["destination"]["drained"], spec["change_guard"], spec["trace_fields"]) == (
        True,
        {"percent": 50},
        ["id"],
    )


def test_the_columns_of_a_file_without_a_header_become_its_fields(site, page):
    write_aged(site.folder / "inbox/bare.csv", "A,1\nB,2\n")
    begin(page, "Bare", "supplier", "shop")
    do(page, "bare.csv")
    page.get_by_text("More about reading").click()
    page.get_by_label("Columns").fill("sku, stock")
    do(page, "Look up")
    expect(page.get_by_label("Key: stock")).to_be_visible()
