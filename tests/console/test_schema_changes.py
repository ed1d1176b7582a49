from playwright.sync_api import expect

from tests.console import shop


def test_a_schema_change_that_waits_is_previewed_and_made_from_the_runs_page(site, page):
    site.run("import")
    ends = {"source": {"channel": "erp", "object": "items"}, "destination": {"channel": "shop", "object": "copied"}}
    ends["destination"]["create_table"] = True
    site.save("copy", ends | {"key": "id", "on_schema_change": "fail"})
    site.run("copy")
    shop.rows(site.folder, 'ALTER TABLE items ADD COLUMN "<b>size</b>" INTEGER', "erp")
    page.goto(f"/runs/{site.run('copy')}")
    changes = page.locator("section", has=page.get_by_role("heading", name="Schema changes"))
    expect(changes).to_contain_text("Needs you")
    expect(changes).to_contain_text('ALTER TABLE "copied" ADD COLUMN "<b>size</b>" INTEGER;')
    page.get_by_role("button", name="Preview the changes").click()
    expect(changes).to_contain_text("Would do")
    page.get_by_role("button", name="Run for real").click()
    expect(page.get_by_role("button", name="Run again")).to_be_visible()
    assert shop.rows(site.folder, 'SELECT DISTINCT "<b>size</b>" + 0 FROM copied') == [(None,)]
