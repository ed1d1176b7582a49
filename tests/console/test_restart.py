"""`syncline up` is restarted under an open wizard."""

import re

from playwright.sync_api import expect

from tests.cli.running import up
from tests.console import shop
from tests.console.browser import press
from tests.console.steps import begin, do, go_to
from tests.servers.ports import free_port
from tests.waiting import eventually


def test_a_half_filled_wizard_is_saved_after_a_restart(browser, tmp_path_factory):
    folder, state, port = tmp_path_factory.mktemp("shop"), tmp_path_factory.mktemp("state"), free_port()
    shop.write_project(folder)
    with browser.new_context() as context:
        page = context.new_page()
        with up(folder, state, port=port) as running:
            page.goto(eventually(lambda: re.search(r"open +(\S+)\n", running.log.read_text()))[1])
            page.get_by_text(re.compile("Times are in")).wait_for()
            begin(page, "Patient", "erp", "shop")
            do(page, "items")
        press(page, "Next")
        expect(page.get_by_text("Syncline does not answer")).to_be_visible()
        with up(folder, state, port=port):
            do(page, "Next")
            do(page, "products")
            go_to(page, "Review")
            press(page, "Save")
            expect(page.get_by_role("heading", level=1)).to_contain_text("Patient")
            expect(page.get_by_text("The task is saved.")).to_be_visible()
