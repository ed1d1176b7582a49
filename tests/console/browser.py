"""The system's Chromium, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# It would imitate a graphics card, in one more process.
_LIGHT = ["--disable-gpu", "--disable-software-rasterizer", "--in-process-gpu"]


@contextmanager
def chromium():
    program = os.environ.get("TEST_CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install Chromium, or name it in TEST_CHROMIUM.")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=[*_QUIET, *_LIGHT]) as browser,
    ):
        yield browser


def loaded(element):
    """After a click that leads to another page, its elements are there before the scripts that make them work."""
    element.wait_for()
    element.page.wait_for_load_state()
    return element


def press(within, name):
    loaded(within.get_by_role("button", name=name, exact=True)).click()


def stat(page, label):
    return page.locator(".stat", has=page.get_by_text(label, exact=True)).locator("strong")
