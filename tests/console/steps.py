"""Going through the wizard."""

from contextlib import contextmanager

from tests.console.browser import loaded, press


@contextmanager
def redrawn(page):
    """Waits until the wizard has been replaced by the answer to what is done inside."""
    before = loaded(page.locator("#wizard")).element_handle()
    yield
    before.wait_for_element_state("hidden")


def do(page, button, within=None):
    with redrawn(page):
        press(within or page, button)


def choose(page, label, option, within=None):
    with redrawn(page):
        (within or page).get_by_label(label, exact=True).select_option(option)


def go_to(page, step):
    do(page, step, page.get_by_role("navigation", name="Steps"))


def mapping_row(page, field):
    return page.locator(".row", has=page.locator(f'input[value="{field}"]'))


def begin(page, name, source, destination):
    page.get_by_role("link", name="New task").click()
    page.get_by_label("Name", exact=True).first.fill(name)
    choose(page, "From", source)
    choose(page, "To", destination)
    do(page, "Next")
