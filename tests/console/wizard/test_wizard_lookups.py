"""Lookups in the wizard."""

from playwright.sync_api import expect

from syncline_console.wizard import work
from tests.aging import write_aged
from tests.console import shop
from tests.console.browser import press
from tests.console.steps import do, go_to, mapping_row


def test_a_lookup_is_added_checked_and_run(site, page):
    write_aged(site.folder / "inbox/factors.csv", "item,factor\nSKU-1,2\n")
    site.save("factored", shop.IMPORT | {"where": "sku = 'SKU-1'", "record": "factored"})
    page.goto("/tasks/factored/edit?step=mapping")
    lookups = page.locator("#lookups")
    lookups.locator("summary").click()
    lookups.get_by_label("Channel").select_option("supplier")
    for label, text in {
        "Lookup": "rate",
        "Table or file": "factors.csv",
        "Its field": "item",
        "Must equal": "sku",
    }.items():
        lookups.get_by_label(label, exact=True).fill(text)
    do(page, "Show their fields")
    expect(lookups).to_contain_text("rate has: item, factor")
    value = mapping_row(page, "net").get_by_label("Value")
    value.fill("cost * rate.f")
    page.get_by_role("option", name="rate.factor").click()
    expect(value).to_have_value("cost * rate.factor")
    go_to(page, "Review")
    expect(page.get_by_text('"rate.factor", which is text')).to_be_visible()
    go_to(page, "Mapping")
    lookups.get_by_label("Looked-up field").fill("rate.factor")
    lookups.get_by_label("Read as").select_option("decimal")
    press(page, "Save")
    expect(page.get_by_text("The task is saved.")).to_be_visible()
    assert site.spec("factored")["lookups"] == {
        "rate": {"channel": "supplier", "object": "factors.csv", "on": {"item": "sku"}, "types": {"factor": "decimal"}}
    }
    assert site.get(f"runs/{site.run('factored', dry_run=True)}")["status"] == "success"


def test_a_wrong_value_is_followed_into_its_lookup_and_the_flow_shows_that(site, page):
    write_aged(site.folder / "inbox/offers.csv", f"offer,item\nO-1,{shop.WRONG}\n")
    offers = {
        "source": {"channel": "supplier", "object": "offers.csv"},
        "lookups": {
            "article": {"channel": "erp", "object": "items", "on": {"sku": "item"}},
            "tax": {"values": [{"offer": "O-1", "share": 0.1}], "on": "offer"},
        },
        "destination": {"channel": "shop", "object": "products"},
        "record": "offer",
        "key": "offer",
        "mapping": {"sku": "offer", "price": "article.net * (1 + tax.share)"},
    }
    site.save("offers", offers)
    site.run("import")
    site.run("offers")
    page.goto("/record?type=offer&key=O-1&task=offers&field=price")
    expect(page.locator("#way .origin", has_text="pricelist.csv:4")).to_contain_text("1890.00")
    expect(page.locator("#way .origin", has_text="Its values")).to_contain_text("tax.share")
    page.goto("/flow?q=offers")
    expect(page.get_by_role("link", name="The channel erp")).to_be_visible()
    expect(page.locator(".edge.waits")).to_have_count(1)


def test_an_edit_of_one_lookup_keeps_what_the_rows_do_not_show():
    lookups = {
        "vat": {"values": [{"country": "DE", "share": 0.19}], "on": {"country": "country"}, "optional": True},
        "lines": {"channel": "erp", "query": "select 1", "on": {"a": "a", "b": "b"}, "many": True, "order_by": ["n"]},
        "rate": {"channel": "supplier", "object": "rates.xlsx", "sheet": "2026", "types": {"factor": "decimal"}},
    }
    saved = shop.IMPORT | {"lookups": lookups}
    edited = work.unfold(saved)
    edited["lookups"][-1]["object"] = "new.xlsx"
    assert work.faults_in(edited) == []
    assert work.fold(edited, saved)["lookups"] == lookups | {"rate": lookups["rate"] | {"object": "new.xlsx"}}
    edited["lookups"][2]["object"] = "other"
    assert [fault.path for fault in work.faults_in(edited)] == [["lookups", "lines"]]
